"""Delimited text, compressed or not, as columns of strings. Arrow does the parsing."""

import bz2
import gzip
import lzma
import mmap
import re
import zipfile
from collections.abc import Callable
from functools import partial, reduce
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fastlrann._limits import require_memory
from fastlrann._threads import slices, thread_count
from fastlrann.data.layout import SAMPLE_BYTES, find_layout, rows_of, single_separator

_MEMORY_PER_BYTE = 5  # the text, its table and the arrays made from it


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


def _content(path: Path) -> Any:
    """The file's bytes. A plain file is mapped, since copying it takes as long as parsing it."""
    refuse_past = partial(
        require_memory, job=f"Reading {path.name}", remedy="Convert it to Parquet"
    )
    opener = _OPENERS.get(path.suffix.lower())
    with opener(path) if opener else path.open("rb") as file:
        if not opener and path.is_file() and (size := path.stat().st_size):
            refuse_past(_MEMORY_PER_BYTE * size)
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        content = bytearray()
        while piece := file.read(2**24):  # in pieces, as a compressed file hides its size
            content += piece
            refuse_past(_MEMORY_PER_BYTE * len(content))
        return content


def _as_utf8(content: Any) -> Any:
    if np.frombuffer(content, np.uint8).max(initial=0) < 128:
        return content
    from bs4 import UnicodeDammit

    decoded = UnicodeDammit(bytes(content), user_encodings=["utf-8", "windows-1252"])
    return (decoded.unicode_markup or "").encode()


class TextFile:
    def __init__(
        self, path: Path, given: dict[str, Any], separator: str | None, header: bool | None
    ) -> None:
        content = _as_utf8(_content(path))
        sample = bytes(content[:SAMPLE_BYTES])
        if b"\0" in sample:
            raise ValueError("this is neither delimited text nor Parquet; save a workbook as CSV")
        if len(content) > len(sample):
            sample = sample[: max(sample.rfind(b"\n"), sample.rfind(b"\r"))]
        self.layout = find_layout(sample.decode(errors="ignore"), given, separator, header)
        self.separator = self.layout.separator
        if self.separator == " " or len(self.separator.encode()) > 1:
            text, self.separator = single_separator(str(content, "utf-8"), self.separator)
            content = text.encode()
        ends = (line.end() for line in re.finditer(rb"\r\n?|\n", content))
        start = max([0, *islice(ends, self.layout.skip)])
        self.content, self.body = content, memoryview(content)[start:]
        self.quoted = content.find(b'"', start) >= 0

        places = self.layout.places
        self.names = {role: self.layout.names[place] for role, place in places.items()}
        try:
            self._keep(self._parse(list(places.values()), self._likely_types()))
        except pa.ArrowInvalid:
            self.reread()

    def _keep(self, table: pa.Table) -> None:
        self.columns = {role: table[str(place)] for role, place in self.layout.places.items()}
        if self.quoted and self._line_count() != table.num_rows:
            self._check_rows()  # an unclosed quote would have swallowed rows in silence

    def _likely_types(self) -> dict[str, pa.DataType]:
        """Types that spare a later pass, if the rest of the file is like its first row."""
        places, types = self.layout.places, {}
        if "time" in places and self.layout.first[places["time"]].isdecimal():
            types[str(places["time"])] = pa.int64()
        if "value" in places:
            types[str(places["value"])] = pa.dictionary(pa.int32(), pa.string())
        return types

    def _parse(self, places: list[int], types: dict[str, pa.DataType]) -> pa.Table:
        names = [str(place) for place in range(len(self.layout.names))]
        filler = self.separator + ' \t"'
        return pyarrow.csv.read_csv(
            pa.py_buffer(self.body),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=thread_count(None) > 1),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator,
                newlines_in_values=self.quoted,
                invalid_row_handler=lambda row: "error" if row.text.strip(filler) else "skip",
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()) | types,
                include_columns=[names[place] for place in places],
                null_values=[],
                check_utf8=False,
            ),
        )

    def reread(self) -> None:
        """Parse all columns as text, without the rows that are empty in all of them."""
        try:
            table = self._parse(list(range(len(self.layout.names))), {})
        except pa.ArrowInvalid:
            self._check_rows()  # Arrow's threads do not know their line numbers
            raise
        blanks = (pc.or_(pc.equal(cells, ""), pc.ascii_is_space(cells)) for cells in table.columns)
        self._keep(table.filter(pc.invert(reduce(pc.and_, blanks))))

    def _line_count(self) -> int:
        codes = np.frombuffer(self.body, np.uint8)[:-1]
        return 1 + sum(int(np.count_nonzero(codes[p] == 10)) for p in slices(len(codes), 2**18))

    def _rows(self, strict: bool) -> Any:
        rows = rows_of(str(self.content, "utf-8"), self.separator, strict=strict)
        return ((line, cells) for line, cells in rows if line > self.layout.skip)

    def _check_rows(self) -> None:
        width = len(self.layout.names)
        for line, cells in self._rows(True):
            if len(cells) != width:
                raise ValueError(
                    f"line {line}: expected {width} cells, found {len(cells)}: {cells[:9]}"
                )

    def place_of(self, row: int) -> str:
        return f"line {next(islice(self._rows(False), row, None))[0]}"
