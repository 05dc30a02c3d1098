"""The columns of a data frame from any library: pandas, or one that offers an Arrow stream."""

from collections.abc import Callable, Hashable, Sequence
from typing import Protocol
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa

from fastlrann.data.columns import SAMPLE_ROWS, choose_columns
from fastlrann.data.tables import Table, TableOptions


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


type Frame = pd.DataFrame | ArrowStream


def is_frame(data: object) -> bool:
    # A single column offers a stream too, but has no columns of its own.
    return isinstance(data, pd.DataFrame) or (
        hasattr(data, "__arrow_c_stream__")
        and any(hasattr(data, name) for name in ("columns", "schema"))
    )


def as_pandas(frame: Frame) -> pd.DataFrame:
    return frame if isinstance(frame, pd.DataFrame) else pa.table(frame).to_pandas()


def frame_table(frame: Frame, options: TableOptions) -> Table:
    if not is_frame(frame):
        raise TypeError(
            f"a frame from pandas, Polars or Arrow is needed, not {type(frame).__name__}"
            + "; call its collect() first" * hasattr(frame, "collect")
        )
    if isinstance(frame, pd.DataFrame):
        head = frame.iloc[:SAMPLE_ROWS]
        places = _choose(list(frame.columns), options, lambda place: head.iloc[:, place])
        return Table(
            {role: frame.iloc[:, place] for role, place in places.items()},
            {role: frame.columns[place] for role, place in places.items()},
        )
    table = pa.table(frame)
    return arrow_table(table[:SAMPLE_ROWS], table.select, options)


def arrow_table(
    head: pa.Table, load: Callable[[list[str]], pa.Table], options: TableOptions
) -> Table:
    """Choose the columns from a table's first rows, and then `load` those alone."""
    places = _choose(head.column_names, options, lambda place: _series(head.column(place)))
    names = [head.column_names[place] for place in places.values()]
    columns = map(_series, load(names).columns)
    return Table(dict(zip(places, columns, strict=True)), dict(zip(places, names, strict=True)))


def _choose(
    names: Sequence[Hashable], options: TableOptions, head: Callable[[int], pd.Series]
) -> dict[str, int]:
    def sample(place: int) -> list[str]:
        return [str(cell)[:100].strip() for cell in head(place).dropna().tolist()]

    return choose_columns(names, options.for_columns(names), sample)


def _series(column: pa.ChunkedArray) -> pd.Series:
    """An Arrow column in pandas, with no integer turned into a float."""
    form = column.type
    if pa.types.is_dictionary(form):
        plain = pa.large_string() if form.value_type == pa.string_view() else form.value_type
        chunks = [chunk.dictionary.cast(plain).take(chunk.indices) for chunk in column.chunks]
        return _series(pa.chunked_array(chunks, plain))
    if getattr(form, "storage_type", form) == pa.binary(16):  # how UUIDs are stored
        coded = column.cast(pa.binary(16)).combine_chunks().dictionary_encode()
        text = pa.array([str(UUID(bytes=cell)) for cell in coded.dictionary.to_pylist()], "string")
        return _series(pa.chunked_array([text.take(coded.indices)]))
    if form in (pa.string(), pa.string_view()):
        column = column.cast(pa.large_string())
    exact = pa.types.is_decimal(form) or (pa.types.is_integer(form) and column.null_count)
    if exact or column.type == pa.large_string():
        return pd.Series(pd.arrays.ArrowExtensionArray(column))
    return column.to_pandas(date_as_object=False)


def refuse_rows(data: object) -> None:
    """Refuse a plain list that may hold one interaction a row, or may be a narrow matrix."""
    if not isinstance(data, list | tuple) or not data:
        return
    row = data[0]
    narrow = isinstance(row, list) and len(row) <= 4 and not np.isin(row, (-1, 0, 1)).all()
    if narrow or isinstance(row, tuple | dict):
        raise TypeError(
            "a list may hold interactions or the rows of a matrix. Pass interactions as "
            "pandas.DataFrame(rows, columns=['user', 'item', ...]), and a matrix as "
            "numpy.array(rows)"
        )
