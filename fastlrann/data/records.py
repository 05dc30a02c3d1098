"""What a model keeps of each pair's events, so that later ones merge as they would in a fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from fastlrann.data.events import Events, merge, ones
from fastlrann.data.meaning import Meaning
from fastlrann.data.pairs import Pairs, pair_keys
from fastlrann.runtime.dispatch import kernels

COLUMNS = ("values", "counts", "settled", "times")
_FEWEST_MARKS = 4096


@dataclass(frozen=True, eq=False)
class Records:
    """Each pair's merged value, its number of events, and its latest time, which may be -inf.

    A `settled` pair's value is a verdict, which the rule for "liked" does not judge again. `marks`
    are hashes of the latest events of repeated pairs, by which a batch is recognised.
    """

    pairs: Pairs
    values: np.ndarray
    counts: np.ndarray
    settled: np.ndarray
    times: np.ndarray | None
    marks: np.ndarray

    @classmethod
    def implied(cls, trained: Pairs, dropped: Pairs, others: Pairs, meaning: Meaning) -> Self:
        """All that can be told from which pairs a model trained on, and which it dropped."""
        returned = meaning.kind == "count" and meaning.liked is None
        pairs = trained
        for part, value in ((dropped, 0 if returned else -1), (others, 0)):
            pairs = pairs.union(part.with_values(np.full(len(part), value, np.float32)))
        values = ones(len(pairs)) if pairs.values is None else pairs.values
        counts, settled = (np.broadcast_to(n, len(pairs)) for n in (np.int32(1), meaning.judges))
        if returned and len(dropped):  # they were bought, and then returned
            (counts := counts.copy())[pairs.locate(dropped)] = 2
        return cls(pairs.with_values(None), values, counts, settled, None, np.empty(0, np.uint32))

    def overwritten(self, pairs: Events, counts: np.ndarray, settled: np.ndarray | bool) -> Self:
        """The records with these of some of their pairs."""
        places = self.pairs.places_of(pairs.users, pairs.items)
        return self._written(np.copy, self.pairs, places, pairs, counts, settled)

    def _written(
        self,
        copied: Callable[[np.ndarray], np.ndarray],
        whole: Pairs,
        places: np.ndarray,
        pairs: Events,
        counts: np.ndarray,
        settled: np.ndarray | bool,
    ) -> Self:
        def column(old: np.ndarray, new: np.ndarray | bool) -> np.ndarray:
            both = copied(np.asarray(old, np.result_type(old, new)))
            both[places] = new
            return both

        times = None if pairs.times is None else column(self._times(), pairs.times)
        if times is None and self.times is not None:
            times = column(self.times, np.array(-np.inf))
        values, counts = column(self.values, pairs.values), column(self.counts, counts)
        settled = column(self.settled, settled)
        return replace(
            self, pairs=whole, values=values, counts=counts, settled=settled, times=times
        )

    def _times(self) -> np.ndarray:
        return np.broadcast_to(-np.inf, len(self.pairs)) if self.times is None else self.times

    def at(self, places: np.ndarray) -> Events:
        """These pairs, each as one event."""
        users = (np.searchsorted(self.pairs.starts, places, "right") - 1).astype(np.int32)
        times = None if self.times is None else self.times[places]
        return Events(users, self.pairs.items[places], self.values[places], times, distinct=True)

    @cached_property
    def repeated(self) -> np.ndarray:
        """The places of the pairs that have several events."""
        return np.flatnonzero(self.counts > 1)

    def marked(self, events: Events, repeated: np.ndarray) -> Self:
        """The records with marks for the events of `repeated` pairs. The oldest marks give way."""
        if events.times is None:
            return self
        most, rows = max(_FEWEST_MARKS, len(self.pairs) // 4), np.flatnonzero(repeated)
        rows = rows[np.argsort(events.times[rows], kind="stable")[-most:]]
        return replace(self, marks=np.append(self.marks, _marks(events.take(rows)))[-most:])

    def sent_again(self, events: Events, now: float) -> np.ndarray:
        """A mask of the events that are here already, if the batch overlaps earlier ones.

        A log may hold the same line twice. So the few known events among many unknown ones of the
        same period count as new.
        """
        nothing = np.zeros(len(events), bool)
        if self.times is None or events.times is None or not len(self.pairs):
            return nothing
        places = self.pairs.places_of(events.users, events.items)
        possible = (places >= 0) & (events.times <= self.times[places])
        if not possible.any():
            return nothing
        repeated = possible & (self.counts[places] > 1)
        same = (events.values == self.values[places]) | self.settled[places]
        known = possible & ~repeated & same & (events.times == self.times[places])
        known[repeated] = np.isin(_marks(events.take(repeated)), self.marks)
        unsure = repeated & ~known & (len(self.marks) < self.counts[self.repeated].sum())
        against = np.count_nonzero((events.times <= now) & ~known & ~unsure) + unsure.sum() / 10
        enough = known.sum() > max(against, 0 if (known | unsure).all() else 1)
        return known | unsure if enough else nothing

    def added(
        self, events: Events, shape: tuple[int, int], rule: str, settled: bool
    ) -> tuple[Records, np.ndarray, np.ndarray]:
        """The records after these events, their pairs' places, and the new pairs' places."""
        pairs = self.pairs.enlarged(shape)
        places = np.sort(pairs.places_of(events.users, events.items))
        earlier = self.at(places := places[np.diff(places, prepend=-1) > 0])
        if events.times is not None:
            earlier = replace(earlier, times=self._times()[places])
        # A pair's record stands for all its earlier events, and merges as one more would.
        log = earlier.followed_by(replace(events, sessions=None))
        weights = np.append(self.counts[places], np.ones(len(events)))
        flags = np.append(self.settled[places], np.full(len(events), settled))

        def merged(values: np.ndarray, rule: str) -> Events:
            return merge(replace(log, values=values), shape, rule).pairs

        counts = merged(weights, "sum").values.astype(np.int32)
        if rule == "mean":
            found = merged(log.values * weights, "sum")
            found = replace(found, values=found.values / counts.astype(float))
        else:
            found = merged(log.values, rule)
        flags = merged(flags.astype(np.float32), "first" if rule == "first" else "last").values > 0

        new = Pairs.pattern(found.users[len(places) :], found.items[len(places) :], shape)
        gaps = pairs.insertion_places(new)
        (items := kernels.with_gaps(pairs.items, gaps))[gaps] = new.items
        pairs = Pairs(pairs.starts + new.starts, items, None, shape[1])
        places = pairs.places_of(found.users, found.items)
        copied = partial(kernels.with_gaps, gaps=gaps)
        records = self._written(copied, pairs, places, found, counts, flags)
        repeated = records.counts[pairs.places_of(log.users, log.items)] > 1
        return records.marked(log, repeated & (weights == 1)), places, gaps


def _marks(events: Events) -> np.ndarray:
    marks = pair_keys(events.users, events.items).view(np.uint64)
    for column in (np.zeros(len(events)), events.times, events.values):
        marks = (marks ^ np.asarray(column, float).view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        marks ^= marks >> np.uint64(29)
    return (marks * np.uint64(0xBF58476D1CE4E5B9) >> np.uint64(32)).astype(np.uint32)
