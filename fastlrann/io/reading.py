"""Read interactions from a file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import pandas as pd

from fastlrann.data.columns import ColumnName
from fastlrann.data.frames import as_pandas, frame_table
from fastlrann.data.interactions import Interactions
from fastlrann.data.seen import Seen
from fastlrann.data.tables import (
    EventWeights,
    Log,
    TableOptions,
    read_matrix,
    read_table,
    warn_of_skipped_rows,
)
from fastlrann.io import formats
from fastlrann.io.content import DAMAGE, Content, as_utf8, content_of
from fastlrann.io.files import PathLike
from fastlrann.io.layouts import read_lists, read_wide
from fastlrann.io.long_text import read_long_text
from fastlrann.io.text_file import TextOptions
from fastlrann.runtime.checks import one_of
from fastlrann.runtime.errors import BadRowError

type IdKind = str | type[int] | type[str] | None

_LAYOUT_READERS = {
    "long": read_long_text,
    "wide": read_wide,
    "lists": read_lists,
    "baskets": read_lists,
}


class HasHistory(Protocol):
    seen: Seen


def read(
    path: PathLike,
    user: ColumnName = None,
    item: ColumnName = None,
    value: ColumnName = None,
    time: ColumnName = None,
    *,
    event: ColumnName = None,
    session: ColumnName = None,
    event_weights: EventWeights | None = None,
    kind: str | None = None,
    repeats: str | None = None,
    unrated: float | None = None,
    ids: IdKind | Sequence[IdKind] = None,
    layout: str | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    sep: str | None = None,
    header: bool | None = None,
    quotes: bool | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    like: HasHistory | None = None,
) -> Interactions:
    """Read delimited text, JSON Lines, a workbook, Matrix Market, or Parquet files.

    Options are needed only where the file is ambiguous, and the error then names the one to set.
    Rows with no user or item are left out with a warning, and counted in the result's `skipped`.

    Parameters
    ----------
    path : str or Path
        A file, which may be compressed, or a folder of Parquet parts.
    user, item, value, time, event, session : column name or position from 0, optional
        A session is an order, an invoice or a visit. `False` ignores any of the last four.
    event_weights : dict, optional
        What each type of event is worth, such as `{"view": 1, "purchase": 5}`.
    kind : {"rating", "count", "label"}, optional
        What the values are.
    repeats : {"last", "first", "sum", "mean", "max", "error"}, optional
        How the events of a pair merge. By default counts add up, and the latest rating stands.
    unrated : number, optional
        The value that stands for "not rated". Its rows are left out.
    ids : {"integer", "text"}, or a pair for users and items, optional
        By default a column of text is int64 if each of its ids is a plain whole number. Parquet
        and JSON keep their stored type. `int` and `str` work too.
    layout : {"long", "wide", "lists", "baskets"}, optional
        One event a row, which is the default; a row for each user and a column for each item; a
        line for each user that lists their items; or one basket on each line.
    sheet : name or position from 0, optional
        The sheet of a workbook that has several.
    encoding : str, optional
        By default UTF-8, UTF-16 or Windows-1252.
    sep, header, decimal, dayfirst : optional
        The separator; whether there is a header; "." or ","; whether 01/02/2024 is in February.
    quotes : bool, optional
        False reads quotes as plain text. True lets a quoted cell hold lines that look like rows.
    like : fitted model, optional
        Read the file as that model's data was read, where no other option says otherwise.

    Examples
    --------
    >>> _ = Path("log.csv").write_text("user,item,event\\n1,tea,view\\n1,tea,purchase\\n")
    >>> fl.read("log.csv", event_weights={"view": 1, "purchase": 5}).values
    array([6.], dtype=float32)
    """
    path = Path(path).expanduser()
    if like and ids is None:
        ids = like.seen.users.kind, like.seen.items.kind
    options = TableOptions(
        user=user, item=item, value=value, time=time, event=event, event_weights=event_weights,
        kind=kind, repeats=repeats, unrated=unrated, id_kinds=_id_kinds(ids), decimal=decimal,
        dayfirst=dayfirst, session=session, like=like.seen.meaning if like else None,
    )  # fmt: skip
    text_options = TextOptions(layout=layout, sep=sep, header=header, quotes=quotes)
    try:
        "".encode(encoding or "utf-8")
    except LookupError:
        raise ValueError(f"encoding={encoding!r} is not the name of a text encoding") from None
    try:
        log = _read_log(path, options, text_options, sheet, encoding)
        if not len(log.events):
            left_out = "".join(f"; {n:,} rows have {why}" for why, n in log.skipped.items())
            raise ValueError(f"the file holds no interactions{left_out}")
        data = Interactions.from_log(log, path.name)
    except BadRowError as error:
        raise ValueError(f"{path}: row {error.row + 1}: {error.problem}") from None
    except OSError as error:
        if error.filename:
            raise
        raise ValueError(f"{path}: {error}") from None  # how damaged compression is reported
    except (ValueError, *DAMAGE) as error:
        raise ValueError(f"{path}: {error}") from None
    warn_of_skipped_rows(data.skipped)
    return data


def _read_log(
    path: Path,
    options: TableOptions,
    text_options: TextOptions,
    sheet: str | int | None,
    encoding: str | None,
) -> Log:
    parts = formats.parquet_parts(path)
    content = b"" if parts else content_of(path)
    if content[:4] in formats.WORKBOOK_STARTS:
        return _read_own_csv(
            formats.sheet_text(content, sheet, options.decimal), options, text_options
        )
    if sheet is not None:
        raise ValueError("sheet= is for workbooks, and this is none")
    long = text_options.layout in (None, "long")
    if parts:
        files = formats.ParquetFiles(path, parts)
        if long:
            return read_table(files.table(options), options)
        return _read_wide_frame(files.frame(), options, text_options)
    content = as_utf8(content, encoding)
    if formats.MATRIX_MARKET_START.match(content):
        return read_matrix(formats.matrix_market(content), options)
    if formats.JSON_START.match(content):
        frame = formats.json_frame(content)
        if long:
            return read_table(frame_table(frame, options), options)
        return _read_wide_frame(as_pandas(frame), options, text_options)
    return _LAYOUT_READERS[text_options.layout or "long"](content, options, text_options)


def _read_wide_frame(frame: pd.DataFrame, options: TableOptions, text_options: TextOptions) -> Log:
    if text_options.layout != "wide":
        raise ValueError(f"layout={text_options.layout!r} is for text files and workbooks")
    text = frame.to_csv(
        index=frame.index.name is not None or not isinstance(frame.index, pd.RangeIndex)
    )
    return _read_own_csv(text.encode(), options, replace(text_options, header=True))


def _read_own_csv(text: Content, options: TableOptions, text_options: TextOptions) -> Log:
    text_options = replace(text_options, sep=",", quotes=True)
    return _LAYOUT_READERS[text_options.layout or "long"](text, options, text_options)


def _id_kinds(ids: IdKind | Sequence[IdKind]) -> tuple[str | None, str | None]:
    aliases: dict[object, str] = {int: "integer", "int": "integer", str: "text", "str": "text"}
    pair = ids if isinstance(ids, tuple | list) and len(ids) == 2 else (ids, ids)
    user, item = (
        None if kind is None else one_of("ids", aliases.get(kind, kind), ("integer", "text"))
        for kind in pair
    )
    return user, item
