"""Each user's taste, as the factors of ALS."""

from dataclasses import dataclass, replace
from functools import cached_property
from types import SimpleNamespace
from typing import ClassVar, Self, cast

import numpy as np

from fastlrann.data.batches import Change
from fastlrann.data.pairs import Pairs
from fastlrann.models.als.defaults import default_alpha, default_l2
from fastlrann.models.als.solver import UserSolver, folded_rows
from fastlrann.models.als.trainer import AlsTrainer
from fastlrann.models.signals.base import Scene, Signal, Training
from fastlrann.models.signals.terms import Context, Dot, Term, UserFactors
from fastlrann.ranking.protocols import HasFactors
from fastlrann.runtime.blas import serial_blas
from fastlrann.runtime.checks import positive
from fastlrann.runtime.threads import Crew


@dataclass(frozen=True, eq=False)
class Als(Signal):
    name, cost = "als", 1
    axes: ClassVar = {"users": "user", "items": "item"}
    priors: ClassVar = {"als": (2.0, 1.0)}

    users: np.ndarray
    items: np.ndarray
    alpha: float
    usual_length: float
    l2: float
    epochs: int
    length_power: float = -0.5  # each of a heavy user's positives says less about their taste

    @classmethod
    def fit(cls, scene: Scene, training: Training) -> Self:
        whole, nothing = training.whole, np.empty(0)
        users, items = whole.active_shape()
        epochs, p = max(2, round(10 * training.effort**0.5)), training.p * (1 + (items >= 2000))
        signal = cls(nothing, nothing, default_alpha(whole), len(whole) / users, 0, epochs)
        l2 = default_l2(signal._confidence(whole))
        start = (
            None
            if training.rehearsal
            else cast(HasFactors | None, training.shared.pop(cls.name, None))
        )
        if start is not None:  # the rehearsal has done most of the work
            epochs = max(2, round(0.4 * epochs))
        settings = {"p": p, "l2": l2, "epochs": epochs, "seed": training.seed}
        with serial_blas(), Crew(scene.threads) as crew:
            liked = signal._confidence(scene.seen.positives)
            trainer = AlsTrainer(scene.seen, liked, settings, start, crew)
            for epoch in range(1, epochs + 1):
                trainer.epoch(epoch)
                training.tick(1 / epochs)
        arrays = trainer.state(True).arrays
        if training.rehearsal:
            training.shared.setdefault(cls.name, SimpleNamespace(seen=scene.seen, **arrays))
        return replace(signal, users=arrays["user_factors"], items=arrays["item_factors"], l2=l2)

    def _confidence(self, liked: Pairs) -> Pairs:
        """The values are each positive's confidence less 1."""
        lengths = liked.counts()
        extra = self.alpha * (np.maximum(lengths, 1) / self.usual_length) ** self.length_power
        return liked.with_values(extra.astype(np.float32).repeat(lengths))

    def folded(self, scene: Scene, change: Change) -> Self:
        liked, free = self._confidence(scene.seen.positives), (change.users, change.items)
        with serial_blas(), Crew(scene.threads) as crew:
            users, items = folded_rows((self.users, self.items), liked, free, self.l2, crew, 1)
        return replace(self, users=users, items=items)

    @cached_property
    def _solver(self) -> UserSolver:
        return UserSolver(self.items, self.l2)

    @cached_property
    def user_factors(self) -> UserFactors:
        def solved(visitors: Context) -> np.ndarray:
            return self._solver.solve(self._confidence(visitors.liked))

        def shares(user: Context, target: np.ndarray) -> np.ndarray:
            return self._solver.contributions(self._confidence(user.liked), target)

        return UserFactors(self.users, solved, shares)

    def terms(self, scene: Scene) -> list[Term]:
        for name in ("alpha", "l2", "usual_length"):
            positive(name, getattr(self, name))
        return [Dot("als", self.user_factors, self.items)]
