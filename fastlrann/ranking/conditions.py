"""Which items' cells in the item table have some values. Conditions are data, never code."""

from collections.abc import Mapping, Sequence
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa

from fastlrann.data.item_columns import tags_of

type Value = str | float | bool | date
type Condition = Value | Sequence[Value] | Mapping[str, Value]
_TRUTHS = {"true": 1, "yes": 1, "false": 0, "no": 0}


def stored_value(value: object) -> Value:
    """The value as JSON holds it."""
    value = pd.Timestamp(value) if isinstance(value, np.datetime64) else value
    if isinstance(value := value.item() if isinstance(value, np.generic) else value, date):
        return value.isoformat()
    if not isinstance(value, str | int | float) or pd.isna(value):
        raise TypeError(f"a rule's value must be text, a number, a truth or a date, not {value!r}")
    return value


def stored_condition(name: str, condition: object) -> Condition:
    if isinstance(condition, Mapping):
        if not condition or condition.keys() - {"min", "max"}:
            raise ValueError(f"where[{name!r}] takes min, max or both, not {list(condition)}")
        return {end: stored_value(value) for end, value in condition.items()}
    several = isinstance(condition, list | tuple | set | range | np.ndarray | pd.Series)
    return [stored_value(value) for value in (condition if several else [condition])]  # type: ignore[attr-defined]


class Column:
    """A column's cell for each item. A cell of tags has each of them, and an empty one nothing."""

    def __init__(self, name: str, cells: pa.ChunkedArray) -> None:
        self.name, self.count, self.values = name, len(cells), tags_of(name, cells)
        if (
            cells.type == pa.large_string()
        ):  # a cell that was cut into tags still matches as a whole
            self.values = pd.concat([self.values, cells.to_pandas().dropna()])
        self.kind = "text"
        if pa.types.is_timestamp(cells.type):
            self.kind, self.values = "dates", pd.to_datetime(self.values, utc=True)
        elif cells.type != pa.large_string() and not pa.types.is_large_list(cells.type):
            self.kind, self.values = "numbers", self.values.astype(float)

    def meets(self, condition: Condition) -> np.ndarray:
        """A mask of the items. A range includes its ends."""
        if not isinstance(condition, Mapping):
            found = self._among(
                [condition]
                if isinstance(condition, str) or not isinstance(condition, Sequence)
                else condition
            )
        elif self.kind == "text":
            raise ValueError(f"min and max need numbers or dates, but {self.name!r} holds text")
        else:
            low, high = (condition.get(end) for end in ("min", "max"))
            found = True if low is None else self.values >= self._typed(low)
            found &= True if high is None else self.values <= self._typed(high)
        (mask := np.zeros(self.count, bool))[self.values.index[found]] = True
        return mask

    def _among(self, values: Sequence[Value]) -> pd.Series:
        if self.kind != "text":
            return self.values.isin([self._typed(value) for value in values])
        found = self.values.isin([str(value) for value in values])
        if truths := [value for value in values if isinstance(value, bool)]:
            found |= (
                self.values.astype(str).str.casefold().map(_TRUTHS).isin(list(map(int, truths)))
            )
        return found

    def _typed(self, value: Value) -> float | pd.Timestamp:
        try:
            if self.kind == "numbers":
                return float(_TRUTHS.get(str(value).casefold(), value))  # type: ignore[arg-type]
            return pd.to_datetime(str(value), utc=True, format="ISO8601")
        except ValueError, OverflowError:
            raise ValueError(f"{self.name!r} holds {self.kind}, and {value!r} is none") from None
