"""The two ways in which a model hands its scores to a ranker."""

import threading
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from fastlrann._blas import serial_blas
from fastlrann._dispatch import kernels


class Scorer(ABC):
    """Scores of users and items, both given as row numbers."""

    items: int

    @abstractmethod
    def pairs(self, users: np.ndarray, items: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def restricted(self, subset: np.ndarray) -> "Scorer":
        """A scorer of these items alone, numbered by their place in `subset`."""

    @abstractmethod
    def batch_size(self) -> int:
        """How many users to rank at once: enough to be efficient, few enough for Ctrl-C."""

    @abstractmethod
    def feed(self, ranker: Any, users: np.ndarray, targets: "Targets | None") -> None:
        """Give `ranker` the score of every item for these users."""

    def running(self) -> AbstractContextManager[None]:
        """Entered once around all the threads of a call."""
        return nullcontext()


class Targets:
    """The items of one batch of users whose ranks are wanted, and the counts that give them."""

    def __init__(self, starts: np.ndarray, items: np.ndarray, counts: np.ndarray, deep: bool):
        self.starts, self.items, self.counts, self.deep = starts, items, counts, deep
        self.owners = np.repeat(np.arange(len(starts) - 1), np.diff(starts))

    def attach(self, ranker: Any, scores: np.ndarray) -> None:
        """`scores` must have the very bits that the ranker will be fed, or ties go wrong."""
        ranker.count(self.starts, scores, self.counts, self.deep)


class DotScorer(Scorer):
    """Dot products plus biases, ranked tile by tile inside the kernel."""

    def __init__(
        self, users: np.ndarray, user_bias: np.ndarray, items: np.ndarray, item_bias: np.ndarray
    ) -> None:
        self._arrays = [
            np.ascontiguousarray(array, np.float32)
            for array in (users, user_bias, items, item_bias)
        ]
        self.items, self._products = len(items), kernels.Products(*self._arrays)
        self._packing, self._lone_users = threading.Lock(), 0

    def pairs(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self._products.score(users, items)

    def restricted(self, subset: np.ndarray) -> "DotScorer":
        users, user_bias, items, item_bias = self._arrays
        return DotScorer(users, user_bias, items[subset], item_bias[subset])

    def batch_size(self) -> int:
        return 6 * max(1, min(16, 2**30 // max(1, self._arrays[2].size)))  # six share a panel

    def feed(self, ranker: Any, users: np.ndarray, targets: Targets | None) -> None:
        if targets:
            targets.attach(ranker, self.pairs(users[targets.owners], targets.items))
        with self._packing:
            # A sketch of the items repays its making once lone users keep coming, if the items
            # do not fit in a core's own cache.
            self._lone_users += len(users) == 1
            self._products.pack(self._lone_users > 4 and self._arrays[2].nbytes > 2**19)
        ranker.scan(self._products, users)


class RowScorer(Scorer):
    """For models that score whole rows through BLAS."""

    @abstractmethod
    def rows(self, users: np.ndarray) -> np.ndarray:
        """The float32 scores of all items for each of these users."""

    def running(self) -> AbstractContextManager[None]:
        return serial_blas()

    def batch_size(self) -> int:
        return max(1, min(32, 2**19 // self.items))

    def feed(self, ranker: Any, users: np.ndarray, targets: Targets | None) -> None:
        scores = self.rows(users)
        if targets:
            targets.attach(ranker, scores[targets.owners, targets.items])
        ranker.take(scores.ravel(), np.arange(len(users) + 1, dtype=np.int64) * self.items)
