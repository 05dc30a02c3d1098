"""Work out a text table's separator, header and columns from its first rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

from fastlrann.data.cells import NUMBER
from fastlrann.data.columns import choose_columns, plain, role_of

SEPARATORS = ("::", "\t", ";", ",", "|", " ")  # each is likelier than the last to be inside a cell
SAMPLE_BYTES = 2**16  # within the csv module's limit on a cell, whichever separator is tried
_SAMPLE_ROWS = 200
_DATE = re.compile(
    r"\d{1,4}[./-]\d{1,2}[./-]\d{2,4}([ T,].*)?|(?=.*\d{4})(\d+[ -])?[A-Z][a-z]{2}[a-z]*[ -]\d.*"
)

Row = tuple[int, list[str]]  # the line that it starts on, and its cells


@dataclass(frozen=True)
class Layout:
    separator: str
    skip: int  # lines above the data
    names: list[Any]  # positions where there is no header
    places: dict[str, int]
    first: list[str]  # a row of data


def single_separator(text: str, separator: str) -> tuple[str, str]:
    """The text with one character between cells, as CSV readers need, and that character."""
    if separator == " " and re.search(r"^ | [ \r\n]", text, re.MULTILINE):
        return re.sub(r'("[^"]*")|^ +| +(?=[ \r\n]|\Z)', r"\1", text, flags=re.MULTILINE), " "
    if len(separator.encode()) > 1:
        return text.replace(separator, "\x1f"), "\x1f"
    return text, separator


def rows_of(text: str, separator: str, *, strict: bool = False) -> Iterator[Row]:
    """The rows that hold anything."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=strict)
    line = 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, [cell.strip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line}: a quote is not closed properly ({error})") from None


def find_layout(
    sample: str, given: Mapping[str, Any], separator: str | None, header: bool | None
) -> Layout:
    tables = {
        option: list(islice(rows_of(*single_separator(sample, option)), _SAMPLE_ROWS))
        for option in ([separator] if separator else SEPARATORS)
    }
    if not any(tables.values()):
        raise ValueError("the file is empty")

    def header_at(rows: list[Row]) -> int | None:
        named = (n for n, (_, cells) in enumerate(rows) if _names_both_sides(cells, given))
        return next((n for n in named if len(rows[n][1]) >= _width(rows[n:]) - 1), None)

    def fitness(option: str) -> tuple[bool, float]:
        rows = tables[option]
        width = _width(rows)
        share = sum(len(cells) == width for _, cells in rows) / len(rows) if width > 1 else 0
        # A title or a bad row must not hand the file to a separator that lies inside its cells.
        return header_at(rows) is not None, share * (0.5 if option == " " else 1)

    separator = max(tables, key=fitness)
    rows = tables[separator]
    top = None if header is False else header_at(rows)
    if top is None:
        if _width(rows) < 2:
            raise ValueError(
                f"line {rows[-1][0]} reads {rows[-1][1][0][:60]!r}, which is one column; "
                "a user and an item need two, so name the separator with sep="
            )
        top = _below_title(rows)
        header = _is_header(rows[top:]) if header is None else header
    else:
        header = True

    body = rows[top + header :]
    if not body:
        raise ValueError("the file has a header but no interactions")
    width = _width(body)
    first = next(cells for _, cells in body if len(cells) == width)
    if not header:
        try:
            places = choose_columns(list(range(width)), given, _guess_roles(body, width, given))
        except ValueError as error:
            raise ValueError(f"{error} (no header; line {body[0][0]} reads {body[0][1]})") from None
        return Layout(separator, body[0][0] - 1, list(range(width)), places, first)
    names = rows[top][1]
    if not any(any(cells[min(width, len(names)) :]) for _, cells in rows[top:]):
        names = (names + [""] * width)[:width]  # a separator ends the header, or each row
    return Layout(
        separator, body[0][0] - 1, names, choose_columns(names, given), first + [""] * len(names)
    )


def _width(rows: list[Row]) -> int:
    return Counter(len(cells) for _, cells in reversed(rows)).most_common(1)[0][0] if rows else 0


def _names_both_sides(cells: list[str], given: Mapping[str, Any]) -> bool:
    def names(side: str) -> bool:
        if given[side] is not None and not str(given[side]).isdecimal():
            return plain(given[side]) in map(plain, cells)
        return side in map(role_of, cells)

    return names("user") and names("item")


def _below_title(rows: list[Row]) -> int:
    """Skip only what cannot be a damaged interaction: comments, and prose in a single cell."""
    for n, (_, cells) in enumerate(rows[:-1]):
        alone = sum(map(bool, cells)) == 1 and re.match(r"\D\S* \S|sep=", cells[0])
        above_names = len(cells) < _width(rows) and not any(
            map(_is_figure, rows[n + 1][1] + cells[:1])
        )
        if not (cells[0].startswith("# ") or cells[0] == "#" or alone or above_names):
            return n
    return len(rows) - 1


def _is_figure(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell) or _DATE.fullmatch(cell))


def _is_header(rows: list[Row]) -> bool:
    (line, first), body = rows[0], [cells for _, cells in rows[1:] if len(cells) == len(rows[0][1])]
    columns = list(zip(*body, strict=True))
    numbered = first == [str(n) for n in range(len(first))] and len(first) > 2
    if not numbered:
        if any(map(_is_figure, first)):
            return False
        if any(map(role_of, first)) or any(all(map(_is_figure, column)) for column in columns):
            return True
        recurs = any(cell in column for cell, column in zip(first, columns, strict=False))
        if recurs or any(re.search(r"\d", cell) for cell in first):
            return False
    raise ValueError(
        f"line {line} reads {first}, which may be a header or an interaction; "
        "say header=True or header=False"
    )


def _guess_roles(body: list[Row], width: int, given: Mapping[str, Any]) -> list[str | None]:
    """Without names: the user, the item, and then values and times by their look."""
    columns = list(zip(*(cells for _, cells in body if len(cells) == width), strict=True))
    roles: list[str | None] = []
    for column in columns:
        bare = (re.sub(r"[,.' ](?=\d{3}\b)", "", cell) for cell in column)  # thousands marks
        numbers = [float(cell.replace(",", ".")) for cell in bare if NUMBER.fullmatch(cell)]
        if 2 * sum(bool(_DATE.fullmatch(cell)) for cell in column) > len(column):
            roles.append("time")
        elif 2 * len(numbers) >= len(column):
            roles.append("epoch" if sorted(numbers)[len(numbers) // 2] >= 1e7 else "value")
        else:
            roles.append(None)
    filled = (place for place, column in enumerate(columns) if any(column))
    for place, side in zip(filled, ("user", "item"), strict=False):
        if given[side] is None and roles[place] != "time":
            roles[place] = side
    return ["time" if role == "epoch" else role for role in roles]
