"""Turn a column, as people type and export it, into distinct cells or numbers."""

import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fastlrann.errors import BadRowError

NUMBER = re.compile(r"[+-]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][+-]?[0-9]+)?")


def distinct_text(column: Any) -> tuple[pd.Series, np.ndarray]:
    """A column's distinct cells, trimmed, and which of them each row holds."""
    if isinstance(column, pd.Series):
        column = pa.chunked_array([pa.array(column.astype("string").fillna(""))])
    coded = pc.dictionary_encode(column).combine_chunks()
    cells = pc.utf8_trim_whitespace(coded.dictionary)
    return cells.to_pandas().astype("string[pyarrow]"), coded.indices.to_numpy()


def distinct_serials(column: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray] | None:
    """`distinct_text` without hashing, for plain numbers that are below the number of rows."""
    rows, places = np.empty(len(column), np.int32), np.full(len(column), -1, np.int32)
    found, count, done = [], 0, 0
    for chunk in filter(len, column.chunks):
        try:
            numbers = chunk.cast(pa.int32()).to_numpy()
        except pa.ArrowInvalid:
            return None
        # Arrow also takes a sign, a leading zero and 0x, all of which show in the first byte.
        _, offsets, text = chunk.buffers()
        edges = np.frombuffer(offsets, np.int32, len(chunk) + 1, 4 * chunk.offset)
        suspects = np.flatnonzero(np.frombuffer(text, np.uint8).take(edges[:-1]) <= ord("0"))
        if np.any(edges[suspects + 1] - edges[suspects] > 1) or numbers.max() >= len(places):
            return None
        own = places.take(numbers, out=rows[done : done + len(chunk)], mode="clip")
        new = np.flatnonzero(own < 0)
        codes, fresh = pd.factorize(numbers[new])
        own[new], places[fresh] = count + codes, count + np.arange(len(fresh))
        found.append(fresh)
        count, done = count + len(fresh), done + len(chunk)
    return (np.concatenate(found, dtype=np.int64), rows) if found else None


def refuse(bad: Any, cells: pd.Series, rows: np.ndarray, name: str, problem: str) -> None:
    """Name the first row that holds a bad cell."""
    if np.any(bad):
        row = int(np.asarray(bad, bool)[rows].argmax())
        cell = cells.iloc[rows[row]]
        raise BadRowError(
            row, f"the {name} {cell[:60]!r} {problem}" if cell else f"the {name} is missing"
        )


def finite(numbers: np.ndarray, name: str) -> np.ndarray:
    good = np.isfinite(numbers)
    if not good.all():
        row = int(good.argmin())
        raise BadRowError(row, f"the {name} is {numbers[row]}, not a finite number")
    return numbers


def is_numeric(column: Any) -> bool:
    return not isinstance(column, pa.ChunkedArray) and pd.api.types.is_numeric_dtype(column.dtype)


def as_values(column: Any, decimal: str | None = None, separator: str = ",") -> np.ndarray:
    """Finite numbers, in float32 where that loses nothing."""
    if is_numeric(column):
        numbers = pd.Series(column).to_numpy(np.float64, na_value=np.nan, copy=True)
        return _narrowed(finite(numbers, "value"))
    cells, rows = distinct_text(column)
    decimal = decimal or _decimal_mark(cells, rows, separator)
    group = "[" + (",", ".")[decimal == ","] + "' \u00a0\u202f]"
    grouped = cells.str.fullmatch(rf"[+-]?[1-9]\d{{0,2}}({group}\d{{3}})+([{decimal}]\d*)?")
    bare = cells.mask(grouped, cells.str.replace(group, "", regex=True))
    bare = bare.str.lower().replace({"true": "1", "false": "0"}).str.replace("\u2212", "-")
    readable = bare.str.fullmatch(NUMBER.pattern) & ~bare.str.contains(group)
    refuse(~readable, cells, rows, "value", "is not a finite number")
    numbers = bare.str.replace(",", ".").astype("float64[pyarrow]").to_numpy(np.float64)
    return finite(_narrowed(numbers)[rows], "value")


def _narrowed(numbers: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        narrow = numbers.astype(np.float32)
    return narrow if np.array_equal(narrow, numbers) else numbers


def _decimal_mark(cells: pd.Series, rows: np.ndarray, separator: str) -> str:
    """The mark that some cell proves to be decimal. 1,234 alone proves nothing."""
    unclear = cells.str.fullmatch(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
    clear = cells[~unclear]
    for mark, other in (".,", ",."):
        if clear.str.fullmatch(rf"[^{mark}]*[{mark}][^.,]*|.*[{other}].*[{other}].*").any():
            return mark
    suspect = unclear & (cells.str.contains(",") | (separator == ";"))
    problem = "may hold a decimal mark or a thousands separator; say decimal=',' or decimal='.'"
    refuse(suspect, cells, rows, "value", problem)
    return "."
