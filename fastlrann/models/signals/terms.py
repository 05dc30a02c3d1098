"""The four forms that a term of a score can have, and the users as a term sees them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import cast

import numpy as np

from fastlrann.data.pairs import Pairs, spans
from fastlrann.data.seen import Seen
from fastlrann.data.trails import Trails
from fastlrann.ranking.baskets import Visits

_NO_TRAILS = Trails(np.zeros(1, np.int64), np.empty(0, np.int32))


@dataclass(frozen=True, eq=False)
class Context:
    """Some users who are to be scored: known ones, visitors, or known ones in a session.

    `liked` has each one's positives. Those who are only known have `rows` in the model. The others
    have a `basket`, in which a value counts the items that came later, and any who are known too
    have an `earlier` context without it.
    """

    liked: Pairs
    rows: np.ndarray | slice | None = None
    places: np.ndarray | slice | None = None  # of the known users' positives among everybody's
    basket: Pairs | None = None
    earlier: Context | None = None
    trails: Trails = _NO_TRAILS  # for task="next"
    _found: dict[object, object] = field(default_factory=dict)

    @classmethod
    def known(cls, seen: Seen, rows: np.ndarray | None = None) -> Context:
        liked = seen.positives
        if rows is None:
            return cls(liked, slice(None), slice(None))
        starts, places = spans(liked.starts[rows], liked.starts[rows + 1] - liked.starts[rows])
        own = Pairs(starts, liked.items[places], None, liked.width)
        if seen.trails is None:
            return cls(own, rows, places)
        return cls(own, rows, places, trails=seen.latest_positives(rows))

    @classmethod
    def visiting(cls, visits: Visits, baskets: Pairs) -> Context:
        """`baskets` are those of the visits, with any stand-ins."""
        liked = baskets.with_values(None)
        if visits.rows is None:
            return cls(liked, basket=baskets, trails=visits.trails)
        earlier = cls.known(visits.seen, visits.rows)
        return cls(earlier.liked.union(liked), None, None, baskets, earlier, visits.trails)

    @cached_property
    def lengths(self) -> np.ndarray:
        return self.liked.counts()

    def once[T](self, find: Callable[[Context], T]) -> T:
        if find not in self._found:
            self._found[find] = find(self)
        return cast(T, self._found[find])


@dataclass(frozen=True, eq=False)
class UserFactors:
    """The users' side of a dot product, which several terms may share.

    `of_visitors` gives a row for each, and for known users too if none are `known`. `shares` splits
    one known user's product with an item's row among their positives.
    """

    known: np.ndarray | None
    of_visitors: Callable[[Context], np.ndarray]
    shares: Callable[[Context, np.ndarray], np.ndarray]

    def of(self, context: Context) -> np.ndarray:
        if self.known is not None and context.rows is not None:
            return self.known[context.rows]
        now, earlier = context.once(self.of_visitors), context.earlier
        if self.known is None or earlier is None:
            return now
        return self.of(earlier) + (now - earlier.once(self.of_visitors))


@dataclass(frozen=True, eq=False)
class Dot:
    """A dot product, plus any bias. A cold item, which has no events, has a fixed weight.

    If it `lifts_newcomers`, a user with no events gets each item's count times 1 plus the product.
    """

    name: str
    users: UserFactors
    items: np.ndarray
    bias: np.ndarray | None = None
    cold_weight: float = 0.0
    lifts_newcomers: bool = False


@dataclass(frozen=True, eq=False)
class PerItem:
    """A number for each item."""

    name: str
    values: np.ndarray


@dataclass(frozen=True, eq=False)
class Linked:
    """Two terms of the links from a user's `sources`: the roots of their sum and of their squares.

    The first root is straight for sums below the square of the `knee`. Links with `cold_weights`
    reach cold items too.
    """

    names: tuple[str, str]
    links: Pairs
    knee: float
    sources: Callable[[Context], Pairs] = lambda context: context.liked
    cold_weights: tuple[float, ...] = ()


@dataclass(frozen=True, eq=False)
class PerPositive:
    """Numbers for each of the user's own items, with a column for each name."""

    names: tuple[str, ...]
    values: Callable[[Context], np.ndarray]


type Term = Dot | PerItem | Linked | PerPositive
