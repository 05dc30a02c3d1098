"""Counts of events that fade with time, and that are the same however the events were batched.

A repeated pair has a sum for each half-life, as of its own latest time. Any other pair's is 1.
"""

from collections.abc import Sequence

import numpy as np

from fastlrann.data.batches import Change
from fastlrann.data.events import Events
from fastlrann.data.seen import Seen

NEVER = 1e30  # a half-life under which nothing fades


def fading(ages: np.ndarray, half_lives: Sequence[float]) -> np.ndarray:
    """What is left at these ages, with a column for each half-life. The future counts as now."""
    rates, ages = (
        -1 / np.array(half_lives, np.float32),
        ages.clip(0, NEVER / 1e9).astype(np.float32),
    )
    # Smaller numbers are slow to compute, and add nothing.
    return np.exp2(np.outer(rates, ages).clip(-120)).T


def _counts_once(seen: Seen) -> bool:
    """A changed rating is no second purchase."""
    return seen.meaning.kind == "rating" or seen.meaning.repeats == "first"


def pair_sums(seen: Seen, events: Events, half_lives: Sequence[float]) -> np.ndarray:
    """A row for each repeated pair of a history, from those of its `events` that are above 0."""
    records = seen.records
    sums = np.zeros((len(records.repeated), len(half_lives)), np.float32)
    if len(sums) and events.times is not None and records.times is not None:
        repeated = records.pairs.where(records.counts > 1)
        rows = repeated.places_of(events.users, events.items)
        counted = np.flatnonzero((rows >= 0) & (events.values > 0))
        ages = records.times[records.repeated][rows[counted]] - events.times[counted]
        for column, weights in zip(sums.T, fading(ages, half_lives).T, strict=True):
            column[:] = np.bincount(rows[counted], weights, len(sums))
    return np.ones_like(sums) if _counts_once(seen) else sums


def sums_after(change: Change, before: np.ndarray, half_lives: Sequence[float]) -> np.ndarray:
    sums = pair_sums(change.after, change.events, half_lives)
    old, new = change.before.records, change.after.records
    if len(sums) and old.times is not None and new.times is not None:
        origins = (np.cumsum(change.is_old) - 1)[new.repeated]
        rows = np.flatnonzero(change.is_old[new.repeated])
        origins = origins[rows]
        earlier = np.repeat(old.values[origins, None] > 0, len(half_lives), axis=1).astype("f")
        earlier[old.counts[origins] > 1] = before
        with np.errstate(invalid="ignore"):  # a pair may have no time
            ages = np.nan_to_num(new.times[new.repeated[rows]] - old.times[origins])
        if _counts_once(change.after):
            sums[rows] = np.where(ages[:, None] > 0, 1, np.where(earlier > 0, earlier, 1))
        else:
            sums[rows] += earlier * fading(ages, half_lives)
    return sums


def check_sums(sums: np.ndarray, half_lives: Sequence[float]) -> None:
    if sums.shape[1:] != (len(half_lives),) or min(*half_lives, sums.min(initial=1) + 1e-30) <= 0:
        raise ValueError("its faded counts do not fit their half-lives")


def faded_counts(
    seen: Seen, sums: np.ndarray, half_lives: Sequence[float], now: float | np.ndarray
) -> np.ndarray:
    """A row for each positive, with its events as they count `now`, which each may have its own."""
    records, places = seen.records, seen.positive_places
    if records.times is None or len(sums) != len(records.repeated):
        raise ValueError("the model's faded counts do not fit its history")
    counts = fading(now - records.times[places], half_lives)
    if len(sums):
        is_positive = np.zeros(len(records.pairs), bool)
        is_positive[places] = True
        rows = np.flatnonzero(records.counts[places] > 1)
        for column, own in zip(counts.T, sums[is_positive[records.repeated]].T, strict=True):
            column[rows] *= own
    return counts


def faded_totals(
    seen: Seen, sums: np.ndarray, half_lives: Sequence[float], now: float | np.ndarray
) -> np.ndarray:
    """The same, with a row for each item."""
    items, counts = seen.positives.items.astype(np.intp), faded_counts(seen, sums, half_lives, now)
    return np.column_stack([np.bincount(items, column, len(seen.items)) for column in counts.T])
