"""Read a whole file as a frame, for the tables that are not events."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from fastlrann.data.cells import as_text, coded_text
from fastlrann.data.columns import is_figure
from fastlrann.data.frames import as_pandas
from fastlrann.data.names import is_id_name, plain, role_of
from fastlrann.data.values import NO_NUMBER, as_values
from fastlrann.io import formats
from fastlrann.io.content import DAMAGE, Content, content_of, transcoded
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
    if formats.JSON_START.match(content := transcoded(content, None)):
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


def read_numbers(path: Path) -> pd.DataFrame:
    """A table of numbers, with any labels above it and to its left. An empty cell is NaN."""
    with naming(path, "numbers"):
        frame, as_written = read_frame(path, lambda cells: False)
        separator, names = frame.attrs.get("separator", ","), [str(name) for name in frame.columns]
        if as_written and all(map(is_figure, names)):  # there is no header
            frame = pd.DataFrame([names, *frame.to_numpy()], dtype=object)
        elif isinstance(frame.index, pd.RangeIndex) and _holds_labels(frame, names):
            labels = frame.iloc[:, 0].rename(names[0] or None)
            frame = frame.iloc[:, 1:].set_axis(_typed(labels) if as_written else labels)
        if not as_written:
            return frame.astype(float)
        frame = frame.loc[:, (frame.columns != "") | frame.notna().any()]
        return _numbers(frame, separator).set_axis(_typed(pd.Series(frame.columns)), axis=1)


def _holds_labels(frame: pd.DataFrame, names: list[str]) -> bool:
    """Whether the first column names the rows."""
    cells = [str(cell) for cell in frame.iloc[:, 0].dropna()]
    words = [cell for cell in cells if not is_figure(cell) and not NO_NUMBER.fullmatch(cell)]
    named = role_of(names[0]) in ("user", "time") or plain(names[0]) in ("sample", "name", "year")
    over_figures = all(map(is_figure, names[1:]))
    return named or is_id_name(names[0]) or over_figures or 2 * len(words) > len(cells)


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
