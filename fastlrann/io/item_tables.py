"""Read `items=`: a frame, or a file with a header and one row for each item."""

import os
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from fastlrann.data.frames import Frame, as_pandas, is_frame
from fastlrann.data.ids import Ids
from fastlrann.data.item_table import ItemTable, names_items
from fastlrann.io import formats
from fastlrann.io.content import DAMAGE, Content, content_of, transcoded
from fastlrann.io.files import PathLike
from fastlrann.io.quotes import cells_that_span_lines
from fastlrann.io.text_file import TextFile, TextOptions

ItemsLike: TypeAlias = Frame | PathLike | ItemTable


def item_table(items: ItemsLike | None, known: Ids, *, all_new: bool = False) -> ItemTable | None:
    """The table, with ids of the type of the `known` ones. Unless `all_new`, some must be known."""
    if items is None:
        return None
    if isinstance(items, ItemTable):
        table = items
    elif isinstance(items, str | os.PathLike):
        table = _from_file(Path(items).expanduser(), known)
    elif is_frame(items):
        table = ItemTable.of(as_pandas(items), known)
    else:
        raise TypeError(f"items must be a frame or the path of a file, not {type(items).__name__}")
    if not all_new and known.find(table.ids.values).max(initial=-1) < 0:
        raise ValueError(
            f"the item table's ids, such as {table.ids.values[:3].tolist()}, include none of the "
            f"events' items, such as {known.values[:3].tolist()}; name the id column item"
        )
    return table


def _from_file(path: Path, known: Ids) -> ItemTable:
    try:
        if parts := formats.parquet_parts(path):
            return ItemTable.of(formats.ParquetFiles(path, parts).frame(), known)
        content = content_of(path)
        if content[:4] in formats.WORKBOOK_STARTS:
            frame = _text_frame(formats.sheet_text(content, None), ",")
        elif formats.JSON_START.match(content := transcoded(content, None)):
            return ItemTable.of(as_pandas(formats.json_frame(content)).infer_objects(), known)
        else:
            frame = _text_frame(content, None)
        return ItemTable.of(frame, known, as_written=True)
    except (ValueError, *DAMAGE) as error:
        # The reader's remedies are options of `fastlrann.read`, which `items=` does not have.
        cause = str(error).replace("no interactions", "no items")
        if "=" in cause.rpartition("; ")[2] and "; " in cause:
            cause = f"{cause.rpartition('; ')[0]}; mend the file, or pass a frame"
        raise ValueError(f"{path}: {cause}") from None


def _text_frame(content: Content, separator: str | None) -> pd.DataFrame:
    def is_header(cells: list[str]) -> bool:
        return any(len(cell) < 40 and cell[-1:].isalpha() and names_items(cell) for cell in cells)

    file = TextFile(content, is_header, TextOptions(sep=separator, header=True))
    body = slice(file.start, len(content))
    cells_that_span_lines(file, range(file.width))
    file.refuse_ragged_rows(body)
    rows = [[cell or None for cell in cells] for _, cells in file.rows(body)]
    frame = pd.DataFrame(rows, columns=file.header.names, dtype=object)
    return frame.loc[:, frame.columns != ""]  # such as the row numbers that pandas writes
