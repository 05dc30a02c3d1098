"""Each user's items in the order in which they were chosen."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fastlrann.data.events import Events
from fastlrann.data.pairs import Pairs, grouped, spans, starts_of
from fastlrann.runtime.dispatch import kernels

REMEMBERED = 128  # of each user's latest events
NO_DECAYS = np.empty(0, np.float32)


def in_order(owners: np.ndarray, times: np.ndarray | None) -> np.ndarray:
    """The places of events by owner and then by time. Ties keep the order of their rows."""
    if times is None or np.all(times[1:] >= times[:-1]):
        return grouped(owners, np.arange(len(owners)))
    by_time = np.argsort(times, kind="stable")
    return by_time[grouped(owners[by_time], np.arange(len(owners)))]


@dataclass(frozen=True, eq=False)
class Trails:
    """Rows of items, each with its latest item last. An item may come again."""

    starts: np.ndarray
    items: np.ndarray
    times: np.ndarray | None = None

    @classmethod
    def of(cls, owners: np.ndarray, items: np.ndarray, times: np.ndarray | None, rows: int) -> Self:
        order, starts = in_order(owners, times), starts_of(np.bincount(owners, minlength=rows))
        return cls(starts, items[order], None if times is None else times[order].astype(float))

    def __len__(self) -> int:
        return len(self.items)

    def counts(self) -> np.ndarray:
        return self.starts[1:] - self.starts[:-1]

    def owners(self) -> np.ndarray:
        return np.arange(len(self.starts) - 1, dtype=np.int32).repeat(self.counts())

    def between(self, firsts: np.ndarray, ends: np.ndarray) -> Trails:
        """A row for each of these stretches of the events, without times."""
        starts, places = spans(firsts, ends - firsts)
        return Trails(starts, self.items[places])

    def take(self, rows: np.ndarray) -> Trails:
        return self.between(self.starts[rows], self.starts[rows + 1])

    def where(self, keep: np.ndarray) -> Trails:
        if np.count_nonzero(keep) == len(keep):
            return self
        times = None if self.times is None else self.times[keep]
        return Trails(starts_of(keep)[self.starts], self.items[keep], times)

    def steps_left(self) -> np.ndarray:
        """For each event, how many of its row come after it."""
        return self.starts[1:].repeat(self.counts()) - np.arange(1, len(self) + 1)

    def latest(self, most: int = REMEMBERED) -> Trails:
        return self if len(self) <= most else self.where(self.steps_left() < most)

    def followed_by(self, other: Trails) -> Trails:
        """Each row, and then the other's."""
        places = np.arange(len(other)) + self.starts[1:].repeat(other.counts())
        (items := kernels.with_gaps(self.items, places))[places] = other.items
        return Trails(self.starts + other.starts, items)

    def with_events(self, events: Events, rows: int) -> Trails:
        """The trails with these events in their places by time, and otherwise at the end."""
        starts = np.pad(self.starts, (0, rows + 1 - len(self.starts)), mode="edge")
        changed, counts, times = np.unique(events.users), np.diff(starts), self.times
        old, added = (
            spans(starts[changed], counts[changed])[1],
            np.bincount(events.users, None, rows),
        )
        if times is None and events.times is not None:
            times = np.full(len(self), -np.inf)
        merged = Trails.of(
            np.append(changed.repeat(counts[changed]), events.users),
            np.append(self.items[old], events.items),
            None if times is None or events.times is None else np.append(times[old], events.times),
            rows,
        )
        starts = starts + starts_of(added)
        places = spans(starts[changed], (counts + added)[changed])[1]
        gaps = places[merged.steps_left() < added[merged.owners()]]
        (items := kernels.with_gaps(self.items, gaps))[places] = merged.items
        if times is not None and merged.times is not None:
            (times := kernels.with_gaps(times, gaps))[places] = merged.times
        return Trails(starts, items, times)

    def distinct(self, width: int, decays: np.ndarray = NO_DECAYS) -> tuple[Pairs, np.ndarray]:
        """Each row's items, whose values count the others that came later, and decayed counts.

        The counts have a row for each decay, by which an event fades at each step after it.
        """
        starts, items, later, counts = kernels.distinct_steps(self.starts, self.items, decays)
        return Pairs(starts, items, later, width), counts
