"""Solve one side's rows against the other side's: all of them, a visitor's, or those of a batch."""

from dataclasses import replace

import numpy as np

from fastlrann.data.pairs import Pairs
from fastlrann.models.factors import with_zero_rows
from fastlrann.runtime.blas import serial_blas
from fastlrann.runtime.dispatch import kernels
from fastlrann.runtime.threads import Crew, even_slices

_WORK_PER_TASK = 2**23  # multiply-adds


def padded(factors: np.ndarray, rows: int) -> np.ndarray:
    """A copy with this many rows, each a whole number of cache lines."""
    table = kernels.aligned_zeros((rows, kernels.padded_width(factors.shape[1])))
    table[: len(factors), : factors.shape[1]] = factors
    return table


class Basis:
    """The rotation under which a Gram matrix is diagonal. Rotating both sides changes no score."""

    def __init__(self, gram: np.ndarray, width: int, l2: float) -> None:
        """The rotation is padded to rows of this `width`."""
        (values, vectors), p = np.linalg.eigh(gram), len(gram)
        self.rotation = np.zeros((width, width), np.float32)
        self.rotation[:p, :p] = vectors[:, ::-1]
        self.diagonal = np.ones(width, np.float32)
        # A ridge that float32 cannot see beside the largest value would leave the system singular.
        self.diagonal[:p] = values[::-1].clip(0) + max(l2, 1e-7 * values[-1], 1e-20)


class Side:
    """One side's rows, and its positives, whose values are the confidences less 1."""

    def __init__(self, liked: Pairs, rows: np.ndarray, crew: Crew) -> None:
        self.liked, self.rows, self.crew = liked, rows, crew
        self._extra, width = liked.filled_values(), rows.shape[1]
        work = width * (12 * liked.counts() + width)
        self._parts = even_slices(work, max(_WORK_PER_TASK, 768 * width**2))
        self.gram, self.loss = np.zeros((width, width)), 0.0

    def rotate(self, basis: Basis) -> None:
        def work(part: slice) -> None:
            self.rows[part] = self.rows[part] @ basis.rotation

        self.crew.map(work, self._parts)

    def solve(self, other: np.ndarray, basis: Basis, steps: int) -> None:
        """Move the rows into the basis that `other` is in, improve them, and find their Gram."""
        starts, items = self.liked.starts, self.liked.items

        def work(part: slice) -> tuple[np.ndarray, float]:
            rows = self.rows[part]
            rows[:] = rows @ basis.rotation
            span = starts[part.start : part.stop + 1]
            loss = kernels.solve_rows(span, items, self._extra, other, basis.diagonal, rows, steps)
            return rows.T @ rows, loss

        self.gram, self.loss = np.zeros(self.gram.shape), 0.0
        for first in range(0, len(self._parts), 256):  # so that few of the matrices exist at once
            for gram, loss in self.crew.map(work, self._parts[first : first + 256]):
                self.gram += gram
                self.loss += loss


def exact_steps(p: int) -> int:
    """Enough to converge. The kernel stops sooner, once only rounding is left."""
    return 2 * p + 20


class UserSolver:
    """Solves single users against fixed items. A value is a positive's confidence less 1."""

    def __init__(self, items: np.ndarray, l2: float) -> None:
        self._p, width = items.shape[1], kernels.padded_width(items.shape[1])
        self._items = kernels.aligned_zeros((len(items), width))
        with serial_blas():
            self._basis = Basis((items.T @ items).astype(float), width, l2)
            np.matmul(items, self._basis.rotation[: self._p], out=self._items)

    def solve(self, liked: Pairs) -> np.ndarray:
        """The exact factors for each list."""
        rows = np.zeros((len(liked.starts) - 1, self._items.shape[1]), np.float32)
        arrays = liked.items, liked.filled_values(), self._items, self._basis.diagonal
        for first in range(0, len(rows), 1024):
            starts, own = liked.starts[first:], rows[first : first + 1024]
            kernels.solve_rows(starts, *arrays, own, exact_steps(self._p))
        return kernels.transform_rows(rows, self._basis.rotation[: self._p])

    def contributions(self, liked: Pairs, target: np.ndarray) -> np.ndarray:
        """Each positive's term in the solved user's product with the `target` row (Hu et al.)."""
        own, extra = self._items[liked.items].astype(float), liked.filled_values()
        with serial_blas():
            system = np.diag(self._basis.diagonal) + (own.T * extra) @ own
            return (1 + extra) * (
                own @ np.linalg.solve(system, target @ self._basis.rotation[: self._p])
            )


_SETTLED = 1e-4  # a change in the new items, relative to their size


def folded_rows(
    sides: tuple[np.ndarray, np.ndarray],
    liked: Pairs,
    free: tuple[np.ndarray, np.ndarray],
    l2: float,
    crew: Crew,
    rounds: int = 50,
) -> tuple[np.ndarray, np.ndarray]:
    """The users and the items, enlarged to the shape of `liked`, with the `free` ones solved.

    Free items and free users depend on each other, and alternate for at most this many `rounds`.
    """
    free_users, free_items = (np.flatnonzero(mask) for mask in free)
    users = _FreeRows(sides[0], liked.shape[0], free_users, liked.take(free_users))
    by_item = liked.restricted(free_items).transposed()
    items = _FreeRows(sides[1], liked.width, free_items, by_item)
    users.solve(items, l2, crew)
    for _ in range(rounds if len(free_items) else 0):
        before = items.rows[free_items]
        items.solve(users, l2, crew)
        users.solve(items, l2, crew)
        if np.abs(items.rows[free_items] - before).max() <= _SETTLED * np.abs(before).max():
            break
    return users.rows, items.rows


class _FreeRows:
    """One side's rows, of which the `free` ones have these positives."""

    def __init__(self, rows: np.ndarray, count: int, free: np.ndarray, liked: Pairs) -> None:
        self.rows, self.free = with_zero_rows(rows, count), free
        self._needed, places = np.unique(liked.items, return_inverse=True)
        self._liked = replace(liked, items=places.astype(np.int32), width=len(self._needed))
        self._gram: np.ndarray | None = None

    def gram(self) -> np.ndarray:
        if self._gram is None:
            self._gram = _gram(self.rows)
        return self._gram

    def solve(self, other: _FreeRows, l2: float, crew: Crew) -> None:
        before, p = self.rows[self.free], self.rows.shape[1]
        side = Side(self._liked, padded(before[:0], len(before)), crew)
        basis = Basis(other.gram(), side.rows.shape[1], l2)
        side.solve(other.rows[self._needed] @ basis.rotation[:p], basis, exact_steps(p))
        self.rows[self.free] = after = side.rows @ basis.rotation[:p].T
        if self._gram is not None:
            self._gram += _gram(after) - _gram(before)


def _gram(rows: np.ndarray) -> np.ndarray:
    return (rows.T @ rows).astype(float)
