"""Each user's mean rating, which decides what they liked."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fastlrann.data.events import Events
from fastlrann.runtime.dispatch import kernels


@dataclass(frozen=True, eq=False)
class RatingTotals:
    """The sum and the number of each user's ratings."""

    sums: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, ratings: Events, users: int) -> Self:
        return cls(*kernels.group_totals(ratings.users, users, ratings.values))

    def means(self) -> np.ndarray:
        return self.sums / np.maximum(self.counts, 1)

    def take(self, rows: np.ndarray) -> RatingTotals:
        """The totals of these users. Row -1 has none."""
        return RatingTotals(self.sums[rows] * (rows >= 0), self.counts[rows] * (rows >= 0))


def added(parts: list[RatingTotals | None], users: int) -> RatingTotals | None:
    """The sum of the totals that exist, each of which covers the first of these users."""
    found = [part for part in parts if part is not None]
    total = RatingTotals(np.zeros(users), np.zeros(users, np.int64))
    for part in found:
        total.sums[: len(part.sums)] += part.sums
        total.counts[: len(part.sums)] += part.counts
    return total if found else None


def at_or_above(ratings: Events, means: np.ndarray) -> np.ndarray:
    # Rounding must not put the mean of equal ratings above them.
    return ratings.values >= (means - 1e-12 * np.abs(means))[ratings.users]


def means_for_batch(batch: Events, earlier: RatingTotals | None, rows: np.ndarray) -> np.ndarray:
    """The mean that each user's later ratings are held against. `rows` places them in `earlier`.

    It is the mean of their earlier ratings, or else of those in the batch. A new user whose ratings
    are all equal has no scale of their own, and is held against everybody's mean.
    """
    means = RatingTotals.of(batch, len(rows)).means()
    known = np.zeros(len(rows), bool)
    if earlier is not None and earlier.counts.any():
        usual, own = earlier.sums.sum() / earlier.counts.sum(), earlier.take(rows)
        known = own.counts > 0
        means[known] = own.means()[known]
    elif not np.any(batch.values * 2 % 1):
        usual = (1 + batch.values.max(initial=5)) / 2  # the middle of a scale of stars
    else:
        return means
    new = batch.take(~known[batch.users])
    known[new.users[~at_or_above(new, means)]] = True
    return np.where(known, means, usual)


def refuse_unrated_marks(values: np.ndarray) -> None:
    """Ask what the lowest value means where it may stand for "not rated"."""
    mark = values.min(initial=1)
    if mark not in (0, -1):
        return
    marked, lowest = (
        np.count_nonzero(values == mark),
        values.min(where=values > mark, initial=np.inf),
    )
    # On a scale that really starts at 0, few ratings are 0.
    rare = marked < len(values) / 200 or marked <= np.count_nonzero(values == lowest) / 10
    if 0.5 <= lowest < np.inf and not (mark == 0 and rare):
        raise ValueError(
            f"{marked:,} of {len(values):,} ratings are {mark:g}, which may mean that the item was "
            f"not rated. Read the data with unrated={mark:g} to leave them out, or with "
            "kind='rating' if they are real ratings"
        )
