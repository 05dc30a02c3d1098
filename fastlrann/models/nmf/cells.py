"""Read NMF's input, in which a missing cell and a zero are different things."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from fastlrann.data.events import Events
from fastlrann.data.frames import as_pandas, is_frame
from fastlrann.data.ids import Ids
from fastlrann.data.interactions import Interactions, InteractionsLike
from fastlrann.data.matrices import check_matrix
from fastlrann.data.meaning import Meaning
from fastlrann.data.names import role_of, roles_in
from fastlrann.data.pairs import Pairs, starts_of
from fastlrann.data.seen import Seen
from fastlrann.models.nmf.labels import label_ids
from fastlrann.runtime.checks import one_of

LARGEST_CELL = 1e24  # its square root leaves the factors room in float32, where ranking happens


_OF_A_TABLE = Meaning("count", "last", "values")  # a cell that comes again was measured again


@dataclass(frozen=True)
class Cells:
    """The observed cells are the `trained` pairs of the history."""

    seen: Seen
    absent: str

    def to_interactions(self) -> Interactions:
        pairs = self.seen.trained
        events = Events(pairs.users(), pairs.items, pairs.filled_values(), distinct=True)
        return Interactions(self.seen.users, self.seen.items, events, self.seen.meaning)


def refuse_bad_cells(users: Ids, items: Ids, cells: Pairs, *, returns: bool = False) -> None:
    """With `returns`, a negative value is no cell, and so no fault."""
    values = cells.filled_values()
    if len(values) and not ((returns or values.min() >= 0) and values.max() <= LARGEST_CELL):
        at = np.argmax(((values < 0) & (not returns)) | (values > LARGEST_CELL))
        user = users.values.item(np.searchsorted(cells.starts, at, "right") - 1)
        item = items.values.item(cells.items[at])
        fault = "negative" if values[at] < 0 else f"infinite or above {LARGEST_CELL:g}"
        raise ValueError(f"the cell of user {user!r} and item {item!r} is {fault}: {values[at]}")


def looks_long(table: object) -> bool:
    return is_frame(table) and {"user", "item"} <= roles_in(list(as_pandas(table).columns))


def read_cells(matrix: InteractionsLike, absent: str | None) -> Cells:
    if absent is not None:
        one_of("absent", absent, ("missing", "zero"))
    if sparse.issparse(matrix):
        if absent is None:
            raise ValueError(
                "say what the cells that a sparse matrix does not store mean: absent='missing' "
                "(as for ratings) or absent='zero' (as for counts)"
            )
        matrix = Interactions.from_matrix(_without_nan(matrix, absent))
        matrix = matrix.with_values(matrix.values).meant(
            basis="values", repeats="sum" if absent == "zero" else "last"
        )
    if not isinstance(matrix, Interactions):
        seen = _dense_cells(matrix)
    else:
        if not matrix.meaning.has_returns and matrix.values.min(initial=0) < 0:
            refuse_bad_cells(matrix.users, matrix.items, matrix.pairs())
        seen = Seen.of(matrix, "values")
    refuse_bad_cells(seen.users, seen.items, seen.trained)
    return Cells(seen, absent or "missing")


def _without_nan(matrix: sparse.sparray, absent: str) -> sparse.sparray:
    if matrix.format not in ("csr", "csc", "coo") or not np.isnan(matrix.data).any():
        return matrix
    if absent == "zero":
        raise ValueError(
            "NaN marks a missing cell, which absent='zero' cannot have; use a dense array"
        )
    cells = matrix.tocoo()
    keep = ~np.isnan(cells.data)
    return sparse.coo_array((cells.data[keep], (cells.row[keep], cells.col[keep])), cells.shape)


def _dense_cells(matrix: np.ndarray | pd.DataFrame) -> Seen:
    if is_frame(matrix):
        if looks_long(matrix):
            raise ValueError(
                "NMF takes a pivoted frame, users by items, and this one looks like a list of "
                "interactions; pass Interactions.from_frame(frame)"
            )
        if not isinstance(matrix, pd.DataFrame):  # it has no index, so a column holds the users
            matrix = as_pandas(matrix)
            first = matrix.columns[0]
            if role_of(first) == "user" or not pd.api.types.is_numeric_dtype(matrix[first]):
                matrix = matrix.set_index(first)
        ids = label_ids(matrix.index, "user"), label_ids(matrix.columns, "item")
        array = matrix.to_numpy(float, na_value=np.nan)
    else:
        array = (
            np.ma.filled(matrix.astype(float), np.nan)
            if np.ma.isMaskedArray(matrix)
            else np.asarray(matrix)
        )
        check_matrix(array)
        ids = Ids.numbered(array.shape[0], "user"), Ids.numbered(array.shape[1], "item")
    known = ~np.isnan(array)
    columns = np.broadcast_to(np.arange(array.shape[1], dtype=np.int32), array.shape)[known]
    values = array[known].astype(float, copy=False)
    cells = Pairs(starts_of(known.sum(axis=1)), columns, values, array.shape[1])
    return Seen(*ids, cells, Pairs.empty(cells.shape), _OF_A_TABLE, "values")
