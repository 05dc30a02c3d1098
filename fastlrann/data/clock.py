"""The unit of some times, and which of them is now."""

import warnings
from dataclasses import replace

import numpy as np

from fastlrann.data.events import Events

_UNITS = (1, 10**3, 10**6, 10**9)  # ticks in a second
_SECONDS = 3e8, 4.2e9  # since 1970, in the years 1980 and 2100
_LEAST_GAP, _YEAR = 30 * 86400, 365 * 86400
_NEIGHBOURS = 100  # distinct times before a gap, which show how wide gaps usually are


def _typical(times: np.ndarray) -> float:
    return float(np.quantile(times[:: len(times) // 1000 + 1], 0.5, method="lower"))


def unit_of(times: np.ndarray) -> int:
    """The ticks in a second, which the size of epoch times gives away, or 0 for plain numbers."""
    typical = _typical(times) if len(times) else 0
    for ticks in _UNITS:
        if _SECONDS[0] <= typical / ticks <= _SECONDS[1]:
            return ticks
    return int(times.dtype.kind == "f" and 1e6 < abs(typical) < 3e11)  # dates of other years


def _converted(times: np.ndarray, old: int, new: int) -> np.ndarray:
    return times / (old // new) if old > new else np.round(times * float(new // old))


def in_unit(times: np.ndarray, ticks: int) -> np.ndarray:
    """Epoch times with those that can only be in another unit converted, as joined logs need."""
    if not ticks or not len(times):
        return times
    low, high = times.min(), times.max()
    for other in _UNITS:
        first, last = np.multiply(_SECONDS, other)
        if other != ticks and low <= last and first <= high:
            foreign = (first <= times) & (times <= last)
            times = np.where(foreign, _converted(times, other, ticks), times)
    return times


def in_unit_of(events: Events, own_ticks: int, ticks: int) -> Events:
    """A batch's events with their times in the unit of the data that they join."""
    times = events.times
    if times is None or not len(times) or own_ticks == ticks:
        return events
    if own_ticks and ticks:
        return replace(events, times=_converted(times, own_ticks, ticks))
    if ticks and abs(_typical(times)) > _SECONDS[0] / 3:  # dates so wild that they hide their unit
        return events
    plain, dates = ("earlier", "new") if own_ticks else ("new", "earlier")
    raise ValueError(
        f"the {dates} events have dates, but the times of the {plain} ones are plain numbers; the "
        f"new ones begin with {times[0]:g}. Give all of them times of one kind"
    )


def latest(times: np.ndarray, ticks: int) -> float:
    """The latest of these times, leaving out strays: a few that lie far beyond all the others.

    The wider the gap before them, the more there may be: one in a hundred for each year.
    """
    some = np.sort(np.append(times[:: 1 + len(times) // 2000], times.max()))
    if (
        ticks
        and some[0] > -np.inf
        and np.diff(some[len(some) // 3 :]).max(initial=0) <= _LEAST_GAP * ticks
    ):
        return float(some[-1])  # there can be no wider gap among all the times
    ordered = np.sort(times)
    ordered = ordered[np.searchsorted(ordered, -np.inf, "right") :]
    upper = ordered[(len(ordered) - 1) // 2 :].astype(float)
    gaps = np.diff(upper)
    least = _LEAST_GAP * ticks if ticks else (upper[-1] - ordered[0]) / 2
    for place in np.flatnonzero(gaps > least):
        later, gap, start = len(gaps) - place, gaps[place], upper[place]
        earlier = ordered[: len(ordered) - later]
        earlier = np.unique(earlier[-10_000:])[-_NEIGHBOURS:].astype(float)
        usual = np.ptp(earlier) / max(1, len(earlier) - 1)
        if ticks:
            years = gap / (_YEAR * ticks)
            wild = years > 25 or (gap > _NEIGHBOURS * usual and (len(earlier) >= 10 or years > 1))
        else:
            years, wild = 1, gap > 10 * _NEIGHBOURS * usual and len(earlier) >= 10
        if wild and later <= max(min(3, len(ordered) / 4), years / 100 * len(ordered)):
            return float(start)
    return float(upper[-1])


def warn_of_strays(times: np.ndarray, ticks: int) -> None:
    if len(times) and len(strays := times[times > latest(times, ticks)]):
        first = np.datetime64(int(strays[0] // ticks), "s").astype("M8[D]") if ticks else strays[0]
        warnings.warn(
            f"{len(strays):,} of the times, such as {first}, lie far beyond all the others. They "
            "count as now wherever recency matters",
            stacklevel=4,
        )


def usual_span(times: np.ndarray) -> float:
    """The time that the events took, without any wild ones at either end."""
    return float(np.ptp(np.quantile(times, [0.02, 0.98], method="nearest")) or np.ptp(times))
