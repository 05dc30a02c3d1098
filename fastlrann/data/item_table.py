"""What the caller knows about each item or user: titles, categories, text, numbers and more."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from fastlrann.data.ids import Ids
from fastlrann.data.item_columns import id_column, typed_column
from fastlrann.data.names import plain
from fastlrann.runtime.checks import one_of

_TITLES = ("title", "name", "productname", "itemname", "producttitle", "description")


@dataclass(frozen=True, eq=False)
class ItemTable:
    """Row n of `cells` describes `ids.values[n]`. Each column is text, numbers, dates or lists."""

    ids: Ids
    cells: pa.Table

    @classmethod
    def of(cls, frame: pd.DataFrame, known: Ids, *, as_written: bool = False) -> Self:
        """A table for the `known` items and perhaps more. `as_written` marks the text of a file."""
        frame = frame.set_axis([str(name) for name in frame.columns], axis=1)
        if frame.columns.has_duplicates:
            name = frame.columns[frame.columns.duplicated()][0]
            raise ValueError(f"the {known.side} table has two columns named {name!r}")
        frame = frame[frame.notna().any(axis=1) | (not isinstance(frame.index, pd.RangeIndex))]
        name, ids = id_column(frame, known, as_written)
        # Row numbers and pictures say nothing of an item.
        kept = [n for n in frame if n != name and not n.startswith("Unnamed: ")]
        kept = [n for n in kept if pd.api.types.infer_dtype(frame[n]) != "bytes"]
        columns = {n: typed_column(frame[n], as_written) for n in kept}
        return cls(ids, pa.table(columns))

    @classmethod
    def from_arrays(cls, ids: Ids, stored: np.ndarray) -> Self:
        cells = pa.ipc.open_stream(pa.py_buffer(stored)).read_all().replace_schema_metadata()
        cells.validate(full=True)
        if cells.num_columns and len(cells) != len(ids):
            raise ValueError("its item table does not fit its ids")
        return cls(ids, cells)

    def to_array(self) -> np.ndarray:
        """The cells as an Arrow stream."""
        with pa.ipc.new_stream(sink := pa.BufferOutputStream(), self.cells.schema) as writer:
            writer.write_table(self.cells)
        return np.frombuffer(sink.getvalue(), np.uint8)

    def to_frame(self) -> pd.DataFrame:
        columns = {name: self.column(name, self.ids.values) for name in self.cells.column_names}
        return pd.DataFrame(columns, range(len(self.ids))).set_axis(
            pd.Index(self.ids.values, name=self.ids.side)
        )

    @cached_property
    def title(self) -> str | None:
        """The column that names the items for a reader, if one does."""
        names = {plain(name): name for name in reversed(self.cells.column_names)}
        return next((names[word] for word in _TITLES if word in names), None)

    def cells_of(self, name: str, items: np.ndarray) -> pa.ChunkedArray:
        """A column's cell for each of these item ids, which is null where the table lacks one."""
        name = one_of("a column of the item table", name, self.cells.column_names)
        rows = self.ids.find(items)
        return self.cells[name].take(pa.array(rows, mask=rows < 0))

    def column(self, name: str, items: np.ndarray) -> pd.Series:
        return self.cells_of(name, items).to_pandas()

    def only(self, items: np.ndarray) -> ItemTable:
        rows = np.setdiff1d(self.ids.find(items), [-1])
        return ItemTable(
            self.ids.take(rows), self.cells.take(rows) if self.cells.num_columns else self.cells
        )

    def updated(self, new: ItemTable) -> ItemTable:
        """This table with the new one's items, whose cells replace those of the same column."""
        ids, columns = self.ids.extended(new.ids), {}
        is_new = new.ids.find(ids.values) >= 0
        for name in dict.fromkeys([*self.cells.column_names, *new.cells.column_names]):
            found = [
                t.cells_of(name, ids.values) for t in (self, new) if name in t.cells.column_names
            ]
            columns[name] = found[0] if len(found) == 1 else _chosen(name, is_new, *found)
        return ItemTable(ids, pa.table(columns))


def described(
    frame: pd.DataFrame,
    items: np.ndarray,
    table: ItemTable | None,
    columns: Sequence[str] | None = None,
) -> pd.DataFrame:
    """The frame, which has a row for each of `items`, with their `columns` or else their titles."""
    if table is None:
        if columns:
            raise ValueError("the model has no item table; give one to the fit with items=")
        return frame
    if columns is None:
        columns = [table.title] if table.title else []
    for name in [columns] if isinstance(columns, str) else columns:
        frame[f"item_{name}" if name in frame else name] = table.column(name, items)
    return frame


def _chosen(name: str, is_new: np.ndarray, old: pa.ChunkedArray, new: pa.ChunkedArray) -> pa.Array:
    """The new cells where `is_new`, and the old ones elsewhere."""
    pairs = zip(is_new, old.to_pylist(), new.to_pylist(), strict=True)
    cells = [later if replaced else earlier for replaced, earlier, later in pairs]
    return typed_column(pd.Series(cells, name=name, dtype=object).infer_objects(), as_written=False)
