"""What the caller knows about each item: titles, categories, tags, text, numbers and vectors."""

import json
import re
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from fastlrann.data.cells import Coded, as_text, coded_text
from fastlrann.data.id_columns import as_ids, id_cells, rows_without_id
from fastlrann.data.ids import Ids
from fastlrann.data.names import is_id_name, plain, role_of
from fastlrann.data.values import NO_NUMBER, as_values
from fastlrann.runtime.checks import one_of
from fastlrann.runtime.errors import BadRowError

_TITLES = ("title", "name", "productname", "itemname", "producttitle", "description")


def names_items(name: Hashable) -> bool:
    """Whether a column of this name may hold the items' ids."""
    return plain(name) == "id" or "item" in (role_of(name), role_of(name, usual=False))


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
            raise ValueError(f"the item table has two columns named {name!r}")
        frame = frame[frame.notna().any(axis=1) | (not isinstance(frame.index, pd.RangeIndex))]
        name, ids = _id_column(frame, known, as_written)
        columns = {n: _column(frame[n], as_written) for n in frame.columns if n != name}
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
            pd.Index(self.ids.values, name="item")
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
        return ItemTable(self.ids.take(rows), self.cells.take(rows))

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


def is_list(cells: pa.ChunkedArray) -> bool:
    return pa.types.is_large_list(cells.type)


def tags_of(cells: pa.ChunkedArray) -> pd.Series:
    """Each cell's values, indexed by its row: a list's entries, the parts of a|b|c, or the cell."""
    values = cells.to_pandas().dropna()
    if cells.type == pa.large_string():
        values = values.str.split("|").explode().str.strip()
        values = values[values != ""]
    elif is_list(cells):
        values = values.explode().dropna()
    return values


def _chosen(name: str, is_new: np.ndarray, old: pa.ChunkedArray, new: pa.ChunkedArray) -> pa.Array:
    """The new cells where `is_new`, and the old ones elsewhere."""
    pairs = zip(is_new, old.to_pylist(), new.to_pylist(), strict=True)
    cells = [later if replaced else earlier for replaced, earlier, later in pairs]
    return _column(pd.Series(cells, name=name, dtype=object).infer_objects(), as_written=False)


def _id_column(frame: pd.DataFrame, known: Ids, as_written: bool) -> tuple[str | None, Ids]:
    """Of the columns with a likely name, and the index, the one that holds most known ids."""
    names = sorted(filter(names_items, frame.columns), key=_unlikeliness)
    choices: dict[str | None, pd.Series] = {name: frame[name] for name in names}
    if not as_written and (frame.index.name or frame.index.dtype.kind != "i" or not _any_id(names)):
        index = {None: pd.Series(frame.index.to_flat_index(), name="the index")}
        choices = choices | index if _any_id(names) else index | choices
    if not choices:
        raise ValueError(
            f"none of the item table's columns, {list(frame.columns)[:20]}, is named as the items' "
            "ids are; name it item"
        )
    found, errors = {}, {}
    for name, cells in choices.items():
        try:
            found[name] = _ids(cells, known, as_written)
        except (ValueError, TypeError) as error:
            errors[name] = error
    matches = {
        name: len(set(known.find(ids.values).tolist()) - {-1}) for name, ids in found.items()
    }
    name = max(choices, key=lambda name: matches.get(name, 0))
    if name in errors:
        raise errors[name]
    if (repeated := pd.Index(found[name].values).duplicated()).any():
        item = found[name].values[repeated].item(0)
        raise ValueError(
            f"the item table has more than one row for item {item!r}; keep one row for each item, "
            "for example with drop_duplicates"
        )
    return name, found[name]


def _unlikeliness(name: str) -> tuple[bool, bool]:
    return not is_id_name(name), role_of(name) != "item"


def _any_id(names: Iterable[str]) -> bool:
    return any(role_of(name) == "item" or is_id_name(name) for name in names)


def _ids(cells: pd.Series, known: Ids, as_written: bool) -> Ids:
    """The id in each row, of the same type as the known ones."""
    column = _coded(cells) if as_written else id_cells(cells)
    try:
        if (blank := rows_without_id(column)) is not None:
            raise BadRowError(int(blank.argmax()), "it has no id")
        ids, rows = as_ids(column, "item", known.kind if as_written else None)
    except BadRowError as error:
        where = f"row {error.row + 1} of the item table, in {cells.name!r}"
        raise ValueError(f"{where}: {error.problem}") from None
    if len(ids) and ids.kind != known.kind:
        raise ValueError(
            f"the item table's ids in {cells.name!r}, such as {ids.values.item(0)!r}, are of type "
            f"{ids.kind}, and those of the events are of type {known.kind}; convert them with "
            f"astype({'str' if known.kind == 'text' else 'int'})"
        )
    return ids.take(rows) if len(ids) else known.take(rows)


def _coded(cells: pd.Series) -> Coded:
    return coded_text(as_text(cells))


def _column(cells: pd.Series, as_written: bool) -> pa.Array:
    """The cells in one of a few Arrow types, so that they are stored without pickle."""
    cells = _parsed(cells) if as_written else cells
    if isinstance(cells.dtype, pd.CategoricalDtype):
        cells = cells.astype(object)
    with suppress(pa.ArrowException, OverflowError):
        array = pa.chunked_array([pa.array(cells, from_pandas=True)]).combine_chunks()
        form, types = array.type, pa.types
        if types.is_floating(form) or types.is_decimal(form):
            return array.cast(pa.float64())
        if types.is_integer(form) or types.is_boolean(form) or types.is_timestamp(form):
            return array
        if types.is_date(form):
            return array.cast(pa.timestamp("s"))
        if hasattr(form, "value_field"):
            entries = pa.float32() if types.is_floating(form.value_type) else pa.large_string()
            return array.cast(pa.large_list(entries))
    return pa.array(cells.astype("string").to_numpy(object, na_value=None), pa.large_string())


def _parsed(cells: pd.Series) -> pd.Series:
    """A file's column as numbers or as JSON lists, if every filled cell is one."""
    filled = cells.dropna()
    with suppress(ValueError, BadRowError, RecursionError):
        if len(filled) and filled.str.startswith("[").all():
            return filled.map(json.loads).reindex(cells.index)
        filled = filled[~filled.map(NO_NUMBER.fullmatch).astype(bool)]
        if len(filled) and not filled.map(re.compile(r"0\d|\d{16}").match).any():  # which are codes
            numbers = pd.Series(as_values(_coded(filled)).astype(float), filled.index)
            return numbers.reindex(cells.index).convert_dtypes()
    return cells
