"""The table of signals, and the terms that a blend's own signals give."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastlrann.data.pairs import Pairs
from fastlrann.models.arrays import check_array
from fastlrann.models.signals import (
    als,
    bpr,
    content,
    following,
    neighbors,
    popularity,
    recent,
    repeats,
    returning,
    segments,
    sequence,
    together,
    trending,
)
from fastlrann.models.signals.base import Scene, Signal
from fastlrann.models.signals.terms import Context, Dot, Linked, PerItem, PerPositive
from fastlrann.ranking.baskets import Visits
from fastlrann.runtime.checks import positive, whole
from fastlrann.runtime.limits import MAX_P

SIGNALS: list[type[Signal]] = [
    bpr.Bpr,
    als.Als,
    neighbors.Neighbors,
    popularity.Popularity,
    content.Content,
    trending.Trending,
    recent.Recent,
    repeats.Repeats,
    segments.Segments,
    together.Together,
    following.Following,
    sequence.Sequence,
    returning.Returning,
]
type Weights = Mapping[str, Sequence[float]]  # for each term: the base, by item and by user
NO_WEIGHT = (0.0, 0.0, 0.0)


def has_weight(signal: type[Signal] | Signal, weights: Weights) -> bool:
    return any(term in weights for term in signal.priors)


@dataclass(frozen=True)
class Balance:
    """A blend's own constants.

    A term's weight has a base, a part that grows with the item's popularity, and a part that grows
    with the length of the user's history. The last two multiply a tilt between -1/2 and 1/2, which
    is 0 at the usual count and the usual length.
    """

    usual_count: float
    usual_length: float = 20
    stand_ins: int = 3  # the items with events that take a cold item's place in a basket
    cold_exposure: float = 0.25  # of a cold item, beside that of an average one
    most_cold_places: float = 0.002  # of those in all lists
    cold_users: int = 1000  # whose lists of the next length show how high that puts cold items
    cold_list_length: int = 10

    @classmethod
    def of(cls, popularity: np.ndarray) -> Balance:
        """The usual count is that of a typical positive's item, as a geometric mean."""
        return cls(float(np.exp(np.average(np.log(popularity.clip(1)), weights=popularity))))


class Catalogue:
    """The terms of a scene's signals, checked. A `cold` item is known only by the item table."""

    def __init__(self, scene: Scene, balance: Balance) -> None:
        self.scene, self.balance, self.popularity = scene, balance, scene.seen.popularity
        for name, constant in vars(balance).items():
            positive(name, constant)
        terms = [term for signal in scene.signals.values() for term in signal.terms(scene)]
        self.dots = [term for term in terms if isinstance(term, Dot)]
        self.per_item = [term for term in terms if isinstance(term, PerItem)]
        self.linked = [term for term in terms if isinstance(term, Linked)]
        self.per_positive = [term for term in terms if isinstance(term, PerPositive)]
        self._check(*scene.seen.shape)
        self.cold = np.zeros(len(self.popularity), bool)
        for term in self.linked:
            if term.cold_weights:
                self.cold |= (self.popularity == 0) & (term.links.item_counts() > 0)
        tilts = self.popularity / (self.popularity + balance.usual_count) - 0.5
        self.tilts = tilts.astype(np.float32)

    def _check(self, users: int, items: int) -> None:
        for dot in self.dots:
            p = whole("p", dot.items.shape[-1], 1, MAX_P)
            if dot.users.known is not None:
                check_array(dot.name, dot.users.known, (users, p))
            check_array(dot.name, dot.items, (items, p))
            if dot.bias is not None:
                check_array(dot.name, dot.bias, (items,))
        for term in self.per_item:
            check_array(term.name, term.values, (items,), (np.float32, np.float64))
        for linked in self.linked:
            if linked.links.shape != (items, items) or len(linked.cold_weights) not in (0, 2):
                raise ValueError(f"its {linked.names[0]} do not fit its items")
            check_array(linked.names[0], linked.links.filled_values(), (len(linked.links),))

    def user_tilts(self, lengths: np.ndarray) -> np.ndarray:
        return (lengths / (lengths + self.balance.usual_length) - 0.5).astype(np.float32)

    def links_of(self, term: Linked, *, cold: bool) -> Pairs:
        """The term's links to the cold items, or those to the others."""
        links = term.links
        return links.where(self.cold[links.items] == cold) if term.cold_weights else links

    @cached_property
    def _stand_ins(self) -> Pairs:
        """For each cold item, the few items with events that are most like it."""
        term = next(term for term in self.linked if term.cold_weights)
        return self.links_of(term, cold=True).transposed().strongest(self.balance.stand_ins)

    def left_out(self, users: Context) -> Pairs:
        """What these users' lists leave out by default."""
        return users.liked if self.scene.exclude_seen else Pairs.empty(users.liked.shape)

    def visiting(self, visits: Visits) -> Context:
        return Context.visiting(visits, self._with_stand_ins(visits.baskets))

    def _with_stand_ins(self, baskets: Pairs) -> Pairs:
        if not np.count_nonzero(cold := self.cold.take(baskets.items)):
            return baskets
        asked = baskets.where(cold)
        found = self._stand_ins.take(asked.items)
        others = Pairs.pattern(asked.users()[found.users()], found.items, baskets.shape)
        kept = baskets if self.scene.task == "next" else baskets.where(~cold)  # as its trail has
        return others.union(kept)

    def for_strangers(self, weights: Weights) -> np.ndarray:
        """Each item's count of users, unless a signal that helps has a better count."""
        signals = (each for each in self.scene.signals.values() if has_weight(each, weights))
        found = (signal.for_strangers(self.scene) for signal in signals)
        return next((counts for counts in found if counts is not None), self.popularity)
