"""The columns of an item table: which one holds the ids, and what type the others have."""

import json
import re
from collections.abc import Hashable
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from fastlrann.data.cells import Coded, as_text, coded_text
from fastlrann.data.id_columns import as_ids, id_cells, rows_without_id
from fastlrann.data.ids import Ids
from fastlrann.data.names import TAG_WORDS, is_id_name, plain, role_of, roles_in, words_of
from fastlrann.data.profiles import Profile
from fastlrann.data.times import DateOrder, as_times
from fastlrann.data.values import NO_NUMBER, as_values, without_currency
from fastlrann.runtime.errors import BadRowError

_CODE = re.compile(r"0\d|\d{16}")


def names_ids(side: str, name: Hashable) -> bool:
    """Whether a column of this name may hold the ids of this side."""
    return plain(name) == "id" or side in roles_in([name])


def id_column(frame: pd.DataFrame, known: Ids, as_written: bool) -> tuple[str | None, Ids]:
    """Of the columns with a likely name, and the index, the one that holds the known ids."""
    side = known.side
    names = [name for name in frame if names_ids(side, name)]
    names.sort(key=lambda name: (not is_id_name(name), role_of(name) != side))
    surely = [name for name in names if role_of(name) == side or is_id_name(name)]
    choices: dict[str | None, pd.Series] = {name: frame[name] for name in names}
    if not as_written and (frame.index.name or frame.index.dtype.kind != "i" or not surely):
        index = {None: pd.Series(frame.index.to_flat_index(), name="the index")}
        choices = choices | index if surely else index | choices
    # Without a sure name, any column of distinct ids is a rival, lest row numbers pass for ids.
    unnamed = (
        []
        if surely or frame.index.name
        else [n for n in frame if not is_id_name(n) or plain(n)[:7] not in ("", "unnamed")]
    )
    found, errors = {}, {}
    for name, cells in ({name: frame[name] for name in unnamed} | choices).items():
        try:
            found[name] = _ids(cells, known, as_written)
        except (ValueError, TypeError) as error:
            errors[name] = error
    matches = {
        name: len(set(known.find(ids.values).tolist()) - {-1}) for name, ids in found.items()
    }
    best = max(choices, key=lambda name: matches.get(name, 0), default="")
    if best not in found and best not in surely:
        raise ValueError(
            f"none of the {side} table's columns, {list(frame.columns)[:20]}, is named as the "
            f"{side}s' ids are; name it {side}"
        )
    if best in errors:
        raise errors[best]
    ids, counts_rows = found[best], Profile.of(choices[best]).counts_rows
    for name, other in found.items():
        close = matches[name] > (0 if counts_rows and name in choices else matches[best] / 2)
        if close and other.index.is_unique and not np.array_equal(other.values, ids.values):
            raise ValueError(
                f"the {side}s' ids could be in {choices[best].name!r} or in "
                f"{name or 'the index'!r} of the {side} table; name the right column {side}, "
                "and drop or rename the other"
            )
    if (repeated := pd.Index(ids.values).duplicated()).any():
        raise ValueError(
            f"the {side} table has more than one row for {side} {ids.values[repeated].item(0)!r}; "
            f"keep one row for each {side}, for example with drop_duplicates"
        )
    return best, ids


def _ids(cells: pd.Series, known: Ids, as_written: bool) -> Ids:
    """The id in each row, of the same type as the known ones."""
    column = _coded(cells) if as_written else id_cells(cells)
    try:
        if (blank := rows_without_id(column)) is not None:
            raise BadRowError(int(blank.argmax()), "it has no id")
        ids, rows = as_ids(column, known.side, known.kind if as_written else None)
    except BadRowError as error:
        where = f"row {error.row + 1} of the {known.side} table, in {cells.name!r}"
        raise ValueError(f"{where}: {error.problem}") from None
    if len(ids) and ids.kind != known.kind:
        raise ValueError(
            f"the {known.side} table's ids in {cells.name!r}, such as {ids.values.item(0)!r}, are "
            f"of type {ids.kind}, and those of the events are of type {known.kind}; convert them "
            f"with astype({'str' if known.kind == 'text' else 'int'})"
        )
    return ids.take(rows) if len(ids) else known.take(rows)


def _coded(cells: pd.Series) -> Coded:
    return coded_text(as_text(cells))


def typed_column(cells: pd.Series, as_written: bool) -> pa.Array:
    """The cells in one of a few Arrow types, so that they are stored without pickle."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        cells = cells.astype(object)
    if pd.api.types.infer_dtype(cells) == "string":
        cells = _parsed(cells, as_written)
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


def _parsed(cells: pd.Series, as_written: bool) -> pd.Series:
    """Text as lists, dates or numbers, if every filled cell is one. A frame's digits stay text."""
    profile, filled = Profile.of(cells.dropna()), cells.dropna().astype(object)
    with suppress(ValueError, RecursionError):
        if len(filled) and filled.str.startswith("[").all():
            return filled.map(_entries).reindex(cells.index)
        if (
            profile.looks_like_dates
            or profile.holds_prices
            or (as_written and profile.holds_numbers)
        ):
            filled = filled[~filled.map(NO_NUMBER.fullmatch).astype(bool)]
            if profile.looks_like_dates:
                micros = (as_times(filled, DateOrder()) * 1e6).round().astype("datetime64[us]")
                return pd.Series(micros, filled.index).reindex(cells.index)
            if not filled.map(_CODE.match).any():
                numbers = as_values(_coded(filled.map(without_currency))).astype(float)
                return pd.Series(numbers, filled.index).reindex(cells.index).convert_dtypes()
    return cells


def _entries(cell: str) -> list[object]:
    """A list as JSON, Python or NumPy writes it."""
    if "'" in cell and '"' not in cell:
        return re.findall(r"'([^']*)'", cell)
    return json.loads(cell) if "," in cell or '"' in cell else [*map(float, cell[1:-1].split())]


def tags_of(name: str, cells: pa.ChunkedArray) -> pd.Series:
    """Each cell's values, indexed by its row: a list's entries, the parts of a|b|c, or the cell."""
    values = cells.to_pandas().dropna()
    if pa.types.is_large_list(cells.type):
        return values.explode().dropna()
    if cells.type != pa.large_string():
        return values
    # Commas part tags if the parts come again in other company, which "Acme, Inc." does not.
    distinct = values.drop_duplicates()
    parts = distinct[distinct.str.contains("[,;]")].str.split("[,;|]").explode().str.strip()
    listed = not TAG_WORDS.isdisjoint(words_of(name)) or parts.duplicated(keep=False).mean() > 0.6
    values = values.str.split("[,;|]" if listed else "[|]").explode().str.strip()
    return values[values != ""]
