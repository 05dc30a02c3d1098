"""Turn a column, as people type and export it, into numbers or times."""

import re
import warnings
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from fastlrann.errors import BadRowError

NUMBER = re.compile(r"[+-]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][+-]?[0-9]+)?")
_DAY_AND_MONTH = re.compile(r"\d{1,2}[./-]\d{1,2}[./-]\d{2}")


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


def _finite(numbers: np.ndarray, name: str) -> np.ndarray:
    finite = np.isfinite(numbers)
    if not finite.all():
        row = int(finite.argmin())
        raise BadRowError(row, f"the {name} is {numbers[row]}, not a finite number")
    return numbers


def _is_numeric(column: Any) -> bool:
    return not isinstance(column, pa.ChunkedArray) and pd.api.types.is_numeric_dtype(column.dtype)


def as_values(column: Any, decimal: str | None = None, separator: str = ",") -> np.ndarray:
    """Finite numbers, in float32 where that loses nothing."""
    if _is_numeric(column):
        numbers = pd.Series(column).to_numpy(np.float64, na_value=np.nan, copy=True)
        return _narrowed(_finite(numbers, "value"))
    cells, rows = distinct_text(column)
    decimal = decimal or _decimal_mark(cells, rows, separator)
    group = "[" + (",", ".")[decimal == ","] + "' \u00a0\u202f]"
    grouped = cells.str.fullmatch(rf"[+-]?[1-9]\d{{0,2}}({group}\d{{3}})+([{decimal}]\d*)?")
    bare = cells.mask(grouped, cells.str.replace(group, "", regex=True))
    bare = bare.str.lower().replace({"true": "1", "false": "0"}).str.replace("\u2212", "-")
    readable = bare.str.fullmatch(NUMBER.pattern) & ~bare.str.contains(group)
    refuse(~readable, cells, rows, "value", "is not a finite number")
    numbers = bare.str.replace(",", ".").astype("float64[pyarrow]").to_numpy(np.float64)
    return _finite(_narrowed(numbers)[rows], "value")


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


def as_times(column: Any, dayfirst: bool | None = None) -> np.ndarray:
    """Epoch numbers as they are; dates as seconds since 1970, in UTC."""
    if _is_numeric(column):
        exact = pd.api.types.is_integer_dtype(column.dtype) and not column.hasnans
        return _finite(column.to_numpy(np.int64 if exact else float, copy=True), "time")
    if isinstance(column, pd.Series) and pd.api.types.is_datetime64_any_dtype(column.dtype):
        return _finite(_seconds(pd.to_datetime(column, utc=True)), "time")
    if isinstance(column, pa.ChunkedArray):
        with suppress(pa.ArrowInvalid):  # the usual case, without hashing each cell
            return column.cast(pa.int64()).to_numpy()
    cells, rows = distinct_text(column)
    numeric = cells.str.fullmatch(NUMBER.pattern)
    if numeric.iloc[:1].all():
        refuse(~numeric, cells, rows, "time", "is not a number, as the first time is")
        return _finite(
            pd.to_numeric(cells.str.replace(",", ".").astype(object)).to_numpy()[rows], "time"
        )
    return _seconds(_dates(cells, rows, dayfirst))[rows]


def _seconds(dates: pd.Series) -> np.ndarray:
    return (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy(float, na_value=np.nan)


def _dates(cells: pd.Series, rows: np.ndarray, dayfirst: bool | None) -> pd.Series:
    lead = cells.str.match(_DAY_AND_MONTH.pattern).to_numpy(bool)
    parts = cells[lead].str.extract(r"(\d+)\D(\d+)").astype(int).reindex(cells.index, fill_value=0)
    day_leads, month_leads = parts[0] > 12, parts[1] > 12
    if dayfirst is None:
        dayfirst = bool(day_leads.any())
        if not dayfirst and not month_leads.any():
            problem = "may put the day or the month first; say dayfirst=True or dayfirst=False"
            refuse(parts[0] != parts[1], cells, rows, "date", problem)
    problem = f"does not put the {'day' if dayfirst else 'month'} first"
    refuse(month_leads if dayfirst else day_leads, cells, rows, "date", problem)

    # Year-first dates are read apart, since dayfirst would swap their month and day too.
    dates = pd.concat([_parse(cells[lead], dayfirst), _parse(cells[~lead], False)]).sort_index()
    dated = cells.str.contains(r"\d{4}|\d[./-]\w+[./-]\d|[A-Za-z]{3}.*\d")
    refuse(dates.isna() | ~dated, cells, rows, "time", "is no date; time=False ignores the column")
    return dates


def _parse(cells: pd.Series, dayfirst: bool) -> pd.Series:
    """One format for speed, then cell by cell for those that it does not fit."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        guess = guess_datetime_format(cells.iloc[0], dayfirst) if len(cells) else None
        dates = pd.Series(pd.NaT, cells.index, "datetime64[us, UTC]")
        for form in (guess or "ISO8601", "ISO8601", "mixed"):
            rest = cells[dates.isna()]
            parsed = pd.to_datetime(rest, format=form, dayfirst=dayfirst, utc=True, errors="coerce")
            dates[rest.index] = parsed.dt.as_unit("us")
    return dates
