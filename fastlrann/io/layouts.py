"""Read text that has a row for each user: a list of items, or a cell for every item."""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from fastlrann.data.cells import Coded, coded_text, matching, text_series
from fastlrann.data.names import ROLES, is_id_name, plain, role_of, roles_in
from fastlrann.data.profiles import is_figure
from fastlrann.data.tables import Log, Table, TableOptions, read_table
from fastlrann.io.content import Content
from fastlrann.io.header import SEPARATORS, Dialect, names_both_sides
from fastlrann.io.quotes import cells_that_span_lines
from fastlrann.io.text_file import (
    TextFile,
    TextOptions,
    pieces_of,
    sample_of,
    text_start,
)
from fastlrann.runtime.errors import BadRowError

_EMPTY = r"(?i)|na|n/a|nan|null|\\n"
_ZERO = r"0+([.,]0*)?|(?i:false)"


def read_lists(content: Content, options: TableOptions, text_options: TextOptions) -> Log:
    """Each line holds a user and then their items, or a basket, which is a user of its own."""
    _refuse_options(options, layout := text_options.layout or "lists", ROLES)
    sample = re.sub(rb"(?m)^# .*", b"", sample_of(content)).strip()
    body = sample.partition(b"\n")[2] or sample  # a header may have other separators
    spaced = not text_options.sep and not re.search(rb'[^\d\s,;:|"]', body)
    separator = text_options.sep or next((s for s in SEPARATORS if s.encode() in body), " ")
    dialect = Dialect(" " if spaced else separator, text_options.quotes is not False)
    spaces = bytes.maketrans(b',;:|"\t', b" " * 6) if spaced else None

    firsts: list[str] = []
    lengths: list[int] = []
    items, header = [], text_options.header
    for piece in pieces_of(content, text_start(content)):
        text = bytes(content[piece]).translate(spaces)
        rows = [cells for _, cells in dialect.rows(text) if not re.match("#( |$)", cells[0])]
        if rows and header is not False:
            names = [re.sub(r"\d+$", "", cell) for cell in rows[0] if cell]
            named = "user" in roles_in(names[:1]) if layout == "lists" else all(map(role_of, names))
            rows, header = rows[bool(header or named) :], False
        if layout == "baskets":
            rows = [[str(len(firsts) + n), *cells] for n, cells in enumerate(rows)]
        lists = [list(filter(None, cells[1:])) for cells in rows]
        firsts += [cells[0] for cells in rows]
        lengths += map(len, lists)
        items.append(pa.array([item for found in lists for item in found], pa.string()))
        if (
            broken := next((c for r in rows for c in r if "\n" in c), None)
            if b'"' in text
            else None
        ):
            raise ValueError(f"a quote is not closed before {broken[:30]!r}; say quotes=False")
    # Some data sets start each line with its number of items, and leave the user to its place.
    if firsts == list(map(str, lengths)) and len(set(firsts)) < len(firsts):
        firsts = list(map(str, range(len(firsts))))
    users = Coded(text_series(firsts), np.repeat(np.arange(len(firsts), dtype=np.int32), lengths))
    columns = {"user": users, "item": coded_text(pa.chunked_array(items, pa.string()))}
    try:
        return read_table(Table(columns, {"user": 0, "item": "the rest of each line"}), options)
    except BadRowError as error:
        raise ValueError(f"user {firsts[users.rows[error.row]]!r}: {error.problem}") from None


def read_wide(content: Content, options: TableOptions, text_options: TextOptions) -> Log:
    """Each row is a user and each column an item. An empty cell is no interaction."""
    _refuse_options(options, "wide", ("item", "value", "time", "event", "session"))
    file = TextFile(
        content, partial(names_both_sides, options.given), replace(text_options, header=False)
    )
    top, below = file.header.rows[0][1], [cells for _, cells in file.header.rows[1:]]
    named = _has_names(top, below) if text_options.header is None else text_options.header
    user_place = _user_column(top if named else None, below or [top], options)
    item_places = [place for place in range(file.width) if place != user_place]

    users, found, skip = [], [], int(named)
    row_count, has_gaps = 0, False
    for piece in pieces_of(content, file.start, cells_that_span_lines(file, [user_place or 0])):
        try:
            columns = [c[skip:] for c in file.parse(piece, range(file.width), clean=True)]
        except pa.ArrowInvalid:
            file.refuse_ragged_rows(piece)
            raise
        users.append(columns[user_place or 0])
        cells = coded_text(pa.chunked_array([columns[place] for place in item_places]))
        grid = cells.rows.reshape(len(item_places), -1).T
        empty = matching(cells.cells, _EMPTY)
        rows, items = (places.astype(np.int32) for places in np.nonzero(~empty[grid]))
        found.append((rows + row_count, items, Coded(cells.cells, grid[rows, items])))
        row_count, skip, has_gaps = row_count + len(grid), 0, has_gaps or bool(empty.any())

    rows, items, values = _joined(found, keep_zeros=has_gaps)
    user_cells = coded_text(pa.chunked_array(users))
    user_names = user_cells.cells.take(user_cells.rows)
    if user_place is None:
        user_names = text_series(list(map(str, range(row_count))))
    labels = [top[place] for place in item_places] if named else map(str, range(len(item_places)))
    item_names = text_series(list(labels))
    table = Table(
        {"user": Coded(user_names, rows), "item": Coded(item_names, items), "value": values},
        {"user": "the rows", "item": "the columns", "value": "the cells"},
        file.dialect.separator,
    )
    try:
        return read_table(table, options)
    except BadRowError as error:
        user, item = user_names.iloc[rows[error.row]], item_names.iloc[items[error.row]]
        raise ValueError(f"user {user!r} and item {item!r}: {error.problem}") from None


def _joined(
    found: list[tuple[np.ndarray, np.ndarray, Coded]], *, keep_zeros: bool
) -> tuple[np.ndarray, np.ndarray, Coded]:
    """In a table with no empty cells, it is the zeros that stand for no interaction."""
    kept, count = [], 0
    for rows, items, values in found:
        wanted = (keep_zeros | ~matching(values.cells, _ZERO))[values.rows]
        kept.append((rows[wanted], items[wanted], values.rows[wanted] + count))
        count += len(values.cells)
    rows, items, numbers = map(np.concatenate, zip(*kept, strict=True))
    cells = pd.concat([values.cells for *_, values in found], ignore_index=True)
    return rows, items, Coded(cells, numbers).take(np.arange(len(numbers)))


def _has_names(top: list[str], below: list[list[str]]) -> bool:
    if not all(is_figure(cell) or re.fullmatch(_EMPTY, cell) for cell in top[1:]):
        return True
    distinct = all(top[1:]) and len(set(top[1:])) == len(top) - 1
    return distinct and _is_corner(top[0]) and all(cells[0] for cells in below)


def _is_corner(cell: str) -> bool:
    return is_id_name(cell) or plain(cell) == "name" or "user" in roles_in([cell])


def _user_column(top: list[str] | None, rows: list[list[str]], options: TableOptions) -> int | None:
    """The position of the users' ids, or None if the rows are only numbered."""
    if options.user is False:
        return None
    if options.user is not None:
        if top and options.user in top:
            return top.index(str(options.user))
        if str(options.user).isdecimal() and int(options.user) < len(rows[0]):
            return int(options.user)
        raise ValueError(f"user={options.user!r} names none of the columns")
    worded = not all(is_figure(cells[0]) or re.fullmatch(_EMPTY, cells[0]) for cells in rows)
    if worded or (top and _is_corner(top[0])):
        return 0
    if top and len({cells[0] for cells in rows}) == len(rows):
        raise ValueError(
            f"the column {top[0]!r} may hold the users or be an item; say user=0 or user=False"
        )
    return None


def _refuse_options(options: TableOptions, layout: str, roles: tuple[str, ...]) -> None:
    if stray := [
        role
        for role in roles
        if options.given[role] is not None and (role != "session" or options.session)
    ]:
        raise ValueError(f"{stray[0]}= names a column, which layout={layout!r} does not have")
