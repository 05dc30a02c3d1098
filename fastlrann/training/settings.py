"""The base of every fit's settings. The grid and the command line read their fields."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Literal, TypeVar

T = TypeVar("T")
Examples = Literal["positives", "labels", "values"]


def option(default: T, parse: Callable[[str], object], meaning: str) -> T:
    """A setting that the command line offers too. `parse` reads its text; `bool` makes a switch."""
    return field(default=default, metadata={"parse": parse, "help": meaning})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What the caller chose for a fit. It is checked on creation, and None follows the data."""

    @classmethod
    def names(cls) -> list[str]:
        return [setting.name for setting in fields(cls)]

    @property
    def learns_from(self) -> Examples:
        """Whether the fit wants what was liked, labels of +1 and -1, or the values themselves."""
        return "positives"


def set_checked(frozen: object, **values: object) -> None:
    """Store the plain Python values that the checks return in a frozen dataclass."""
    for name, value in values.items():
        object.__setattr__(frozen, name, value)
