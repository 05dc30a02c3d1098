"""A column as its distinct cells, so that each is checked and converted only once."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fastlrann.runtime.dispatch import kernels
from fastlrann.runtime.errors import BadRowError
from fastlrann.runtime.threads import even_slices, slices

_BYTES_AT_ONCE = 2**26


@dataclass(frozen=True)
class Coded:
    """The distinct `cells` of a column, and for each of its `rows` the cell that it holds.

    A column of times has two cells a row, the day and the clock time. `as_written` marks the text
    of a file, whose type is still to be decided.
    """

    cells: pd.Series
    rows: np.ndarray
    as_written: bool = True

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, places: np.ndarray) -> Coded:
        """These rows, without the cells that only the others hold."""
        rows = self.rows[places]
        numbers, used = pd.factorize(rows.ravel())
        if (used < 0).any():  # which is how pandas numbers a missing cell
            return replace(self, rows=rows)
        cells = self.cells.take(used).reset_index(drop=True)
        return Coded(cells, numbers.astype(np.int32).reshape(rows.shape), self.as_written)

    def refuse(self, bad: pd.Series | np.ndarray, name: str, problem: str) -> None:
        """Raise an error for the first row that holds one of the `bad` cells."""
        if bad.any() and (held := np.asarray(bad, bool)[self.rows]).any():
            row = int(held.argmax())
            cell = self.cells.iloc[self.rows[row]]
            raise BadRowError(
                row, f"the {name} {cell[:60]!r} {problem}" if cell else f"the {name} is missing"
            )


# A Series belongs to the caller and is copied. An array was made by the reader and is kept.
type Column = Coded | pd.Series | np.ndarray


class CellNumbering:
    """Numbers the cells of a text column by first appearance, one piece after another."""

    def __init__(self) -> None:
        self._table = kernels.Numbering()

    def add(self, cells: pa.StringArray, numbers: np.ndarray) -> None:
        self._table.add(*_buffers(cells), numbers)

    def cells(self) -> pd.Series:
        """The distinct cells so far. They are trimmed, after which two may be equal."""
        edges, text = self._table.cells()
        cells = pa.LargeStringArray.from_buffers(len(edges) - 1, *map(pa.py_buffer, (edges, text)))
        return text_series(pc.utf8_trim_whitespace(cells))


def _buffers(cells: pa.StringArray) -> tuple[np.ndarray, np.ndarray]:
    _, edges, text = cells.buffers()
    return (
        np.frombuffer(text if text and text.size else b" ", np.uint8),
        np.frombuffer(edges, np.int32, len(cells) + 1, 4 * cells.offset),
    )


def clocks_apart(cells: pa.StringArray) -> pa.StringArray:
    """Two cells for each date: its day and its clock time. Both repeat, where whole dates don't."""
    text, edges = _buffers(cells)
    halves = kernels.cut_before_clocks(text, edges)
    return pa.StringArray.from_buffers(2 * len(cells), pa.py_buffer(halves), pa.py_buffer(text))


def text_series(cells: pa.Array | list[str]) -> pd.Series:
    return pd.Series(pd.arrays.ArrowStringArray(pa.array(cells, pa.large_string())))


def as_text(column: pd.Series) -> pa.ChunkedArray:
    """Any column of a frame as text, with its missing cells blank."""
    text = pa.array(column.astype("string[pyarrow]").fillna(""))
    return text if isinstance(text, pa.ChunkedArray) else pa.chunked_array([text])


def coded_text(text: pa.ChunkedArray, *, dates: bool = False) -> Coded:
    numbering, rows = CellNumbering(), np.empty((len(text), 1 + dates), np.int32)
    # The kernel reads 32-bit offsets, so each part must stay far below 2 GB.
    sizes = np.asarray(pc.binary_length(text)) if text.nbytes > _BYTES_AT_ONCE else np.zeros(0)
    parts = even_slices(sizes + 1024, _BYTES_AT_ONCE) or slices(len(text), _BYTES_AT_ONCE // 1024)
    for part in parts:
        cells = pa.concat_arrays(text[part].chunks).cast(pa.string())
        numbering.add(clocks_apart(cells) if dates else cells, rows[part].ravel())
    return Coded(numbering.cells(), rows if dates else rows.ravel())


def matching(cells: pd.Series, pattern: str) -> np.ndarray:
    """Which cells match the pattern from start to end."""
    found = pc.match_substring_regex(pa.array(cells), f"^(?:{pattern})$")
    return np.array(found, bool)
