"""Read interactions from a file."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fastlrann._checks import one_of
from fastlrann._files import PathLike
from fastlrann._limits import require_memory
from fastlrann._threads import parallel_map, thread_count
from fastlrann.data.cells import as_times, as_values, distinct_text, refuse
from fastlrann.data.columns import choose_columns
from fastlrann.data.ids import Ids, id_array
from fastlrann.data.interactions import REPEATS, Interactions
from fastlrann.data.layout import Layout, find_layout, rows_of, single_separator
from fastlrann.errors import BadRowError

_PLAIN_INTEGER = r"0|-?[1-9][0-9]{0,18}"
_MEMORY_PER_BYTE = 5  # the text, its table and the arrays made from it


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
            _ParquetFile(path, given) if _is_parquet(path) else _TextFile(path, given, sep, header)
        )
        readers: dict[str, Callable[[Any], Any]] = {
            "user": partial(_as_ids, side="user", kind=id_kinds[0]),
            "item": partial(_as_ids, side="item", kind=id_kinds[1]),
            "value": partial(as_values, decimal=decimal, separator=source.separator),
            "time": partial(as_times, dayfirst=dayfirst),
        }
        roles = list(source.names)
        try:
            columns = parallel_map(
                lambda r: readers[r](source.columns[r]), roles, thread_count(None)
            )
        except BadRowError as error:
            raise ValueError(f"{source.place_of(error.row)}: {error.problem}") from None
        parsed = dict(zip(roles, columns, strict=True))
        return replace(Interactions._from_columns(source.names, repeats, **parsed), name=path.name)
    except OSError as error:
        if error.filename:
            raise
        raise ValueError(f"{path}: {error}") from None  # how damaged compression is reported
    except (ValueError, EOFError, zipfile.BadZipFile, lzma.LZMAError, zlib.error) as error:
        raise ValueError(f"{path}: {error}") from None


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


def _unzip(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if len(names) != 1:
            raise ValueError(f"the archive holds {names[:10]}; unpack the file that you want")
        return archive.open(names[0])


_OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _unzip,
    ".zst": partial(pa.input_stream, compression="zstd"),
}


def _text_of(path: Path) -> str:
    from bs4 import UnicodeDammit

    pieces: list[bytes] = []
    with _OPENERS.get(path.suffix.lower(), partial(open, mode="rb"))(path) as file:
        while piece := file.read(2**28):  # in pieces, as a compressed file hides its size
            pieces.append(piece)
            size = _MEMORY_PER_BYTE * sum(map(len, pieces))
            require_memory(size, f"Reading {path.name}", "Convert it to Parquet, or use a sample")
    decoded = UnicodeDammit(b"".join(pieces), user_encodings=["utf-8", "windows-1252"])
    text = decoded.unicode_markup if pieces else ""
    if text is None or "\0" in text[:4096]:
        raise ValueError("this is neither delimited text nor Parquet; save a workbook as CSV")
    return text


class _TextFile:
    def __init__(
        self, path: Path, given: dict[str, Any], separator: str | None, header: bool | None
    ) -> None:
        text = _text_of(path)
        self.layout: Layout = find_layout(text, given, separator, header)
        self.text, self.separator = single_separator(text, self.layout.separator)
        places = self.layout.places
        self.names = {role: self.layout.names[place] for role, place in places.items()}

        table = self._parse(list(places.values()))
        if pc.any(_blank(table[str(places["user"])])).as_py():
            table = self._parse(list(range(len(self.layout.names))))
            table = table.filter(pc.invert(reduce(pc.and_, map(_blank, table.columns))))
        self.columns = {role: table[str(place)] for role, place in places.items()}

        lines = self.layout.skip + table.num_rows
        if '"' in self.text and self.text.count("\n", 0, -1) + 1 != lines:
            self._check_rows()  # an unclosed quote would have swallowed rows in silence
        if isinstance(self.names["user"], str):
            row = pc.index(self.columns["user"], self.names["user"]).as_py()
            if row >= 0 and self.columns["item"][row].as_py() == self.names["item"]:
                raise ValueError(f"{self.place_of(row)}: the header occurs again")

    def _parse(self, places: list[int]) -> pa.Table:
        names = [str(place) for place in range(len(self.layout.names))]
        filler = self.separator + ' \t"'
        try:
            return pyarrow.csv.read_csv(
                pa.py_buffer(self.text.encode()),
                pyarrow.csv.ReadOptions(
                    column_names=names,
                    skip_rows=self.layout.skip,
                    block_size=2**22,
                    use_threads=thread_count(None) > 1,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator,
                    newlines_in_values='"' in self.text,
                    invalid_row_handler=lambda row: "error" if row.text.strip(filler) else "skip",
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    include_columns=[names[place] for place in places],
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            self._check_rows()  # Arrow's threads do not know their line numbers
            raise

    def _check_rows(self) -> None:
        width = len(self.layout.names)
        for line, cells in rows_of(self.text, self.separator, strict=True):
            if line > self.layout.skip and len(cells) != width:
                raise ValueError(
                    f"line {line}: expected {width} cells, found {len(cells)}: {cells[:9]}"
                )

    def place_of(self, row: int) -> str:
        lines = (line for line, _ in rows_of(self.text, self.separator) if line > self.layout.skip)
        return f"line {next(islice(lines, row, None))}"


def _blank(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.or_(pc.equal(pc.binary_length(column), 0), pc.ascii_is_space(column))
