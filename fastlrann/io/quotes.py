"""Tell a quoted cell that spans lines from a stray quote that would swallow rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fastlrann.io.header import Dialect
from fastlrann.io.text_file import LINE_END, TextFile, line_at


def may_span_lines(file: TextFile, piece: slice, rows: int) -> bool:
    """Whether a piece that was parsed into this many rows may hold a cell of several lines."""
    content = file.content
    if not file.dialect.quotes or content.find(b'"', piece.start, piece.stop) < 0:
        return False
    codes = np.frombuffer(memoryview(content)[piece], np.uint8)
    ends = (codes[:-1] == ord("\n")) | ((codes[:-1] == ord("\r")) & (codes[1:] != ord("\n")))
    lines = 1 + np.count_nonzero(ends)
    # A cell that the piece's end cuts short leaves the count right, so the last line is checked.
    last_line = piece.start + len(ends) - ends[::-1].argmax() if lines > 1 else piece.start
    found = _spanning_cell(file.dialect).match(content, last_line, piece.stop)
    return lines != rows or bool(found and found["cell"])


def cells_that_span_lines(file: TextFile, places: Sequence[int]) -> list[slice]:
    """Find them all, and refuse any that a stray quote made. `places` are the used columns."""
    if not file.dialect.quotes:
        return []
    usual = {place: _Usual.of(file.header.sample(place)) for place in places}
    spans = []
    for found in _spanning_cell(file.dialect).finditer(file.content, file.start):
        if not found["cell"]:
            continue
        span, problem = slice(*found.span("cell")), ""
        if not found["closed"]:
            problem = "a quote is not closed properly; say quotes=False if quotes are plain text"
        elif file.options.quotes is None and _holds_rows(file, span, usual):
            problem = (
                f"a quote runs on to line {line_at(file.content, span.stop)}, over what look like "
                "rows. Say quotes=False if quotes are plain text, or quotes=True if it is one cell"
            )
        if problem:
            raise ValueError(f"line {line_at(file.content, span.start)}: {problem}")
        spans.append(span)
    return spans


def _spanning_cell(dialect: Dialect) -> re.Pattern[bytes]:
    """Skips text and one-line quoted cells, and then captures the next cell that is neither."""
    edge = rb"\r\n" + re.escape(dialect.separator).encode() + b"\xbf"  # BF ends a byte-order mark
    return re.compile(
        rb'(?:[^"]++|(?<=[^%b])"|"(?:[^"\r\n]++|"")*+")*+' % edge
        + rb'(?P<cell>"(?:[^"]++|"")*+(?P<closed>"(?= *(?:[%b]|\Z)))?)?' % edge
    )


@dataclass(frozen=True)
class _Usual:
    """What a column's cells are like: their mixes of digits and letters, and a stem like sku-."""

    shapes: set[tuple[bool, bool]]
    stem: str

    @classmethod
    def of(cls, cells: list[str]) -> Self:
        stems = {cell.rstrip("0123456789") if cell[-1:].isdigit() else "" for cell in cells}
        stem = stems.pop() if len(stems) == 1 else ""
        return cls(set(map(_shape, cells)), stem if stem[:1].isalpha() else "")


def _shape(cell: str) -> tuple[bool, bool]:
    return bool(re.search(r"\d", cell)), bool(re.search(r"[^\W\d_]", cell))


def _holds_rows(file: TextFile, span: slice, usual: dict[int, _Usual]) -> bool:
    """Whether the cell's first line and a later one are rows, if its quotes are plain text."""
    content, separator = file.content, file.dialect.separator
    newline = b"\n" if content.find(b"\n", span.start, span.stop) >= 0 else b"\r"
    start = max(file.start, content.rfind(newline, 0, span.start) + 1)
    end = LINE_END.search(content, span.stop)
    before = str(file.text(slice(start, span.start)), "utf-8")
    inside = str(file.text(slice(span.start + 1, end and end.start())), "utf-8")
    first, *later = re.split(r"\r\n?|\n", before + inside)
    if all(line.count(separator) < file.width - 1 for line in later):
        return False
    column = len(file.dialect.rows(f"{before}x".encode())[0][1]) - 1

    def fits(cell: str, place: int) -> bool:
        if place <= column and (place == column or not cell):  # a guest's row may lack an id
            return bool(cell) or place < column
        stem = usual[place].stem if place > column else ""
        return _shape(cell) in usual[place].shapes and cell.startswith(stem)

    def is_row(line: str, most_cells: float) -> bool:
        cells = next((cells for _, cells in file.dialect.rows(line.encode())), [])
        return file.width <= len(cells) <= most_cells and all(fits(cells[n], n) for n in usual)

    return is_row(first, np.inf) and any(is_row(line, file.width) for line in later)
