"""What the values and times of some data mean. It is decided once, when the data is read."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from fastlrann.data.events import REPEATS, Events, merge
from fastlrann.data.names import (
    COUNT_WORDS,
    LOG_NAMES,
    OPINION_NAMES,
    RATING_WORDS,
    is_rating_name,
    plain,
    words_of,
)
from fastlrann.runtime.checks import number, one_of, whole

KINDS = ("rating", "count", "label")


OWN_MEAN = "mean"
type Liked = float | str | None  # a threshold, OWN_MEAN, or None for every value above 0


@dataclass(frozen=True)
class Meaning:
    """It travels with the data and into a model's file, and every later batch is read under it.

    The `basis` of the kind is "stated" by the caller, the column's "name", the "values" alone, or
    the "rows", where there are no values.
    """

    kind: str = "count"
    repeats: str = "sum"
    basis: str = "stated"
    liked: Liked = None
    keeps_dislikes: bool = False  # as labels of -1
    ticks: int = 0  # of time in a second, or 0 if the times are no dates
    columns: dict[str, str | int | bool] = field(default_factory=dict)  # False was to be ignored
    event_weights: dict[str, float] | None = None
    unrated: float | None = None
    decimal: str | None = None
    dayfirst: bool | None = None

    def check(self) -> Self:
        """For one that comes from a file."""
        one_of("kind", self.kind, KINDS)
        one_of("repeats", self.repeats, REPEATS)
        whole("ticks", self.ticks, 0, 10**9)
        if self.liked not in (None, OWN_MEAN):
            number("liked", self.liked)
        return replace(self, columns=dict(self.columns))

    def rule_in_words(self) -> str:
        if self.liked is None or (self.liked == OWN_MEAN and self.kind == "label"):
            return "every pair" if self.basis == "rows" else "every value above 0"
        bar = "each user's mean" if self.liked == OWN_MEAN else f"{self.liked:g}"
        return f"the values at or above {bar}"

    @property
    def has_scale(self) -> bool:
        """Whether each user's mean is worth keeping."""
        return self.kind == "rating" or (self.kind == "count" and self.liked == OWN_MEAN)

    @property
    def judges(self) -> bool:
        """Whether a value must be told from a verdict."""
        return self.has_scale or self.liked is not None

    @property
    def has_returns(self) -> bool:
        """Whether a negative value is known to be a return, and not a label or a mistake."""
        return self.kind == "count" and self.basis in ("stated", "name")


def meaning_of(
    events: Events,
    shape: tuple[int, int],
    name: Hashable,
    kind: str | None,
    repeats: str | None,
    like: Meaning | None = None,
) -> Meaning:
    """Fill in what the caller left open, and ask where a wrong guess would change a pair."""
    word, values = plain(name), events.values
    opinion = is_rating_name(name) or word in OPINION_NAMES
    basis = "stated"
    if kind is None:
        kind, basis = _kind(name, values)
        if like and like.basis != "rows" and (basis == "values" or kind == like.kind):
            return Meaning(like.kind, repeats or like.repeats, "stated")
        if kind == "rating" and basis == "values" and repeats is None and not opinion:
            _refuse_possible_quantities(events, shape, name)
        unnamed = basis == "values" and not opinion and kind != "count"
        if unnamed and repeats is None and _negative_repeats(events, shape):
            raise ValueError(
                "a repeated pair has a negative value, which may be a return or a changed opinion; "
                f"say kind='count' to add the values up, or kind={kind!r} to keep the last"
            )
    if repeats is None:
        repeats = "sum" if kind == "count" else "last"
        if kind == "label" and len(values) and values.min() >= 0:
            repeats = "max"  # in a log of 0 and 1, a later 0 does not undo a click
            if opinion and _last_is_not_highest(events, shape):
                raise ValueError(
                    f"a pair has a 1 and then a 0 under {name!r}; say repeats='last' if the 0 "
                    "takes the 1 back, or repeats='max' if it does not"
                )
    return Meaning(kind, repeats, basis)


def _kind(name: Hashable, values: np.ndarray) -> tuple[str, str]:
    """The kind and its basis."""
    word = plain(name)
    words = {word, *words_of(name)}
    if (words & COUNT_WORDS and not is_rating_name(name)) or not len(values):
        return "rating" if is_rating_name(name) else "count", "name"
    low, high = values.min(), values.max()
    binary = low >= -1 and high <= 1 and not np.any(values % 1)
    if is_rating_name(name):
        return ("label", "values") if binary and low < 1 else ("rating", "name")
    if binary:
        return "label", "name" if word in LOG_NAMES | OPINION_NAMES else "values"
    if word == "label" or (words & RATING_WORDS and high <= 10):
        return "rating", "name"
    if high > 10:
        return "count", "values"
    halves = values * 2
    if np.any(halves % 1):
        return "rating" if low < 0 else "count", "values"
    # Counts are commonest at 1 and thin out, with few returns. Stars peak higher up their scale.
    found = np.bincount(halves[values >= 0].astype(np.intp), minlength=3)
    returns = len(values) - found.sum()
    counted = found[1:].argmax() <= 1 and (not returns or (not found[0] and found[2] > 2 * returns))
    if not _is_neutral(name) and low >= 0 and found.argmax() < 6:  # below three
        counted = True
    return "count" if counted else "rating", "values"


def _is_neutral(name: Hashable) -> bool:
    return (
        not isinstance(name, str) or plain(name) in {"value", "score", "thecells"} | OPINION_NAMES
    )


def _refuse_possible_quantities(events: Events, shape: tuple[int, int], name: Hashable) -> None:
    """Small whole numbers are stars only if they peak high, and few pairs are rated twice."""
    values = events.values
    if values.min() < 0 or np.any(values % 1):
        return
    again = len(events) - len(merge(events, shape, "last").pairs)
    low_peak = len(values) >= 5 and np.bincount(values.astype(np.intp))[1:].argmax() < 2
    if not _is_neutral(name) or low_peak or again > len(events) / 20:
        raise ValueError(
            f"the numbers up to {values.max():g} in the column {name!r} may be ratings or "
            "quantities; say kind='rating' or kind='count'"
        )


def _negative_repeats(events: Events, shape: tuple[int, int]) -> bool:
    if events.values.min() >= 0 or np.any(events.values % 1):
        return False
    pair_of = merge(events, shape, "last").pair_of
    return pair_of is not None and np.bincount(pair_of)[pair_of[events.values < 0]].max() > 1


def _last_is_not_highest(events: Events, shape: tuple[int, int]) -> bool:
    last, highest = (merge(events, shape, rule).pairs.values for rule in ("last", "max"))
    return not np.array_equal(last, highest)
