"""The ways in which a model hands its scores to a ranker."""

import threading
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from functools import cached_property
from typing import Self

import numpy as np

from fastlrann.data.pairs import Pairs, grouped
from fastlrann.runtime.blas import serial_blas
from fastlrann.runtime.dispatch import kernels
from fastlrann.runtime.threads import slices

LAST_PLACE = -1e6  # the score of an item that nothing is known of


class Scorer(ABC):
    """Scores of users and items, both given as row numbers."""

    items: int

    @abstractmethod
    def pairs(self, users: np.ndarray, items: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def rows(self, users: np.ndarray) -> np.ndarray:
        """A new array of the float32 scores of all items for each of these users."""

    @abstractmethod
    def restricted(self, subset: np.ndarray) -> Scorer:
        """A scorer of these items alone, numbered by their place in `subset`."""

    @abstractmethod
    def batch_size(self) -> int:
        """How many users to rank at once: enough to be efficient, few enough for Ctrl-C."""

    @abstractmethod
    def feed(self, ranker: kernels.Ranker, users: np.ndarray, targets: Targets | None) -> None:
        """Give `ranker` the score of every item for these users."""

    def running(self) -> AbstractContextManager[None]:
        """Entered once around all the threads of a call."""
        return nullcontext()


class Targets:
    """The items of one batch of users whose ranks are wanted, and the counts that give them."""

    def __init__(self, starts: np.ndarray, items: np.ndarray, counts: np.ndarray, deep: bool):
        self.starts, self.items, self.counts, self.deep = starts, items, counts, deep
        self.owners = np.repeat(np.arange(len(starts) - 1), np.diff(starts))

    def attach(self, ranker: kernels.Ranker, scores: np.ndarray) -> None:
        """`scores` must have the very bits that the ranker will be fed, or ties go wrong."""
        ranker.count(self.starts, scores, self.counts, self.deep)


class PackedItems:
    """The items' side of a factorization, which any number of scorers and threads may share."""

    def __init__(self, factors: np.ndarray, bias: np.ndarray, typical: np.ndarray) -> None:
        """`typical` has some rows of users. They affect only the speed."""
        self.factors, self.bias, self.typical = as_float32(factors), as_float32(bias), typical
        self.products = kernels.Products(self.factors, self.bias)
        self._packing, self._calls, self._users = threading.Lock(), 0, 0

    def packed_for(self, users: int) -> kernels.Products:
        with self._packing:
            # A sketch of the items repays its making once users keep coming.
            self._calls, self._users = self._calls + (users > 0), self._users + users
            count, p = self.factors.shape
            repays = (self._calls > 4 or self._users > 256) and count > 2048 and p > 8
            self.products.pack(self._balance if repays else None)
        return self.products

    @cached_property
    def _balance(self) -> np.ndarray:
        """The powers of two that make each column about as large for the items as for users."""
        users, items = (
            np.log2(np.abs(some_rows(side)).mean(axis=0, dtype=float) + 1e-30)
            for side in (self.typical, self.factors)
        )
        shifts = (users - items) / 2
        return np.exp2(np.round(shifts - np.median(shifts)).clip(-4, 4))


class DotScorer(Scorer):
    """Dot products plus biases, ranked tile by tile inside the kernel."""

    def __init__(self, users: np.ndarray, user_bias: np.ndarray, items: PackedItems) -> None:
        self.user_factors, self.user_bias = as_float32(users), as_float32(user_bias)
        self.packed, self.items = items, len(items.bias)

    @classmethod
    def of(
        cls, users: np.ndarray, user_bias: np.ndarray, items: np.ndarray, item_bias: np.ndarray
    ) -> DotScorer:
        return cls(users, user_bias, PackedItems(items, item_bias, users))

    def side(self, users: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Factors and biases, and the row of each of these users in them."""
        return self.user_factors, self.user_bias, users

    def pairs(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.packed.products.score(*self.side(users), items)

    def rows(self, users: np.ndarray) -> np.ndarray:
        return self.packed.packed_for(0).rows(*self.side(users))

    def restricted(self, subset: np.ndarray) -> Self:
        narrow, packed = copy(self), self.packed
        narrow.packed = PackedItems(packed.factors[subset], packed.bias[subset], packed.typical)
        narrow.items = len(subset)
        return narrow

    def batch_size(self) -> int:
        return whole_bands(min(96, 6 * 2**30 // max(1, self.packed.factors.size)))

    def feed(
        self,
        ranker: kernels.Ranker,
        users: np.ndarray,
        targets: Targets | None,
        extra: np.ndarray | None = None,
    ) -> None:
        """`extra` has a row for each user, which is added to their scores."""
        factors, bias, rows = self.side(users)
        if targets:
            scores = self.packed.products.score(factors, bias, rows[targets.owners], targets.items)
            added = 0 if extra is None else extra[targets.owners, targets.items]
            targets.attach(ranker, scores + added)
        ranker.scan(self.packed.packed_for(len(users)), factors, bias, rows, extra)


def whole_bands(users: int) -> int:
    """About this many users, in whole bands of those whom the kernel scores together."""
    return kernels.USERS_AT_ONCE * max(1, users // kernels.USERS_AT_ONCE)


def some_rows(table: np.ndarray) -> np.ndarray:
    return table[:: 1 + len(table) // 500]


def as_float32(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array, np.float32)


def shared_scores(scores: np.ndarray, users: int) -> DotScorer:
    """A scorer that gives all its users the same score for each item."""
    return DotScorer.of(np.zeros((users, 1)), np.zeros(users), np.zeros((len(scores), 1)), scores)


class RowScorer(Scorer):
    """For models that score all items for a user at once."""

    def running(self) -> AbstractContextManager[None]:
        return serial_blas()

    def batch_size(self) -> int:
        return max(1, min(32, 2**19 // self.items))

    def feed(self, ranker: kernels.Ranker, users: np.ndarray, targets: Targets | None) -> None:
        scores = self.rows(users)
        if targets:
            targets.attach(ranker, scores[targets.owners, targets.items])
        ranker.take(scores.ravel(), np.arange(len(users) + 1, dtype=np.int64) * self.items)


class SparseScorer(RowScorer):
    """For models whose cheapest way to a few of a user's scores is to make them all."""

    def __init__(self, width: int) -> None:
        self.items = self._width = width
        self._subset: np.ndarray | None = None

    @abstractmethod
    def whole_rows(self, users: np.ndarray) -> np.ndarray:
        """As `rows`, but of all items even where the scorer is restricted."""

    def running(self) -> AbstractContextManager[None]:
        return nullcontext()

    def batch_size(self) -> int:
        return max(1, min(128, 2**18 // self._width))

    def restricted(self, subset: np.ndarray) -> Self:
        narrow = copy(self)
        vars(narrow).update(items=len(subset), _subset=subset)
        return narrow

    def rows(self, users: np.ndarray) -> np.ndarray:
        scores = self.whole_rows(users)
        return scores if self._subset is None else scores.take(self._subset, axis=1)

    def pairs(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        scores, order = np.empty(len(users), np.float32), grouped(users, np.arange(len(users)))
        distinct, firsts, owners = np.unique(users[order], return_index=True, return_inverse=True)
        ends = np.append(firsts, len(users))
        for part in slices(len(distinct), self.batch_size()):
            span = slice(ends[part.start], ends[part.stop])
            places = order[span]
            scores[places] = self.rows(distinct[part])[owners[span] - part.start, items[places]]
        return scores


class SumScorer(SparseScorer):
    """A user's scores are `bias` plus the `rows` that they have `chosen`, times their scale."""

    def __init__(
        self, chosen: Pairs, rows: Pairs, bias: np.ndarray, scales: np.ndarray | None = None
    ) -> None:
        super().__init__(len(bias))
        self._chosen, self._rows, self._scales = chosen, rows, scales
        self._bias = np.asarray(bias, np.float32)

    def whole_rows(self, users: np.ndarray) -> np.ndarray:
        chosen, rows = self._chosen, self._rows
        matrix = rows.starts, rows.items, rows.filled_values()
        scores = kernels.sum_rows(
            users, chosen.starts, chosen.items, chosen.values, *matrix, self._bias
        )
        return scores if self._scales is None else scores * self._scales[users, None]


class MixedScorer(Scorer):
    """Dot products plus sparse scores, which the ranker adds while a tile is in the cache."""

    def __init__(self, dense: DotScorer, sparse: SparseScorer) -> None:
        self._dense, self._sparse, self.items = dense, sparse, dense.items

    def pairs(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self._dense.pairs(users, items) + self._sparse.pairs(users, items)

    def rows(self, users: np.ndarray) -> np.ndarray:
        scores = self._sparse.rows(users)
        scores += self._dense.rows(users)
        return scores

    def restricted(self, subset: np.ndarray) -> MixedScorer:
        return MixedScorer(self._dense.restricted(subset), self._sparse.restricted(subset))

    def batch_size(self) -> int:
        return min(self._dense.batch_size(), whole_bands(max(24, self._sparse.batch_size())))

    def feed(self, ranker: kernels.Ranker, users: np.ndarray, targets: Targets | None) -> None:
        self._dense.feed(ranker, users, targets, self._sparse.rows(users))


class MovedScorer(SparseScorer):
    """Some known `users`' scores, moved by how far one estimate of them is from an earlier one."""

    def __init__(self, known: Scorer, users: np.ndarray, now: Scorer, earlier: Scorer) -> None:
        super().__init__(known.items)
        self._known, self._users, self._now, self._earlier = known, users, now, earlier

    def running(self) -> AbstractContextManager[None]:
        return self._known.running()

    def whole_rows(self, users: np.ndarray) -> np.ndarray:
        moves = self._now.rows(users) - self._earlier.rows(users)
        return self._known.rows(self._users[users]) + moves
