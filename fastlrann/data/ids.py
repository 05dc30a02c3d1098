"""Users' own ids, and the row that each one labels."""

import re
import threading
from collections.abc import Iterable
from functools import cached_property
from typing import Self
from uuid import UUID

import numpy as np
import pandas as pd

from fastlrann.runtime.checks import read_only
from fastlrann.runtime.errors import UnknownIdError

type IdsLike = int | str | np.integer | Iterable[int | str] | np.ndarray  # one id or several

_index_lock = threading.Lock()  # pandas builds its hash tables lazily, and not thread-safely


def id_array(ids: object, side: str) -> np.ndarray:
    """One id or many, as 64-bit integers or as an object array of text."""
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        ids = [ids]
    # Going through objects stops NumPy from turning a mixed list into floats or text.
    array = np.asarray(ids) if hasattr(ids, "dtype") else np.array(list(ids), dtype=object)
    array = np.atleast_1d(array)
    if array.ndim != 1:
        raise ValueError(f"{side} ids must be a flat list, not of shape {array.shape}")
    kind = pd.api.types.infer_dtype(array, skipna=False) if len(array) else "integer"
    if kind == "string":
        return array.astype(object, copy=False)
    if kind == "mixed" and all(isinstance(value, UUID) for value in array):
        return np.array([str(value) for value in array], object)
    if kind == "decimal" and all(value.is_finite() for value in array):
        if all(value == int(value) and -(2**63) <= value < 2**63 for value in array):
            return np.array([int(value) for value in array], np.int64)
        return np.array([f"{value:f}" for value in array], object)
    if kind in ("floating", "mixed-integer-float"):
        # Above its mantissa a float may already have merged distinct ids.
        exact = 2.0 ** (np.finfo(array.dtype if array.dtype.kind == "f" else float).nmant + 1)
        numbers = array.astype(float)
        if np.all((numbers == np.round(numbers)) & (np.abs(numbers) < exact)):
            return numbers.astype(np.int64)
    elif kind == "integer":
        low, high = (int(array.min()), int(array.max())) if len(array) else (0, 0)
        if low >= -(2**63) and high < 2**63:
            return array.astype(np.int64, copy=False)
        if low >= 0 and high < 2**64:
            return array.astype(np.uint64, copy=False)
    raise TypeError(
        f"{side} ids must be all 64-bit integers or all text, not {kind} values such as "
        f"{array[:3].tolist()}; convert them, for example with astype(str)"
    )


class Ids:
    """The distinct ids of one side, in row order."""

    def __init__(self, values: np.ndarray, side: str) -> None:
        self.values, self.side = read_only(values), side
        self._index: pd.Index | None = None

    @classmethod
    def numbered(cls, count: int, side: str) -> Self:
        ids = cls(np.arange(count), side)
        ids._index = pd.RangeIndex(count)
        return ids

    @classmethod
    def checked(cls, values: object, side: str) -> Self:
        ids = cls(id_array(values, side).copy(), side)
        if not ids.index.is_unique:
            repeated = ids.values[ids.index.duplicated()].item(0)
            raise ValueError(f"the {side} id {repeated!r} occurs more than once")
        return ids

    def __len__(self) -> int:
        return len(self.values)

    def __reduce__(self) -> tuple[object, ...]:
        return Ids, (self.values, self.side)

    @property
    def kind(self) -> str:
        return "text" if self.values.dtype == object else "integer"

    @property
    def numbers_columns(self) -> bool:
        """Whether these are 0 to n - 1 in some order, as a matrix's row or column numbers are."""
        ids = self.values
        return self.kind == "integer" and ids.min() == 0 and ids.max() == len(ids) - 1

    @property
    def index(self) -> pd.Index:
        if self._index is None:
            with _index_lock:
                index = pd.Index(self.values, dtype=self.values.dtype)
                if index.is_unique:
                    index.get_indexer(index[:1])
                self._index = index
        return self._index

    def find(self, ids: IdsLike) -> np.ndarray:
        """The row of each id, or -1. Ids of the other type are refused, as none could match."""
        if ids is self.values:
            return np.arange(len(self), dtype=np.int32)
        wanted = id_array(ids, self.side)
        if len(wanted) and (wanted.dtype == object) != (self.values.dtype == object):
            raise UnknownIdError(
                f"unknown {self.side} id {wanted.item(0)!r} of type "
                f"{type(wanted.item(0)).__name__}: the {self.side} ids here are {self.kind} "
                f"({'str' if self.kind == 'text' else 'int'}). Convert yours, or read the file "
                f"with ids={self.kind!r}"
            )
        if wanted.dtype != self.values.dtype:  # pandas would compare int64 and uint64 as floats
            rows = self.index.get_indexer(wanted.astype(self.values.dtype))
            return np.where((wanted < 0) | (wanted >= 2**63), -1, rows).astype(np.int32)
        rows = self.index.get_indexer(pd.Index(wanted, dtype=wanted.dtype))
        return rows.astype(np.int32)

    def rows(self, ids: IdsLike, remedy: str = "") -> np.ndarray:
        """The row of each id, all of which must be known."""
        if (
            isinstance(ids, pd.Series)
            and len(ids) > len(self)
            and isinstance(ids.dtype, pd.StringDtype)
        ):
            places, distinct = ids.factorize(use_na_sentinel=False)  # without a Python object each
            return self.rows(distinct, remedy)[places]
        if isinstance(ids, str | int | np.integer) and not isinstance(ids, bool):
            try:  # a single id skips the set-up of a bulk look-up, which costs more than ranking
                return np.array([self.index.get_loc(ids)], np.int32)
            except KeyError, OverflowError:
                pass
        wanted = ids if ids is self.values else id_array(ids, self.side)
        rows = self.find(wanted)
        unknown = wanted[rows < 0]
        if len(unknown):
            more = f" (and {len(unknown) - 1:,} more)" if len(unknown) > 1 else ""
            raise UnknownIdError(f"unknown {self.side} id {unknown.item(0)!r}{more}{remedy}")
        return rows

    @cached_property
    def _row_of(self) -> dict[object, int]:
        return dict(zip(self.values.tolist(), range(len(self)), strict=True))

    def known_rows(self, ids: Iterable[int | str]) -> list[int]:
        """The rows of those ids that are known. For a few ids it is far quicker than `find`."""
        wanted = ids.tolist() if isinstance(ids, np.ndarray) else list(ids)
        if set(map(type, wanted)) <= {str if self.values.dtype == object else int}:
            return [row for row in map(self._row_of.get, wanted) if row is not None]
        rows = self.find(wanted)
        return rows[rows >= 0].tolist()

    def column(self, rows: np.ndarray) -> pd.Series:
        """The ids of these rows, for a frame. pandas converts a repeated text only once."""
        if len(rows) < len(self):
            return pd.Series(self.values[rows])
        return pd.Series(pd.Series(self.values).array.take(rows), copy=False)

    def take(self, which: np.ndarray) -> Ids:
        return Ids(self.values[which], self.side)

    def like(self, known: Ids, *, from_text: bool) -> Ids:
        """These ids in the type of the known ones, if they only happen to look like the other."""
        if self.kind == known.kind or not len(self):
            return self
        if known.kind == "integer":
            plain = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text) for text in self.values)
            return Ids(self.values.astype(np.int64), self.side) if plain else self
        if not from_text and not any(map(str.isdecimal, known.values)):
            return self  # more likely, these are ids of something else
        text = self.values.astype(str).astype(object)
        if (unknown := known.find(text) < 0).any():  # they may have lost their leading zeros
            padded = {each.lstrip("0"): each for each in known.values if each[:1] == "0"}
            text[unknown] = [padded.get(each, each) for each in text[unknown]]
        return Ids(text, self.side)

    def extended(self, other: Ids) -> Ids:
        """These ids, then those of `other` that are new."""
        if not len(self):
            return other
        new = other.values[self.find(other.values) < 0]
        if not len(new):
            return self
        common = self.values.dtype if new.dtype == self.values.dtype else object
        joined = np.concatenate([self.values, new], dtype=common)
        return Ids(id_array(joined, self.side), self.side)
