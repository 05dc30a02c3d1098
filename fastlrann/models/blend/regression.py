"""Linear weights under which a softmax over each user's candidates finds the held-out items."""

from dataclasses import dataclass

import numpy as np

from fastlrann.data.pairs import starts_of
from fastlrann.runtime.threads import Crew, even_slices

_AT_ONCE = 4096  # candidates, which then stay in the cache
_PULL = 10.0  # towards the prior, in held-out positives' worth of evidence


@dataclass(frozen=True)
class Estimate:
    """The best weights, and the curvature of the loss around them."""

    weights: np.ndarray
    curvature: np.ndarray

    def without(self, columns: np.ndarray) -> tuple[float, Estimate]:
        """To second order: the loss that zeroing these weights adds, and the others' best then."""
        free = np.setdiff1d(np.flatnonzero(self.weights), columns)
        step = -self.weights
        pull = self.curvature[np.ix_(free, columns)] @ self.weights[columns]
        step[free] = np.linalg.solve(self.curvature[np.ix_(free, free)], pull)
        return float(step @ self.curvature @ step) / 2, Estimate(
            self.weights + step, self.curvature
        )


class Choices:
    """Candidates in runs of `lengths`, one for each user. `columns` has a row for each feature.

    `credit` is each candidate's weight as a held-out positive, and each user has some.
    """

    def __init__(
        self, columns: np.ndarray, lengths: np.ndarray, credit: np.ndarray, crew: Crew
    ) -> None:
        self.crew, self.parts = crew, even_slices(lengths, _AT_ONCE)
        self.lengths, self.firsts = lengths, starts_of(lengths)[:-1]
        for column in columns:  # a softmax ignores a user's mean, and float32 is better without it
            column -= np.repeat(np.add.reduceat(column, self.firsts) / lengths.astype("f"), lengths)
        self.columns, self.credit = columns, credit.astype(np.float32)
        self.totals = np.add.reduceat(self.credit, self.firsts)
        self.spreads = np.sqrt(np.einsum("fn,fn->f", columns, columns) / len(credit)).astype(float)
        self.evidence = float(self.totals.sum())

    def best(self, prior: np.ndarray, leeway: np.ndarray) -> Estimate:
        """Newton's method, from the prior. `leeway` is how far each weight may plausibly stray."""
        pull, weights = _PULL * self.spreads**2 + leeway**-2, prior
        loss, shares = self._loss(weights)
        for _ in range(12):
            gradient, curvature = self._slopes(shares)
            curvature += np.diag(pull)
            gradient += pull * (weights - prior)
            step = np.linalg.solve(curvature, gradient)
            if step @ gradient < 1e-3 * self.evidence:
                return Estimate(weights - step, curvature)
            for share in 0.5 ** np.arange(8):
                tried = weights - share * step
                new_loss, shares = self._loss(tried)
                if (new_loss := new_loss + pull @ (tried - prior) ** 2 / 2) < loss:
                    break
            weights, loss = tried, new_loss
        return Estimate(weights, curvature)

    def _loss(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        scores = weights.astype(np.float32) @ self.columns
        scores -= np.repeat(np.maximum.reduceat(scores, self.firsts), self.lengths)
        shares = np.exp(scores.clip(-40))
        sums = np.add.reduceat(shares, self.firsts)
        loss = float(self.totals @ np.log(sums)) - float(self.credit @ scores)
        return loss, shares * np.repeat(self.totals / sums, self.lengths)

    def _slopes(self, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        def sums(users: slice) -> np.ndarray:
            firsts = self.firsts[users]
            part = slice(firsts[0], firsts[-1] + self.lengths[users][-1])
            columns, roots = self.columns[:, part], np.sqrt(shares[part])
            scaled = columns * roots
            squares = scaled @ scaled.T
            scaled *= roots
            means = np.add.reduceat(scaled, firsts - firsts[0], axis=1).astype(float)
            gradient = means.sum(axis=1) - columns @ self.credit[part]
            return np.vstack([gradient, squares - (means / self.totals[users]) @ means.T])

        gradient, *curvature = np.sum(self.crew.map(sums, self.parts), axis=0)
        values, vectors = np.linalg.eigh(curvature)  # rounding can leave it slightly indefinite
        return gradient, vectors * values.clip(0) @ vectors.T
