"""Which items go with the user's latest ones."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from fastlrann.data.batches import Change
from fastlrann.data.pairs import Pairs
from fastlrann.models.signals.base import Scene, Signal, Training
from fastlrann.models.signals.neighbors import Neighbors
from fastlrann.models.signals.terms import Context, Linked, Term
from fastlrann.runtime.checks import whole
from fastlrann.runtime.dispatch import kernels


@dataclass(frozen=True, eq=False)
class Recent(Signal):
    name, needs = "recent", (Neighbors,)
    axes: ClassVar = {"later": "positive"}
    priors: ClassVar = {"recent_links": (0.0, 1.0), "strongest_recent_links": (0.0, 0.3)}

    later: np.ndarray  # for each positive, how many of the user's are later, up to `most`
    most: int = 10
    halving: float = 3.0  # so many later items halve an item's strength

    @classmethod
    def applies(cls, scene: Scene, training: Training) -> bool:
        return scene.clock is not None

    @classmethod
    def fit(cls, scene: Scene, training: Training) -> Self:
        signal = cls(np.empty(0))
        return signal._counted(scene)

    def folded(self, scene: Scene, change: Change) -> Self:
        return self._counted(scene)

    def _counted(self, scene: Scene) -> Self:
        seen, times = scene.seen, scene.seen.records.times
        assert scene.clock and times is not None
        ages = ((scene.clock.now - times[seen.is_positive]) / scene.clock.horizon).clip(0, 1e6)
        later = kernels.later_counts(seen.positives.starts, ages.astype(np.float32), self.most)
        return replace(self, later=later.astype(np.uint8))

    def _later(self, users: Context) -> Pairs:
        if users.basket is None:
            return users.liked.with_values(self.later[users.places])
        if users.earlier is None:
            return users.basket
        own, added = self._later(users.earlier), users.basket.counts().astype(np.float32)
        return own.with_values(own.filled_values() + added[own.users()]).union(users.basket)

    def _sources(self, users: Context) -> Pairs:
        latest = self._later(users)
        latest = latest.where(latest.filled_values() < self.most)
        strengths = np.float32(self.halving) / (np.float32(self.halving) + latest.filled_values())
        return latest.with_values(strengths)

    def terms(self, scene: Scene) -> list[Term]:
        whole("most", self.most, 1, 255)
        if self.later.shape != (len(scene.seen.positives),) or self.later.dtype != np.uint8:
            raise ValueError("its order of the latest items does not fit its pairs")
        near = scene.signal(Neighbors)
        return [
            Linked(("recent_links", "strongest_recent_links"), near.links, near.knee, self._sources)
        ]
