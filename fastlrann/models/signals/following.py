"""Which items tend to come after the user's latest ones."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import ClassVar, Self, cast

import numpy as np

from fastlrann.data.batches import Change
from fastlrann.data.decay import NEVER, fading
from fastlrann.data.pairs import Pairs
from fastlrann.data.trails import Trails
from fastlrann.models.arrays import check_array
from fastlrann.models.signals.base import Scene, Signal, Training
from fastlrann.models.signals.nearby import Nearby, Scaling, joined
from fastlrann.models.signals.terms import Context, Linked, Term
from fastlrann.runtime.checks import positive, whole

# Each pair of terms: its links, and the place of the decay by which it weighs the user's events.
_TERMS = {
    "next": ("next", 0),
    "soon": ("soon", 0),
    "around": ("around", 0),
    "soon_after_recent": ("soon", 1),
    "around_recent": ("around", 1),
    "around_many": ("around", 2),
}
_HALF_LIVES = 8.0, 2.0, 0.5, 0.125  # in horizons; validation goes on until one is clearly worse
_FAINTEST = 0.05  # an event that has faded further leads nowhere


@dataclass(frozen=True, eq=False)
class Following(Signal):
    name, tasks, cost, solo = "following", ("next",), 0.2, slice(6, 7)
    axes: ClassVar = {"counts": "item"}
    priors: ClassVar = {
        name: (size, size)
        for term in _TERMS
        for name, size in ((term, 0.7), (f"strongest_{term}", 0.3))
    }

    next: Pairs
    soon: Pairs  # within some steps, of which each counts less
    around: Pairs  # as `soon`, and the reverse
    counts: np.ndarray
    now: float
    half_life: float  # in the data's unit of time
    steps: tuple[float, ...] = tuple(0.75**step for step in range(8))
    decays: tuple[float, ...] = (0.0, 0.6, 0.9)
    powers: tuple[float, ...] = (0.75, 0.25)
    prior: float = 5.0
    most: int = 100
    knee: float = 1 / 64

    @classmethod
    def fit(cls, scene: Scene, training: Training) -> Self:
        trails, nothing = cast(Trails, training.trails), scene.seen.nothing
        half_life = cast(float, training.shared.get("half_life", NEVER))
        now = scene.clock.now if scene.clock else 0.0
        signal = cls(nothing, nothing, nothing, np.empty(0), now, half_life)
        if scene.clock and training.judge:
            best = training.judge(cls._draft(signal, scene, trails), "soon_after_recent")
            for half_life in scene.in_ticks(_HALF_LIVES):
                tried = replace(signal, half_life=half_life)
                score = training.judge(cls._draft(tried, scene, trails), "soon_after_recent")
                if score < 0.95 * best:
                    break
                if score > 1.01 * best:
                    signal, best = tried, score
            training.shared["half_life"] = signal.half_life
        training.tick(1)
        return cls._fitted(signal, scene, trails)

    def _fitted(self, scene: Scene, trails: Trails) -> Self:
        near = self._nearby(scene, trails)
        first, soon, around = self._links(near, near.counts)
        return replace(self, next=first, soon=soon, around=around, counts=near.counts)

    def _draft(self, scene: Scene, trails: Trails) -> Self:
        """The signal with one set of links in the place of all three."""
        near = self._nearby(scene, trails)
        links = near.links(self.steps, (), self._scaling)
        return replace(self, next=links, soon=links, around=links, counts=near.counts)

    def folded(self, scene: Scene, change: Change) -> Self:
        events, before = scene.seen.positives_in(change.events), change.before
        users, owners = np.unique(events.users, return_inverse=True)
        new = Trails.of(owners, events.items, events.times, len(users))
        signal = replace(self, now=scene.clock.now if scene.clock else self.now)
        # The users' earlier events lead to the new ones, and are not counted again.
        old = before.latest_positives(users[users < len(before.users)]).latest(len(self.steps))
        old = Trails(np.pad(old.starts, (0, len(new.starts) - len(old.starts)), "edge"), old.items)
        weights = np.zeros(len(both := old.followed_by(new)))
        weights[both.steps_left() < new.counts().repeat(both.counts())] = signal.weights_of(new)
        near = Nearby(both, weights, len(scene.seen.items), scene.threads)
        left = float(fading(np.array([signal.now - self.now]), [self.half_life])[0, 0])
        counts = near.counts + left * np.pad(self.counts, (0, len(near.counts) - len(self.counts)))
        pairs = zip((self.next, self.soon, self.around), self._links(near, counts), strict=True)
        first, soon, around = (
            joined(own, self.counts, left, added, counts, self._scaling) for own, added in pairs
        )
        return replace(signal, next=first, soon=soon, around=around, counts=counts)

    def weights_of(self, trails: Trails) -> np.ndarray:
        """What is left of each of these events now."""
        if trails.times is None:
            return np.ones(len(trails))
        return fading(self.now - trails.times, [self.half_life])[:, 0].clip(1e-3)

    @property
    def _scaling(self) -> Scaling:
        return Scaling(self.powers[0], self.powers[1], self.prior, self.most)

    def _nearby(self, scene: Scene, trails: Trails) -> Nearby:
        return Nearby(trails, self.weights_of(trails), len(scene.seen.items), scene.threads)

    def _links(self, near: Nearby, counts: np.ndarray) -> Iterator[Pairs]:
        for ahead, behind in ((self.steps[:1], ()), (self.steps, ()), (self.steps, self.steps)):
            yield near.links(ahead, behind, self._scaling, counts)

    @cached_property
    def _decays(self) -> np.ndarray:
        return np.array(self.decays, np.float32)

    def _decayed(self, users: Context) -> tuple[Pairs, np.ndarray]:
        return users.trails.distinct(users.liked.width, self._decays)

    def _sources(self, decay: int, users: Context) -> Pairs:
        items, counts = users.once(self._decayed)
        return items.with_values(counts[decay]).where(counts[decay] >= _FAINTEST)

    def terms(self, scene: Scene) -> list[Term]:
        whole("most", self.most, 1, 10**4), positive("prior", self.prior)
        check_array("counts", self.counts, (len(scene.seen.items),), (np.float64,))
        check_array("decays", self._decays, (3,))
        sources = [partial(self._sources, decay) for decay in range(3)]
        return [
            Linked((name, f"strongest_{name}"), getattr(self, links), self.knee, sources[decay])
            for name, (links, decay) in _TERMS.items()
        ]
