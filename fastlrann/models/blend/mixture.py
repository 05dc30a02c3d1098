"""A blend's terms under one set of weights, as scorers."""

import threading
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastlrann.data.pairs import Pairs
from fastlrann.models.blend.terms import (
    FACTOR_TERMS,
    NO_WEIGHT,
    SIGNALS,
    Catalogue,
    Profiles,
    Weights,
)
from fastlrann.ranking.scorers import (
    DotScorer,
    MixedScorer,
    PackedItems,
    Scorer,
    SparseScorer,
    some_rows,
)
from fastlrann.runtime.dispatch import kernels

_LAST_PLACE = -1e6  # the score of an item that nothing is known of
_USUAL_TRAITS = 0.3, 0.0  # the sizes of the last two columns of a user's row
# No cold item has events to learn from, so their terms have fixed weights.
_COLD_FACTORS, _COLD_LINKS = 5.0, ((2.0, 0, 0), (1.0, 0, 0))


@dataclass(frozen=True, eq=False)
class LinkTerms:
    """The two terms of some links, from all of a user's items or from the `recent` ones."""

    links: Pairs
    weights: np.ndarray  # a row for each term
    recent: bool
    tilts: np.ndarray

    @cached_property
    def kernel(self) -> kernels.Links:
        links = self.links
        return kernels.Links(
            links.starts, links.items, links.filled_values(), self.weights, self.tilts
        )

    def sources(self, profiles: Profiles) -> Pairs:
        return profiles.recent if self.recent else profiles.liked


class Mixture:
    """Scores any users' profiles. Cold items get `cold_offset`, or without it the last place."""

    def __init__(
        self, catalogue: Catalogue, weights: Weights, cold_offset: float | None = None
    ) -> None:
        self.catalogue, self.weights, self._cold_offset = catalogue, weights, cold_offset
        self._cold = catalogue.cold & (cold_offset is not None)
        self._repeats = np.array([weights.get(term, NO_WEIGHT) for term in SIGNALS["repeats"]], "f")
        self.link_terms = []
        for signal in ("neighbors", "recent", "content"):
            table = np.array([weights.get(term, NO_WEIGHT) for term in SIGNALS[signal][-2:]], "f")
            if table.any():
                links = (
                    catalogue.content_links(cold=False) if signal == "content" else catalogue.links
                )
                self.link_terms.append(LinkTerms(links, table, signal == "recent", catalogue.tilts))
        if self._cold.any():
            links, table = catalogue.content_links(cold=True), np.array(_COLD_LINKS, "f")
            self.link_terms.append(LinkTerms(links, table, False, catalogue.tilts))

    def _by_item(self, term: str) -> np.ndarray:
        base, by_item, _ = self.weights.get(term, NO_WEIGHT)
        scales = (base + by_item * self.catalogue.tilts) * (self.catalogue.popularity > 0)
        return scales + self._cold * np.float32(_COLD_FACTORS * (term == "content_factors"))

    @cached_property
    def blocks(self) -> dict[str, slice]:
        """The columns of `items` that each kind of user factors multiplies."""
        blocks, end = {}, 0
        for term, side in FACTOR_TERMS.items():
            users_exist = side in self.catalogue.sides
            if side not in blocks and users_exist and self._by_item(term).any():
                blocks[side] = slice(end, end := end + self.catalogue.factors(side).shape[1])
        return blocks

    @cached_property
    def items(self) -> PackedItems:
        """All the terms but links and repeats. The last two columns are those of `user_rows`."""
        catalogue, warm = self.catalogue, self.catalogue.popularity > 0
        width = max((block.stop for block in self.blocks.values()), default=0)
        rows, bias = np.zeros((len(warm), width + 2), np.float32), np.zeros(len(warm), np.float32)
        for term, side in FACTOR_TERMS.items():
            if side in self.blocks and (scales := self._by_item(term)).any():
                rows[:, self.blocks[side]] += catalogue.factors(term) * scales[:, None]
        for term in filter(self.weights.__contains__, catalogue.terms):
            bias += self._by_item(term) * catalogue.terms[term]
            rows[:, -2] += self.weights[term][2] * catalogue.terms[term] * warm
        if "bpr" in self.weights:
            bias += self._by_item("bpr") * catalogue.arrays["bpr.bias"]
        bias[~warm] = np.where(self._cold[~warm], self._cold_offset or 0, _LAST_PLACE)
        # The weights were learnt from users with a history. Anyone else gets what is popular.
        popular = np.log1p(catalogue.for_strangers(self.weights)) - self._cold
        rows[:, -1] = (popular - bias) * (warm | self._cold)
        users = [some_rows(catalogue.arrays[f"{side}.users"]) for side in self.blocks]
        traits = np.tile(_USUAL_TRAITS, (len(users[0]) if users else 1, 1))
        return PackedItems(rows, bias, np.hstack([*users, traits]))

    def user_rows(self, profiles: Profiles, users: np.ndarray) -> np.ndarray:
        blocks = [profiles.arrays[f"{side}.users"].take(users, axis=0) for side in self.blocks]
        return np.concatenate([*blocks, profiles.traits.take(users, axis=0)], axis=1)

    def repeat_scores(self, profiles: Profiles) -> Pairs | None:
        if not self._repeats.any():
            return None
        liked = profiles.liked
        base, by_item, by_user = (
            weights[0] + np.einsum("nk,k->n", np.log1p(profiles.arrays["counts"]), weights[1:])
            for weights in self._repeats.T
        )
        by_user *= np.repeat(profiles.tilts, liked.counts())
        return liked.with_values(base + by_item * self.catalogue.tilts[liked.items] + by_user)

    def scorer(self, profiles: Profiles) -> Scorer:
        dense, sparse = _Factors(self, profiles), _OwnItems(self, profiles)
        return MixedScorer(dense, sparse) if sparse.has_terms else dense


def term_scorer(catalogue: Catalogue, term: str, profiles: Profiles) -> Scorer:
    """A scorer of one term's values, which skips the work of the others."""
    mixture = Mixture(catalogue, {term: (1.0, 0.0, 0.0)})
    sparse = _OwnItems(mixture, profiles)
    return sparse if sparse.has_terms else _Factors(mixture, profiles)


class _Factors(DotScorer):
    """Joins the users' rows batch by batch, so that no process needs its own copy of them all."""

    def __init__(self, mixture: Mixture, profiles: Profiles) -> None:
        self._mixture, self._profiles = mixture, profiles
        self.packed, self.items = mixture.items, len(mixture.items.bias)

    def side(self, users: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        places = np.arange(len(users), dtype=np.int32)
        if len(users) > 256:  # pairs, in which users come again and again
            users, inverse = np.unique(users, return_inverse=True)
            places = inverse.astype(np.int32)
        rows = self._mixture.user_rows(self._profiles, users)
        return rows, np.zeros(len(rows), np.float32), places


class _OwnItems(SparseScorer):
    """The terms that start from a user's own items: the links from them, and repeats."""

    _local = threading.local()

    def __init__(self, mixture: Mixture, profiles: Profiles) -> None:
        super().__init__(len(mixture.catalogue.tilts))
        self._links = [(terms.kernel, terms.sources(profiles)) for terms in mixture.link_terms]
        self._repeats, self._tilts = mixture.repeat_scores(profiles), profiles.tilts
        self.has_terms = bool(self._links) or self._repeats is not None

    def whole_rows(self, users: np.ndarray) -> np.ndarray:
        if len(getattr(self._local, "cells", ())) < self._width:  # zeros, which the kernel restores
            self._local.cells = np.zeros((self._width, 2), np.float32)
        scores = np.zeros((len(users), self._width), np.float32)
        if self._repeats is not None:
            own = self._repeats.take(users)
            scores[own.users(), own.items] = own.values
        for kernel, own in self._links:
            sources = own.starts, own.items, own.values
            kernel.add_scores(users, *sources, self._tilts, self._local.cells, scores)
        return scores
