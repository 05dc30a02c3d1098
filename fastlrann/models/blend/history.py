"""What a blend remembers of when, and how often, things happened.

Times are measured in horizons. A horizon is the time that the latest tenth of the events took.
"""

from dataclasses import dataclass, replace

import numpy as np

from fastlrann.data.events import Events
from fastlrann.data.interactions import Interactions
from fastlrann.data.kinds import Meaning
from fastlrann.data.pairs import Pairs
from fastlrann.evaluation.validation import LATEST_SHARE

TREND_HALF_LIVES = (0.03, 0.2, 1.2)
REPEAT_HALF_LIVES = (np.inf, 0.3, 3.0)
type Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Clock:
    now: float
    horizon: float

    @classmethod
    def of(cls, times: np.ndarray) -> Clock:
        """The times must differ. A few that lie far in the future count as now."""
        start, end = np.quantile(times, [1 - LATEST_SHARE, 0.999], method="lower")
        if start == end:
            distinct = np.unique(times)
            place = max(1, int(np.searchsorted(distinct, end)))
            start, end = distinct[place - 1 : place + 1]
        return cls(float(end), float(end - start)).advanced(times)

    def advanced(self, times: np.ndarray) -> Clock:
        """The clock at the latest of these times that follows the others within ten horizons."""
        later = np.sort(np.append(times[times > self.now].astype(float), self.now))
        strays = np.flatnonzero(np.diff(later) > 10 * self.horizon)
        strays = strays[len(later) - 1 - strays <= len(times) // 100]
        return replace(self, now=float(later[strays[0] if len(strays) else -1]))

    def ages(self, times: np.ndarray) -> np.ndarray:
        return ((self.now - times.astype(float)) / self.horizon).clip(0, 1e6).astype(np.float32)


def positive_events(data: Interactions) -> Interactions:
    """The events that make up the positives, as counts. Where there are times, each counts once."""
    events = data.events
    if events.values.min(initial=1) <= 0:
        events = data.events_of(data.values > 0)
        events = events.take(events.values > 0)
    if events.times is not None or data.kind != "count":
        events = replace(events, values=np.broadcast_to(np.float32(1), len(events)))
    meaning = Meaning("count", "sum")
    return Interactions(data.users, data.items, events, meaning, randomly_split=data.randomly_split)


def recorded(
    log: Interactions,
    liked: Pairs,
    clock: Clock | None,
    repeats: bool,
    before: Arrays | None = None,
) -> Arrays:
    """The arrays of a history that holds these `positive_events`.

    "ages" and "counts" have a row for each pair in `liked`, which includes those of the log.
    "trends" and "item_ages" have one for each item. The events are added to what was `before`.
    """
    arrays, events = dict(before or _blank(liked, clock, repeats)), log.events
    ages = np.zeros(len(events), np.float32)
    if clock and events.times is not None:
        ages = clock.ages(events.times)
    if not arrays:
        return arrays
    places = _places(log, liked)
    if clock:
        np.minimum.at(arrays["ages"], places, ages)
        np.maximum.at(arrays["item_ages"], events.items, ages)
        for column, half_life in enumerate(TREND_HALF_LIVES):
            weights = np.exp2(ages / -half_life)
            arrays["trends"][:, column] += np.bincount(events.items, weights, liked.width)
    for column, half_life in enumerate(REPEAT_HALF_LIVES * repeats):
        weights = np.exp2(ages / -half_life) * events.values.clip(0, 1e9)
        np.add.at(arrays["counts"][:, column], places, weights.astype(np.float32))
    return arrays


def carried_over(
    arrays: Arrays, earlier: Pairs, liked: Pairs, clock: Clock | None, elapsed: float
) -> Arrays:
    """A history's arrays, `elapsed` horizons later, for pairs and items that may have changed."""
    moved = _blank(liked, clock, "counts" in arrays)
    places = liked.locate(earlier) if moved else np.empty(0, int)
    kept, items = np.flatnonzero(places >= 0), slice(earlier.width)
    if clock:
        moved["ages"][places[kept]] = np.minimum(arrays["ages"][kept] + elapsed, 1e6)
        moved["item_ages"][items] = np.minimum(arrays["item_ages"] + elapsed, 1e6)
        moved["item_ages"][items][earlier.item_counts() == 0] = 0
        moved["trends"][items] = arrays["trends"] * np.exp2(-elapsed / np.array(TREND_HALF_LIVES))
    if "counts" in arrays:
        decay = np.exp2(-elapsed / np.array(REPEAT_HALF_LIVES), dtype=np.float32)
        moved["counts"][places[kept]] = arrays["counts"][kept] * decay
    return moved


def history_shapes(liked: Pairs, timed: bool, repeats: bool) -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = {}
    if timed:
        shapes |= {"ages": (len(liked),), "item_ages": (liked.width,)}
        shapes["trends"] = liked.width, len(TREND_HALF_LIVES)
    if repeats:
        shapes["counts"] = len(liked), len(REPEAT_HALF_LIVES)
    return shapes


def _blank(liked: Pairs, clock: Clock | None, repeats: bool) -> Arrays:
    shapes = history_shapes(liked, clock is not None, repeats)
    return {name: np.full(shape, 1e6 * (name == "ages"), "f") for name, shape in shapes.items()}


def _places(log: Interactions, liked: Pairs) -> np.ndarray:
    """Where each event's pair is in `liked`."""
    pairs: Events = log.merged
    own = Pairs.build(pairs.users, pairs.items, np.arange(len(pairs), dtype=np.int32), liked.shape)
    places = np.empty(len(own), np.int32)
    places[own.values] = np.arange(len(own)) if len(own) == len(liked) else liked.locate(own)
    return places if log.pair_of is None else places[log.pair_of]
