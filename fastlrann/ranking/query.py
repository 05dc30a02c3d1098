"""Who is asked about, which items are allowed and which rules apply."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fastlrann.data.ids import IdsLike, id_array
from fastlrann.data.pairs import Pairs
from fastlrann.data.seen import Seen
from fastlrann.ranking.item_sets import ItemSets, item_sets
from fastlrann.runtime.checks import flag, one_of


@dataclass(frozen=True, eq=False)
class Query:
    """`recommend`, `similar_items` and `evaluate` all rank through one, so they cannot disagree.

    The user `asked[n]` has the model's row `rows[n]`, which is -1 for a stranger, and is never
    offered row `hidden_rows[n]` of `hidden`. `candidates` is None for all items, a sorted array
    that all users share, or Pairs with a row for each.
    """

    asked: np.ndarray
    rows: np.ndarray
    hidden: Pairs
    hidden_rows: np.ndarray
    candidates: np.ndarray | Pairs | None = None

    @classmethod
    def of(
        cls,
        seen: Seen,
        users: IdsLike | None,
        *,
        candidates: ItemSets | None = None,
        exclude: ItemSets | None = None,
        exclude_seen: bool = True,
        unknown: str = "error",
        strict: bool = True,
    ) -> Self:
        """Read the arguments of `recommend`. Unless `strict`, unknown candidates are left out."""
        strangers = one_of("unknown", unknown, ("error", "popular")) == "popular"
        if strangers and users is not None:
            asked = id_array(users, seen.users.side)
            rows = seen.users.find(asked)
        else:
            remedy = "; use fold_in, or ask for the popular items with unknown='popular'"
            remedy *= seen.users.side == "user"
            rows = seen.users.rows(seen.users.values if users is None else users, remedy)
            asked = seen.users.values[rows]
        hidden = seen.hidden if flag("exclude_seen", exclude_seen) else seen.nothing
        allowed = None if candidates is None else item_sets(candidates, seen, asked, strict=strict)
        query = cls(asked, rows, hidden, rows, allowed)
        if strangers:
            query = replace(query, hidden=query.own_hidden(), hidden_rows=query.places())
        if exclude is not None:
            query = query.excluding(item_sets(exclude, seen, asked, strict=False))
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
        return replace(self, candidates=np.setdiff1d(pool, items, assume_unique=True))

    def including(self, items: Pairs) -> Self:
        """The query with each user's own `items` among their candidates."""
        lists = self.candidates
        if lists is None:
            return self
        if not isinstance(lists, Pairs):
            shared = Pairs(np.array([0, len(lists)]), lists, None, items.width)
            lists = shared.take(np.zeros_like(self.rows))
        return replace(self, candidates=lists.without(self.own_hidden()).union(items))

    def take(self, places: np.ndarray) -> "Query":
        """The query of some of its users."""
        lists = self.candidates
        own = lists.take(places) if isinstance(lists, Pairs) else lists
        return Query(
            self.asked[places], self.rows[places], self.hidden, self.hidden_rows[places], own
        )
