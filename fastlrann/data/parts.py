"""Make the parts of a split, so that no label of the one is decided by the other."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from fastlrann.data.liking import Scale, scale_for_later

if TYPE_CHECKING:
    from fastlrann.data.interactions import Interactions

type Cut = float | np.ndarray | None  # one time, one for each user, or no limit
type Parts = tuple[Interactions, Interactions]


def cutting_times(data: Interactions, option: str) -> np.ndarray:
    if data.events.closing_times is None:
        raise ValueError(f"{option} needs a time column; name one with time= when reading")
    return data.events.closing_times


def timed_by_row(data: Interactions, timed: bool) -> Interactions:
    if data.source is not None:
        return timed_by_row(data.source, timed).judged()
    times = np.arange(len(data.events)) if timed else None
    return replace(data, events=replace(data.events, times=times))


def during(data: Interactions, start: Cut, end: Cut, whole_sessions: bool = True) -> Interactions:
    """The events from `start` up to `end`. Labels are made anew from that time's values."""
    if data.source is not None:
        return during(data.source, start, end, whole_sessions).judged()
    events, kept = data.events, np.ones(len(data.events), bool)
    times = events.closing_times if whole_sessions else events.times
    for limit, compare in ((start, np.greater_equal), (end, np.less)):
        if limit is not None and times is not None:
            kept &= compare(times, limit[events.users] if isinstance(limit, np.ndarray) else limit)
    return replace(data, events=events.take(kept))


def cut(data: Interactions, start: Cut, end: Cut = None) -> Parts:
    """What came before `start`, and what came from then up to `end`."""
    train = replace(during(data.unjudged, None, start), withheld=0)
    if train.scale and train.scale.of != "earlier":  # the future must not move a mean
        train = replace(train, scale=None)
    return _as_parts(train if data.source is None else train.judged(), during(data, start, end), 0)


def hold_out(data: Interactions, held: np.ndarray) -> Parts:
    train, test = data.select(~held), data.select(held, with_dislikes=False)
    return _as_parts(train, test, len(test.events))


def _as_parts(train: Interactions, test: Interactions, withheld: int) -> Parts:
    """Fix what is liked in each part, so that every model is measured on the same positives."""

    def settled(part: Interactions, withheld: int) -> Interactions:
        source, scale = part.source, part.scale
        if source is not None:
            source = settled(source, withheld)
        elif scale and scale.of == "own":
            scale = replace(scale, of="whole")
        return replace(part, source=source, scale=scale, skipped={}, withheld=withheld)

    if test.kind == "rating" and test.scale is None:
        users = len(test.users)
        scale = scale_for_later(Scale.own(train.merged, users), test.merged, np.arange(users))
        test = replace(test, scale=scale)
    return settled(train, train.withheld + withheld), settled(test, -withheld)
