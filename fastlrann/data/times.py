"""Turn a column of epoch numbers or dates, as people export it, into times."""

import re
import warnings
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.tseries.api import guess_datetime_format

from fastlrann.data.cells import NUMBER, distinct_text, finite, is_numeric, refuse

_DAY_AND_MONTH = re.compile(r"\d{1,2}[./-]\d{1,2}[./-]\d{2}")


def as_times(column: Any, dayfirst: bool | None = None) -> np.ndarray:
    """Epoch numbers as they are; dates as seconds since 1970, in UTC."""
    if is_numeric(column):
        exact = pd.api.types.is_integer_dtype(column.dtype) and not column.hasnans
        return finite(column.to_numpy(np.int64 if exact else float, copy=True), "time")
    if isinstance(column, pd.Series) and pd.api.types.is_datetime64_any_dtype(column.dtype):
        return finite(_seconds(pd.to_datetime(column, utc=True)), "time")
    if isinstance(column, pa.ChunkedArray):
        with suppress(pa.ArrowInvalid):  # the usual case, without hashing each cell
            return column.cast(pa.int64()).to_numpy()
    cells, rows = distinct_text(column)
    numeric = cells.str.fullmatch(NUMBER.pattern)
    if numeric.iloc[:1].all():
        refuse(~numeric, cells, rows, "time", "is not a number, as the first time is")
        return finite(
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
