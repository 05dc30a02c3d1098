"""Turn a column of epoch numbers or dates, as people export it, into times."""

import re
import warnings
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from numbers import Real

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from fastlrann.data.cells import Coded, Column, as_text, coded_text, matching
from fastlrann.data.values import NUMBER, finite
from fastlrann.runtime.checks import positive
from fastlrann.runtime.errors import BadRowError

type Moment = float | str | date | np.datetime64
type Span = float | str | timedelta | np.timedelta64
ISO_TYPES = pa.timestamp("us"), pa.timestamp("us", "UTC")

_SERIAL_1970, _SERIAL_2100 = 25569, 73051  # how spreadsheets number the first days of these years
_DAY_AND_MONTH = r"\d{1,2}[./-]\d{1,2}[./-]\d{2}"
_CLOCK = r"^(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?P<second>:[0-5]\d(?:\.\d+)?)?(?P<rest>[^\d:.].*)?$"
_AFTER_CLOCK = re.compile(
    r"\s*(?:([ap])\.?m\.?)?\s*(?:z|utc|gmt)?\s*(?:([+-])([01]?\d)(?::?([0-5]\d))?)?"
    r"(?: \(.*\)|(?<=\d{4}) [a-z]{3,5}(?: m=\S+)?)?",  # the zone's name may follow its offset
    re.IGNORECASE,
)


@dataclass
class DateOrder:
    """Whether the day comes first: as stated, or else as the dates show, or else as is `usual`."""

    dayfirst: bool | None = None
    usual: bool | None = None


def as_times(column: Column, order: DateOrder) -> np.ndarray:
    """Epoch numbers as they are, and dates as seconds since 1970 in UTC."""
    if isinstance(column, np.ndarray):
        return finite(column, "time")
    if isinstance(column, Coded):
        return _written_times(column, order)
    if pd.api.types.is_numeric_dtype(column.dtype):
        if pd.api.types.is_integer_dtype(column.dtype) and not column.hasnans:
            return column.to_numpy(np.int64, copy=True)
        return finite(column.to_numpy(float, na_value=np.nan, copy=True), "time")
    if pd.api.types.is_datetime64_any_dtype(column.dtype):
        return finite(_seconds(pd.to_datetime(column, utc=True)), "time")
    text = as_text(column)
    for form in (pa.int64(), *ISO_TYPES):
        with suppress(pa.ArrowInvalid):
            cast_numbers(text[:100], form)  # a cast that fails on every cell is slow
            return cast_numbers(text, form).copy()
    return _written_times(coded_text(text, dates=True), order)


def numbered_days(times: np.ndarray) -> np.ndarray:
    """Turn dates that were written as numbers, 20240131 or a spreadsheet's 45322, into seconds."""
    if not len(times) or not _SERIAL_1970 <= times[0] <= 21000101:
        return times
    if times.min() >= _SERIAL_1970 and times.max() <= _SERIAL_2100:
        return np.round((times - _SERIAL_1970) * 86400.0, 3)
    rows, days = pd.factorize(times)
    dates = pd.to_datetime(
        pd.Series(days.astype(np.int64).astype(str)), format="%Y%m%d", errors="coerce", utc=True
    )
    valid = dates.notna().all() and days.min() >= 19000101 and not np.any(days % 1)
    return _seconds(dates)[rows] if valid else times


def cast_numbers(text: pa.Array | pa.ChunkedArray, form: pa.DataType) -> np.ndarray:
    """Convert text in which every cell has one plain form. Dates become seconds."""
    numbers = np.asarray(text.cast(form))
    return numbers.view(np.int64) / 1e6 if form in ISO_TYPES else numbers


def as_moment(name: str, moment: Moment, ticks: int) -> float:
    """A date or a number that the caller gave, in a unit of which a second has this many ticks."""
    if isinstance(moment, str) and NUMBER.fullmatch(moment):
        moment = int(moment) if moment.isdecimal() else float(moment)
    if isinstance(moment, Real) and not isinstance(moment, bool) and moment == moment:
        return moment
    try:
        seconds = float(as_times(pd.Series([moment]).astype(str), DateOrder())[0])
    except BadRowError:
        raise ValueError(
            f"{name} must be a number or a date such as '2024-01-31', not {moment!r}"
        ) from None
    return _in_ticks(name, seconds, ticks)


def as_span(name: str, span: Span, ticks: int) -> float:
    """A length of time that the caller gave, likewise."""
    if isinstance(span, str) and NUMBER.fullmatch(span):
        return positive(name, float(span))
    if not isinstance(span, str | timedelta | np.timedelta64):
        return positive(name, span)
    try:
        # pandas wants a capital for days and weeks alone.
        text = re.sub(r"(?<=[\d ])[dw]\b", lambda unit: unit[0].upper(), str(span))
        seconds = pd.Timedelta(text if isinstance(span, str) else span).total_seconds()
    except ValueError:
        raise ValueError(
            f"{name} must be a number or a length such as '7D', not {span!r}"
        ) from None
    return _in_ticks(name, positive(name, seconds), ticks)


def _in_ticks(name: str, seconds: float, ticks: int) -> float:
    if not ticks:
        raise ValueError(f"the times are plain numbers and not dates, so {name} must be a number")
    return seconds * ticks


def _written_times(column: Coded, order: DateOrder) -> np.ndarray:
    cells, (day_rows, clock_rows) = column.cells, column.rows.T
    if not len(column):
        return np.empty(0)
    if NUMBER.fullmatch(cells.iloc[day_rows[0]]) and not cells.iloc[clock_rows[0]]:
        numeric = matching(cells, NUMBER.pattern)
        Coded(cells, day_rows).refuse(~numeric, "time", "is not a number, as the first time is")
        numbers = pd.to_numeric(cells.where(numeric, "0").str.replace(",", ".").astype(object))
        return finite(numbers.to_numpy()[day_rows], "time")

    clocks = _clock_seconds(cells)
    times = clocks[clock_rows]
    if np.isnan(times).any():  # some clock is not a plain one, so the dates are read whole
        rows, both = pd.factorize(day_rows.astype(np.int64) * len(cells) + clock_rows)
        days, rest = (cells.take(part).reset_index(drop=True) for part in divmod(both, len(cells)))
        return _date_seconds(Coded((days + " " + rest).str.strip(), rows), order)[rows]
    days = cells.where(np.isnan(clocks), "")
    times += _date_seconds(Coded(days, day_rows), order)[day_rows]
    return times


def _clock_seconds(cells: pd.Series) -> np.ndarray:
    """Seconds after midnight UTC for a cell like "1:05 PM GMT+1", 0 for a blank, or else NaN."""
    found = pc.extract_regex(pa.array(cells), _CLOCK)
    hours, minutes, seconds = (
        np.asarray(pc.ascii_lpad(pc.ascii_ltrim(pc.struct_field(found, n), ":"), 1, "0").cast("f8"))
        for n in range(3)
    )
    rest = pc.dictionary_encode(pc.struct_field(found, 3).fill_null(""))
    endings = np.array([_clock_ending(text) for text in rest.dictionary.to_pylist()])
    half, offset = endings[np.asarray(rest.indices)].T
    hours = np.where(np.isnan(half) | (hours > 12), hours, hours % 12 + half)
    total = np.where(hours < 24, 3600 * hours + 60 * minutes + seconds - offset, np.nan)
    return np.where(matching(cells, ""), 0, total)


def _clock_ending(text: str) -> tuple[float, float]:
    """The hours that any AM or PM adds, and the seconds by which the zone is ahead of UTC."""
    if not (found := _AFTER_CLOCK.fullmatch(text)):
        return np.nan, np.nan
    half, sign, hours, minutes = found.groups("")
    offset = 3600 * int(hours or 0) + 60 * int(minutes or 0)
    return {"a": 0, "p": 12, "": np.nan}[half.lower()], -offset if sign == "-" else offset


def _date_seconds(column: Coded, order: DateOrder) -> np.ndarray:
    """The time of each distinct cell."""
    cells = column.cells[~matching(column.cells, "")]
    cells = cells.str.replace(r"(\d)(?:T|,|,? at)$", r"\1", regex=True)
    # The parser reads GMT+1 as POSIX does, one hour behind UTC. Exports mean one hour ahead.
    cells = cells.str.replace(r"(?i)(?:GMT|UTC) ?([+-]\d)", r"\1", regex=True)

    def refuse(bad: pd.Series, name: str, problem: str) -> None:
        column.refuse(bad.reindex(column.cells.index, fill_value=name == "time"), name, problem)

    lead = matching(cells, _DAY_AND_MONTH + ".*")
    parts = pc.extract_regex(pa.array(cells[lead]), r"(?P<first>\d+)\D(?P<second>\d+)")
    first, second = (
        pd.Series(np.asarray(pc.struct_field(parts, n).cast("i8")), cells.index[lead])
        for n in range(2)
    )
    if order.dayfirst is None:
        shown = (first > 12).any() or (second > 12).any()
        order.dayfirst = bool((first > 12).any()) if shown else order.usual
    if order.dayfirst is None:
        problem = "may put the day or the month first; say dayfirst=True or dayfirst=False"
        refuse(first != second, "date", problem)
    dayfirst = bool(order.dayfirst)
    problem = f"does not put the {'day' if dayfirst else 'month'} first"
    refuse((second if dayfirst else first) > 12, "date", problem)

    # Year-first dates are read apart, since dayfirst would swap their month and day too.
    dates = pd.concat([_parse(cells[lead], dayfirst), _parse(cells[~lead], False)]).sort_index()
    dated = matching(cells, r".*(\d{4}|\d[./-]\w+[./-]\d|[A-Za-z]{3}.*\d).*")
    refuse(dates.isna() | ~dated, "time", "is no date; time=False ignores the column")
    return _seconds(dates.reindex(column.cells.index))


def _parse(cells: pd.Series, dayfirst: bool) -> pd.Series:
    """Try one format for speed, and then cell by cell for those that it does not fit."""
    dates = pd.Series(pd.NaT, cells.index, "datetime64[us, UTC]")
    if not len(cells):
        return dates
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        if re.fullmatch(_DAY_AND_MONTH, first := cells.iloc[0]):  # pandas guesses no two-digit year
            guess = re.sub(r"\d+", "%{}", first).format(*("dmy" if dayfirst else "mdy"))
        else:
            guess = guess_datetime_format(first, dayfirst) or "ISO8601"
        for form in (guess, "ISO8601", "mixed"):
            if len(rest := cells[dates.isna()]):
                read = pd.to_datetime(
                    rest, format=form, dayfirst=dayfirst, utc=True, errors="coerce"
                )
                dates = dates.fillna(read.dt.as_unit("us"))
    return dates


def _seconds(dates: pd.Series) -> np.ndarray:
    micros = dates.dt.tz_localize(None).to_numpy("datetime64[us]")
    return np.where(np.isnat(micros), np.nan, micros.view(np.int64) / 1e6)
