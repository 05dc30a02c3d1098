"""The half-steps of ALS. Each solves one side's rows against the other side's."""

import numpy as np

from fastlrann.data.pairs import Pairs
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
