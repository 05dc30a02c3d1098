"""Where the user's latest events are heading, as the sequence factors see it."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self, cast

import numpy as np

from fastlrann.data.batches import Change
from fastlrann.data.trails import Trails
from fastlrann.models.sequence.factors import SequenceFactors
from fastlrann.models.sequence.trainer import Plan, SequenceTrainer
from fastlrann.models.signals.base import Scene, Signal, Training
from fastlrann.models.signals.following import Following
from fastlrann.models.signals.terms import Context, Dot, Term, UserFactors
from fastlrann.runtime.blas import serial_blas
from fastlrann.runtime.threads import Crew


@dataclass(frozen=True, eq=False)
class Sequence(SequenceFactors, Signal):
    name, tasks, cost, needs = "sequence", ("next",), 3, (Following,)
    axes: ClassVar = {"items": "item", "bias": "item"}
    priors: ClassVar = {"sequence": (0.6, 0.6)}

    @classmethod
    def fit(cls, scene: Scene, training: Training) -> Self:
        trails = cast(Trails, training.trails)
        chances = scene.signal(Following).weights_of(trails) ** 0.5
        plan = Plan.usual(trails, training.p, training.effort)
        if start := cast(SequenceTrainer | None, training.shared.get(cls.name)):
            # The rehearsal has done most of the work.
            plan = replace(plan, epochs=max(1, round(plan.epochs * 0.6)), lr=plan.lr * 0.8)
        with serial_blas(), Crew(scene.threads) as crew:
            items, seed = len(scene.seen.items), training.seed + bool(start)
            trainer = SequenceTrainer(trails, items, plan, seed, crew, start, chances)
            for epoch in range(1, plan.epochs + 1):
                trainer.epoch(epoch)
                training.tick(1 / plan.epochs)
        training.shared[cls.name] = trainer
        return cls(**vars(trainer.factors()))

    def folded(self, scene: Scene, change: Change) -> Self:
        return self.with_new_items(change)

    def terms(self, scene: Scene) -> list[Term]:
        def shares(user: Context, target: np.ndarray) -> np.ndarray:
            return self.shares(user.trails, user.liked.items, target)

        self.check(len(scene.seen.items))
        users = UserFactors(None, lambda context: self.states(context.trails), shares)
        return [Dot("sequence", users, self.items, self.bias)]
