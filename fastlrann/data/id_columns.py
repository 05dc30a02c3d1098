"""Turn a column of users or items into ids, and find the rows that have none."""

from contextlib import suppress
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fastlrann.data.cells import Coded, Column, matching, text_series
from fastlrann.data.ids import Ids, id_array

ZERO_DECIMALS = r"[.,]0{1,2}|\.0{4,}"  # three zeros may be a thousand
# NA is not among these, because it is Namibia's code and some people's initials.
_NO_ID = frozenset(
    "".join(letters)
    for word in ("", "null", "nan", r"\n")
    for letters in product(*zip(word, word.upper(), strict=True))
)


def id_cells(column: Column) -> Coded:
    if isinstance(column, Coded):
        return column
    rows, distinct = pd.factorize(column)
    cells = np.asarray(distinct)
    return Coded(pd.Series(cells, dtype=cells.dtype), rows.astype(np.int32), as_written=False)


def rows_without_id(column: Coded) -> np.ndarray | None:
    """A mask of the rows that are blank or say so, or None if every row has an id."""
    cells = column.cells
    if column.as_written:
        blank = np.array(pc.is_in(pa.array(cells), pa.array(_NO_ID, pa.large_string())), bool)
    elif cells.dtype == object:
        blank = np.array([isinstance(c, str) and c.strip() in _NO_ID for c in cells.to_numpy()])
    else:
        blank = cells.isna().to_numpy()
    if blank.any() or (not column.as_written and column.rows.min(initial=0) < 0):
        return np.append(blank, True).astype(bool)[column.rows]  # pandas numbers a missing cell -1
    return None


def as_ids(column: Coded, side: str, kind: str | None) -> tuple[Ids, np.ndarray]:
    """The distinct ids and each row's number. `kind` asks for "integer" or "text" ids."""
    if column.as_written:
        values = _typed(column, side, kind)
    else:
        values = id_array(column.cells.to_numpy(), side)
        if kind not in (None, Ids(values, side).kind):
            written = Coded(text_series([str(value).strip() for value in values]), column.rows)
            values = _typed(written, side, kind)
    numbers, distinct = pd.factorize(values)  # two spellings may be one id
    merged = len(distinct) < len(values)
    return Ids(distinct, side), numbers.astype(np.int32)[column.rows] if merged else column.rows


def _typed(column: Coded, side: str, kind: str | None) -> np.ndarray:
    cells = column.cells
    if cells.str.contains("+", regex=False).any():
        cells = _without_exponents(column, side)
    if kind == "integer":
        whole = matching(cells, rf"[+-]?[0-9]{{1,20}}({ZERO_DECIMALS})?")
        column.refuse(~whole, f"{side} id", "is not an integer, the type that is needed")
        return id_array([int(cell) for cell in _without_decimals(cells).to_pylist()], side)
    if kind is None and (integers := _plain_integers(cells)) is not None:
        return integers
    return cells.to_numpy(object)


def _without_exponents(column: Coded, side: str) -> pd.Series:
    """Whole numbers such as 1.000e+01 in their digits, unless some of those have been lost."""
    parts = column.cells.astype(object).str.extract(r"^-?\d\.(\d+)[eE]\+(\d{1,3})$").dropna()
    lost = parts[1].astype(int) > parts[0].str.len().clip(upper=14)
    problem = "has lost its last digits, as a spreadsheet's long numbers do; export the ids as text"
    column.refuse(lost.reindex(column.cells.index, fill_value=False), f"{side} id", problem)
    numbers, cells = column.cells[parts.index].astype(float), column.cells.copy()
    cells[numbers.index[numbers % 1 == 0]] = numbers[numbers % 1 == 0].astype(np.int64).astype(str)
    return cells


def _plain_integers(cells: pd.Series) -> np.ndarray | None:
    """The cells as int64, if that loses nothing: 7 and 7.0 qualify, and 007 and +7 do not."""
    if not matching(cells[:100], rf"-?[0-9]+({ZERO_DECIMALS})?").all():
        return None
    text = pa.array(cells)
    if not pc.all(pc.ascii_is_decimal(text)).as_py():
        text = _without_decimals(cells)
    with suppress(pa.ArrowInvalid):
        integers = text.cast(pa.int64())
        if integers.cast(text.type).equals(text):
            return np.asarray(integers)
    return None


def _without_decimals(cells: pd.Series) -> pa.Array:
    return pc.replace_substring_regex(pa.array(cells), f"({ZERO_DECIMALS})$", "")
