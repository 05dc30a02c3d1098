"""Take users and items out of a history, and out of whatever has a row for each."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal

import numpy as np

from fastlrann.data.pairs import Pairs
from fastlrann.data.records import Records
from fastlrann.data.seen import Seen
from fastlrann.data.trails import Trails

# What an array has a row for. The last two are pairs: the positives, and those with several events.
type Axis = Literal["user", "item", "positive", "repeated"]


@dataclass(frozen=True, eq=False)
class Removal:
    """Masks of the `users` and the `items` that stay."""

    before: Seen
    users: np.ndarray
    items: np.ndarray

    def rows(self, axis: Axis, array: np.ndarray) -> np.ndarray:
        if axis in ("user", "item"):
            return array[self.users if axis == "user" else self.items]
        if axis == "positive":
            return array[self._kept(self.before.positives)]
        records = self.before.records
        return array[self._kept(records.pairs)[records.repeated]] if len(array) else array

    def links(self, links: Pairs) -> Pairs:
        return self._pairs(links, self.items)

    def _kept(self, pairs: Pairs) -> np.ndarray:
        return self.users.repeat(pairs.counts()) & self.items[pairs.items]

    def _pairs(self, pairs: Pairs, rows: np.ndarray) -> Pairs:
        kept = pairs.take(np.flatnonzero(rows))
        kept = kept.where(self.items[kept.items])
        return Pairs(kept.starts, self._numbers[kept.items], kept.values, int(self.items.sum()))

    @cached_property
    def _numbers(self) -> np.ndarray:
        return np.cumsum(self.items, dtype=np.int32) - 1

    @cached_property
    def after(self) -> Seen:
        seen, trails = self.before, self.before.trails
        if trails is not None:
            trails = trails.where(self.users.repeat(trails.counts()) & self.items[trails.items])
            starts = trails.starts[np.append(self.users, True)]
            trails = Trails(starts, self._numbers[trails.items], trails.times)
        return replace(
            seen,
            users=seen.users.take(self.users),
            items=seen.items.take(self.items),
            trained=self._pairs(seen.trained, self.users),
            dropped=self._pairs(seen.dropped, self.users),
            scale=seen.scale and seen.scale.take(np.flatnonzero(self.users)),
            newcomers=None if seen.newcomers is None else seen.newcomers[self.items],
            recall=seen.recall and partial(replace, self._records(seen.records)),
            trails=trails,
        )

    def _records(self, old: Records) -> Records:
        """The marks all go, since a hash does not tell whose event it is of."""
        kept = self._kept(old.pairs)
        columns = old.values[kept], old.counts[kept], old.settled[kept]
        times = None if old.times is None else old.times[kept]
        return Records(self._pairs(old.pairs, self.users), *columns, times, np.empty(0, np.uint32))
