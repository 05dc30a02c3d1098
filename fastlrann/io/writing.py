"""Write a table in the format that a file's suffix names. Text stays text in every one."""

import bz2
import csv
import gzip
import io
import lzma
import re
from collections.abc import Callable
from compression import zstd
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd

from fastlrann.io.files import PathLike, atomic_write

_SHEET_ROWS, _CELL_CHARACTERS = 1_048_576, 32_767  # Excel's limits
_FORMULA = re.compile(r"^(?=\s*[=+\-@]|[\t\r])(?![+-][0-9.]+$)")  # at the start of a column's name


def write_csv(frame: pd.DataFrame, file: IO[bytes] | IO[str], separator: str = ",") -> None:
    """Write a table in which no text can run as a spreadsheet formula."""
    frame = frame.copy()
    quoting: int = csv.QUOTE_MINIMAL
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        text = frame[name].astype("string")
        frame[name] = text.mask(text.str.match(r"\s*[=+\-@]|[\t\r]", na=False), "'" + text)
        splits = r"[;\t\r]" if separator == "," else r"[;,\r]"  # a spreadsheet may split cells here
        if text.str.contains(splits, na=False).any():
            quoting = csv.QUOTE_NONNUMERIC
    frame.columns = [_FORMULA.sub("'", str(name), 1) for name in frame.columns]
    if any(re.search(r"[;,\t\r]", name) for name in frame.columns):
        quoting = csv.QUOTE_NONNUMERIC
    frame.to_csv(file, sep=separator, index=False, lineterminator="\n", quoting=quoting)


def _write_json(frame: pd.DataFrame, file: IO[bytes], *, lines: bool) -> None:
    text = frame.to_json(orient="records", lines=lines, double_precision=15, date_format="iso")
    file.write(text.encode())


def _write_parquet(frame: pd.DataFrame, file: IO[bytes]) -> None:
    frame.to_parquet(file, index=False)


def _write_workbook(frame: pd.DataFrame, file: IO[bytes]) -> None:
    from xlsxwriter import Workbook

    if len(frame) >= _SHEET_ROWS:
        raise ValueError(
            f"{len(frame):,} rows do not fit in a sheet, which holds {_SHEET_ROWS - 1:,}; "
            "write .csv or .parquet"
        )
    # A spreadsheet keeps 15 digits of a number, so longer ids go in as text.
    long_ids = [
        n for n in frame.select_dtypes("integer") if frame[n].astype(float).abs().max() >= 1e15
    ]
    frame = frame.astype(dict.fromkeys(long_ids, str))
    with Workbook(file, {"constant_memory": True, "remove_timezone": True}) as book:
        sheet, dates = book.add_worksheet(), book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
        for row, cells in enumerate([frame.columns, *frame.itertuples(index=False)]):
            for column, cell in enumerate(cells):
                if (
                    isinstance(cell, pd.Timestamp) and cell.year < 1900
                ):  # before a sheet's first day
                    cell = cell.isoformat()
                elif isinstance(cell, np.ndarray):
                    cell = "|".join(map(str, cell))
                if isinstance(cell, pd.Timestamp):
                    sheet.write_datetime(row, column, cell.to_pydatetime(warn=False), dates)
                elif isinstance(cell, str):
                    if len(cell) > _CELL_CHARACTERS:
                        raise ValueError(f"{cell[:30]!r}... is too long for a sheet; write .csv")
                    sheet.write_string(row, column, cell)
                elif pd.notna(cell):
                    sheet.write_number(row, column, cell)


type Writer = Callable[[pd.DataFrame, IO[bytes]], None]
_TEXT_WRITERS: dict[str, Writer] = {
    ".csv": write_csv,
    ".tsv": partial(write_csv, separator="\t"),
    ".json": partial(_write_json, lines=False),
    ".jsonl": partial(_write_json, lines=True),
    ".ndjson": partial(_write_json, lines=True),
}
_WRITERS = _TEXT_WRITERS | {
    ".parquet": _write_parquet,
    ".pq": _write_parquet,
    ".xlsx": _write_workbook,
}
_PACKERS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": partial(gzip.compress, compresslevel=6, mtime=0),
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": zstd.compress,
}
TABLE_SUFFIXES = (*_WRITERS, *_PACKERS)


def writer_for(path: PathLike) -> Writer:
    """The writer of the format that the path's suffix names. A name with no suffix gets CSV."""
    name = Path(Path(path).name.lower())
    pack, inner = _PACKERS.get(name.suffix), _TEXT_WRITERS.get(Path(name.stem).suffix)

    def write_packed(frame: pd.DataFrame, file: IO[bytes]) -> None:
        assert pack and inner
        inner(frame, text := io.BytesIO())
        file.write(pack(text.getvalue()))

    if pack and inner:
        return write_packed
    if name.suffix in ("", *_WRITERS):
        return _WRITERS[name.suffix or ".csv"]
    raise ValueError(
        f"cannot write {path}: the formats are {', '.join(_WRITERS)}, and the text ones may be "
        f"followed by {', '.join(_PACKERS)}"
    )


def write_table(frame: pd.DataFrame, path: PathLike) -> None:
    write = writer_for(path)
    with atomic_write(path) as file:
        write(frame, file)
