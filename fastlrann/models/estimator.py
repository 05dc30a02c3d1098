"""Estimate a row of factors from a list of positives alone, however the factors were trained."""

import numpy as np

from fastlrann.data.pairs import Pairs
from fastlrann.runtime.blas import serial_blas
from fastlrann.runtime.checks import whole
from fastlrann.runtime.dispatch import kernels
from fastlrann.runtime.threads import slices

PEERS = 100  # known rows that set the scale of an estimate
_SIZES = 14


class RowEstimator:
    """Sums the positives' own factors, and damps the directions that all popular rows share.

    The result is put on the scale of the model's own rows that have about as many positives. Those
    are `rows`, which were fitted on the positives in `liked` against the `other` side's factors.
    """

    def __init__(
        self, rows: np.ndarray, other: np.ndarray, liked: Pairs, peers: int = PEERS
    ) -> None:
        self._peers = whole("peers", peers)
        self.other, p = np.ascontiguousarray(other, np.float32), other.shape[1]
        weights = liked.item_counts() + 1e-3
        with serial_blas():
            gram = np.zeros((p, p))
            for part in slices(len(other), 2**14):
                gram += other[part].T @ (other[part] * weights[part, None])
            scale = np.trace(gram) / p or 1
            self._gram = (gram / scale).astype(np.float32)
            # Whatever the factors' scale, the kernel's squares then stay within float32.
            size = np.sqrt(scale / weights.sum())
            self._whiten = (np.linalg.inv(gram / scale + np.eye(p)) / size).astype(np.float32)
            self._lines = np.eye(1, p + 1, dtype=np.float32)
            self._lines = self._calibrated(rows, liked)

    def estimate(self, lists: Pairs, other: np.ndarray | None = None) -> np.ndarray:
        """A row for each list. `other` may add rows to the other side's factors."""
        arrays = self.other if other is None else other, self._whiten, self._gram, self._lines
        return kernels.estimate_rows(lists.starts, lists.items, *arrays)

    def _calibrated(self, rows: np.ndarray, liked: Pairs) -> np.ndarray:
        """For lists of 1, 2, 4 and more positives: the slope and offset that fit their peers."""
        counts = liked.counts()
        known = np.flatnonzero(counts)
        known = known[:: 1 + len(known) // 20_000]
        if len(known) < 10:  # there is nothing to fit, so a row gets a usual length
            some = rows[:: 1 + len(rows) // self._peers].astype(float)
            return self._lines * np.float32(np.sqrt(np.mean(np.sum(some @ self._gram * some, 1))))
        sizes, lines = np.log2(counts[known]), []
        for size in range(min(_SIZES, round(np.quantile(sizes, 0.99)) + 1)):
            peers = known[np.argsort(np.abs(sizes - size), kind="stable")[: self._peers]]
            guessed, actual = self.estimate(liked.take(peers)).astype(float), rows[peers]
            x, y = guessed - guessed.mean(axis=0), actual - actual.mean(axis=0)
            # Errors are measured in the scores, which the Gram matrix stands for.
            slope = np.vdot(x @ self._gram, y) / (np.vdot(x @ self._gram, x) + 1e-9)
            lines.append([slope, *actual.mean(axis=0) - slope * guessed.mean(axis=0)])
        return np.array(lines, np.float32)
