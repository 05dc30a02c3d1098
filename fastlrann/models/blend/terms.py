"""A blend's terms, and what the users' side and the items' side bring to them.

A term's weight has three parts: a base, one that grows with the item's popularity, and one that
grows with the length of the user's history. The last two multiply a tilt between -1/2 and 1/2.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from fastlrann.data.pairs import Pairs
from fastlrann.models.blend.history import Arrays
from fastlrann.models.links import stored_links
from fastlrann.runtime.dispatch import kernels

SIGNALS = {
    "bpr": ("bpr",),
    "als": ("als",),
    "neighbors": ("links", "strongest_links"),
    "popularity": ("popularity",),
    "content": ("content_factors", "content_links", "strongest_content_links"),
    "trending": ("short_trend", "medium_trend", "long_trend", "item_age"),
    "recent": ("recent_links", "strongest_recent_links"),
    "repeats": ("had", "count", "short_count", "long_count"),
}
FACTOR_TERMS = {"bpr": "bpr", "als": "als", "content_factors": "als"}  # and the users' factors
type Weights = Mapping[str, Sequence[float]]  # for each term: the base, by item and by user
NO_WEIGHT = (0.0, 0.0, 0.0)
_MIDDLING_LENGTH = 20
_RECENT_ITEMS = 10


def uses(weights: Weights, *signals: str) -> bool:
    return any(term in weights for signal in signals for term in SIGNALS[signal])


@dataclass(frozen=True, eq=False)
class Profiles:
    """Some users' positives, and the arrays that have a row for each of those users or pairs."""

    liked: Pairs
    arrays: Arrays

    def take(self, users: np.ndarray) -> Self:
        liked = self.liked.with_values(np.arange(len(self.liked), dtype=np.int32)).take(users)
        own = {name: self.arrays[name][users] for name in self._names("bpr.users", "als.users")}
        own |= {name: self.arrays[name][liked.values] for name in self._names("ages", "counts")}
        return type(self)(liked.with_values(None), own)

    def _names(self, *names: str) -> list[str]:
        return [name for name in names if name in self.arrays]

    @cached_property
    def tilts(self) -> np.ndarray:
        lengths = self.liked.counts()
        return (lengths / (lengths + _MIDDLING_LENGTH) - 0.5).astype(np.float32)

    @cached_property
    def traits(self) -> np.ndarray:
        """Each user's tilt and a 0, or for one with no history a 0 and a 1."""
        traits = np.zeros((len(self.tilts), 2), np.float32)
        traits[:, 0] = self.tilts
        traits[self.tilts == -0.5] = 0, 1
        return traits

    @cached_property
    def recent(self) -> Pairs:
        """Each user's latest items, with a strength that falls with the number of later ones."""
        later = kernels.later_counts(self.liked.starts, self.arrays["ages"], _RECENT_ITEMS)
        return self.liked.with_values(3 / (3 + later)).where(later < _RECENT_ITEMS)


class Catalogue:
    """The items' side of every term. A `cold` item is known only by its features."""

    def __init__(self, popularity: np.ndarray, usual_count: float, arrays: Arrays) -> None:
        """The links are checked here, and the other arrays by the caller."""
        self.popularity, self.arrays, count = popularity, arrays, len(popularity)
        self.links, self.content = (
            stored_links(arrays, count, name)
            if f"{name}.starts" in arrays
            else Pairs.empty((count, count))
            for name in ("weights", "content")
        )
        self.sides = [side for side in ("bpr", "als") if f"{side}.items" in arrays]
        self.cold = (popularity == 0) & (self.content.item_counts() > 0)
        self.tilts = (popularity / (popularity + usual_count) - 0.5).astype(np.float32)
        self.terms = {"popularity": np.log1p(popularity)}
        if "trends" in arrays:
            columns = *np.log1p(arrays["trends"].T), np.log(arrays["item_ages"] + 0.1)
            self.terms |= dict(zip(SIGNALS["trending"], columns, strict=True))

    def factors(self, term: str) -> np.ndarray:
        return self.arrays["content.factors" if term == "content_factors" else f"{term}.items"]

    def content_links(self, *, cold: bool) -> Pairs:
        return self.content.where(self.cold[self.content.items] == cold)

    def for_strangers(self, weights: Weights) -> np.ndarray:
        """Each item's count of recent events if trends help, and otherwise of users."""
        if not uses(weights, "trending"):
            return self.popularity
        return self.arrays["trends"][:, 1] + 1e-6 * self.popularity / self.popularity.max(initial=1)


def usual_count(popularity: np.ndarray) -> float:
    """The popularity of a typical positive's item, as a geometric mean."""
    return float(np.exp(np.average(np.log(popularity.clip(1)), weights=popularity)))
