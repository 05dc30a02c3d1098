"""Which items go with the user's own."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

from fastlrann.data.batches import Change
from fastlrann.data.pairs import Pairs
from fastlrann.models.links import Ridge, default_l2, fit_links, folded_links
from fastlrann.models.signals.base import EVERY_TASK, Scene, Signal, Training
from fastlrann.models.signals.terms import Linked, Term


@dataclass(frozen=True, eq=False)
class Neighbors(Signal):
    name, cost = "neighbors", 0.9
    tasks = EVERY_TASK
    priors: ClassVar = {"links": (3.0, 1.0), "strongest_links": (2.0, 0.3)}

    links: Pairs
    neighbors: int
    l2: float
    dropout: float
    knee: float = 1 / 16

    @classmethod
    def fit(cls, scene: Scene, training: Training) -> Self:
        ridge = Ridge(neighbors=50, l2=default_l2(training.whole) / 2, dropout=0.4)
        links = fit_links(scene.seen.positives, ridge, scene.threads)
        training.tick(1)
        return cls(links, *ridge)

    def folded(self, scene: Scene, change: Change) -> Self:
        ridge, liked = Ridge(self.neighbors, self.l2, self.dropout), scene.seen.positives
        return replace(
            self, links=folded_links(self.links, liked, change.items, ridge, scene.threads)
        )

    def terms(self, scene: Scene) -> list[Term]:
        Ridge(self.neighbors, self.l2, self.dropout).check()
        return [Linked(("links", "strongest_links"), self.links, self.knee)]
