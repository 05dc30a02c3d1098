"""Read delimited text that has one event a row."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastlrann.data.cells import CellNumbering, Coded, Column, clocks_apart
from fastlrann.data.columns import choose_columns
from fastlrann.data.profiles import is_figure
from fastlrann.data.tables import Log, Table, TableOptions, read_table
from fastlrann.data.times import ISO_TYPES, cast_numbers
from fastlrann.io.content import Content
from fastlrann.io.header import Header, names_both_sides
from fastlrann.io.quotes import cells_that_span_lines, may_span_lines
from fastlrann.io.text_file import TextFile, TextOptions, pieces_of
from fastlrann.runtime.errors import BadRowError
from fastlrann.runtime.threads import Crew, thread_count

_WIDE = "if it has a column for each item, say layout='wide'"
_LISTS = (
    "if each line lists one user's items, say layout='lists', and if it is one basket, "
    "layout='baskets'"
)


class _CellSpansLines(Exception):
    """The pieces must be cut anew, around the quoted cells."""


class _NotPlain(Exception):
    """A cell does not have the plain form that the first rows promised."""


def read_long_text(content: Content, options: TableOptions, text_options: TextOptions) -> Log:
    with _suggesting(text_options, _LISTS):
        file = TextFile(content, partial(names_both_sides, options.given), text_options)
    header = file.header
    if re.match(r'\{\s*"', header.rows[-1][1][0]):
        raise ValueError("this looks like JSON Lines, but line 1 is not a JSON object")
    unstated = (text_options.layout, options.user, options.item) == (None,) * 3
    if unstated and not header.named and _holds_baskets(header):
        line, cells = (header.above + header.rows)[0]
        raise ValueError(
            f"line {line} reads {cells[:9]}, and such cells come in any column. If the file has "
            f"one interaction a row, say layout='long'; {_LISTS}"
        )
    with _suggesting(text_options, _WIDE if header.named else _LISTS):
        given = options.for_columns(header.names)
        places = choose_columns(header.profiles, given, named=header.named)
    if unstated and not header.named:
        _refuse_other_layouts(header, places, corner_is_data=text_options.header is False)
    reader = _Reader(file, places, options)
    with suppress(_NotPlain, BadRowError):
        return read_table(reader.table(careful=False), options)
    try:
        return read_table(reader.table(careful=True), options)
    except BadRowError as error:
        raise ValueError(f"line {reader.line_of(error.row)}: {error.problem}") from None


@contextmanager
def _suggesting(options: TextOptions, layout: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if (
            options.layout
            or not layout
            or not any(word in str(error) for word in ("column", "expected", "a header or"))
        ):
            raise
        raise ValueError(f"{error}. Or, {layout}") from None


def _holds_baskets(header: Header) -> bool:
    """Whether the lines draw their first and their later cells from one stock."""
    rows = [list(filter(None, cells)) for _, cells in header.above + header.rows]
    firsts, later = {row[0] for row in rows}, {cell for row in rows for cell in row[2:]}
    ragged = sum(len(row) != len(rows[0]) for row in rows) > len(rows) / 4
    return len(firsts & later) > 0.3 * len(firsts) and (ragged or not all(map(is_figure, later)))


def _refuse_other_layouts(header: Header, places: dict[str, int], *, corner_is_data: bool) -> None:
    """Without a header, a file of another layout may pass for one event a row."""
    rows, width = [cells for _, cells in header.rows], len(header.names)
    firsts = [cells[0] for cells in rows]
    distinct = len(set(firsts)) == len(firsts) > 1
    whole = all(cell.isdecimal() for cells in rows for cell in cells if cell)
    counted = header.dialect.separator == " " and all(c[0] == str(len(c) - 1) for c in rows)
    unused = width - len(places)
    corner = not firsts[0] or (not is_figure(firsts[0]) and all(map(is_figure, firsts[1:])))
    if whole and len(rows) > 1 and ((counted and width > 2) or (distinct and unused > 1)):
        layout = _LISTS
    elif corner and distinct and width > 2 and all(rows[0][1:]) and not corner_is_data:
        layout = _WIDE
    else:
        return
    raise ValueError(
        f"line {header.rows[0][0]} reads {rows[0][:9]}. If the file has one interaction a row, say "
        f"layout='long'; {layout}"
    )


class _Collector:
    """Gathers one column from the pieces: as numbers of one plain `form`, or as numbered cells."""

    def __init__(self, form: pa.DataType | None, dates: bool, pieces: int) -> None:
        self.form, self.dates, self.pieces = form, dates and form is None, pieces
        self.numbering, self.busy = CellNumbering(), threading.Lock()
        self.waiting: dict[int, pa.StringArray | np.ndarray] = {}
        self.next_piece = self.count = 0
        dtype = np.int32 if form is None else np.int64 if form == pa.int64() else np.float64
        self.found = np.empty(0, dtype)

    def add(self, number: int, cells: pa.StringArray) -> None:
        """Take a piece's cells, from any thread and in any order."""
        if self.form is None:
            self.waiting[number] = clocks_apart(cells) if self.dates else cells
        else:
            try:
                self.waiting[number] = cast_numbers(cells, self.form)
            except pa.ArrowInvalid:
                raise _NotPlain from None
        if self.busy.acquire(blocking=False):  # else the thread that has it, or a later one, will
            try:
                self._append_waiting()
            finally:
                self.busy.release()

    def _append_waiting(self) -> None:
        """Cells are numbered by first appearance, so the pieces must go in by their order."""
        while (piece := self.waiting.pop(self.next_piece, None)) is not None:
            end = self.count + len(piece)
            if end > len(self.found):
                share_read = (self.next_piece + 1) / self.pieces
                larger = np.empty(int(1.2 * end / share_read), self.found.dtype)
                larger[: self.count] = self.found[: self.count]
                self.found = larger
            if self.form is None:
                self.numbering.add(piece, self.found[self.count : end])
            else:
                self.found[self.count : end] = piece
            self.next_piece, self.count = self.next_piece + 1, end

    def column(self) -> Column:
        self._append_waiting()
        self.found.resize(self.count, refcheck=False)
        if self.form is not None:
            return self.found
        return Coded(
            self.numbering.cells(), self.found.reshape(-1, 2) if self.dates else self.found
        )


class _Reader:
    def __init__(self, file: TextFile, places: dict[str, int], options: TableOptions) -> None:
        self.file, self.places, self.options = file, places, options
        self.names = {role: file.header.names[place] for role, place in places.items()}
        self.pieces, self.quotes_checked = pieces_of(file.content, file.start), False
        self.row_counts: list[int] = []

    def table(self, *, careful: bool) -> Table:
        """A `careful` reading assumes nothing of the cells, and so can name a bad one."""
        try:
            columns = self._columns(careful)
        except _CellSpansLines:
            spans = cells_that_span_lines(self.file, list(self.places.values()))
            self.pieces = pieces_of(self.file.content, self.file.start, spans)
            self.quotes_checked = True
            columns = self._columns(careful)
        self._refuse_repeated_header(columns)
        names, separator = self.file.header.names, self.file.dialect.separator
        return Table.of(names, self.places, list(columns.values()), separator)

    def line_of(self, row: int) -> int:
        ends = np.cumsum(self.row_counts)
        number = int(np.searchsorted(ends, row, "right"))
        rows = self.file.rows(self.pieces[number])
        return next(islice(rows, row - ends[number] + self.row_counts[number], None))[0]

    def _columns(self, careful: bool) -> dict[str, Column]:
        count = len(self.pieces)
        collectors = [
            _Collector(None if careful else self._plain_form(role), role == "time", count)
            for role in self.places
        ]

        def collect(number: int) -> int:
            columns = self._parse(self.pieces[number], careful)
            for collector, cells in zip(collectors, columns, strict=True):
                collector.add(number, cells)
            return len(columns[0])

        with Crew(min(thread_count(None), count)) as crew:
            self.row_counts = crew.map(collect, range(count))
            return dict(zip(self.places, crew.map(_Collector.column, collectors), strict=True))

    def _plain_form(self, role: str) -> pa.DataType | None:
        """The form in which Arrow can convert the first cells, where few of them would repeat."""
        cells, forms = self.file.header.sample(self.places[role]), []
        if role == "time":
            forms = [pa.int64(), pa.float64(), *ISO_TYPES]
        elif role == "value" and 2 * len(set(cells)) > len(cells):
            points = self.options.decimal != "," and self.file.dialect.separator != ";"
            forms = [pa.float64()] * points
        for form in forms:
            with suppress(pa.ArrowInvalid):
                pa.array(cells, pa.string()).cast(form)
                return form
        return None

    def _parse(self, piece: slice, careful: bool) -> list[pa.StringArray]:
        file, places = self.file, list(self.places.values())
        try:
            columns = file.parse(piece, places, clean=careful)
        except pa.ArrowInvalid:
            if not self.quotes_checked and may_span_lines(file, piece, -1):
                raise _CellSpansLines from None
            with _suggesting(file.options, "" if file.header.named else _LISTS):
                file.refuse_ragged_rows(piece)
            raise
        if not self.quotes_checked and may_span_lines(file, piece, len(columns[0])):
            raise _CellSpansLines
        if not careful and _has_row_without_ids(*columns[:2]):
            columns = file.parse(piece, places, clean=True)
        return columns

    def _refuse_repeated_header(self, columns: dict[str, Column]) -> None:
        """Joined exports have one. With no column of numbers, it would pass for an interaction."""
        rows = []
        for side in ("user", "item") if self.file.header.named else ():
            column = columns[side]
            assert isinstance(column, Coded)
            if not (same := (column.cells == self.names[side]).to_numpy(bool)).any():
                return
            rows.append(same[column.rows])
        if rows and (both := rows[0] & rows[1]).any():
            raise BadRowError(int(both.argmax()), "the header occurs again")


def _has_row_without_ids(users: pa.StringArray, items: pa.StringArray) -> bool:
    return all(pc.min(pc.binary_length(cells)).as_py() == 0 for cells in (users, items))
