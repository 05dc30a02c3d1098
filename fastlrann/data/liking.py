"""The rule for "liked". Fits, later batches and test data are all judged here."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from fastlrann.data.events import Events
from fastlrann.data.meaning import OWN_MEAN, Meaning
from fastlrann.runtime.dispatch import kernels


@dataclass(frozen=True, eq=False)
class Scale:
    """The sum, the sum of squares and the number of each user's ratings.

    Beside some data, they are of its `own` ratings, of the `whole` that it was split from, or of
    the `earlier` ratings that it is a test of.
    """

    sums: np.ndarray
    squares: np.ndarray
    counts: np.ndarray
    of: Literal["own", "whole", "earlier"] = "own"
    everybody: float = 0.0  # the mean of all the earlier ratings

    @classmethod
    def own(cls, ratings: Events, users: int) -> Self:
        sums, counts = kernels.group_totals(ratings.users, users, ratings.values)
        return cls(sums, kernels.group_totals(ratings.users, users, ratings.values**2)[0], counts)

    @property
    def columns(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.sums, self.squares, self.counts

    def take(self, rows: np.ndarray) -> Scale:
        """The totals of these users. Row -1 has none."""
        sums, squares, counts = (np.append(column, 0)[rows] for column in self.columns)
        return Scale(sums, squares, counts, self.of, self.everybody)

    def plus(self, other: Scale, times: np.ndarray | int = 1) -> Scale:
        """The other may have more users."""
        sums, squares, counts = (
            np.pad(own, (0, len(more) - len(own))) + times * more
            for own, more in zip(self.columns, other.columns, strict=True)
        )
        return Scale(sums, squares, counts)

    def overall_mean(self) -> float:
        return float(self.sums.sum() / max(1, self.counts.sum()))


def liked(pairs: Events, meaning: Meaning, scale: Scale | None) -> np.ndarray:
    """A mask of the pairs that the rule takes for positives. The rule of the mean needs a scale."""
    if meaning.liked != OWN_MEAN:
        return pairs.values > 0 if meaning.liked is None else pairs.values >= meaning.liked
    if meaning.kind == "label" or scale is None:  # a user with only dislikes is at their mean too
        return pairs.values > 0
    everybody = scale.everybody if scale.of == "earlier" else scale.overall_mean()
    if scale.of == "earlier":  # a new user is judged by their own ratings
        scale = scale.plus(Scale.own(pairs, len(scale.counts)), scale.counts == 0)
    bars = scale.sums / np.maximum(scale.counts, 1)
    if meaning.kind == "rating":
        # Someone who gave all items the same stars has no scale of their own.
        bars[(scale.squares <= scale.counts * bars**2) & (bars * 2 % 1 == 0)] = everybody
    # Rounding must not put the mean of equal values above them.
    return pairs.values >= (bars - 1e-12 * np.abs(bars))[pairs.users]


def as_labels(liked: np.ndarray) -> np.ndarray:
    """A mask as +1 and -1."""
    return liked.astype(np.float32) * 2 - 1


def scale_for_later(earlier: Scale | None, later: Events, rows: np.ndarray) -> Scale:
    """What judges a later batch, whose users have these `rows` in the `earlier` scale."""
    if earlier is None or not earlier.counts.any():
        middle = (1 + float(later.values.max(initial=5))) / 2  # of a scale of stars
        nothing = np.zeros(len(rows))
        return Scale(nothing, nothing, nothing.astype(np.int64), "earlier", middle)
    return replace(earlier.take(rows), of="earlier", everybody=earlier.overall_mean())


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
