"""A small network that orders a blend's leading items anew, for task="next"."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fastlrann.models.arrays import check_array
from fastlrann.models.blend.mixture import Mixture
from fastlrann.models.blend.reader import TermReader
from fastlrann.models.signals.terms import Context
from fastlrann.ranking.scorers import LAST_PLACE, SparseScorer, Targets
from fastlrann.runtime.checks import whole
from fastlrann.runtime.dispatch import kernels

EXTRA_INPUTS = 4  # the gap to the best score, the rank, the item's tilt and the history's length


@dataclass(frozen=True, eq=False)
class Reranker:
    """One hidden layer, whose output is added to the scores of the `leading` items."""

    inner: np.ndarray
    inner_bias: np.ndarray
    outer: np.ndarray
    leading: int = 100

    def check(self, terms: int) -> None:
        units = whole("units", self.inner_bias.size)
        whole("leading", self.leading, 1, 10**4)
        check_array("inner", self.inner, (units, terms + EXTRA_INPUTS))
        check_array("inner_bias", self.inner_bias, (units,))
        check_array("outer", self.outer, (1, units))

    def corrections(self, inputs: np.ndarray) -> np.ndarray:
        hidden = kernels.transform_rows(inputs, self.inner)
        hidden += self.inner_bias
        return kernels.transform_rows(np.maximum(hidden, 0, out=hidden), self.outer)[:, 0]


class Shortlists:
    """Finds users' leading items under a mixture, and the network's inputs for them."""

    def __init__(self, mixture: Mixture, terms: Sequence[str], leading: int) -> None:
        self.mixture, self.catalogue = mixture, mixture.catalogue
        self.leading = min(leading, len(self.catalogue.tilts))
        self._reader = TermReader(self.catalogue, terms)
        self.warm = (self.catalogue.popularity > 0).view(np.uint8)
        self._ranks = np.log1p(np.arange(self.leading, dtype=np.float32))

    def best(self, users: Context, rows: np.ndarray | None = None) -> np.ndarray:
        """Each user's entries, of which the item may be -1. `rows` are their scores, if at hand."""
        places = np.arange(users.liked.shape[0], dtype=np.int32)
        hidden = self.catalogue.left_out(users)
        best = np.empty((len(places), self.leading), kernels.ENTRY)
        ranker = kernels.Ranker(best, hidden.starts, hidden.items, places)
        if rows is None:
            self.mixture.scorer(users).feed(ranker, places, None)
        else:
            ranker.take(rows.ravel(), np.arange(len(rows) + 1) * rows.shape[1])
        ranker.finish()
        return best

    def inputs(self, users: Context, best: np.ndarray) -> np.ndarray:
        """A row for each entry."""
        items, scores = np.maximum(best["item"].ravel(), 0), np.maximum(best["score"], LAST_PLACE)
        starts = np.arange(0, best.size + 1, self.leading)
        found = self._reader.read(users, starts, items, EXTRA_INPUTS)
        gaps, ranks, tilts, lengths = found[-EXTRA_INPUTS:].reshape(EXTRA_INPUTS, *best.shape)
        np.maximum(scores - scores[:, :1], -20, out=gaps)
        ranks[:], lengths[:] = self._ranks, np.log1p(users.lengths)[:, None]
        self.catalogue.tilts.take(items, out=tilts.ravel())
        return np.ascontiguousarray(found.T)


class Reranked(SparseScorer):
    """A mixture's scores, with those of the leading items corrected, and lifted above the rest.

    `context_of` gives the context of some of its users, so that none is made before it is needed.
    """

    def __init__(
        self,
        lists: Shortlists,
        network: Reranker | None,
        context_of: Callable[[np.ndarray], Context],
    ) -> None:
        super().__init__(len(lists.catalogue.tilts))
        self._lists, self._network, self._context_of = lists, network, context_of

    def batch_size(self) -> int:
        return max(kernels.USERS_AT_ONCE, min(96, 2**21 // self._width))

    def _corrected(self, users: Context, best: np.ndarray) -> np.ndarray:
        if self._network is None:
            return best
        moves = self._network.corrections(self._lists.inputs(users, best)).reshape(best.shape)
        kernels.move_leading(best, moves, self._lists.warm, users.liked.starts)
        return best

    def whole_rows(self, users: np.ndarray) -> np.ndarray:
        own = self._context_of(users)
        scores = self._lists.mixture.scorer(own).rows(np.arange(len(users), dtype=np.int32))
        best = self._corrected(own, self._lists.best(own, scores))
        owners, places = np.nonzero(best["item"] >= 0)
        scores[owners, best["item"][owners, places]] = best["score"][owners, places]
        return scores

    def feed(self, ranker: kernels.Ranker, users: np.ndarray, targets: Targets | None) -> None:
        if targets is None and self._subset is None:
            own = self._context_of(users)
            best, hidden = (
                self._corrected(own, self._lists.best(own)),
                self._lists.catalogue.left_out(own),
            )
            if ranker.offer(best, hidden.starts, hidden.items):
                return
        super().feed(ranker, users, targets)
