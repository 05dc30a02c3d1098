"""The events of a log, and the pairs that they merge into."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fastlrann.data.values import finite, narrowed
from fastlrann.runtime.checks import read_only
from fastlrann.runtime.dispatch import kernels

REPEATS = ("last", "first", "sum", "mean", "max", "error")


def ones(count: int) -> np.ndarray:
    """A column of ones that takes no memory."""
    return np.broadcast_to(np.float32(1), count)


@dataclass(frozen=True, eq=False)
class Events:
    """One entry an event. `distinct` is True where each pair is known to occur only once."""

    users: np.ndarray
    items: np.ndarray
    values: np.ndarray
    times: np.ndarray | None = None
    distinct: bool = False
    sessions: np.ndarray | None = None  # each one's number, or -1 for an event that has none

    def __post_init__(self) -> None:
        for name in ("users", "items", "values", "times", "sessions"):
            if (column := getattr(self, name)) is not None:
                object.__setattr__(self, name, read_only(column))

    def __len__(self) -> int:
        return len(self.users)

    def take(self, which: np.ndarray) -> Events:
        users = self.users[which]
        same = self.values.strides == (0,) and len(users)
        values = np.broadcast_to(self.values[0], len(users)) if same else self.values[which]
        times = None if self.times is None else self.times[which]
        sessions = None if self.sessions is None else self.sessions[which]
        return Events(users, self.items[which], values, times, self.distinct, sessions)

    def as_ones(self) -> Events:
        return replace(self, values=ones(len(self)))

    def followed_by(self, *others: Events) -> Events:
        """All that have events must have times, or none."""
        logs = [log for log in (self, *others) if len(log)] or [self]
        times = [log.times for log in logs if log.times is not None]
        if 0 < len(times) < len(logs):
            raise ValueError("only some of the parts have times; read all with time=False, or none")
        users = np.concatenate([log.users for log in logs])
        sessions = (
            np.full(len(e), -1, np.int32) if e.sessions is None else e.sessions for e in logs
        )
        all_ones = all((log.values == 1).all() for log in logs)
        return Events(
            users,
            np.concatenate([log.items for log in logs]),
            ones(len(users)) if all_ones else np.concatenate([log.values for log in logs]),
            np.concatenate(times) if times else None,
            sessions=None
            if all(log.sessions is None for log in logs)
            else np.concatenate([*sessions]),
        )

    @cached_property
    def visits(self) -> np.ndarray | None:
        """A number for each user's each session. An event that has none is a visit of its own."""
        if self.sessions is None or not len(self):
            return None
        sessions = np.where(
            self.sessions < 0, self.sessions.max() + np.cumsum(self.sessions < 0), self.sessions
        )
        shape = int(self.users.max()) + 1, int(sessions.max()) + 1
        return kernels.number_pairs(
            np.ascontiguousarray(self.users), sessions.astype(np.int32), shape
        )[0]

    @cached_property
    def closing_times(self) -> np.ndarray | None:
        """When each event's session ended. A cut by these leaves every session whole."""
        if self.times is None or (visits := self.visits) is None:
            return self.times
        last = kernels.deciding_events(visits, int(visits.max()) + 1, self.times, False)
        return self.times[last][visits]

    def renumbered(self, user_rows: np.ndarray, item_rows: np.ndarray) -> Events:
        """The events under other numbers, without those whose user or item is now -1."""
        moved = replace(self, users=user_rows[self.users], items=item_rows[self.items])
        known = (moved.users >= 0) & (moved.items >= 0)
        return moved if known.all() else moved.take(known)


@dataclass(frozen=True, eq=False)
class Merged:
    """One entry a pair, by first appearance. `pair_of` is each event's pair, if any repeats."""

    pairs: Events
    pair_of: np.ndarray | None = None


def merge(events: Events, shape: tuple[int, int], rule: str) -> Merged:
    """Merge each pair's events. Its time is that of the latest, or under "first" the earliest."""
    if events.distinct:
        return Merged(events)
    pair_of, count = kernels.number_pairs(events.users, events.items, shape)
    if count == len(events):
        return Merged(replace(events, distinct=True))
    times = np.broadcast_to(0.0, len(events)) if events.times is None else events.times
    pairs = events.take(kernels.deciding_events(pair_of, count, times, rule == "first"))
    values = pairs.values
    if rule == "max":
        np.maximum.at(values := values.copy(), pair_of, events.values)
    elif rule in ("sum", "mean"):
        sums, sizes = kernels.group_totals(pair_of, count, events.values)
        values = narrowed(finite(sums / sizes if rule == "mean" else sums, "merged value"))
    return Merged(replace(pairs, values=values, distinct=True), pair_of)
