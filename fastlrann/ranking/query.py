"""Who is asked about, and which items are allowed."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from fastlrann.data.ids import IdsLike, id_array
from fastlrann.data.pairs import Pairs
from fastlrann.data.seen import ExcludeSeen, Seen
from fastlrann.ranking.item_sets import ItemSets, item_sets
from fastlrann.ranking.scorers import Scorer
from fastlrann.runtime.checks import one_of


@dataclass(frozen=True, eq=False)
class Query:
    """`recommend`, `similar_items` and `evaluate` all rank through one, so they cannot disagree.

    The user `asked[n]` has the model's row `rows[n]`, which is -1 for a stranger, and is never
    offered row `hidden_rows[n]` of `hidden`. `candidates` is None for all items, a sorted array
    that all users share, or Pairs with a row for each. `allowed` is a mask of the items that rules
    permit, and `had` has each user's own items, where a rule needs them.
    """

    asked: np.ndarray
    rows: np.ndarray
    hidden: Pairs
    hidden_rows: np.ndarray
    candidates: np.ndarray | Pairs | None = None
    allowed: np.ndarray | None = None
    had: Pairs | None = None

    @classmethod
    def of(
        cls, seen: Seen, users: IdsLike | None, exclude_seen: ExcludeSeen, unknown: str = "error"
    ) -> Self:
        """The query of these user ids, or of all, for any item that they have not seen."""
        hidden = seen.left_out(exclude_seen)
        if one_of("unknown", unknown, ("error", "popular")) == "popular" and users is not None:
            asked = id_array(users, seen.users.side)
            rows = seen.users.find(asked)
            return cls(asked, rows, hidden.take(rows), np.arange(len(rows), dtype=np.int32))
        remedy = "; use fold_in, or ask for the popular items with unknown='popular'"
        remedy *= seen.users.side == "user"
        rows = seen.users.rows(seen.users.values if users is None else users, remedy)
        return cls(seen.users.values[rows], rows, hidden, rows)

    def narrowed(
        self,
        seen: Seen,
        candidates: ItemSets | None,
        exclude: ItemSets | None = None,
        unknown_items: str = "error",
    ) -> Self:
        """The query under these arguments of `recommend`."""
        query, strict = self, one_of("unknown_items", unknown_items, ("error", "ignore")) == "error"
        if candidates is not None:
            query = replace(self, candidates=item_sets(candidates, seen, self.asked, strict=strict))
        if exclude is not None:
            query = query.excluding(item_sets(exclude, seen, self.asked, strict=False))
        return query

    def __len__(self) -> int:
        return len(self.rows)

    def places(self) -> np.ndarray:
        return np.arange(len(self), dtype=np.int32)

    def own_hidden(self) -> Pairs:
        """The hidden items, with a row for each user who is asked about."""
        return self.hidden.take(self.hidden_rows)

    def excluding(self, items: np.ndarray | Pairs) -> Self:
        """The query without these items, which are shared or have a row for each user."""
        if isinstance(items, Pairs):
            return replace(self, hidden=self.own_hidden().union(items), hidden_rows=self.places())
        candidates = self.candidates
        if isinstance(candidates, Pairs):
            return replace(self, candidates=candidates.where(~np.isin(candidates.items, items)))
        if not len(items):
            return self
        pool = np.arange(self.hidden.width, dtype=np.int32) if candidates is None else candidates
        (kept := np.ones(self.hidden.width, bool))[items] = False
        return replace(self, candidates=pool[kept[pool]])

    def allowing(self, mask: np.ndarray | None) -> Query:
        """The query of only the items in this mask."""
        lists = self.candidates
        if mask is None:
            return self
        if lists is None:
            mask = mask if self.allowed is None else mask & self.allowed
            return Query(self.asked, self.rows, self.hidden, self.hidden_rows, None, mask, self.had)
        kept = lists.where(mask[lists.items]) if isinstance(lists, Pairs) else lists[mask[lists]]
        return replace(self, candidates=kept)

    def as_mask(self) -> Query:
        """The query with its shared candidates as a mask."""
        if not isinstance(self.candidates, np.ndarray):
            return self
        (mask := np.zeros(self.hidden.width, bool))[self.candidates] = True
        return replace(self, candidates=None).allowing(mask)

    def including(self, items: Pairs) -> Self:
        """The query with each user's own `items` among their candidates."""
        lists = self.candidates
        if lists is None:
            return self
        if not isinstance(lists, Pairs):
            shared = Pairs(np.array([0, len(lists)]), lists, None, items.width)
            lists = shared.take(np.zeros_like(self.rows))
        return replace(self, candidates=lists.without(self.own_hidden()).union(items))

    def take(self, places: np.ndarray) -> Query:
        """The query of some of its users."""
        lists = self.candidates
        own = lists.take(places) if isinstance(lists, Pairs) else lists
        had = None if self.had is None else self.had.take(places)
        return Query(
            self.asked[places],
            self.rows[places],
            self.hidden,
            self.hidden_rows[places],
            own,
            self.allowed,
            had,
        )


class Audience(NamedTuple):
    """Those of a query's users whom one scorer serves, as its `rows`."""

    places: np.ndarray
    scorer: Scorer
    rows: np.ndarray

    def part_of(self, query: Query) -> Query:
        if self.rows is query.rows:
            return query
        own = query if len(self.places) == len(query) else query.take(self.places)
        return Query(
            own.asked, self.rows, own.hidden, own.hidden_rows, own.candidates, own.allowed, own.had
        )
