"""The model file: an uncompressed NumPy archive with a JSON header. See docs/formats.md."""

import json

import numpy as np

from fastlrann.data.ids import Ids
from fastlrann.data.item_table import ItemTable
from fastlrann.data.pairs import Pairs, pair_keys
from fastlrann.data.ratings import RatingTotals
from fastlrann.data.seen import Seen
from fastlrann.io.archive import read_archive, write_archive
from fastlrann.io.files import PathLike
from fastlrann.training.state import State

FORMAT, VERSION = "fastlrann model", 1


def write_model(path: PathLike, kind: str, state: State) -> None:
    header = {"format": FORMAT, "version": VERSION, "kind": kind}
    header |= {"settings": state.settings, "history": state.history}
    members: dict[str, np.ndarray] = {
        f"model.{name}": array for name, array in state.arrays.items()
    }
    if state.table is not None:
        rows = state.seen.items.find(state.table.ids.values)
        members |= {"table.items": rows, "table.cells": state.table.to_array()}
    for ids in (state.seen.users, state.seen.items):
        if ids.kind == "text":
            header[f"{ids.side}_ids"] = ids.values.tolist()
        else:
            members[f"{ids.side}_ids"] = ids.values
    members |= pair_arrays("trained", state.seen.trained) | pair_arrays(
        "dropped", state.seen.dropped
    )
    if state.seen.newcomers is not None:
        members["newcomers"] = state.seen.newcomers
    if ratings := state.seen.ratings:
        members |= {"ratings.sums": ratings.sums, "ratings.counts": ratings.counts}
    header["members"] = sorted(members)
    write_archive(path, {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)} | members)


class NewerFormatError(ValueError):
    pass


def read_model(path: PathLike, mmap: bool = False) -> tuple[str, State]:
    """The model's kind and its state, with the ids and seen pairs checked."""
    members = read_archive(path, mmap)
    header = json.loads(members.pop("header").tobytes())
    if header["format"] != FORMAT or header["version"] < 1:
        raise ValueError("it has another program's header")
    if header["version"] > VERSION:
        raise NewerFormatError(
            f"{path} has format version {header['version']}, newer than this fastlrann reads "
            f"({VERSION}); upgrade fastlrann"
        )
    if header["members"] != sorted(members):
        raise ValueError("its arrays are not those that its header lists")
    users, items = (
        Ids.checked((header | members)[f"{side}_ids"], side) for side in ("user", "item")
    )
    trained, dropped = (
        stored_pairs(members, n, len(users), len(items)) for n in ("trained", "dropped")
    )
    arrays = {n.removeprefix("model."): a for n, a in members.items() if n.startswith("model.")}
    history = [dict(record) for record in header["history"]]
    newcomers = members.get("newcomers")
    if newcomers is not None and (newcomers.dtype, newcomers.shape) != (bool, (len(items),)):
        raise ValueError("its marks of folded-in items do not fit its items")
    seen = Seen(users, items, trained, dropped, _ratings(members, len(users)), newcomers)
    return header["kind"], State(
        seen, arrays, dict(header["settings"]), history, _table(members, items)
    )


def _table(members: dict[str, np.ndarray], items: Ids) -> ItemTable | None:
    if (rows := members.get("table.items")) is None:
        return None
    if rows.dtype != np.int32 or rows.min(initial=0) < 0:
        raise ValueError("its item table does not fit its ids")
    return ItemTable.from_arrays(Ids.checked(items.values[rows], "item"), members["table.cells"])


def _ratings(members: dict[str, np.ndarray], users: int) -> RatingTotals | None:
    if "ratings.sums" not in members:
        return None
    sums, counts = members["ratings.sums"], members["ratings.counts"]
    forms = sums.dtype, sums.shape, counts.dtype, counts.shape
    fits = forms == (np.float64, (users,), np.int64, (users,))
    if not fits or not np.isfinite(sums).all() or counts.min(initial=0) < 0:
        raise ValueError("its totals of ratings do not fit its users")
    return RatingTotals(sums, counts)


def pair_arrays(name: str, pairs: Pairs) -> dict[str, np.ndarray]:
    values = {} if pairs.values is None else {f"{name}.values": pairs.values}
    return {f"{name}.starts": pairs.starts, f"{name}.items": pairs.items, **values}


def stored_pairs(members: dict[str, np.ndarray], name: str, users: int, width: int) -> Pairs:
    starts, items = members[f"{name}.starts"], members[f"{name}.items"]
    values = members.get(f"{name}.values")
    pairs = Pairs(starts, items, values, width)
    if not (
        (starts.dtype, starts.shape, items.dtype, items.ndim)
        == (np.int64, (users + 1,), np.int32, 1)
        and (starts[0], starts[-1]) == (0, len(items))
        and np.all(starts[1:] >= starts[:-1])
        and np.all((items >= 0) & (items < width))
        and np.all(np.diff(pair_keys(pairs.users(), items)) > 0)
    ):
        raise ValueError(f"its {name} pairs do not fit its ids")
    if values is not None and not (
        values.shape == items.shape
        and values.dtype in (np.float32, np.float64)
        and np.isfinite(values).all()
    ):
        raise ValueError(f"the values of its {name} pairs are not one finite number each")
    return pairs
