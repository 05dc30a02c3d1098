"""The four forms that a term of a score can have, and the users as a term sees them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fastlrann.data.pairs import Pairs
from fastlrann.data.seen import Seen


@dataclass(frozen=True, eq=False)
class Context:
    """Some users who are to be scored: known ones, or visitors, who have no `rows` in the model.

    `liked` has each one's positives. A visitor's come from their `basket`, in which a value counts
    the items that came later.
    """

    liked: Pairs
    rows: np.ndarray | slice | None = None
    places: np.ndarray | slice | None = None  # of the known users' positives among everybody's
    basket: Pairs | None = None
    _found: dict[object, Pairs] = field(default_factory=dict)

    @classmethod
    def known(cls, seen: Seen, rows: np.ndarray | None = None) -> Context:
        if rows is None:
            return cls(seen.positives, slice(None), slice(None))
        own = seen.positives.with_values(np.arange(len(seen.positives), dtype=np.int32)).take(rows)
        return cls(own.with_values(None), rows, own.values)

    @classmethod
    def visitors(cls, baskets: Pairs) -> Context:
        return cls(baskets.with_values(None), basket=baskets)

    @cached_property
    def lengths(self) -> np.ndarray:
        return self.liked.counts()

    def once(self, find: Callable[[Context], Pairs]) -> Pairs:
        if find not in self._found:
            self._found[find] = find(self)
        return self._found[find]


@dataclass(frozen=True, eq=False)
class UserFactors:
    """The users' side of a dot product, which several terms may share.

    `of_visitors` gives a row for each. `shares` splits one known user's product with an item's row
    among their positives.
    """

    known: np.ndarray
    of_visitors: Callable[[Context], np.ndarray]
    shares: Callable[[Context, np.ndarray], np.ndarray]

    def of(self, context: Context) -> np.ndarray:
        return self.of_visitors(context) if context.rows is None else self.known[context.rows]


@dataclass(frozen=True, eq=False)
class Dot:
    """A dot product, plus any bias. A cold item, which has no events, has a fixed weight."""

    name: str
    users: UserFactors
    items: np.ndarray
    bias: np.ndarray | None = None
    cold_weight: float = 0.0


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
