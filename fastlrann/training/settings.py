"""The base of every fit's settings. The grid and the command line read their fields."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from itertools import product
from typing import Any, Literal

import numpy as np

from fastlrann.data.interactions import Interactions
from fastlrann.data.item_table import ItemTable
from fastlrann.data.seen import Seen

type Examples = Literal["positives", "labels", "values"]
type Choice = dict[str, object]  # some settings, by name


def option[T](default: T, parse: Callable[[str], object], meaning: str) -> T:
    """A setting that the command line offers too. `parse` reads its text; `bool` makes a switch."""
    return field(default=default, metadata={"parse": parse, "help": meaning})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What the caller chose for a fit. It is checked on creation, and None follows the data."""

    @classmethod
    def names(cls) -> list[str]:
        return [setting.name for setting in fields(cls)]

    @classmethod
    def search(cls, usual: StoredSettings, data: Interactions) -> list[Choice]:
        """What `tune` tries when it is given no lists, around the `usual` settings for the data."""
        return []

    def chosen(self) -> set[str]:
        """The names of the settings that are not at their defaults."""
        return {each.name for each in fields(self) if getattr(self, each.name) != each.default}

    @property
    def learns_from(self) -> Examples:
        """Whether the fit wants what was liked, labels of +1 and -1, or the values themselves."""
        return "positives"


def crossed(**lists: Sequence[object]) -> list[Choice]:
    """Every combination of these lists."""
    return [dict(zip(lists, values, strict=True)) for values in product(*lists.values())]


def multiples(usual: float, *factors: float) -> list[float]:
    return [rounded(usual * factor) for factor in factors]


def rounded(setting: float) -> float:
    return float(f"{setting:.2g}")


def set_checked(frozen: object, **values: object) -> None:
    """Store the plain Python values that the checks return in a frozen dataclass."""
    for name, value in values.items():
        object.__setattr__(frozen, name, value)


type StoredSettings = dict[str, Any]  # JSON, which each kind of model checks when it takes it in


@dataclass(frozen=True)
class State:
    """Everything that makes up a fitted model."""

    seen: Seen
    arrays: dict[str, np.ndarray]
    settings: StoredSettings
    history: list[dict[str, float]] = field(default_factory=list)
    table: ItemTable | None = None
    user_table: ItemTable | None = None
