"""Read `items=` or `users=`: a frame, or a file with one row for each."""

import os
from pathlib import Path

import pandas as pd

from fastlrann.data.frames import Frame, as_pandas, is_frame
from fastlrann.data.ids import Ids
from fastlrann.data.item_columns import names_ids
from fastlrann.data.item_table import ItemTable
from fastlrann.data.profiles import Profile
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
        raise TypeError(
            f"{known.side}s must be a frame or the path of a file, not {type(items).__name__}"
        )
    side = known.side
    if not all_new and known.find(table.ids.values).max(initial=-1) < 0:
        raise ValueError(
            f"the {side} table's ids, such as {table.ids.values[:3].tolist()}, include none of the "
            f"events' {side}s, such as {known.values[:3].tolist()}; name the id column {side}"
        )
    return table


def _from_file(path: Path, known: Ids) -> ItemTable:
    def is_header(cells: list[str]) -> bool:
        return any(
            len(cell) < 40 and cell[-1:].isalpha() and names_ids(known.side, cell) for cell in cells
        )

    with naming(path, f"{known.side}s"):
        frame, as_written = read_frame(path, is_header)
        first = [str(name) for name in frame.columns]
        # With no header, the first line is an item's, and starts with an id.
        if as_written and not is_header(first) and _is_id(first[0], known):
            frame = _named_by_content(
                pd.DataFrame([[cell or None for cell in first], *frame.to_numpy()], dtype=object),
                known.side,
            )
        frame = frame.loc[:, frame.columns != ""]  # such as the row numbers that pandas writes
        return ItemTable.of(frame, known, as_written=as_written)


def _is_id(cell: str, known: Ids) -> bool:
    return cell.isdecimal() or (known.kind == "text" and known.find(cell)[0] >= 0)


def _named_by_content(frame: pd.DataFrame, side: str) -> pd.DataFrame:
    """The first column is the id, the first of words the title, and one with bars holds tags."""
    names = [side]
    for _, cells in frame.iloc[:, 1:].items():
        profile = Profile.of(cells)
        words = profile.filled and not (profile.holds_numbers or profile.looks_like_dates)
        name = "tags" if any("|" in cell for cell in profile.filled) else "title"
        names.append(name if words and name not in names else f"column_{len(names)}")
    return frame.set_axis(names, axis=1)
