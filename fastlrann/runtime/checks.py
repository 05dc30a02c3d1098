"""Checks of single arguments."""

import math
import secrets
from collections.abc import Collection
from difflib import get_close_matches
from numbers import Integral, Real

import numpy as np


def whole(name: str, value: object, least: int = 1, most: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, (int, Integral)):  # int is far quicker
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    if most is not None and int(value) > most:
        raise ValueError(f"{name} must be at most {most:,}, not {value}")
    return int(value)


def number(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, not {value}")
    return float(value)


def positive(name: str, value: object, *, or_zero: bool = False) -> float:
    if (size := number(name, value)) < 0 or (size == 0 and not or_zero):
        raise ValueError(f"{name} must be {'zero or ' * or_zero}positive, not {value}")
    return size


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def one_of(name: str, value: object, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        close = get_close_matches(str(value), list(options), n=1)
        hint = f"; did you mean {close[0]!r}?" if close else ""
        raise ValueError(f"{name} must be one of {', '.join(options)}, not {value!r}{hint}")
    return value


def as_seed(value: object) -> int:
    """The seed, or a fresh one for None."""
    return secrets.randbits(32) if value is None else whole("seed", value, 0, 2**32 - 1)


def read_only(array: np.ndarray) -> np.ndarray:
    """A view that cannot be written, so that what was checked or cached stays true."""
    view = array.view()
    view.flags.writeable = False
    return view
