"""The formats that another library reads: Parquet, JSON, workbooks and Matrix Market."""

import csv
import io
import json
import re
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
from scipy import sparse

from fastlrann.data.frames import Frame, arrow_table, as_pandas, plain_type
from fastlrann.data.profiles import SAMPLE_ROWS
from fastlrann.data.tables import Table, TableOptions
from fastlrann.io.content import Content
from fastlrann.runtime.limits import check_size, require_memory

WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
JSON_START = re.compile(rb'(?:\xef\xbb\xbf)?((?:\s*(?:#|//).*+)*+)\s*(\[\s*)?\{\s*"')
MATRIX_MARKET_START = re.compile(rb"%%MatrixMarket", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"[+-]?(\d+,(\d\d?|\d{4,})|\d+(\.\d{3})+,\d+)")
_TABLE_FORMATS = {
    "a Delta Lake": ("_delta_log", "polars.read_delta(path)"),
    "an Iceberg": (
        "metadata/*.metadata.json",
        "polars.scan_iceberg(latest_metadata_json).collect()",
    ),
    "a Hudi": (".hoodie", "one of Hudi's own readers"),
}


def parquet_parts(path: Path) -> list[Path]:
    """The file if it is Parquet, or a folder's Parquet files, with part 2 before part 10."""
    if path.is_dir():
        _refuse_table_formats(path.resolve())
        # Writers keep their notes and unfinished work under names that start with _ or a dot.
        found = [p for p in path.rglob("*") if not re.search(r"(^|/)[._]", _within(p, path))]
        named = (part for part in found if part.suffix.lower() in (".parquet", ".pq"))
        parts = {part for part in found if _is_parquet(part)} | set(filter(Path.is_file, named))
        if not parts:
            raise ValueError("this is a folder, and it holds no Parquet files")
        return sorted(parts, key=lambda p: re.sub(r"\d+", lambda n: n[0].zfill(20), str(p)))
    return [path] if _is_parquet(path) else []


def _refuse_table_formats(folder: Path) -> None:
    """These keep deleted rows in old files beside the live ones, which only their log tells
    apart.
    """
    for root in (folder, *folder.parents[:3]):
        for name, (pattern, call) in _TABLE_FORMATS.items():
            if any(root.glob(pattern)):
                raise ValueError(
                    f"this is {name} table, whose files may hold deleted rows. Make a frame of it "
                    f"with {call}, and give that to Interactions.from_frame"
                )


def _within(path: Path, folder: Path) -> str:
    return path.relative_to(folder).as_posix()


def _is_parquet(path: Path) -> bool:
    if not path.is_file():  # a pipe can be read only once
        return False
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


class ParquetFiles:
    """Parquet parts as one table. A folder named like `day=2024-01-31` adds a column."""

    def __init__(self, path: Path, parts: list[Path]) -> None:
        from pyarrow import dataset

        files = [part.absolute().as_posix() for part in parts]
        base = (path if path.is_dir() else path.parent).absolute().as_posix()
        schemas = [part.physical_schema for part in dataset.dataset(files).get_fragments()]
        plain = [
            pa.schema([f.with_type(plain_type(f.type)) for f in s], s.metadata) for s in schemas
        ]
        schema = pa.unify_schemas(plain, promote_options="permissive")
        # A folder's value is typed as a text file's cell is, unless the files have that column.
        values: dict[str, set[str]] = {}
        for file in files:
            for key, value in re.findall(r"/([^/=]+)=([^/]*)(?=/)", file.removeprefix(base)):
                values.setdefault(unquote(key), set()).add(value)
        whole = re.compile(r"0|-?[1-9]\d{0,17}|__HIVE_DEFAULT_PARTITION__").fullmatch
        keys = pa.schema({
            key: pa.int64() if all(map(whole, found)) else pa.large_string()
            for key, found in values.items() if key not in schema.names
        })  # fmt: skip
        hive = dataset.partitioning(keys, flavor="hive")
        schema = pa.unify_schemas([schema, keys])
        self._dataset = dataset.dataset(files, schema, partitioning=hive, partition_base_dir=base)
        rows = self._dataset.count_rows()
        require_memory(64 * rows, f"Reading {rows:,} rows", "Use a sample")

    def table(self, options: TableOptions) -> Table:
        head = self._dataset.head(SAMPLE_ROWS, batch_size=SAMPLE_ROWS)
        return arrow_table(head, lambda names: self._dataset.to_table(columns=names), options)

    def frame(self) -> pd.DataFrame:
        return as_pandas(self._dataset.to_table())


def json_frame(content: Content) -> Frame:
    """JSON Lines, or one array of objects."""
    from pyarrow import json as arrow_json

    start = JSON_START.match(content)
    assert start
    text = memoryview(content)[start.end(1) :]  # below any comments
    if start[2]:
        records = json.loads(bytes(text))
    else:
        with suppress(pa.ArrowException):  # Arrow is fast, but needs one type for each key
            return arrow_json.read_json(pa.BufferReader(text))
        lines = enumerate(io.BytesIO(text), 1 + start[1].count(b"\n"))
        records = [_record(n, line) for n, line in lines if line.strip()]
    if not all(isinstance(record, dict) for record in records):
        raise ValueError("each JSON record must be an object")
    return pd.DataFrame(records, dtype=object)


def _record(number: int, line: bytes) -> object:
    try:
        return json.loads(line)
    except json.JSONDecodeError as error:
        raise ValueError(f"line {number} is not JSON: {error.msg}") from None


def sheet_text(content: Content, sheet: str | int | None, decimal: str | None = None) -> bytes:
    """A workbook's sheet as CSV, so that it is read by the same rules as any text."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = book.sheet_names
        open_sheet = cache(partial(book.get_sheet_by_name, load_merged_cells=False))
        if sheet is None:
            filled = [name for name in names if open_sheet(name).height] or names
            if len(filled) > 1:
                raise ValueError(f"the workbook has the sheets {filled}; choose one with sheet=")
            sheet = filled[0]
        elif sheet not in names:
            if not str(sheet).isdecimal() or int(sheet) >= len(names):
                raise ValueError(f"sheet={sheet!r} names none of the sheets {names}")
            sheet = names[int(sheet)]
        rows = open_sheet(str(sheet)).to_python(skip_empty_area=False)
    except CalamineError as error:
        raise ValueError(f"this is neither text nor a workbook that opens ({error})") from None
    # A number cell has no decimal mark, so it gets that of the text cells in its column.
    commas = [
        decimal == "," or any(isinstance(c, str) and _DECIMAL_COMMA.fullmatch(c) for c in column)
        for column in zip(*rows, strict=True)
    ]
    csv.writer(text := io.StringIO()).writerows(
        map(_written, row, commas, strict=False) for row in rows
    )
    return text.getvalue().encode()


def _written(cell: object, comma: bool) -> object:
    if not isinstance(cell, float):
        return cell
    if cell.is_integer():  # a sheet keeps 15 digits, which the exponent then gives away
        return int(cell) if abs(cell) < 1e15 else f"{cell:.14e}"
    return re.sub(r"(,\d{3})$", r"\g<1>0", str(cell).replace(".", ",")) if comma else cell


def matrix_market(content: Content) -> sparse.coo_array:
    from scipy.io import mminfo, mmread

    text = b"".join([content, b"\n"])  # SciPy's parser needs the last line to end
    users, items, cells, *_ = mminfo(io.BytesIO(text))
    check_size(users, items, cells)
    if cells > len(text):
        raise ValueError(f"the header promises {cells:,} cells, which the file does not hold")
    return sparse.coo_array(mmread(io.BytesIO(text), spmatrix=False))
