"""How often and how lately the user chose this very item."""

from dataclasses import dataclass, replace
from functools import cache
from typing import ClassVar, Self

import numpy as np

from fastlrann.data.batches import Change
from fastlrann.data.decay import NEVER, check_sums, faded, pair_sums, sums_after
from fastlrann.models.signals.base import Scene, Signal, Training
from fastlrann.models.signals.terms import Context, PerPositive, Term


@dataclass(frozen=True, eq=False)
class Repeats(Signal):
    """With times it counts events. Without them, a pair's count is its value."""

    name, solo = "repeats", slice(1, 4)
    tasks = "lists", "visits"
    axes: ClassVar = {"sums": "repeated"}
    priors: ClassVar = {
        "had": (0.5, 0.5),
        "count": (1.0, 1.0),
        "short_count": (0.0, 0.2),
        "long_count": (0.0, 1.0),
    }

    sums: np.ndarray  # of the repeated pairs
    timed: bool
    half_lives: tuple[float, ...] = (NEVER, 0.3, 3.0)

    @classmethod
    def applies(cls, scene: Scene, training: Training) -> bool:
        return not scene.exclude_seen

    @classmethod
    def fit(cls, scene: Scene, training: Training) -> Self:
        signal, events = cls(np.empty((0, 3), np.float32), timed=False), training.events
        if events is None or events.times is None:
            return signal
        return cls(pair_sums(scene.seen, events, scene.in_ticks(signal.half_lives)), timed=True)

    def folded(self, scene: Scene, change: Change) -> Self:
        if not self.timed:
            return self
        return replace(self, sums=sums_after(change, self.sums, scene.in_ticks(self.half_lives)))

    def terms(self, scene: Scene) -> list[Term]:
        check_sums(self.sums, self.half_lives)
        seen, width = scene.seen, len(self.half_lives)

        @cache
        def known() -> np.ndarray:
            values = np.ones((1 + width, len(seen.positives)), np.float32)
            if self.timed:
                now = scene.clock.now if scene.clock else 0
                counts = faded(
                    seen, self.sums, scene.in_ticks(self.half_lives), now, by_item=False
                ).T
            else:
                counts = seen.trained.filled_values().clip(0, 1e9)
            np.log1p(counts, out=values[1:])
            return values.T

        def values(users: Context) -> np.ndarray:
            """Each item of a basket was chosen once more, and just now."""
            if users.basket is None:
                return known()[users.places]
            found = np.zeros((len(users.liked), 1 + width), np.float32)
            if users.earlier is not None:
                found[users.liked.locate(users.earlier.liked)] = values(users.earlier)
            now = users.liked.locate(users.basket)
            found[now], found[now, 0] = np.logaddexp(found[now], 0), 1
            return found

        return [PerPositive(tuple(self.priors), values)]
