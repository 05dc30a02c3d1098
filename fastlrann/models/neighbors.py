"""Sparse item-to-item weights: each item is regressed on the items nearest to it."""

import threading
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from fastlrann.data.interactions import InteractionsLike, as_interactions
from fastlrann.data.pairs import Pairs, starts_of
from fastlrann.data.seen import Seen
from fastlrann.models.base import Model, check_array
from fastlrann.models.storage import pair_arrays, stored_pairs
from fastlrann.ranking.scorers import Scorer, SumScorer
from fastlrann.runtime.checks import positive, whole
from fastlrann.runtime.dispatch import kernels
from fastlrann.runtime.limits import RAW_IDS_REMEDY, require_memory
from fastlrann.runtime.threads import Crew, slices, thread_count
from fastlrann.training.examples import require_positives
from fastlrann.training.recipe import rounded
from fastlrann.training.settings import Settings, option
from fastlrann.training.state import State

MAX_NEIGHBORS = 2048
_LONGEST_HISTORY = 1024  # a longer one is dealt into several, since its cost grows as its square
_TRIANGLE_BYTES = 2**31  # of regressions that are held at once
_WORK_PER_TASK = 2**24  # steps between two chances for Ctrl-C


@dataclass(frozen=True, kw_only=True)
class NeighborSettings(Settings):
    neighbors: int = option(100, int, "items that each item is predicted from (default: 100)")
    l2: float | None = option(None, float, "strength of the L2 penalty")

    def __post_init__(self) -> None:
        whole("neighbors", self.neighbors, 1, MAX_NEIGHBORS)
        if self.l2 is not None:
            positive("l2", self.l2)


class Neighbors(Model):
    """Scores an item by the sum of the weights that lead to it from the user's positives."""

    kind = "neighbors"

    def adopt(self, state: State) -> None:
        super().adopt(state)
        NeighborSettings(neighbors=state.settings["neighbors"], l2=float(state.settings["l2"]))
        self._weights = stored_pairs(state.arrays, "weights", items := len(self.item_ids), items)
        check_array("weights", state.arrays["weights.values"], (len(self._weights),), (np.float32,))

    @property
    def weights(self) -> sparse.csr_matrix:
        """A new items-by-items matrix. Entry (a, b) is what having item a adds to b's score."""
        return self._weights.to_csr().copy()

    @cached_property
    def scorer(self) -> Scorer:
        # Where the weights say nothing, as for a user with no history, popular items come first.
        counts, weights = self.seen.popularity, self._weights
        bias = counts * (1e-6 / counts.max(initial=1))
        if not counts.all():  # an item with no positives ranks below any other, for every user
            losses = np.bincount(weights.items, np.minimum(weights.filled_values(), 0))
            bias[counts == 0] = losses.min(initial=0) - 1
        return SumScorer(self.seen.positives, weights, bias)

    def fold_in(self, data: InteractionsLike, *, threads: int | None = None) -> Self:
        """As for every model. Users need no fitting, and new items take as long as a fit."""
        threads = thread_count(threads)
        new = Seen.of_positives(self.seen.widened(as_interactions(data)), threads)
        seen, learning = self.seen.folded(new, self.seen.popularity == 0)
        weights = self._weights.enlarged((len(seen.items),) * 2)
        if learning.any():
            fresh = _fit_weights(
                seen.positives, self.state.settings["neighbors"], self.state.settings["l2"], threads
            )
            old, own = (learning[each.users()] | learning[each.items] for each in (weights, fresh))
            weights = weights.where(~old).union(fresh.where(own))
        return self.from_state(
            replace(self.state, seen=seen, arrays=pair_arrays("weights", weights))
        )


def fit_neighbors(
    data: InteractionsLike,
    neighbors: int = 100,
    *,
    l2: float | None = None,
    threads: int | None = None,
) -> Neighbors:
    """Fit sparse item-to-item weights, which rank like EASE at a small part of its cost.

    Each item is predicted from its `neighbors` nearest items by a ridge regression over the users,
    in which a user with n positives weighs (n / mean n) ** -0.5. Nearness is the weighted number of
    shared users, over (the neighbour's count + 5) ** 0.65.

    Parameters
    ----------
    data : Interactions, long frame, sparse matrix or 2-D array
        Users as rows. A value above 0 is a positive.
    neighbors : int
    l2 : float, optional
        The ridge. By default it is 45, and more where items outnumber users.
    threads : int, optional
        The result has the same bits on any number of them.

    Examples
    --------
    >>> orders = pd.DataFrame({"user": [1, 1, 2, 3], "item": ["tea", "mug", "tea", "jam"]})
    >>> fl.fit_neighbors(orders).recommend(2, k=1).items
    array(['mug'], dtype=object)
    """
    settings, threads = NeighborSettings(neighbors=neighbors, l2=l2), thread_count(threads)
    seen = require_positives(Seen.of_positives(as_interactions(data), threads))
    ridge = _default_l2(seen.positives) if settings.l2 is None else float(settings.l2)
    weights = _fit_weights(seen.positives, int(settings.neighbors), ridge, threads)
    stored = {"neighbors": int(settings.neighbors), "l2": ridge}
    return Neighbors.from_state(State(seen, pair_arrays("weights", weights), stored))


def _default_l2(liked: Pairs) -> float:
    """Few users give few equations for many weights, which then need a stronger ridge."""
    users, items = liked.active_shape()
    return rounded(45 * float(np.clip(items / users, 1, 50)) ** 0.5)


def _fit_weights(liked: Pairs, neighbors: int, l2: float, threads: int) -> Pairs:
    """Find each item's nearest, gather their co-occurrences into a triangle, and solve it."""
    counts = liked.item_counts()
    by_rank = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].astype(np.int32)
    size, k = len(by_rank), max(1, min(neighbors, len(by_rank) - 1))
    triangle = k * (k + 1) // 2
    at_once = min(size, _TRIANGLE_BYTES // (4 * triangle))
    require_memory(
        4 * triangle * at_once + 32 * (len(liked) + size * k) + 8 * threads * (size + k * k),
        f"Finding {k:,} neighbors for each of {size:,} items",
        f"Lower neighbors. {RAW_IDS_REMEDY}",
    )
    rows = _GramRows(liked, by_rank, threads)
    nearest = np.empty((size, k), np.int32)
    weights = np.empty((size, k), np.float32)
    triangles = np.empty((at_once, triangle), np.float32)

    def find(part: slice) -> None:
        rows.kernel.nearest(part.start, nearest[part], weights[part], *rows.scratch())

    def solve(batch: slice) -> None:
        own, solved = nearest[batch], weights[batch]
        places = np.arange(own.size, dtype=np.int32).reshape(own.shape)
        uses = _listed(own, places, size).transposed()  # where each item stands among these lists
        arrays = uses.starts, uses.filled_values(), own, triangles

        def gather(part: slice) -> None:
            rows.kernel.gather(part.start, part.stop, *arrays, *rows.scratch())

        def regress(part: slice) -> None:
            kernels.regress(own[part], triangles[part], solved[part], l2)

        crew.map(gather, rows.tasks(k * uses.counts()))
        crew.map(regress, slices(len(own), max(1, min(256, 8 * _WORK_PER_TASK // k**3))))

    with Crew(threads) as crew:
        crew.map(find, rows.tasks(np.full(size, 100 * k)))
        for batch in slices(size, at_once):
            solve(batch)
    triangles.resize(0, refcheck=False)  # to make room for the result
    by_target = _listed(nearest, weights, size).take(rows.rank_of)
    return replace(by_target, items=by_rank[by_target.items], width=liked.width).transposed()


def _listed(nearest: np.ndarray, values: np.ndarray, size: int) -> Pairs:
    found = nearest >= 0
    return Pairs(starts_of(found.sum(axis=1)), nearest[found], values[found], size)


class _GramRows:
    """The weighted co-occurrences of the items in `by_rank`, which the kernel makes row by row."""

    def __init__(self, liked: Pairs, by_rank: np.ndarray, threads: int) -> None:
        lengths, size = liked.counts(), len(by_rank)
        self.rank_of = rank_of = np.full(liked.width, -1, np.int32)
        rank_of[by_rank] = np.arange(size)
        # A long history is dealt like cards into several hands, each of which counts as a user.
        hands = -(-lengths // _LONGEST_HISTORY)
        owners = np.repeat(starts_of(hands)[:-1].astype(np.int32), lengths)
        for user in np.flatnonzero(hands > 1):
            owners[liked.starts[user] : liked.starts[user + 1]] += (
                np.arange(lengths[user]) % hands[user]
            )
        items_of = Pairs.pattern(owners, rank_of[liked.items], (int(hands.sum()), size), threads)
        users_of = items_of.transposed()
        weights = (np.repeat(lengths, hands) / lengths[lengths > 0].mean()) ** -0.5
        scales = (users_of.counts() + 5.0) ** -0.65
        self._work = users_of.counts() * float(np.sum(items_of.counts() ** 2) / len(liked))
        self.kernel = kernels.Cooccurrences(
            items_of.starts, items_of.items, users_of.starts, users_of.items,
            weights.astype(np.float32), scales.astype(np.float32), self._work.astype(np.float32),
        )  # fmt: skip
        self._local = threading.local()

    def tasks(self, extra_work: np.ndarray) -> list[slice]:
        """Ranges of items of about equal work."""
        task_of = np.cumsum(self._work + extra_work) // _WORK_PER_TASK
        firsts = np.unique(task_of, return_index=True)[1]
        return [slice(*span) for span in zip(firsts, [*firsts[1:], len(self._work)], strict=True)]

    def scratch(self) -> tuple[np.ndarray, np.ndarray]:
        """This thread's row of zeros, and room to list its entries."""
        if not hasattr(self._local, "arrays"):
            size = len(self._work) + 32
            self._local.arrays = np.zeros(size, np.float32), np.empty(size, np.int32)
        return self._local.arrays
