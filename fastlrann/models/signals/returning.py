"""How often and how few steps ago the user chose this very item."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from fastlrann.data.batches import Change
from fastlrann.models.signals.base import Scene, Signal, Training
from fastlrann.models.signals.terms import Context, PerPositive, Term


@dataclass(frozen=True, eq=False)
class Returning(Signal):
    name, tasks, solo = "returning", ("next",), slice(3, 4)
    priors: ClassVar = {
        "chosen": (1.0, 1.0),
        "chosen_last": (0.0, 0.0),
        "chosen_just_now": (0.5, 0.5),
        "chosen_lately": (1.0, 1.0),
        "chosen_often": (1.0, 1.0),
    }

    decays: tuple[float, ...] = (0.0, 0.5, 0.85, 1.0)

    @classmethod
    def applies(cls, scene: Scene, training: Training) -> bool:
        return not scene.exclude_seen

    @classmethod
    def fit(cls, scene: Scene, training: Training) -> Self:
        return cls()

    def folded(self, scene: Scene, change: Change) -> Self:
        return self

    def terms(self, scene: Scene) -> list[Term]:
        decays = np.array(self.decays, np.float32)

        def values(users: Context) -> np.ndarray:
            latest, counts = users.trails.distinct(users.liked.width, decays)
            found = np.zeros((len(users.liked), 1 + len(decays)), np.float32)
            found[:, 0] = 1
            places = users.liked.locate(latest)
            found[places[places >= 0], 1:] = np.log1p(counts.T[places >= 0])
            return found

        return [PerPositive(tuple(self.priors), values)]
