"""What a fitted model remembers of its training data."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fastlrann.data.ids import Ids
from fastlrann.data.interactions import Interactions, as_interactions
from fastlrann.data.pairs import Pairs


@dataclass(frozen=True, eq=False)
class Seen:
    """The ids, the pairs that were `trained` on, and the `dropped` ones that users rated low."""

    users: Ids
    items: Ids
    trained: Pairs
    dropped: Pairs

    @classmethod
    def of(cls, data: Interactions, trained: Pairs) -> "Seen":
        dropped = Pairs.empty(data.shape) if data._dropped is None else data._dropped
        if len(trained) < len(data):
            dropped = dropped.union(data._pairs(data.values < 0, valued=False))
        return cls(data._users, data._items, trained, dropped)

    @classmethod
    def of_positives(cls, data: Interactions, threads: int = 1) -> "Seen":
        return cls.of(data, data._positives(threads))

    def __reduce__(self) -> tuple[Any, ...]:
        return Seen, (self.users, self.items, self.trained, self.dropped)  # without the caches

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

    def match(
        self, table: Any, read: Callable[[Any], Interactions] = as_interactions
    ) -> Interactions:
        """Read a table that is to be matched with these ids."""
        data = read(table)
        if isinstance(table, Interactions | pd.DataFrame):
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
        return data._aligned(self.users.extended(data._users), self.items.extended(data._items))

    def updated(self, new: "Seen", *, add_values: bool = False) -> "Seen":
        """Merge in what was seen of `widened` data. Where both have a pair, the new counts."""
        trained, dropped = self.trained.enlarged(new.shape), self.dropped.enlarged(new.shape)
        fresh = new.trained
        if add_values and len(trained):
            places = trained.locate(fresh)
            earlier = np.where(places < 0, 0, trained.filled_values()[places])
            fresh = fresh.with_values(fresh.filled_values() + earlier)
        trained = trained.without(new.dropped).union(fresh)
        return Seen(new.users, new.items, trained, dropped.without(fresh).union(new.dropped))
