"""Read interactions from a file."""

import lzma
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fastlrann._checks import one_of
from fastlrann._files import PathLike
from fastlrann._limits import require_memory
from fastlrann._threads import parallel_map, thread_count
from fastlrann.data.cells import as_values, distinct_serials, distinct_text, refuse
from fastlrann.data.columns import choose_columns
from fastlrann.data.ids import Ids, id_array
from fastlrann.data.interactions import Interactions
from fastlrann.data.repeats import REPEATS
from fastlrann.data.text_file import TextFile
from fastlrann.data.times import as_times
from fastlrann.errors import BadRowError

_PLAIN_INTEGER = r"0|-?[1-9][0-9]{0,18}"


def read(
    path: PathLike,
    user: Any = None,
    item: Any = None,
    value: Any = None,
    time: Any = None,
    *,
    ids: Any = None,
    repeats: str | None = None,
    sep: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
) -> Interactions:
    """Read a delimited text file, compressed or not, or a Parquet file.

    Options are needed only where the file is ambiguous, and the error then names the one to set.

    Parameters
    ----------
    path : str or Path
    user, item, value, time : column name or position from 0, optional
        `False` ignores a value or time column.
    ids : {"integer", "text"}, or a pair for users and items, optional
        By default a column is int64 if each of its ids is a plain integer, and text otherwise.
        Parquet columns keep their stored type. `int` and `str` work too.
    repeats : str, optional
        How a repeated pair merges, as in `Interactions.from_frame`.
    sep, header, decimal, dayfirst : optional
        The separator; whether there is a header; "." or ","; whether 01/02/2024 is in February.
    """
    path = Path(path).expanduser()
    given = {"user": user, "item": item, "value": value, "time": time}
    id_kinds = _id_kinds(ids)
    if decimal is not None:
        one_of("decimal", decimal, (".", ","))
    if repeats is not None:
        one_of("repeats", repeats, REPEATS)
    try:
        source = (
            _ParquetFile(path, given) if _is_parquet(path) else TextFile(path, given, sep, header)
        )
        readers: dict[str, Callable[[Any], Any]] = {
            "user": partial(_as_ids, side="user", kind=id_kinds[0]),
            "item": partial(_as_ids, side="item", kind=id_kinds[1]),
            "value": partial(as_values, decimal=decimal, separator=source.separator),
            "time": partial(as_times, dayfirst=dayfirst),
        }
        parsed = _convert(source, readers)
        if (row := _repeated_header(parsed, source.names)) is not None:
            raise ValueError(f"{source.place_of(row)}: the header occurs again")
        return replace(Interactions._from_columns(source.names, repeats, **parsed), name=path.name)
    except OSError as error:
        if error.filename:
            raise
        raise ValueError(f"{path}: {error}") from None  # how damaged compression is reported
    except (ValueError, EOFError, zipfile.BadZipFile, lzma.LZMAError, zlib.error) as error:
        raise ValueError(f"{path}: {error}") from None


def _convert(source: Any, readers: dict[str, Callable[[Any], Any]]) -> dict[str, Any]:
    def columns() -> dict[str, Any]:
        roles = [role for role in readers if role in source.names]
        done = parallel_map(lambda r: readers[r](source.columns[r]), roles, thread_count(None))
        return dict(zip(roles, done, strict=True))

    if isinstance(source, TextFile):
        with suppress(BadRowError):
            return columns()
        source.reread()  # the fault may be only an empty row
    try:
        return columns()
    except BadRowError as error:
        raise ValueError(f"{source.place_of(error.row)}: {error.problem}") from None


def _id_kinds(ids: Any) -> list[str | None]:
    aliases = {int: "integer", "int": "integer", str: "text", "str": "text"}
    pair = ids if isinstance(ids, tuple | list) and len(ids) == 2 else (ids, ids)
    return [kind and one_of("ids", aliases.get(kind, kind), ("integer", "text")) for kind in pair]


def _as_ids(column: Any, side: str, kind: str | None) -> tuple[Ids, np.ndarray]:
    if isinstance(column, pd.Series):  # typed by its file, so taken as stored
        ids, rows = Ids.factorize(column, side)
        if kind in (None, ids.kind):
            return ids, rows
        cells = pd.Series(ids.values).astype("string[pyarrow]")
    elif kind != "text" and (serials := distinct_serials(column)):
        return Ids(serials[0], side), serials[1]
    else:
        cells, rows = distinct_text(column)
    refuse(cells == "", cells, rows, f"{side} id", "")

    values = cells.to_numpy(object)
    if kind == "integer":
        whole = cells.str.fullmatch(r"[+-]?[0-9]{1,20}")
        refuse(~whole, cells, rows, f"{side} id", "is not an integer, the type that is needed")
        values = id_array([int(cell) for cell in values], side)
    elif kind is None and cells.str.fullmatch(_PLAIN_INTEGER).all():
        with suppress(pa.ArrowInvalid):  # if some exceed int64, all stay text
            values = pa.array(cells).cast(pa.int64()).to_numpy()
    ids, merged = Ids.factorize(values, side)  # trimming may have made two cells equal
    return ids, rows if len(ids) == len(values) else merged[rows]


def _repeated_header(parsed: dict[str, Any], names: dict[str, Any]) -> int | None:
    """Joined exports have one. With no column of numbers, it would pass for an interaction."""
    matches = []
    for side in ("user", "item"):
        ids, rows = parsed[side]
        if ids.kind != "text" or not isinstance(names[side], str) or names[side] not in ids.index:
            return None
        matches.append(rows == ids.index.get_loc(names[side]))
    return next(iter(np.flatnonzero(matches[0] & matches[1]).tolist()), None)


def _is_parquet(path: Path) -> bool:
    if not path.is_file():  # a pipe can be read only once
        return False
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


class _ParquetFile:
    separator = ","

    def __init__(self, path: Path, given: dict[str, Any]) -> None:
        from pyarrow import parquet

        with parquet.ParquetFile(path) as file:
            names = file.schema_arrow.names
            self.names = {role: names[n] for role, n in choose_columns(names, given).items()}
            rows = file.metadata.num_rows
            require_memory(64 * rows, f"Reading {rows:,} rows", "Use a sample")
            table = file.read(list(self.names.values()))
        self.columns = {role: table[name].to_pandas() for role, name in self.names.items()}

    def place_of(self, row: int) -> str:
        return f"row {row + 1}"
