"""Where a split cuts the data, and what a filter leaves of it."""

import math
from numbers import Integral

import numpy as np

from fastlrann.data.events import Events
from fastlrann.data.pairs import Pairs, grouped, starts_of
from fastlrann.runtime.checks import positive
from fastlrann.runtime.dispatch import kernels

SPLITS = ("random", "user", "time", "last")


def shuffled(count: int, seed: int) -> np.ndarray:
    return np.random.RandomState(seed).permutation(count)  # stored results depend on this generator


def last_overall(order: np.ndarray, size: float) -> np.ndarray:
    """A mask of the rows that come last in this order."""
    mask = np.zeros(len(order), bool)
    mask[order[len(order) - _test_count(size, len(order)) :]] = True
    return mask


def last_of_each_user(users: np.ndarray, order: np.ndarray, size: float) -> np.ndarray:
    """A mask of each user's rows that come last in this order. It never takes all of them."""
    order = grouped(users[order], order)
    lengths = np.bincount(users)
    wanted = size if _is_count(size) else np.maximum(1, np.floor(size * lengths + 0.5))
    first_held = starts_of(lengths)[1:] - np.minimum(wanted, lengths - 1)
    mask = np.zeros(len(users), bool)
    mask[order] = np.arange(len(users)) >= np.repeat(first_held, lengths)
    return mask


def time_cut(times: np.ndarray, size: float) -> float:
    """The time at which the latest events begin. Ties join them, unless nothing would be left."""
    place = len(times) - _test_count(size, len(times))
    cut = np.partition(times, place)[place]
    if cut > times.min():
        return cut
    if cut == times.max():
        raise ValueError("all events have the same time, so no cut in time can part them")
    return times[times > cut].min()


def user_cuts(users: np.ndarray, times: np.ndarray, size: float, user_count: int) -> np.ndarray:
    """`time_cut` for each user. One whose events all have one time gets a cut that none reaches."""
    never = np.inf if times.dtype.kind == "f" else np.iinfo(times.dtype).max
    first, cuts = np.full((2, user_count), never, times.dtype)
    np.minimum.at(first, users, times)
    held = last_of_each_user(users, np.argsort(times), size) & (times > first[users])
    np.minimum.at(cuts, users[held], times[held])
    return cuts


def rolling_cuts(times: np.ndarray, count: int) -> list[float]:
    """The times that part the events into `count + 1` spans, as equal in size as ties allow."""
    distinct, sizes = np.unique(times, return_counts=True)
    if len(distinct) <= count:
        raise ValueError(
            f"{count} folds by time need {count + 1} different times, and there are {len(distinct)}"
        )
    steps = np.arange(1, count + 1)
    places = np.searchsorted(np.cumsum(sizes), steps * len(times) // (count + 1), "right")
    places = np.maximum.accumulate(np.clip(places - steps, 0, len(distinct) - count - 1)) + steps
    return distinct[places].tolist()


def _is_count(size: float) -> bool:
    counted = isinstance(size, Integral)
    if positive("the test size", size) >= 1 and not counted:
        raise ValueError(f"the test size must be a share below 1 or a whole number, not {size}")
    return counted


def _test_count(size: float, total: int) -> int:
    count = int(size) if _is_count(size) else max(1, math.ceil(round(size * total, 6)))
    if count >= total:
        raise ValueError(f"holding out {count} of {total} interactions leaves none")
    return count


def core(
    pairs: Events, shape: tuple[int, int], min_user: int, min_item: int
) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the users and the items that keep enough pairs when all with too few are gone."""
    spare = np.concatenate(
        [
            np.bincount(pairs.users, minlength=shape[0]) - min_user,
            np.bincount(pairs.items, minlength=shape[1]) - min_item,
        ]
    )
    if max(min_user, min_item) > 1:
        by_user = Pairs.pattern(pairs.users, pairs.items, shape)
        by_item = by_user.transposed()
        starts = np.concatenate([by_user.starts, by_item.starts[1:] + len(by_user)])
        kernels.peel(starts, np.concatenate([by_user.items + shape[0], by_item.items]), spare)
    return spare[: shape[0]] >= 0, spare[shape[0] :] >= 0
