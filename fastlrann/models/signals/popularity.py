"""How many users have each item."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from fastlrann.data.batches import Change
from fastlrann.models.signals.base import EVERY_TASK, Scene, Signal, Training
from fastlrann.models.signals.terms import PerItem, Term


@dataclass(frozen=True, eq=False)
class Popularity(Signal):
    name, essential = "popularity", True
    tasks = EVERY_TASK
    priors: ClassVar = {"popularity": (0.0, -0.1)}

    @classmethod
    def fit(cls, scene: Scene, training: Training) -> Self:
        return cls()

    def folded(self, scene: Scene, change: Change) -> Self:
        return self

    def terms(self, scene: Scene) -> list[Term]:
        return [PerItem("popularity", np.log1p(scene.seen.popularity))]
