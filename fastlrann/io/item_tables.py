"""Read `items=`: a frame, or a file with a header and one row for each item."""

import os
from pathlib import Path

from fastlrann.data.frames import Frame, as_pandas, is_frame
from fastlrann.data.ids import Ids
from fastlrann.data.item_table import ItemTable, names_items
from fastlrann.io.files import PathLike
from fastlrann.io.frame_files import naming, read_frame

type ItemsLike = Frame | PathLike | ItemTable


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
    def is_header(cells: list[str]) -> bool:
        return any(len(cell) < 40 and cell[-1:].isalpha() and names_items(cell) for cell in cells)

    with naming(path, "items"):
        frame, as_written = read_frame(path, is_header)
        frame = frame.loc[:, frame.columns != ""]  # such as the row numbers that pandas writes
        return ItemTable.of(frame, known, as_written=as_written)
