"""How often each item was chosen lately, and how new it is."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from fastlrann.data.batches import Change
from fastlrann.data.decay import check_sums, faded, pair_sums, sums_after
from fastlrann.data.events import Events
from fastlrann.models.signals.base import EVERY_TASK, Scene, Signal, Training
from fastlrann.models.signals.terms import PerItem, Term

NO_EVENT = 1e300


@dataclass(frozen=True, eq=False)
class Trending(Signal):
    name, solo = "trending", slice(3)
    tasks = EVERY_TASK
    axes: ClassVar = {"sums": "repeated", "trends": "item", "first_times": "item"}
    priors: ClassVar = {
        "short_trend": (0.0, 0.0),
        "medium_trend": (0.0, 0.4),
        "long_trend": (0.0, 0.3),
        "item_age": (0.0, -0.3),
    }

    sums: np.ndarray  # of the repeated pairs
    trends: np.ndarray  # each item's events, as they count now
    first_times: np.ndarray
    half_lives: tuple[float, ...] = (0.03, 0.2, 1.2)
    least_age: float = 0.1

    @classmethod
    def applies(cls, scene: Scene, training: Training) -> bool:
        return scene.clock is not None

    @classmethod
    def fit(cls, scene: Scene, training: Training) -> Self:
        assert training.events is not None
        nothing = np.empty(0)
        signal = cls(nothing, nothing, nothing)
        sums = pair_sums(scene.seen, training.events, scene.in_ticks(signal.half_lives))
        return signal._with(scene, sums, training.events)

    def folded(self, scene: Scene, change: Change) -> Self:
        sums = sums_after(change, self.sums, scene.in_ticks(self.half_lives))
        return self._with(scene, sums, change.events)

    def _with(self, scene: Scene, sums: np.ndarray, events: Events) -> Self:
        assert scene.clock and events.times is not None
        trends = faded(
            scene.seen, sums, scene.in_ticks(self.half_lives), scene.clock.now, by_item=True
        )
        first = np.append(self.first_times, np.full(len(trends) - len(self.first_times), NO_EVENT))
        np.minimum.at(first, events.items, np.where(events.values > 0, events.times, NO_EVENT))
        return replace(self, sums=sums, trends=trends.astype(np.float32), first_times=first)

    def terms(self, scene: Scene) -> list[Term]:
        assert scene.clock
        check_sums(self.sums, self.half_lives)
        ages = ((scene.clock.now - self.first_times) / scene.clock.horizon).clip(0, 1e6)
        columns = *np.log1p(self.trends.T), np.log(ages + self.least_age, dtype=np.float32)
        return [PerItem(*term) for term in zip(self.priors, columns, strict=True)]

    def for_strangers(self, scene: Scene) -> np.ndarray:
        popularity = scene.seen.popularity
        return self.trends[:, 1] + 1e-6 * popularity / popularity.max(initial=1)
