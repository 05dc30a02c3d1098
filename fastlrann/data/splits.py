"""Which interactions a split holds out."""

import math
from numbers import Integral

import numpy as np

from fastlrann._checks import one_of, positive
from fastlrann.data.pairs import starts_of


def held_out(
    users: np.ndarray, times: np.ndarray | None, size: float, by: str, seed: int
) -> np.ndarray:
    """A mask of the test rows: the last ones in some order, overall or for each user."""
    one_of("by", by, ("random", "user", "time", "last"))
    counted = isinstance(size, Integral)
    if positive("the test size", size) >= 1 and not counted:
        raise ValueError(f"the test size must be a share below 1 or a whole number, not {size}")
    if by == "time" and times is None:
        raise ValueError("by='time' needs a time column; name one with time= when reading the data")

    if by in ("random", "user"):
        order = np.random.RandomState(seed).permutation(len(users))  # the study's generator
    else:
        order = np.arange(len(users)) if times is None else np.argsort(times, kind="stable")

    mask = np.zeros(len(users), bool)
    if by in ("random", "time"):
        count = int(size) if counted else math.ceil(round(size * len(users), 6))
        if count >= len(users):
            raise ValueError(f"holding out {count} of {len(users)} interactions leaves none")
        mask[order[len(users) - count :]] = True
        return mask

    order = order[np.argsort(users[order], kind="stable")]
    lengths = np.bincount(users)
    wanted = size if counted else np.maximum(1, np.floor(size * lengths + 0.5))
    first_held = starts_of(lengths)[1:] - np.minimum(wanted, lengths - 1)
    mask[order] = np.arange(len(users)) >= np.repeat(first_held, lengths)
    return mask
