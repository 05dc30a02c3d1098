"""What a fitted model remembers of its training data."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Literal

import numpy as np

from fastlrann.data.frames import is_frame
from fastlrann.data.ids import Ids
from fastlrann.data.interactions import Interactions, InteractionsLike, as_interactions
from fastlrann.data.pairs import Pairs
from fastlrann.data.ratings import RatingTotals, added

type ExcludeSeen = bool | Literal["positives"]


def leaves_out(exclude_seen: ExcludeSeen) -> bool:
    """Check the setting, and say whether it leaves anything out."""
    if not isinstance(exclude_seen, (bool, np.bool_)) and str(exclude_seen) != "positives":
        raise TypeError(f"exclude_seen must be True, False or 'positives', not {exclude_seen!r}")
    return bool(exclude_seen)


@dataclass(frozen=True, eq=False)
class Seen:
    """The ids, the pairs that were `trained` on, and the `dropped` ones that users rated low."""

    users: Ids
    items: Ids
    trained: Pairs
    dropped: Pairs
    ratings: RatingTotals | None = None  # each user's, by which a later batch is judged
    newcomers: np.ndarray | None = None  # marks the items that were folded in, and go on learning

    @classmethod
    def of(cls, data: Interactions, trained: Pairs) -> Seen:
        dropped = Pairs.empty(data.shape) if data.disliked is None else data.disliked
        if len(trained) < len(data):
            dropped = dropped.union(data.refusals())
        return cls(data.users, data.items, trained, dropped, data.rating_totals())

    @classmethod
    def of_positives(cls, data: Interactions, threads: int = 1) -> Seen:
        return cls.of(data, data.positives(threads))

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle it without the caches."""
        return Seen, tuple(getattr(self, field.name) for field in fields(self))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.users), len(self.items)

    @cached_property
    def positives(self) -> Pairs:
        """What `evaluate` leaves out."""
        return self._trained_where(np.greater)

    @cached_property
    def hidden(self) -> Pairs:
        """What `recommend` leaves out."""
        return self._trained_where(np.not_equal).union(self.dropped)

    @cached_property
    def nothing(self) -> Pairs:
        return Pairs.empty(self.shape)

    @cached_property
    def popularity(self) -> np.ndarray:
        """Each item's number of positives."""
        return self.positives.item_counts()

    def _trained_where(self, compare_with_zero: np.ufunc) -> Pairs:
        pairs, values = self.trained.with_values(None), self.trained.values
        return pairs if values is None else pairs.where(compare_with_zero(values, 0))

    def has_ids_of(self, data: Interactions) -> bool:
        sides = (self.users, data.users), (self.items, data.items)
        return all(np.array_equal(own.values, other.values) for own, other in sides)

    def left_out(self, exclude_seen: ExcludeSeen) -> Pairs:
        """The pairs that lists leave out under this setting."""
        if not leaves_out(exclude_seen):
            return self.nothing
        return self.positives if isinstance(exclude_seen, str) else self.hidden

    def match(
        self,
        table: InteractionsLike,
        read: Callable[[InteractionsLike], Interactions] = as_interactions,
    ) -> Interactions:
        """Read a table that is to be matched with these ids."""
        data = read(table).judged_by(self.users, self.ratings)
        if isinstance(table, Interactions) or is_frame(table):
            return data
        if data.shape != self.shape:
            raise ValueError(f"the matrix has shape {data.shape}, but the model has {self.shape}")
        for ids in (self.users, self.items):
            if not ids.numbers_columns:
                raise ValueError(
                    f"a matrix's ids are its row and column numbers, and the model's {ids.side} "
                    "ids are not; pass Interactions or a frame"
                )
        return data

    def widened(self, data: Interactions) -> Interactions:
        """New data, numbered by these ids followed by its own new ones."""
        data = data.judged_by(self.users, self.ratings)
        return data.aligned(self.users.extended(data.users), self.items.extended(data.items))

    def aligned(self, users: Ids, items: Ids) -> Seen:
        """The same, numbered by other ids that include all of these."""
        old_rows, item_rows = self.users.find(users.values), items.find(self.items.values)

        def moved(pairs: Pairs) -> Pairs:
            pairs, shape = pairs.take(old_rows), (len(users), len(items))
            return Pairs.build(pairs.users(), item_rows[pairs.items], pairs.values, shape)

        ratings = self.ratings and self.ratings.take(old_rows)
        return Seen(users, items, moved(self.trained), moved(self.dropped), ratings)

    def updated(self, new: Seen, *, add_values: bool = False) -> Seen:
        """Merge in what was seen of `widened` data. Where both have a pair, the new counts."""
        trained, dropped = self.trained.enlarged(new.shape), self.dropped.enlarged(new.shape)
        fresh = new.trained
        if add_values and len(trained):
            places = trained.locate(fresh)
            earlier = np.where(places < 0, 0, trained.filled_values()[places])
            fresh = fresh.with_values(fresh.filled_values() + earlier)
        trained = trained.without(new.dropped).union(fresh)
        dropped = dropped.without(fresh).union(new.dropped)
        ratings = added([self.ratings, new.ratings], len(new.users))
        return Seen(new.users, new.items, trained, dropped, ratings)

    def folded(
        self, new: Seen, unlearnt: np.ndarray, *, add_values: bool = False
    ) -> tuple[Seen, np.ndarray]:
        """As `updated`, with a mask of the items that the new data should teach.

        Those are the items in it that the fit did not learn: new ones, `unlearnt` ones, and those
        that an earlier batch brought.
        """
        young = unlearnt if self.newcomers is None else unlearnt | self.newcomers
        young = np.pad(young, (0, len(new.items) - len(young)), constant_values=True)
        seen = replace(self.updated(new, add_values=add_values), newcomers=young)
        return seen, young & (new.trained.item_counts() > 0)
