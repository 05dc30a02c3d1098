"""The cells of a sparse matrix or an array, checked and never changed."""

import numpy as np
from scipy import sparse

from fastlrann.data.events import Events
from fastlrann.data.pairs import grouped
from fastlrann.runtime.limits import RAW_IDS_REMEDY, check_size, require_memory

type Matrix = np.ndarray | sparse.sparray | sparse.spmatrix


def check_matrix(matrix: Matrix) -> None:
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise TypeError(
            "the data must be Interactions, a frame, or a 2-D matrix of real numbers, not a "
            f"{matrix.ndim}-D array of {matrix.dtype}. For a file, use fastlrann.read"
        )
    users, items = matrix.shape
    check_size(users, items, getattr(matrix, "nnz", 0))
    require_memory(64 * (users + items), f"A {users:,} x {items:,} matrix", RAW_IDS_REMEDY)


def matrix_events(matrix: Matrix) -> tuple[tuple[int, int], Events]:
    """The shape, and the cells in reading order."""
    if not sparse.issparse(matrix):
        matrix = np.ma.filled(matrix, 0) if np.ma.isMaskedArray(matrix) else np.asarray(matrix)
    check_matrix(matrix)
    if not isinstance(matrix, np.ndarray):
        if matrix.format in ("csr", "csc", "bsr"):
            _check_offsets(matrix)
        cells = matrix.tocoo(copy=False)
        rows, cols, values = cells.row, cells.col, cells.data
        for places, size in zip((rows, cols), matrix.shape, strict=True):
            if len(places) != len(values) or (
                len(places) and not 0 <= places.min() <= places.max() < size
            ):
                raise ValueError("the sparse matrix is damaged: an index lies outside its shape")
    else:
        rows, cols = np.nonzero(matrix)
        values = matrix[rows, cols]

    values = values.astype(np.float32 if np.can_cast(values.dtype, np.float32) else np.float64)
    rows, cols = rows.astype(np.int32), cols.astype(np.int32)
    finite = np.isfinite(values)
    if not finite.all():
        at = finite.argmin()
        raise ValueError(
            f"the value at row {rows[at]}, column {cols[at]} is {values[at]}, not a finite number"
        )
    ordered = np.all((rows[1:] > rows[:-1]) | ((rows[1:] == rows[:-1]) & (cols[1:] > cols[:-1])))
    if not ordered:
        order = grouped(cols, np.arange(len(cols)))
        order = grouped(rows[order], order)
        rows, cols, values = rows[order], cols[order], values[order]
    return matrix.shape, Events(rows, cols, values, distinct=bool(ordered))


def _check_offsets(matrix: sparse.sparray) -> None:
    """SciPy's own loops trust these, and would write out of bounds."""
    starts = matrix.indptr
    if starts[0] != 0 or starts[-1] > len(matrix.indices) or np.any(starts[1:] < starts[:-1]):
        raise ValueError("the sparse matrix is damaged: its indptr does not rise from 0 to nnz")
