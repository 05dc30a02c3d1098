"""Solve single users against fixed items, with all that the items share worked out once."""

import numpy as np

from fastlrann.data.pairs import Pairs
from fastlrann.models.als.solver import Basis, exact_steps
from fastlrann.runtime.blas import serial_blas
from fastlrann.runtime.dispatch import kernels


class UserSolver:
    def __init__(self, items: np.ndarray, l2: float) -> None:
        self._p, width = items.shape[1], kernels.padded_width(items.shape[1])
        self._items = kernels.aligned_zeros((len(items), width))
        with serial_blas():
            self._basis = Basis((items.T @ items).astype(float), width, l2)
            np.matmul(items, self._basis.rotation[: self._p], out=self._items)

    def solve(self, liked: Pairs, extra: np.ndarray) -> np.ndarray:
        """The exact factors for each list, whose positives' confidences are 1 + `extra`."""
        rows = np.zeros((len(liked.starts) - 1, self._items.shape[1]), np.float32)
        arrays = liked.items, extra, self._items, self._basis.diagonal
        for first in range(0, len(rows), 1024):
            starts, own = liked.starts[first:], rows[first : first + 1024]
            kernels.solve_rows(starts, *arrays, own, exact_steps(self._p))
        return kernels.transform_rows(rows, self._basis.rotation[: self._p])

    def contributions(
        self, history: np.ndarray, extra: np.ndarray, target: np.ndarray
    ) -> np.ndarray:
        """Each positive's term in the solved user's product with the `target` row (Hu et al.)."""
        own = self._items[history].astype(float)
        with serial_blas():
            system = np.diag(self._basis.diagonal) + (own.T * extra) @ own
            return (1 + extra) * (
                own @ np.linalg.solve(system, target @ self._basis.rotation[: self._p])
            )
