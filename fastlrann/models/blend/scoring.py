"""How a blend's terms and weights become a scorer.

A term's weight has three parts: a base, one that grows with the item's popularity, and one that
grows with the length of the user's history. The last two multiply a tilt between -1/2 and 1/2.
"""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from fastlrann.data.pairs import Pairs
from fastlrann.models.blend.history import Arrays
from fastlrann.models.factors import last_place
from fastlrann.ranking.scorers import DotScorer, MixedScorer, Scorer, SparseScorer
from fastlrann.runtime.dispatch import kernels

SIGNALS = {
    "bpr": ("bpr",),
    "als": ("als",),
    "neighbors": ("links", "strongest_links"),
    "popularity": ("popularity",),
    "trending": ("short_trend", "medium_trend", "long_trend", "item_age"),
    "recent": ("recent_links", "strongest_recent_links"),
    "repeats": ("had", "count", "short_count", "long_count"),
}
FACTORS = ("bpr", "als")
Weights = Mapping[str, Sequence[float]]  # for each term: the base, by item and by user
NO_WEIGHT = (0.0, 0.0, 0.0)
_MIDDLING_LENGTH = 20
_RECENT_ITEMS = 10


def uses(weights: Weights, *signals: str) -> bool:
    return any(term in weights for signal in signals for term in SIGNALS[signal])


@dataclass(frozen=True, eq=False)
class Profiles:
    """Some users' positives, and the arrays that have a row for each of those users or pairs."""

    liked: Pairs
    arrays: Arrays

    def take(self, users: np.ndarray) -> Self:
        liked = self.liked.with_values(np.arange(len(self.liked), dtype=np.int32)).take(users)
        own = {name: self.arrays[name][users] for name in self._names("bpr.users", "als.users")}
        own |= {name: self.arrays[name][liked.values] for name in self._names("ages", "counts")}
        return type(self)(liked.with_values(None), own)

    def _names(self, *names: str) -> list[str]:
        return [name for name in names if name in self.arrays]

    @cached_property
    def tilts(self) -> np.ndarray:
        lengths = self.liked.counts()
        return (lengths / (lengths + _MIDDLING_LENGTH) - 0.5).astype(np.float32)

    @cached_property
    def recent(self) -> Pairs:
        """Each user's latest items, with a strength that falls with the number of later ones."""
        later = kernels.later_counts(self.liked.starts, self.arrays["ages"], _RECENT_ITEMS)
        return self.liked.with_values(3 / (3 + later)).where(later < _RECENT_ITEMS)

    def repeat_term(self, term: str) -> np.ndarray | float:
        column = SIGNALS["repeats"].index(term) - 1
        return 1.0 if column < 0 else np.log1p(self.arrays["counts"][:, column])


class Catalogue:
    """The items' side of every term."""

    def __init__(
        self, popularity: np.ndarray, usual_count: float, arrays: Arrays, links: Pairs | None
    ) -> None:
        self.popularity, self.arrays, self.links = popularity, arrays, links
        self.tilts = (popularity / (popularity + usual_count) - 0.5).astype(np.float32)
        self.terms = {"popularity": np.log1p(popularity)}
        if "trends" in arrays:
            columns = *np.log1p(arrays["trends"].T), np.log(arrays["item_ages"] + 0.1)
            self.terms |= dict(zip(SIGNALS["trending"], columns, strict=True))

    @cached_property
    def link_kernel(self) -> "kernels.Links":
        links = self.links or Pairs.empty((len(self.tilts),) * 2)
        return kernels.Links(links.starts, links.items, links.filled_values(), self.tilts)

    def for_strangers(self, weights: Weights) -> np.ndarray:
        """Each item's count of recent events if trends help, and otherwise of users."""
        if "medium_trend" not in weights:
            return self.popularity
        return self.arrays["trends"][:, 1] + 1e-6 * self.popularity / self.popularity.max(initial=1)


def usual_count(popularity: np.ndarray) -> float:
    """The popularity of a typical positive's item, as a geometric mean."""
    return float(np.exp(np.average(np.log(popularity.clip(1)), weights=popularity)))


class Mixture:
    """A catalogue under one set of weights, which scores any users' profiles."""

    def __init__(self, catalogue: Catalogue, weights: Weights) -> None:
        self.catalogue, self.weights = catalogue, weights
        self.factors = [name for name in FACTORS if name in weights]
        arrays, tilts = catalogue.arrays, catalogue.tilts
        self.bias, by_user = np.zeros((2, len(tilts)), np.float32)
        for term in filter(weights.__contains__, catalogue.terms):
            self.bias += self._by_item(term) * catalogue.terms[term]
            by_user += weights[term][2] * catalogue.terms[term]
        if "bpr" in weights:
            self.bias += self._by_item("bpr") * arrays["bpr.bias"]
        # The weights were learnt from users with a history. Anyone else gets what is popular.
        no_history = np.log1p(catalogue.for_strangers(weights), dtype=np.float32) - self.bias
        blocks = [arrays[f"{name}.items"] * self._by_item(name)[:, None] for name in self.factors]
        self.item_rows = np.column_stack([*blocks, by_user, no_history])
        self.item_rows[catalogue.popularity == 0] = 0

    def _by_item(self, term: str) -> np.ndarray:
        base, by_item, _ = self.weights[term]
        return base + by_item * self.catalogue.tilts

    def user_rows(self, profiles: Profiles) -> np.ndarray:
        known = profiles.liked.counts() > 0
        blocks = [profiles.arrays[f"{name}.users"] for name in self.factors]
        return np.column_stack([*blocks, profiles.tilts * known, ~known])

    def scorer(self, profiles: Profiles) -> Scorer:
        users, bias = self.user_rows(profiles), self.bias.copy()
        sparse = _OwnItems(self.catalogue, self.weights, profiles)
        if (unknown := self.catalogue.popularity == 0).any():
            bias[unknown] = last_place(users, self.item_rows, bias) - sparse.reach()
        dense = DotScorer(users, np.zeros(len(users)), self.item_rows, bias)
        return MixedScorer(dense, sparse) if sparse.has_terms else dense


def term_scorer(catalogue: Catalogue, term: str, profiles: Profiles) -> Scorer:
    """A scorer of one term's values, which skips the work of the others."""
    weights = {term: (1.0, 0.0, 0.0)}
    sparse = _OwnItems(catalogue, weights, profiles)
    return sparse if sparse.has_terms else Mixture(catalogue, weights).scorer(profiles)


class _OwnItems(SparseScorer):
    """The terms that start from a user's own items: the links from them, and repeats."""

    _local = threading.local()

    def __init__(self, catalogue: Catalogue, weights: Weights, profiles: Profiles) -> None:
        super().__init__(len(catalogue.tilts))
        self._catalogue, self._sources, self._repeats = catalogue, [], None
        for signal in ("neighbors", "recent"):
            if uses(weights, signal):
                chosen = profiles.recent if signal == "recent" else profiles.liked
                table = np.array([weights.get(term, NO_WEIGHT) for term in SIGNALS[signal]], "f")
                by_user = np.outer(profiles.tilts, [table[0, 2], 0, table[1, 2], 0])
                own = (table[:, :2].ravel() + by_user).astype(np.float32)
                self._sources.append((chosen.starts, chosen.items, chosen.filled_values(), own))
        if terms := [term for term in SIGNALS["repeats"] if term in weights]:
            liked, values = profiles.liked, np.zeros(len(profiles.liked), np.float32)
            items, users = catalogue.tilts[liked.items], np.repeat(profiles.tilts, liked.counts())
            for term in terms:
                base, for_item, for_user = weights[term]
                values += (base + for_item * items + for_user * users) * profiles.repeat_term(term)
            self._repeats = liked.with_values(values)
        self.has_terms = bool(self._sources or terms)

    def reach(self) -> float:
        """A bound on how far these terms can lower a score."""
        reach = 0.0 if self._repeats is None else -self._repeats.filled_values().min(initial=0)
        if links := self._catalogue.links:
            most = float(np.bincount(links.items, np.abs(links.filled_values())).max())
            largest = sum(np.abs(source[3]).sum(axis=1).max(initial=0) for source in self._sources)
            reach += largest * 2 * max(most, 1)
        return float(reach)

    def whole_rows(self, users: np.ndarray) -> np.ndarray:
        width = len(self._catalogue.tilts)
        if len(getattr(self._local, "cells", ())) < width:  # zeros, which the kernel restores
            self._local.cells = np.zeros((width, 2), np.float32)
        scores = np.zeros((len(users), width), np.float32)
        if self._repeats is not None:
            own = self._repeats.take(users)
            scores[own.users(), own.items] = own.values
        for source in self._sources:
            self._catalogue.link_kernel.add_scores(users, *source, self._local.cells, scores)
        return scores
