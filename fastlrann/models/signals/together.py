"""Which items share an order or a visit with those of the basket."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from fastlrann.data.batches import Change
from fastlrann.data.events import Events
from fastlrann.data.pairs import Pairs
from fastlrann.data.trails import Trails
from fastlrann.models.arrays import check_array
from fastlrann.models.signals.base import Scene, Signal, Training
from fastlrann.models.signals.nearby import Nearby, Scaling, joined
from fastlrann.models.signals.terms import Context, Linked, Term
from fastlrann.runtime.checks import positive, whole


@dataclass(frozen=True, eq=False)
class Together(Signal):
    name, tasks = "together", ("baskets", "visits")
    axes: ClassVar = {"counts": "item"}
    # With a lone item, the second term of the links would only learn to bend the first backwards.
    priors: ClassVar = {"together": (4.0, 4.0)}

    links: Pairs
    counts: np.ndarray
    powers: tuple[float, ...] = (0.75, 0.5)
    prior: float = 2.0
    most: int = 200
    reach: int = 40  # lines of a session, so that the work grows only with the events
    size_power: float = -0.5  # a large order says less about any two of its items
    knee: float = 1 / 64

    @classmethod
    def applies(cls, scene: Scene, training: Training) -> bool:
        return training.events is not None and training.events.sessions is not None

    @classmethod
    def fit(cls, scene: Scene, training: Training) -> Self:
        assert training.events is not None
        signal = cls(scene.seen.nothing, np.empty(0))
        near = signal._nearby(scene, training.events)
        return replace(signal, links=signal._links(near, near.counts), counts=near.counts)

    def folded(self, scene: Scene, change: Change) -> Self:
        near = self._nearby(scene, change.events)
        counts = near.counts + np.pad(self.counts, (0, len(near.counts) - len(self.counts)))
        links = joined(self.links, self.counts, 1, self._links(near, counts), counts, self._scaling)
        return replace(self, links=links, counts=counts)

    @property
    def _scaling(self) -> Scaling:
        return Scaling(self.powers[0], self.powers[1], self.prior, self.most)

    def _nearby(self, scene: Scene, events: Events) -> Nearby:
        liked, items = scene.seen.positives_in(events), len(scene.seen.items)
        visits = np.arange(len(liked)) if liked.visits is None else liked.visits
        orders = Trails.of(visits, liked.items, None, int(visits.max(initial=0)) + 1)
        sizes = orders.counts()
        return Nearby(
            orders, (sizes.clip(1) ** self.size_power).repeat(sizes), items, scene.threads
        )

    def _links(self, near: Nearby, counts: np.ndarray) -> Pairs:
        return near.links([1] * self.reach, [1] * self.reach, self._scaling, counts)

    def terms(self, scene: Scene) -> list[Term]:
        whole("most", self.most, 1, 10**4), whole("reach", self.reach, 1, 10**4)
        positive("prior", self.prior)
        check_array("counts", self.counts, (len(scene.seen.items),), (np.float64,))
        return [Linked(("together", "strongest_together"), self.links, self.knee, _basket)]


def _basket(users: Context) -> Pairs:
    return users.liked if users.basket is None else users.basket.with_values(None)
