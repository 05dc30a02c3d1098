"""The profiles of users who are known only by a basket, and each item's share in a score."""

from functools import cached_property

import numpy as np

from fastlrann.data.pairs import Pairs
from fastlrann.models.als.baskets import UserSolver
from fastlrann.models.blend.history import REPEAT_HALF_LIVES
from fastlrann.models.blend.learning import als_confidence
from fastlrann.models.blend.mixture import LinkTerms, Mixture
from fastlrann.models.blend.terms import Profiles
from fastlrann.models.estimator import RowEstimator
from fastlrann.models.factors import shares_of
from fastlrann.models.links import links_to
from fastlrann.training.state import StoredSettings

_STAND_INS = 3


class Histories:
    """Goes from a list of items to a user's factors, and back from a score to the items."""

    def __init__(self, mixture: Mixture, known: Profiles, als: StoredSettings) -> None:
        self._mixture, self._known, self._als = mixture, known, als

    @cached_property
    def _solver(self) -> UserSolver:
        return UserSolver(self._known.arrays["als.items"], self._als["l2"])

    @cached_property
    def _stand_ins(self) -> Pairs:
        """For each cold item, the few items with events that are most like it."""
        like = self._mixture.catalogue.content_links(cold=True).transposed()
        order = np.lexsort((-like.filled_values(), like.users()))
        places = np.empty(len(like), np.int64)
        places[order] = np.arange(len(like)) - like.starts[like.users()]
        return like.where(places < _STAND_INS)

    @cached_property
    def _estimator(self) -> RowEstimator:
        arrays = self._known.arrays
        return RowEstimator(arrays["bpr.users"], arrays["bpr.items"], self._known.liked)

    def profiles(self, baskets: Pairs) -> Profiles:
        """Each item counts as chosen once and just now, in the basket's order."""
        if np.count_nonzero(cold := self._mixture.catalogue.cold.take(baskets.items)):
            asked = baskets.where(cold)
            found = self._stand_ins.take(asked.items)
            others = Pairs.pattern(asked.users()[found.users()], found.items, baskets.shape)
            baskets = others.union(baskets.where(~cold))
        arrays, liked = {"ages": baskets.filled_values()}, baskets.with_values(None)
        if "counts" in self._known.arrays:
            arrays["counts"] = np.ones((len(liked), len(REPEAT_HALF_LIVES)), np.float32)
        if "bpr" in self._mixture.blocks:
            arrays["bpr.users"] = self._estimator.estimate(liked)
        if "als" in self._mixture.blocks:
            extra = als_confidence(liked, self._als).filled_values()
            arrays["als.users"] = self._solver.solve(liked, extra)
        return Profiles(liked, arrays)

    def contributions(self, user: int, item: int) -> np.ndarray:
        own, blocks = self._known.take(np.array([user])), self._mixture.blocks
        history, row = own.liked.items, self._mixture.items.factors[item]
        shares = np.zeros(len(history))
        if "als" in blocks:
            extra = als_confidence(own.liked, self._als).filled_values()
            shares += self._solver.contributions(history, extra, row[blocks["als"]])
        if "bpr" in blocks:
            alone = self._estimator.estimate(Pairs.singles(history, own.liked.width))
            target = row[blocks["bpr"]]
            shares += shares_of(float(own.arrays["bpr.users"][0] @ target), alone @ target)
        for terms in self._mixture.link_terms:
            sources = terms.sources(own)
            shares[np.searchsorted(history, sources.items)] += _link_shares(
                terms, sources, own, item
            )
        return shares


def _link_shares(terms: LinkTerms, sources: Pairs, own: Profiles, item: int) -> np.ndarray:
    """Each of the two roots is shared out in proportion to what went into it."""
    links = links_to(item, sources.items, terms.links) * sources.filled_values()
    by_total, by_squares = terms.weights @ [1, terms.tilts[item], own.tilts[0]]
    squares = 2 * links.clip(0) ** 2
    totals = links / (np.sqrt(abs(links.sum()) + 1 / 256) + 1 / 16)
    return by_total * totals + by_squares * squares / (np.sqrt(squares.sum()) or 1)
