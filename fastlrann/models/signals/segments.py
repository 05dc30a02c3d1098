"""What the groups in the table of users favour: how much more each chooses an item than all do."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self, cast

import numpy as np
from scipy import sparse

from fastlrann.data.batches import Change
from fastlrann.data.decay import NEVER, fading
from fastlrann.data.pairs import Pairs
from fastlrann.models.factors import with_zero_rows
from fastlrann.models.signals.base import EVERY_TASK, Scene, Signal, Training
from fastlrann.models.signals.features import Features
from fastlrann.models.signals.terms import Context, Dot, Term, UserFactors
from fastlrann.runtime.blas import serial_blas

_GROUPS, _ITEMS, _RANK = 256, 20_000, 32  # only the largest groups and the commonest items count
_RIDGES = 30, 100, 300, 1000, 3000, 10_000  # in positives; a group with as many is halved
_HALF_LIVES = NEVER, 2.0, 0.5
_FEW = 3.0  # positives, below which an item's lifts fade
_JUDGED_USERS, _JUDGED_ITEMS = 5000, 300


@dataclass(frozen=True, eq=False)
class Segments(Signal):
    """An item's lift for a user is the product of their rows. It is 0 if their groups are usual."""

    name, tasks, reads_table = "segments", EVERY_TASK, "user"
    axes: ClassVar = {"users": "user", "items": "item"}
    priors: ClassVar = {"segments": (0.2, 0.2)}

    users: np.ndarray
    items: np.ndarray

    @classmethod
    def applies(cls, scene: Scene, training: Training) -> bool:
        return training.features(scene.user_table, scene.seen.users) is not None

    @classmethod
    def fit(cls, scene: Scene, training: Training) -> Self:
        seen, tokens = (
            scene.seen,
            cast(Features, training.features(scene.user_table, scene.seen.users)).tokens,
        )
        largest = np.argsort(-np.bincount(tokens.indices), kind="stable")[:_GROUPS]
        groups = (tokens[:, largest] > 0).astype(np.float32)
        ages = np.zeros(len(seen.positives))
        if scene.clock and seen.records.times is not None:
            ages = (scene.clock.now - seen.records.times[seen.is_positive]) / scene.clock.horizon
        with serial_blas():
            half_life, ridge = _chosen(groups, seen.positives, ages, training.seed)
            sums = _Sums(groups, seen.positives, fading(ages, [half_life])[:, 0], _ITEMS)
            lifts = sums.lifts(ridge)
            # Keep the directions in which the users' lists differ most.
            values, vectors = np.linalg.eigh(sums.gram + 1e-3 * np.eye(len(lifts)))
            spread = (vectors * np.sqrt(values.clip(1e-3))).T @ (lifts * sums.shares)
            axes = np.linalg.eigh(spread @ spread.T)[1][:, ::-1][:, :_RANK]
            to_users = vectors / np.sqrt(values.clip(1e-3)) @ axes * (size := np.sqrt(sums.total))
            items = np.zeros((len(seen.items), axes.shape[1]), np.float32)
            items[sums.items] = (axes.T @ spread / sums.shares).T / size
            users = (groups @ to_users - sums.means @ to_users) * (np.diff(groups.indptr) > 0)[
                :, None
            ]
        return cls(users.astype(np.float32), items)

    def folded(self, scene: Scene, change: Change) -> Self:
        users, items = scene.seen.shape
        return replace(
            self, users=with_zero_rows(self.users, users), items=with_zero_rows(self.items, items)
        )

    def terms(self, scene: Scene) -> list[Term]:
        def of_visitors(users: Context) -> np.ndarray:
            return np.zeros((users.liked.shape[0], self.users.shape[1]), np.float32)

        users = UserFactors(self.users, of_visitors, lambda user, _: np.zeros(len(user.liked)))
        return [Dot("segments", users, self.items, lifts_newcomers=True)]


class _Sums:
    """A ridge regression, from the groups of a positive's user to which item it is."""

    def __init__(
        self, groups: sparse.csr_array, liked: Pairs, weights: np.ndarray, most: int
    ) -> None:
        table = sparse.csr_array(liked.with_values(weights.astype(float)).to_csr())
        counts, sizes = table.sum(axis=0), table.sum(axis=1) * (np.diff(groups.indptr) > 0)
        self.items = np.argsort(-counts, kind="stable")[: min(most, int(np.count_nonzero(counts)))]
        self.total = max(float(sizes.sum()), 1e-9)
        self.means, described = sizes @ groups / self.total, (sizes > 0) @ table[:, self.items]
        self.shares = (described + _FEW) / self.total
        self.gram = (groups.T @ (groups * sizes[:, None])).toarray()
        self.gram -= self.total * np.outer(self.means, self.means)
        self._cross = (groups.T @ table[:, self.items]).toarray() - np.outer(self.means, described)

    def lifts(self, ridge: float) -> np.ndarray:
        return (
            np.linalg.solve(self.gram + ridge * np.eye(len(self.gram)), self._cross) / self.shares
        )


def _chosen(
    groups: sparse.csr_array, liked: Pairs, ages: np.ndarray, seed: int
) -> tuple[float, float]:
    """The half-life and the ridge that best rank the latest positives, or those of some users."""
    rng, users = np.random.default_rng([seed, 9]), liked.users()
    timed = bool(np.any(ages < 1) and np.any(ages >= 1))
    held = ages < 1 if timed else (rng.random(liked.shape[0]) < 0.2)[users]
    if held.all() or not held.any():
        return NEVER, _RIDGES[2]
    # With times, the held-out stretch is compared with its own best sellers, as they will be known.
    base = np.bincount(liked.items[held if timed else ~held], minlength=liked.width)
    pool = np.argsort(-base, kind="stable")[:_JUDGED_ITEMS]
    asked = rng.permutation(np.unique(users[held]))[:_JUDGED_USERS]
    targets = liked.where(held).take(asked).to_csr()[:, pool].toarray()
    targets /= targets.sum(axis=1, keepdims=True).clip(1)
    gains = {}
    for half_life in _HALF_LIVES if timed else [NEVER]:
        sums = _Sums(
            groups, liked.where(~held), fading(ages[~held] - timed, [half_life])[:, 0], _ITEMS
        )
        places = np.full(liked.width, -1)
        places[sums.items] = np.arange(len(sums.items))
        rows = (groups[asked] - sums.means).astype(np.float32)
        for ridge in _RIDGES:
            lifts = np.pad(sums.lifts(ridge), [(0, 0), (0, 1)])[:, places[pool]].astype(np.float32)
            best = np.argsort(-base[pool] * (1 + rows @ lifts), axis=1)[:, :10]
            found = np.take_along_axis(targets, best, axis=1)
            gains[half_life, ridge] = (found / np.log2(2 + np.arange(found.shape[1]))).sum()
    return max(reversed(gains), key=gains.__getitem__)
