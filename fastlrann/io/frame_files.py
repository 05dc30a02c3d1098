"""Read a whole file as a frame, for the tables that are not events."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from fastlrann.data.cells import as_text, coded_text
from fastlrann.data.columns import label_columns
from fastlrann.data.frames import as_pandas
from fastlrann.data.names import plain
from fastlrann.data.profiles import Profile, is_figure
from fastlrann.data.values import NO_NUMBER, as_values
from fastlrann.io import formats
from fastlrann.io.content import DAMAGE, Content, as_utf8, content_of
from fastlrann.io.header import HeaderTest
from fastlrann.io.quotes import cells_that_span_lines
from fastlrann.io.text_file import TextFile, TextOptions
from fastlrann.runtime.errors import BadRowError


@contextmanager
def naming(path: Path, rows: str) -> Iterator[None]:
    """Put the path into errors, and take out the remedies that only `fastlrann.read` has."""
    try:
        yield
    except (ValueError, *DAMAGE) as error:
        cause = str(error).replace("no interactions", f"no {rows}")
        problem, _, remedy = cause.rpartition("; ")
        if problem and "=" in remedy:
            cause = f"{problem}; mend the file, or pass a frame"
        raise ValueError(f"{path}: {cause}") from None


def read_frame(path: Path, is_header: HeaderTest) -> tuple[pd.DataFrame, bool]:
    """The frame, and whether its cells are text as written, with None for an empty one."""
    if parts := formats.parquet_parts(path):
        return formats.ParquetFiles(path, parts).frame(), False
    content = content_of(path)
    if content[:4] in formats.WORKBOOK_STARTS:
        return _text_frame(formats.sheet_text(content, None), is_header, ","), True
    if formats.JSON_START.match(content := as_utf8(content)):
        return as_pandas(formats.json_frame(content)).infer_objects(), False
    return _text_frame(content, is_header, None), True


def _text_frame(content: Content, is_header: HeaderTest, separator: str | None) -> pd.DataFrame:
    file = TextFile(content, is_header, TextOptions(sep=separator, header=True))
    body = slice(file.start, len(content))
    cells_that_span_lines(file, range(file.width))
    file.refuse_ragged_rows(body)
    rows = [[cell or None for cell in cells] for _, cells in file.rows(body)]
    frame = pd.DataFrame(rows, columns=file.header.names, dtype=object)
    frame.attrs["separator"] = file.dialect.separator
    return frame


def read_numbers(path: Path) -> tuple[pd.DataFrame, list[str]]:
    """A table of numbers, in which an empty cell is NaN, and notes on its labels and totals."""
    with naming(path, "numbers"):
        frame, as_written = read_frame(path, lambda cells: False)
        separator, names = frame.attrs.get("separator", ","), [str(name) for name in frame.columns]
        notes, columns = (
            [],
            [Profile.of(frame.iloc[:, n].rename(name), n) for n, name in enumerate(names)],
        )
        corner = all(map(is_figure, names[1:])) and not is_figure(names[0])
        if as_written and all(map(is_figure, names)):  # there is no header
            frame = pd.DataFrame([names, *frame.to_numpy()], dtype=object)
        elif labels := columns[:1] if corner else label_columns(columns):
            places = [label.place for label in labels]
            notes.append(f"Taking {', '.join(repr(names[n]) for n in places)} for labels")
            index = frame.iloc[:, places[0]].rename(names[places[0]] or None)
            if not index.is_unique:
                index = frame.iloc[:, places].fillna("").astype(str).agg(" / ".join, axis=1)
            frame = frame.iloc[:, np.setdiff1d(range(len(names)), places)]
            if index.is_unique and isinstance(frame.index, pd.RangeIndex):
                frame = frame.set_axis(_typed(index) if as_written else index)
        if as_written:
            frame = frame.loc[:, (frame.columns != "") | frame.notna().any()]
            frame = _numbers(frame, separator).set_axis(_typed(pd.Series(frame.columns)), axis=1)
        frame = frame.astype(float)
        for side in ("column", "row"):
            if totals := _totals(frame):
                notes.append(f"Leaving out the {side} {', '.join(map(repr, totals))}, as a total")
            frame = frame.drop(columns=totals).T
        return frame, notes


def _totals(frame: pd.DataFrame) -> list[Hashable]:
    """The columns that are named as totals are, or else the last one if it adds the others up."""
    named = [
        n for n in frame if plain(n) in ("total", "totals", "grandtotal", "sum", "mean", "average")
    ]
    rest, last = frame.iloc[:, :-1].sum(axis=1), frame.iloc[:, -1:].sum(axis=1)
    adds_up = min(frame.shape) > 3 and last.nunique() > 1 and np.allclose(rest, last, 1e-4, 0)
    return named or list(frame.columns[-1:]) * bool(adds_up)


def _typed(labels: pd.Series) -> pd.Index:
    """The labels as numbers, if they are written back as they were."""
    numbers = pd.to_numeric(labels, errors="coerce")
    written = labels.astype(str).str.removesuffix(".0")
    same = numbers.notna().all() and written.equals(numbers.astype(str).str.removesuffix(".0"))
    return pd.Index(numbers if same else labels)


def _numbers(frame: pd.DataFrame, separator: str) -> pd.DataFrame:
    cells = pd.Series(frame.to_numpy().ravel(), dtype=object)
    given = np.flatnonzero(
        [isinstance(cell, str) and not NO_NUMBER.fullmatch(cell) for cell in cells]
    )
    numbers = np.full(len(cells), np.nan)
    try:
        numbers[given] = as_values(coded_text(as_text(cells[given])), separator=separator)
    except BadRowError as error:
        row, column = divmod(given[error.row], frame.shape[1])
        where = f"row {frame.index[row]}, column {frame.columns[column]}"
        raise ValueError(f"{where}: {error.problem}") from None
    return pd.DataFrame(numbers.reshape(frame.shape), frame.index, frame.columns)
