"""A blend's terms under one set of weights: as scorers, and as the reasons for a score."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastlrann.data.pairs import Pairs
from fastlrann.models.blend.catalogue import NO_WEIGHT, Catalogue, Weights
from fastlrann.models.links import links_to
from fastlrann.models.signals.terms import Context, Dot, Linked, UserFactors
from fastlrann.ranking.scorers import (
    LAST_PLACE,
    DotScorer,
    MixedScorer,
    PackedItems,
    Scorer,
    SparseScorer,
    some_rows,
)
from fastlrann.runtime.dispatch import kernels

_USUAL_TRAITS = 0.3, 0.0  # the sizes of the last two columns of a user's row


_local = threading.local()


def link_cells(items: int) -> np.ndarray:
    """This thread's scratch space for links. It holds zeros, which the kernel restores."""
    if len(getattr(_local, "cells", ())) < items:
        _local.cells = np.zeros((items, 2), np.float32)
    return _local.cells


@dataclass(frozen=True, eq=False)
class _WeighedLinks:
    term: Linked
    links: Pairs
    weights: np.ndarray  # a row for each of the two terms
    tilts: np.ndarray

    @cached_property
    def kernel(self) -> kernels.Links:
        matrix = self.links.starts, self.links.items, self.links.filled_values()
        return kernels.Links(*matrix, self.weights, self.tilts, self.term.knee)

    def shares(self, sources: Pairs, item: int, user_tilt: float) -> np.ndarray:
        """Each of the two roots is shared out in proportion to what went into it."""
        links, knee = links_to(item, sources.items, self.links), self.term.knee
        links *= sources.filled_values()
        by_total, by_squares = self.weights @ [1, self.tilts[item], user_tilt]
        squares = 2 * links.clip(0) ** 2
        totals = links / (np.sqrt(abs(links.sum()) + knee**2) + knee)
        return by_total * totals + by_squares * squares / (np.sqrt(squares.sum()) or 1)


class Mixture:
    """Scores any users. Cold items get `cold_offset`, or without it the last place.

    `crowding` is what some items lose, by their rows, for a user who has a lone item.
    """

    def __init__(
        self,
        catalogue: Catalogue,
        weights: Weights,
        cold_offset: float | None = None,
        crowding: Sequence[tuple[int, float]] = (),
    ) -> None:
        self.crowding = crowding
        self.lifts = next((dot for dot in catalogue.dots if dot.lifts_newcomers), None)
        self.catalogue, self.weights, self._cold_offset = catalogue, weights, cold_offset
        self._cold, tilts = catalogue.cold & (cold_offset is not None), catalogue.tilts
        tables = ((term, self._table(term.names)) for term in catalogue.per_positive)
        self._per_positive = [(term, table) for term, table in tables if table.any()]
        self.linked = []
        for term in catalogue.linked:
            if (table := self._table(term.names)).any():
                links = catalogue.links_of(term, cold=False)
                self.linked.append(_WeighedLinks(term, links, table, tilts))
        for term in catalogue.linked:
            if term.cold_weights and self._cold.any():
                table = np.outer(term.cold_weights, [1, 0, 0]).astype(np.float32)
                links = catalogue.links_of(term, cold=True)
                self.linked.append(_WeighedLinks(term, links, table, tilts))

    def _table(self, names: tuple[str, ...]) -> np.ndarray:
        return np.array([self.weights.get(name, NO_WEIGHT) for name in names], np.float32)

    def _by_item(self, name: str, cold_weight: float = 0) -> np.ndarray:
        base, by_item, _ = self.weights.get(name, NO_WEIGHT)
        scales = (base + by_item * self.catalogue.tilts) * (self.catalogue.popularity > 0)
        return scales + self._cold * np.float32(cold_weight)

    @cached_property
    def _dots(self) -> list[tuple[Dot, np.ndarray]]:
        scaled = ((dot, self._by_item(dot.name, dot.cold_weight)) for dot in self.catalogue.dots)
        return [(dot, scales) for dot, scales in scaled if scales.any()]

    @cached_property
    def blocks(self) -> dict[UserFactors, slice]:
        """The columns of `items` that each kind of user factors multiplies."""
        blocks, end = {}, 0
        for dot, _ in self._dots:
            if dot.users not in blocks:
                blocks[dot.users] = slice(end, end := end + dot.items.shape[1])
        return blocks

    @cached_property
    def items(self) -> PackedItems:
        """The dot products and the terms for each item. The last columns are for traits."""
        catalogue, warm = self.catalogue, self.catalogue.popularity > 0
        width = max((block.stop for block in self.blocks.values()), default=0)
        rows, bias = np.zeros((len(warm), width + 2), np.float32), np.zeros(len(warm), np.float32)
        for term in catalogue.per_item:
            if term.name in self.weights:
                bias += self._by_item(term.name) * term.values
                rows[:, -2] += self.weights[term.name][2] * term.values * warm
        for dot, scales in self._dots:
            rows[:, self.blocks[dot.users]] += dot.items * scales[:, None]
            bias += 0 if dot.bias is None else scales * dot.bias
        bias[~warm] = np.where(self._cold[~warm], self._cold_offset or 0, LAST_PLACE)
        # The weights were learnt from users with a history. Anyone else gets what is popular.
        counts = catalogue.for_strangers(self.weights)
        popular = np.log1p(counts) if self.lifts is None else counts * 10 / counts.max()
        rows[:, -1] = (popular - self._cold - bias) * (warm | self._cold)
        if self.crowding:
            items, losses = zip(*self.crowding, strict=True)
            (rows := np.pad(rows, [(0, 0), (0, 1)]))[list(items), -1] = np.negative(losses)
        if self.lifts is not None:
            rows = np.hstack([rows, self.lifts.items * popular[:, None]], dtype=np.float32)
        # Rows that are made on demand are about as large as 1.
        sizes = [
            np.ones(block.stop - block.start)
            if own.known is None
            else abs(some_rows(own.known)).mean(axis=0, dtype=float)
            for own, block in self.blocks.items()
        ]
        usual = np.hstack([*sizes, _USUAL_TRAITS])
        return PackedItems(
            rows, bias, np.pad(usual, (0, rows.shape[1] - len(usual)), "maximum")[None]
        )

    def own_scores(self, users: Context, user_tilts: np.ndarray) -> Pairs | None:
        """What the users' own items earn as such."""
        if not self._per_positive:
            return None
        parts = [
            np.einsum("nk,kw->wn", users.once(t.values), table) for t, table in self._per_positive
        ]
        base, by_item, by_user = sum(parts[1:], parts[0])
        by_user *= user_tilts.repeat(users.lengths)
        return users.liked.with_values(
            base + by_item * self.catalogue.tilts[users.liked.items] + by_user
        )

    def scorer(self, users: Context) -> Scorer:
        tilts = self.catalogue.user_tilts(users.lengths)
        if not self.linked and not self._per_positive:
            return _Factors(self, users, tilts)
        return MixedScorer(_Factors(self, users, tilts), _FromOwnItems(self, users, tilts))

    def contributions(self, user: Context, item: int) -> np.ndarray:
        """What each of one user's positives adds to what the item earns alone."""
        history, row = user.liked.items, self.items.factors[item]
        shares, tilt = np.zeros(len(history)), self.catalogue.user_tilts(user.lengths)[0]
        for factors, block in self.blocks.items():
            shares += factors.shares(user, row[block])
        for links in self.linked:
            sources = user.once(links.term.sources)
            shares[np.searchsorted(history, sources.items)] += links.shares(sources, item, tilt)
        return shares


class _Factors(DotScorer):
    """Joins the users' rows batch by batch, so that no process needs its own copy of them all."""

    def __init__(self, mixture: Mixture, users: Context, tilts: np.ndarray) -> None:
        self.packed, self.items = mixture.items, len(mixture.items.bias)
        # The tilt, or a mark for no history, and perhaps a mark for a lone item.
        traits = np.empty((len(tilts), 2 + bool(mixture.crowding)), np.float32)
        traits[:, -1] = users.lengths == 1
        traits[:, 0], traits[:, 1] = tilts * (users.lengths > 0), users.lengths == 0
        self._blocks = [*(factors.of(users) for factors in mixture.blocks), traits]
        if mixture.lifts is not None:
            self._blocks.append(mixture.lifts.users.of(users) * traits[:, 1, None])

    def side(self, users: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        places = np.arange(len(users), dtype=np.int32)
        if len(users) > 256:  # pairs, in which users come again and again
            users, inverse = np.unique(users, return_inverse=True)
            places = inverse.astype(np.int32)
        rows = np.concatenate([block.take(users, axis=0) for block in self._blocks], axis=1)
        return rows, np.zeros(len(rows), np.float32), places


class _FromOwnItems(SparseScorer):
    """The terms that start from a user's own items: the links from them, and their own scores."""

    def __init__(self, mixture: Mixture, users: Context, tilts: np.ndarray) -> None:
        super().__init__(len(mixture.catalogue.tilts))
        self._links = [(each.kernel, users.once(each.term.sources)) for each in mixture.linked]
        self._own, self._tilts = mixture.own_scores(users, tilts), tilts

    def whole_rows(self, users: np.ndarray) -> np.ndarray:
        cells = link_cells(self._width)
        scores = np.zeros((len(users), self._width), np.float32)
        if self._own is not None:
            own = self._own if self._own.shape[0] == len(users) == 1 else self._own.take(users)
            scores[own.users(), own.items] = own.values
        for kernel, own in self._links:
            sources = own.starts, own.items, own.values
            kernel.add_scores(users, *sources, self._tilts, cells, scores)
        return scores
