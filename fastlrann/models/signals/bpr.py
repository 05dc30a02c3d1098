"""Each user's taste, as the factors of BPR."""

from dataclasses import dataclass, replace
from functools import cache
from typing import ClassVar, Self

import numpy as np

from fastlrann.data.batches import Change
from fastlrann.data.pairs import Pairs
from fastlrann.models.estimator import PEERS, RowEstimator
from fastlrann.models.factors import shares_of, with_zero_rows
from fastlrann.models.mf.defaults import default_settings
from fastlrann.models.mf.fit import BprSettings, fit_factors
from fastlrann.models.signals.base import Scene, Signal, Training
from fastlrann.models.signals.terms import Context, Dot, Term, UserFactors
from fastlrann.training.loop import Watch


@dataclass(frozen=True, eq=False)
class Bpr(Signal):
    name, cost = "bpr", 1
    axes: ClassVar = {"users": "user", "items": "item", "bias": "item"}
    priors: ClassVar = {"bpr": (0.4, 0.3)}

    users: np.ndarray
    items: np.ndarray
    bias: np.ndarray
    members: int
    epochs: int
    peers: int = PEERS

    @classmethod
    def fit(cls, scene: Scene, training: Training) -> Self:
        effort, usual_epochs = training.effort, default_settings(True, training.whole, None).epochs
        members = max(1, round(effort**1.5))
        epochs = max(1, round(usual_epochs * min(effort, effort**0.5)))
        if training.rehearsal:  # a smaller fit ranks nearly as well, which will do for the weights
            members, epochs = min(3, members), -(-epochs // 2)
        settings = BprSettings(p=training.p * members, members=members, epochs=epochs)
        seen = replace(scene.seen, trained=scene.seen.positives)
        model = fit_factors(
            seen, settings, None, Watch(tick=training.tick), training.seed, scene.threads
        )
        bias = np.where(seen.popularity > 0, model.item_bias, np.float32(0))
        return cls(model.user_factors, model.item_factors, bias, members, epochs)

    def folded(self, scene: Scene, change: Change) -> Self:
        """Estimates, since SGD would need a pass over all the data to find a new item's level."""
        before, liked = change.before.positives, scene.seen.positives
        users = with_zero_rows(self.users, liked.shape[0])
        items, bias = (with_zero_rows(rows, liked.width) for rows in (self.items, self.bias))
        free_users, free_items = np.flatnonzero(change.users), np.flatnonzero(change.items)
        estimator = RowEstimator(self.users, self.items, before, self.peers)
        items[free_items] = 0  # so that their earlier, rougher estimates move no user
        # A known user keeps their own factors, and moves by what the new positives change.
        now, earlier = (pairs.enlarged(liked.shape).take(free_users) for pairs in (liked, before))
        users[free_users] += estimator.estimate(now, items) - estimator.estimate(earlier, items)
        users[free_users[now.counts() == 0]] = 0
        if len(free_items):
            # As one more column, the bias gets the mean of the items that are as popular.
            wider, rows = np.pad(users, [(0, 0), (0, 1)]), np.column_stack([self.items, self.bias])
            estimator = RowEstimator(
                rows, wider[: len(self.users)], before.transposed(), self.peers
            )
            found = estimator.estimate(liked.restricted(free_items).transposed(), wider)
            items[free_items], bias[free_items] = found[:, :-1], found[:, -1]
            # An item that outsells all that the fit knew has no peers to take its level from.
            lead = scene.seen.popularity[free_items] / before.item_counts().max(initial=1)
            bias[free_items] += np.log(lead.clip(1))
        return replace(self, users=users, items=items, bias=bias)

    def terms(self, scene: Scene) -> list[Term]:
        @cache
        def estimator() -> RowEstimator:
            return RowEstimator(self.users, self.items, scene.seen.positives, self.peers)

        def shares(user: Context, target: np.ndarray) -> np.ndarray:
            alone = estimator().estimate(Pairs.singles(user.liked.items, len(self.items)))
            return shares_of(float(users.of(user)[0] @ target), alone @ target)

        users = UserFactors(self.users, lambda context: estimator().estimate(context.liked), shares)
        return [Dot("bpr", users, self.items, self.bias)]
