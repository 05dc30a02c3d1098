"""Counts of events that fade with time, and that are the same however the events were batched.

A repeated pair has a sum for each half-life, as of its own latest time. Any other pair's is 1.
"""

from collections.abc import Sequence

import numpy as np

from fastlrann.data.batches import Change
from fastlrann.data.events import Events
from fastlrann.data.seen import Seen
from fastlrann.runtime.dispatch import kernels

NEVER = 1e30  # a half-life under which nothing fades


def fading(ages: np.ndarray, half_lives: Sequence[float]) -> np.ndarray:
    """What is left at these ages, with a column for each half-life. The future counts as now."""
    rates, ages = (
        -1 / np.array(half_lives, np.float32),
        ages.clip(0, NEVER / 1e9).astype(np.float32),
    )
    # Smaller numbers are slow to compute, and add nothing.
    return np.exp2(np.outer(rates, ages).clip(-120)).T


def lately(seen: Seen, share: float, scale: float = 1) -> np.ndarray | None:
    """What is left of each positive now, if the times can tell.

    The half-life is `scale` times what the latest `share` of the positives took.
    """
    if seen.records.times is None or seen.now is None:
        return None
    ages = (seen.now - seen.records.times[seen.is_positive]).clip(0)
    half_life = scale * np.quantile(ages, share, method="higher")
    return fading(ages, [half_life])[:, 0] if 0 < half_life < np.inf else None


def _counts_once(seen: Seen) -> bool:
    """A changed rating is no second purchase."""
    return seen.meaning.kind == "rating" or seen.meaning.repeats == "first"


def pair_sums(seen: Seen, events: Events, half_lives: Sequence[float]) -> np.ndarray:
    """A row for each repeated pair of a history, from those of its `events` that are above 0."""
    records = seen.records
    sums = np.zeros((len(records.repeated), len(half_lives)), np.float32)
    if len(sums) and events.times is not None and records.times is not None:
        rows = records.pairs.where(records.counts > 1).places_of(events.users, events.items)
        rows = rows[counted := np.flatnonzero((rows >= 0) & (events.values > 0))]
        ages = records.times[records.repeated[rows]] - events.times[counted]
        for column, weights in zip(sums.T, fading(ages, half_lives).T, strict=True):
            np.add.at(column, rows, weights)
    return np.ones_like(sums) if _counts_once(seen) else sums


def sums_after(change: Change, before: np.ndarray, half_lives: Sequence[float]) -> np.ndarray:
    sums = pair_sums(change.after, change.events, half_lives)
    old, new = change.before.records, change.after.records
    if len(sums) and old.times is not None and new.times is not None:
        places = new.pairs.places_of(change.events.users, change.events.items)
        places = np.unique(places[new.counts[places] > 1])
        rows, origins = (
            np.searchsorted(new.repeated, places),
            places - np.searchsorted(change.gaps, places),
        )
        was_there = ~np.isin(places, change.gaps)
        was_repeated = was_there & (old.counts[np.where(was_there, origins, 0)] > 1)
        moved = np.column_stack([kernels.with_gaps(c, rows[~was_repeated]) for c in before.T])
        moved[rows[was_there & ~was_repeated]] = (
            old.values[origins[was_there & ~was_repeated], None] > 0
        )
        added, origins = sums[rows], np.where(was_there, origins, 0)
        with np.errstate(invalid="ignore"):  # a pair may have no time
            ages = np.nan_to_num(new.times[places] - old.times[origins])
        if _counts_once(change.after):
            moved[rows] = np.where((ages[:, None] > 0) | (moved[rows] == 0), 1, moved[rows])
        else:
            moved[rows] = moved[rows] * fading(ages, half_lives) + added
        return moved
    return sums


def check_sums(sums: np.ndarray, half_lives: Sequence[float]) -> None:
    if sums.shape[1:] != (len(half_lives),) or min(*half_lives, sums.min(initial=1) + 1e-30) <= 0:
        raise ValueError("its faded counts do not fit their half-lives")


def faded(
    seen: Seen,
    sums: np.ndarray,
    half_lives: Sequence[float],
    now: float | np.ndarray,
    *,
    by_item: bool,
) -> np.ndarray:
    """The events of each positive or of each item, as they count `now`, which may differ by
    item.
    """
    records, width = seen.records, len(half_lives)
    if records.times is None or sums.shape != (len(records.repeated), width):
        raise ValueError("the model's faded counts do not fit its history")
    wanted, nows = seen.is_positive, np.broadcast_to(np.asarray(now, float), len(seen.items))
    found = np.zeros((len(nows), width)) if by_item else np.empty((wanted.sum(), width), np.float32)
    kernels.fade(
        records.times, records.counts, wanted.view(np.uint8), records.pairs.items,
        np.ascontiguousarray(sums, np.float32), nows, np.array(half_lives, float),
        *((found, None) if by_item else (None, found)),
    )  # fmt: skip
    return found
