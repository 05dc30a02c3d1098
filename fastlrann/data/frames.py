"""The columns of a data frame from any library: pandas, or one that offers an Arrow stream."""

from collections.abc import Callable, Hashable, Sequence
from typing import Protocol
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa

from fastlrann.data.columns import choose_columns
from fastlrann.data.profiles import SAMPLE_ROWS, Profile, as_cells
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
    if isinstance(frame, pd.DataFrame):
        return frame
    table = pa.table(frame)
    plain = pa.Table.from_arrays(list(map(_plain, table.columns)), table.column_names)
    return plain.replace_schema_metadata(table.schema.metadata).to_pandas(date_as_object=False)


def frame_table(frame: Frame, options: TableOptions) -> Table:
    if not is_frame(frame):
        raise TypeError(
            f"a frame from pandas, Polars or Arrow is needed, not {type(frame).__name__}"
            + "; call its collect() first" * hasattr(frame, "collect")
        )
    if isinstance(frame, pd.DataFrame):
        names, places = (
            list(frame.columns),
            _choose(list(frame.columns), options, lambda n: frame.iloc[:, n]),
        )
        return Table.of(names, places, [frame.iloc[:, place] for place in places.values()])
    table = pa.table(frame)
    return arrow_table(table[:SAMPLE_ROWS], table.select, options)


def arrow_table(
    head: pa.Table, load: Callable[[list[str]], pa.Table], options: TableOptions
) -> Table:
    """Choose the columns from a table's first rows, and then `load` those alone."""
    places = _choose(head.column_names, options, lambda place: _series(head.column(place)))
    columns = load([head.column_names[place] for place in places.values()]).columns
    return Table.of(head.column_names, places, list(map(_series, columns)))


def _choose(
    names: Sequence[Hashable], options: TableOptions, column: Callable[[int], pd.Series]
) -> dict[str, int]:
    profiles = [
        Profile(name, n, lambda place: as_cells(column(place))) for n, name in enumerate(names)
    ]
    return choose_columns(profiles, options.for_columns(names))


def plain_type(form: pa.DataType) -> pa.DataType:
    """Text with 64-bit offsets, since a column may pass 2 GB and few functions take views."""
    if pa.types.is_dictionary(form):
        return plain_type(form.value_type)
    if hasattr(form, "value_field"):
        return pa.large_list(plain_type(form.value_type))
    if form in (pa.binary(), pa.binary_view()):
        return pa.large_binary()
    return pa.large_string() if form in (pa.string(), pa.string_view()) else form


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    form = plain_type(column.type)
    if pa.types.is_dictionary(column.type):
        chunks = [chunk.dictionary.cast(form).take(chunk.indices) for chunk in column.chunks]
        return _plain(pa.chunked_array(chunks, form))
    if getattr(form, "storage_type", form) == pa.binary(16):  # how UUIDs are stored
        coded = column.cast(pa.binary(16)).combine_chunks().dictionary_encode()
        text = [str(UUID(bytes=cell)) for cell in coded.dictionary.to_pylist()]
        return pa.chunked_array([pa.array(text, pa.large_string()).take(coded.indices)])
    return column.cast(form)


def _series(column: pa.ChunkedArray) -> pd.Series:
    """An Arrow column in pandas, with no integer turned into a float."""
    form = (column := _plain(column)).type
    exact = pa.types.is_decimal(form) or (pa.types.is_integer(form) and column.null_count)
    if exact or form == pa.large_string():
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
