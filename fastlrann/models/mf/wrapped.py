"""Fold users and items into factors that were trained in a way that we cannot repeat.

Their scale is unknown, so a new row is estimated by least squares, and the estimate is calibrated
on the model's own rows that have about as many positives.
"""

from functools import cache

import numpy as np

from fastlrann.data.batches import Change
from fastlrann.data.pairs import Pairs
from fastlrann.models.factors import last_place, with_zero_rows
from fastlrann.ranking.protocols import HasFactors
from fastlrann.runtime.blas import serial_blas

_PEERS = 200
_CONFIDENCES = (0.0, 4.0, 30.0)  # how much more a positive may have weighed than another item


@serial_blas()
def folded_arrays(model: HasFactors, change: Change) -> dict[str, np.ndarray]:
    """The model's arrays after the change, with the rows that it marks estimated anew."""
    seen, free_users = change.after, change.users
    free_items = change.items & (seen.popularity > 0)
    users, user_bias = (
        with_zero_rows(a, len(free_users)) for a in (model.user_factors, model.user_bias)
    )
    items, item_bias = (
        with_zero_rows(a, len(free_items)) for a in (model.item_factors, model.item_bias)
    )
    items[free_items] = 0  # so that their earlier, rougher estimates move no user
    before, liked = model.seen.positives.enlarged(seen.shape), seen.positives
    side, rows = _Side(users, user_bias, items, before), np.flatnonzero(free_users)
    # A known user keeps their own factors, and moves by what the new positives change.
    fresh, fresh_bias = side.estimate(liked.take(rows))
    known = users[rows].any(axis=1)
    earlier = side.estimate(before.take(rows[known]), liked.counts()[rows[known]])[0]
    fresh[known] += users[rows[known]] - earlier
    users[rows], user_bias[rows[~known]] = fresh, fresh_bias[~known]
    users[free_users & (liked.counts() == 0)] = 0
    if free_items.any():
        side, rows = _Side(items, item_bias, users, before.transposed()), np.flatnonzero(free_items)
        items[rows], item_bias[rows] = side.estimate(liked.transposed().take(rows))
    # An item that came with no positives ranks last.
    unknown = ~free_items & (np.arange(len(items)) >= len(model.item_factors))
    item_bias[unknown] = last_place(users, items, item_bias)
    return {
        "user_factors": users,
        "item_factors": items,
        "user_bias": user_bias,
        "item_bias": item_bias,
    }


class _Side:
    """Estimates the rows of one side from the `other` side's factors."""

    def __init__(
        self, factors: np.ndarray, bias: np.ndarray, other: np.ndarray, liked: Pairs
    ) -> None:
        """`liked` holds the positives that the present `factors` were fitted on."""
        self.factors, self.bias, self.other, self.liked = factors, bias, other, liked
        gram = np.einsum("ik,ij->kj", other, other, dtype=float, optimize=True)
        self.gram = gram + (1e-3 * np.trace(gram) / len(gram) + 1e-30) * np.eye(len(gram))
        self.calibration = cache(self._calibration)
        learnt = factors.any(axis=1)
        self.known = np.flatnonzero((liked.counts() > 0) & learnt)
        self.has_peers = len(self.known) >= max(10, np.count_nonzero(learnt) / 2)

    def estimate(
        self, lists: Pairs, counts: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The factors and the bias for each list of positives, as if it had `counts` of them."""
        factors, bias = np.zeros((lists.shape[0], len(self.gram))), np.zeros(lists.shape[0])
        sizes = np.round(np.log2(np.maximum(lists.counts() if counts is None else counts, 1)))
        for size in np.unique(sizes):
            rows = np.flatnonzero(sizes == size)
            confidence, slope, offset, bias[rows] = self.calibration(size)
            factors[rows] = offset + slope * self._solved(lists.take(rows), confidence)
        return factors, bias

    def _solved(self, lists: Pairs, confidence: float) -> np.ndarray:
        """The rows that would come nearest to scoring their positives 1 and all else 0."""
        sums = lists.to_csr() @ self.other
        if not confidence:
            return np.linalg.solve(self.gram, sums.T).T
        solved = np.empty(sums.shape)
        for row, items in enumerate(np.split(lists.items, lists.starts[1:-1])):
            own = self.other[items]
            solved[row] = np.linalg.solve(self.gram + confidence * own.T @ own, sums[row])
        return (1 + confidence) * solved

    def _calibration(self, size: float) -> tuple[float, float, np.ndarray, float]:
        """The confidence, slope, offset and bias that explain rows of 2 ** size positives."""
        if not self.has_peers:  # the factors came without their data: aim at a usual best score
            scores = (
                self.factors[:: 1 + len(self.factors) // _PEERS]
                @ self.other[:: 1 + len(self.other) // 10**4].T
            )
            reach = float(np.median(scores.max(axis=1) - scores.mean(axis=1)))
            return 0.0, reach or 1.0, np.zeros(len(self.gram)), float(np.median(self.bias))
        distances = np.abs(np.log2(self.liked.counts()[self.known]) - size)
        count = np.clip(np.count_nonzero(distances <= 0.5), 10, _PEERS)
        peers = self.known[np.argsort(distances, kind="stable")[:count]]
        actual, lists, fits = self.factors[peers].astype(float), self.liked.take(peers), []
        for confidence in _CONFIDENCES:
            solved = self._solved(lists, confidence)
            x, y = solved - solved.mean(axis=0), actual - actual.mean(axis=0)
            # Errors are measured in the scores, which the Gram matrix stands for.
            slope = np.vdot(x @ self.gram, y) / (np.vdot(x @ self.gram, x) + 1e-30)
            error = np.vdot((y - slope * x) @ self.gram, y - slope * x)
            fits.append(
                (error, confidence, slope, actual.mean(axis=0) - slope * solved.mean(axis=0))
            )
        _, confidence, slope, offset = min(fits, key=lambda fit: fit[0])
        return confidence, float(slope), offset, float(self.bias[peers].mean())
