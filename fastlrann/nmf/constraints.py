"""Constraints as data."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from fastlrann._checks import positive


@dataclass(frozen=True)
class AtLeast:
    """Each factor of item (or user) `a` is at least `ratio` times the same factor of `b`."""

    a: Any
    b: Any
    ratio: float = 1.0

    def __post_init__(self) -> None:
        for name in ("a", "b"):
            value = getattr(self, name)
            object.__setattr__(self, name, value.item() if isinstance(value, np.generic) else value)
        ratio = positive(f"the ratio of AtLeast({self.a!r}, {self.b!r})", self.ratio)
        object.__setattr__(self, "ratio", ratio)


def descending(ids: Iterable[Any], ratio: float = 1.0) -> list[AtLeast]:
    """Each id's factors are at least `ratio` times the next one's."""
    return [AtLeast(a, b, ratio) for a, b in pairwise(ids)]


def ascending(ids: Iterable[Any], ratio: float = 1.0) -> list[AtLeast]:
    """Each id's factors are at least `ratio` times the previous one's."""
    return [AtLeast(b, a, ratio) for a, b in pairwise(ids)]


def constraint_list(given: Any, name: str) -> list[AtLeast]:
    """Flatten what a caller passes: one constraint, or a list of constraints and chains."""
    if isinstance(given, AtLeast):
        return [given]
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise TypeError(f"{name} must hold AtLeast constraints, not {given!r}")
    return [constraint for part in given for constraint in constraint_list(part, name)]
