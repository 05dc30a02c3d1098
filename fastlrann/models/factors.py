"""What the models with factors share."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from fastlrann.data.batches import Change
from fastlrann.data.pairs import Pairs
from fastlrann.models.arrays import LARGEST_PARAMETER, Arrays, check_array
from fastlrann.models.base import Model
from fastlrann.models.estimator import RowEstimator
from fastlrann.ranking.baskets import Visits
from fastlrann.ranking.scan import score_pairs
from fastlrann.ranking.scorers import DotScorer, MovedScorer, PackedItems, Scorer
from fastlrann.runtime.checks import read_only, whole
from fastlrann.runtime.limits import MAX_P
from fastlrann.training.settings import State


def row_lengths(rows: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ik,ik->i", rows, rows, dtype=np.float64))


def with_zero_rows(array: np.ndarray, rows: int) -> np.ndarray:
    """A copy that has this many rows, of which the new ones are zeros."""
    return np.pad(array, [(0, rows - len(array))] + [(0, 0)] * (array.ndim - 1))


def last_place(users: np.ndarray, items: np.ndarray, item_bias: np.ndarray) -> float:
    """A bias that ranks an item with zero factors below these items, whoever the user is."""
    with np.errstate(all="ignore"):  # a diverged fit is reported by the model's own check
        lowest = (item_bias - row_lengths(users).max() * row_lengths(items)).min(initial=np.inf)
    return max(float(lowest) - 1, -LARGEST_PARAMETER / 2)


def shares_of(total: float, alone: np.ndarray) -> np.ndarray:
    """Equal shares of the total, each moved by how its score `alone` differs from their mean."""
    return (total + alone.astype(float) - alone.mean(dtype=float)) / len(alone)


def trust_in(counts: np.ndarray) -> np.ndarray:
    """How far the factors of items with so many pairs can be trusted, from 0 to 1."""
    # On small data even the common items have few pairs, and must not be marked down.
    enough = np.clip(np.quantile(counts[counts > 0], 0.95) / 4, 1, 10) if counts.any() else 1
    return np.minimum(counts / enough, 1)


def cosines(factors: np.ndarray, trust: np.ndarray) -> Scorer:
    """The cosines of the items' factors, times the trust in each neighbour."""
    lengths, zeros = row_lengths(factors), np.zeros(len(factors))
    units = factors / np.where(lengths > 0, lengths, 1)[:, None]
    return DotScorer.of(units, zeros, units * trust[:, None], zeros)


class FactorModel(Model):
    """A model that has a row of `p` factors and a bias for each user and each item.

    Attributes
    ----------
    user_factors, item_factors, user_bias, item_bias : ndarray
        Read-only, in the order of `user_ids` and `item_ids`.
    p : int
        The number of factors.
    """

    _dtypes: ClassVar[tuple[type, ...]] = (np.float32,)
    _unrelated = -np.inf
    _axes: ClassVar = {
        "user_factors": "user",
        "user_bias": "user",
        "item_factors": "item",
        "item_bias": "item",
    }

    def adopt(self, state: State) -> None:
        self.user_factors, self.item_factors, self.user_bias, self.item_bias = (
            read_only(state.arrays[name])
            for name in ("user_factors", "item_factors", "user_bias", "item_bias")
        )
        if self.user_factors.ndim != 2 or 0 in state.seen.shape:
            raise ValueError("the factors must be 2-D, with at least one user and one item")
        super().adopt(state)
        whole("p", self.p, 1, MAX_P)
        dtypes = tuple(dtype for dtype in self._dtypes if dtype == self.user_factors.dtype)
        for name, shape in self._shapes().items():
            check_array(name, state.arrays[name], shape, dtypes)

    def _shapes(self) -> dict[str, tuple[int, ...]]:
        users, items = self.seen.shape
        return {
            "user_factors": (users, self.p),
            "item_factors": (items, self.p),
            "user_bias": (users,),
            "item_bias": (items,),
        }

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, p={self.p}>"

    @property
    def p(self) -> int:
        return int(self.user_factors.shape[1])

    @cached_property
    def scorer(self) -> Scorer:
        return DotScorer(self.user_factors, self.user_bias, self._packed)

    @cached_property
    def _packed(self) -> PackedItems:
        return PackedItems(self.item_factors, self.item_bias, self.user_factors)

    def scorer_of(self, users: np.ndarray) -> Scorer:
        """The scores of users with these factors, and no bias."""
        return DotScorer(users, np.zeros(len(users), np.float32), self._packed)

    @cached_property
    def _estimator(self) -> RowEstimator:
        return RowEstimator(self.user_factors, self.item_factors, self.seen.positives)

    def basket_scorer(self, baskets: Pairs) -> Scorer:
        return self.scorer_of(self._estimator.estimate(baskets))

    def visit_scorer(self, visits: Visits) -> Scorer:
        now = self.basket_scorer(visits.liked)
        if visits.rows is None:
            return now
        earlier = self.basket_scorer(self.seen.positives.take(visits.rows))
        return MovedScorer(self.scorer, visits.rows, now, earlier)

    def contributions(self, user: int, item: int) -> np.ndarray:
        """Each positive's score as a basket of its own, shifted to add up to the true score."""
        history = self.seen.positives.row(user)
        rows, items = np.arange(len(history), dtype=np.int32), np.full(len(history), item, np.int32)
        singles = self.basket_scorer(Pairs.singles(history, len(self.item_ids)))
        score = self.score_rows(np.array([user], np.int32), items[:1], 1)[0]
        personal = score - self.item_bias[item] - self.user_bias[user]
        return shares_of(float(personal), score_pairs(singles, rows, items, 1))

    def refitted(self, change: Change, fit: Callable[[Self], Arrays] | None) -> State:
        """The state after a `fit` that starts from this model. None means that nothing is to learn.

        Whoever has lost a positive starts afresh, since a fit would not forget what it taught.
        """
        start, lost = self, change.lost[: len(self.user_ids)]
        if lost.any():
            kept = {
                "user_factors": self.user_factors * ~lost[:, None],
                "user_bias": self.user_bias * ~lost,
            }
            start = self.from_state(replace(self.state, arrays=self.state.arrays | kept))
        if fit is not None:
            return replace(self.state, seen=change.after, arrays=self.state.arrays | fit(start))
        sizes = {"user": len(change.users), "item": len(change.items)}
        arrays = start.state.arrays | {
            name: with_zero_rows(start.state.arrays[name], count)
            for side, count in sizes.items()
            for name in (f"{side}_factors", f"{side}_bias")
        }
        arrays["item_bias"][len(self.item_ids) :] = self.last_place()
        return replace(self.state, seen=change.after, arrays=arrays)

    def last_place(self) -> float:
        """The bias for an item that nothing is known of."""
        known = self.item_factors.any(axis=1) | ~self.item_factors.any()
        return last_place(self.user_factors, self.item_factors[known], self.item_bias[known])

    @cached_property
    def _evidence(self) -> np.ndarray:
        """How far each item's factors can be trusted, from 0 to 1."""
        counts, learnt = self.seen.trained.item_counts(), self.item_factors.any(axis=1)
        if (
            2 * np.count_nonzero(counts) < np.count_nonzero(learnt)
            and "p" not in self.state.settings
        ):
            return learnt.astype(float)  # wrapped factors that came without their data
        return trust_in(counts) * learnt

    @cached_property
    def has_evidence(self) -> np.ndarray:
        return self._evidence > 0

    @cached_property
    def similarity(self) -> Scorer:
        return cosines(self.item_factors, self._evidence)
