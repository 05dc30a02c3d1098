"""Constraints as data."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fastlrann.runtime.checks import positive


@dataclass(frozen=True)
class AtLeast:
    """Each factor of item (or user) `a` is at least `ratio` times the same factor of `b`.

    Parameters
    ----------
    a, b : id
        The larger side of the constraint, and the smaller.
    ratio : float
        How many times as large the larger side must be.

    Examples
    --------
    >>> model = fl.fit_nmf(np.array([[1.0, 2.0], [2.0, 3.0]]), 1, item_order=fl.AtLeast(0, 1))
    >>> bool(model.item_factors[0, 0] >= model.item_factors[1, 0])
    True
    """

    a: int | str
    b: int | str
    ratio: float = 1.0

    def __post_init__(self) -> None:
        for name in ("a", "b"):
            value = getattr(self, name)
            object.__setattr__(self, name, value.item() if isinstance(value, np.generic) else value)
        ratio = positive(f"the ratio of AtLeast({self.a!r}, {self.b!r})", self.ratio)
        object.__setattr__(self, "ratio", ratio)


type Constraints = AtLeast | Iterable[AtLeast | Iterable[AtLeast]]


def descending(ids: Iterable[int | str], ratio: float = 1.0) -> list[AtLeast]:
    """Each id's factors are at least `ratio` times the next one's.

    Parameters
    ----------
    ids : list of ids
        The items or the users, in order.
    ratio : float
        How many times as large the larger side must be.

    Examples
    --------
    >>> fl.descending(["small", "large"], ratio=2)
    [AtLeast(a='small', b='large', ratio=2.0)]
    """
    return [AtLeast(a, b, ratio) for a, b in pairwise(ids)]


def ascending(ids: Iterable[int | str], ratio: float = 1.0) -> list[AtLeast]:
    """Each id's factors are at least `ratio` times the previous one's.

    Parameters
    ----------
    ids : list of ids
        The items or the users, in order.
    ratio : float
        How many times as large the larger side must be.

    Examples
    --------
    >>> fl.ascending(["small", "large"], ratio=2)
    [AtLeast(a='large', b='small', ratio=2.0)]
    """
    return [AtLeast(b, a, ratio) for a, b in pairwise(ids)]


def constraint_list(given: object, name: str) -> list[AtLeast]:
    """Flatten what a caller passes: one constraint, or a list of constraints and chains."""
    if isinstance(given, AtLeast):
        return [given]
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise TypeError(f"{name} must hold AtLeast constraints, not {given!r}")
    return [constraint for part in given for constraint in constraint_list(part, name)]
