"""Find a text table's separator and header in its first rows."""

import csv
import io
import re
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from fastlrann.data.columns import ColumnName
from fastlrann.data.names import plain, role_of, roles_in
from fastlrann.data.profiles import SAMPLE_ROWS, Profile, is_figure

SEPARATORS = ("::", "\t", ";", ",", "|", " ")  # each is likelier than the last to be inside a cell

type Row = tuple[int, list[str]]  # the line that it starts on, and its cells
type HeaderTest = Callable[
    [list[str]], bool
]  # whether a row's cells name the columns that are needed


_limit_lock = threading.Lock()


@contextmanager
def _cells_up_to(size: int) -> Iterator[None]:
    """The csv module's limit on a cell is one for all threads."""
    with _limit_lock:
        usual = csv.field_size_limit(max(size, csv.field_size_limit()))
        try:
            yield
        finally:
            csv.field_size_limit(usual)


@dataclass(frozen=True)
class Dialect:
    separator: str
    quotes: bool

    @property
    def mark(self) -> str:
        """The one character that stands between cells in `tidy` text, as CSV parsers need."""
        return self.separator if len(self.separator.encode()) == 1 else "\x1f"

    def tidy(self, text: bytes | memoryview) -> bytes | memoryview:
        if self.separator != self.mark:
            return bytes(text).replace(self.separator.encode(), self.mark.encode())
        if self.separator == " ":
            lines = b"".join([b"\n", text, b"\n"])
            if pc.match_substring_regex(pa.scalar(lines), " [ \r\n]|[\r\n] ").as_py():
                return re.sub(rb'("[^"]*")|(?<=[\r\n]) +| +(?=[ \r\n])', rb"\1", lines)[1:]
        return text

    def rows(self, text: bytes | memoryview, limit: int | None = None) -> list[Row]:
        """The rows that hold anything."""
        lines = io.StringIO(str(self.tidy(text), "utf-8"), newline="")
        quoting = csv.QUOTE_MINIMAL if self.quotes else csv.QUOTE_NONE
        reader, line = csv.reader(lines, delimiter=self.mark, quoting=quoting), 1  # type: ignore[arg-type]
        rows: list[Row] = []
        with _cells_up_to(len(text)):
            for cells in islice(reader, limit and 50 * limit):
                if any(cells := [cell.strip() for cell in cells]):
                    rows.append((line, cells))
                if len(rows) == limit:
                    break
                line = reader.line_num + 1
        return rows


@dataclass(frozen=True)
class Header:
    """The columns' `names`, which are positions unless `named`, and the first rows of data."""

    dialect: Dialect
    names: list[Hashable]
    named: bool
    rows: list[Row]
    above: list[Row]  # what was taken for a title

    @property
    def profiles(self) -> list[Profile]:
        return [Profile(name, place, self.sample) for place, name in enumerate(self.names)]

    def sample(self, place: int) -> list[str]:
        width = len(self.names)
        return [cells[place][:100] for _, cells in self.rows if len(cells) == width]


def find_header(
    sample: bytes, is_header: HeaderTest, dialects: list[Dialect], header: bool | None
) -> Header:
    tables = {dialect: dialect.rows(sample, SAMPLE_ROWS) for dialect in dialects}
    if not any(tables.values()):
        raise ValueError("the file is empty")

    def header_at(rows: list[Row]) -> int | None:
        named = (n for n, (_, cells) in enumerate(rows) if is_header(cells))
        return next((n for n in named if len(rows[n][1]) >= _width(rows[n:]) - 1), None)

    def fitness(dialect: Dialect) -> tuple[bool, float]:
        rows = tables[dialect]
        width = _width(rows)
        share = sum(len(cells) == width for _, cells in rows) / len(rows) if width > 1 else 0
        # A title or a bad row must not hand the file to a separator that lies inside its cells.
        return header_at(rows) is not None, share * (0.5 if dialect.separator == " " else 1)

    dialect = max(tables, key=fitness)
    rows = tables[dialect]
    top = None if header is False else header_at(rows)
    if top is not None:
        header = True
    elif _width(rows) < 2:
        raise ValueError(
            f"line {rows[-1][0]} reads {rows[-1][1][0][:60]!r}, which is one column; "
            "a user and an item need two, so name the separator with sep="
        )
    else:
        top = _below_title(rows)
        first = rows[top][1]
        # This is how pandas writes a frame that has no names, with its row numbers first.
        numbered = len(first) > 2 and first == ["", *map(str, range(len(first) - 1))]
        counter = Profile("", 0, lambda _: [cells[0] for _, cells in rows[top + 1 :]])
        if header is not False and numbered and counter.counts_rows:
            return Header(dialect, ["", *range(1, len(first))], False, rows[top + 1 :], [])
        header = _is_header(rows[top:]) if header is None else header

    body = rows[top + header :]
    if not body:
        raise ValueError("the file has a header but no interactions")
    width = _width(body)
    if not header:
        return Header(dialect, list(range(width)), False, body, rows[:top])
    names = rows[top][1]
    if not any(any(cells[min(width, len(names)) :]) for _, cells in rows[top:]):
        names = (names + [""] * width)[:width]  # a separator ends the header, or each row
    elif len(names) == width - 1 and len({cells[0] for _, cells in body}) == len(body):
        names = ["", *names]  # R writes no name above its row names
    return Header(dialect, list(names), True, body, rows[:top])


def _width(rows: list[Row]) -> int:
    return Counter(len(cells) for _, cells in reversed(rows)).most_common(1)[0][0] if rows else 0


def names_both_sides(given: Mapping[str, ColumnName], cells: list[str]) -> bool:
    def names(side: str) -> bool:
        name = given[side] or (given["session"] if side == "user" else None)
        if isinstance(name, str) and not name.isdecimal():
            return plain(name) in map(plain, cells)
        return side in roles_in([cell for cell in cells if len(cell) < 40 and cell[-1:].isalpha()])

    return names("user") and names("item")


def _below_title(rows: list[Row]) -> int:
    """Skip only what cannot be a damaged interaction: comments, and prose in a single cell."""
    for n, (_, cells) in enumerate(rows[:-1]):
        alone = sum(map(bool, cells)) == 1 and re.match(r"\D\S* \S|sep=", cells[0])
        above_names = len(cells) < _width(rows) and not any(
            map(is_figure, rows[n + 1][1] + cells[:1])
        )
        if not (cells[0].startswith("# ") or cells[0] == "#" or alone or above_names):
            return n
    return len(rows) - 1


def _is_header(rows: list[Row]) -> bool:
    (line, first), body = rows[0], [cells for _, cells in rows[1:] if len(cells) == len(rows[0][1])]
    columns = list(zip(*body, strict=True))
    numbered = first == [str(n) for n in range(len(first))] and len(first) > 2
    if not numbered:
        if any(map(is_figure, first)):
            return role_of(first[0]) == "user"
        if any(map(role_of, first)) or any(all(map(is_figure, column)) for column in columns):
            return True
        recurs = any(cell in column for cell, column in zip(first, columns, strict=False))
        if recurs or any(re.search(r"\d", cell) for cell in first):
            return False
    raise ValueError(
        f"line {line} reads {first}, which may be a header or an interaction; "
        "say header=True or header=False"
    )
