"""The model file: an uncompressed NumPy archive with a JSON header. See docs/formats.md."""

import json
from dataclasses import asdict, replace

import numpy as np

from fastlrann.data.ids import Ids
from fastlrann.data.item_table import ItemTable
from fastlrann.data.liking import Scale
from fastlrann.data.meaning import Meaning
from fastlrann.data.records import COLUMNS, Records
from fastlrann.data.seen import FORMS, Seen
from fastlrann.data.trails import Trails
from fastlrann.io.archive import read_archive, write_archive
from fastlrann.io.files import PathLike
from fastlrann.io.packing import check_packed, packed, unpacked
from fastlrann.models.arrays import Arrays, pair_arrays, stored_pairs, stored_rows
from fastlrann.runtime.checks import one_of
from fastlrann.runtime.errors import NewerFormatError
from fastlrann.training.settings import State, StoredSettings

FORMAT, VERSION = "fastlrann model", 2
_SCALE = ("scale.sums", "scale.squares", "scale.counts")


def write_model(path: PathLike, kind: str, state: State) -> None:
    seen, usual = state.seen, asdict(Meaning())
    header = {"format": FORMAT, "version": VERSION, "kind": kind, "form": seen.form}
    header["meaning"] = {n: v for n, v in asdict(seen.meaning).items() if v != usual[n]}
    header |= {"settings": state.settings, "history": state.history}
    members = {f"model.{name}": array for name, array in state.arrays.items()}
    for table, ids, name in (
        (state.table, seen.items, "table"),
        (state.user_table, seen.users, "user_table"),
    ):
        if table is not None:
            members[f"{name}.{ids.side}s"] = ids.find(table.ids.values)
            members[f"{name}.cells"] = table.to_array()
    for ids in (seen.users, seen.items):
        if ids.kind == "text":
            header[f"{ids.side}_ids"] = ids.values.tolist()
        else:
            members[f"{ids.side}_ids"] = ids.values
    members |= pair_arrays("trained", seen.trained) | pair_arrays("dropped", seen.dropped)
    if seen.newcomers is not None:
        members["newcomers"] = seen.newcomers
    columns = dict(zip(_SCALE, seen.scale.columns, strict=True)) if seen.scale else {}
    if seen.recall is not None:
        whole, more = _records_beyond_the_pairs(seen)
        members, columns = members | whole, columns | more
    if seen.trails is not None:
        members |= {"trails.starts": seen.trails.starts, "trails.items": seen.trails.items}
        columns |= {} if seen.trails.times is None else {"trails.times": seen.trails.times}
    header["packed"] = rules = {}
    for name, column in columns.items():
        members[name], rules[name] = packed(column)
    header["members"] = sorted(members)
    write_archive(path, {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)} | members)


def _records_beyond_the_pairs(seen: Seen) -> tuple[Arrays, Arrays]:
    """What the trained and the dropped pairs do not imply: arrays, and columns to pack."""
    records, others = seen.records, seen.nothing
    if len(records.pairs) > len(seen.trained) + len(seen.dropped):
        others = records.pairs.without(seen.trained).without(seen.dropped)
    implied = Records.implied(seen.trained, seen.dropped, others, seen.meaning)
    arrays = pair_arrays("others", others) if len(others) else {}
    arrays |= {"records.marks": records.marks} if len(records.marks) else {}
    return arrays, {
        f"records.{name}": getattr(records, name)
        for name in COLUMNS
        if not np.array_equal(getattr(records, name), getattr(implied, name))
    }


def read_model(path: PathLike, mmap: bool = False) -> tuple[StoredSettings, Arrays]:
    """The header and the arrays, of any version that we know."""
    members = read_archive(path, mmap)
    header = json.loads(members.pop("header").tobytes())
    if header["format"] != FORMAT or header["version"] < 1:
        raise ValueError("it has another program's header")
    if header["version"] > VERSION:
        raise NewerFormatError(f"format version {header['version']}, newer than our {VERSION}")
    if header["members"] != sorted(members):
        raise ValueError("its arrays are not those that its header lists")
    return header, members


def stored_state(header: StoredSettings, members: Arrays) -> State:
    """The state of a file of this version, with its ids and its history checked."""
    users, items = (
        Ids.checked((header | members)[f"{side}_ids"], side) for side in ("user", "item")
    )
    shape, meaning, rules = (len(users), len(items)), Meaning(**header["meaning"]), header["packed"]
    trained, dropped = (stored_pairs(members, name, shape) for name in ("trained", "dropped"))
    others = stored_pairs(members, "others", shape) if "others.items" in members else None
    size = len(trained) + len(dropped) + len(others or ())
    sizes = dict.fromkeys(_SCALE, len(users))
    sizes["trails.times"] = len(members.get("trails.items", ()))
    for name, rule in rules.items():
        check_packed(name, members[name], rule, sizes.get(name, size))
    scale = None
    if _SCALE[0] in rules:
        sums, squares, counts = (unpacked(members[name], rules[name]) for name in _SCALE)
        if counts.min() < 0:
            raise ValueError("its totals of ratings do not fit its users")
        scale = Scale(sums, squares, counts.astype(np.int64))
    newcomers = members.get("newcomers")
    if newcomers is not None and (newcomers.dtype, newcomers.shape) != (bool, (len(items),)):
        raise ValueError("its marks of folded-in items do not fit its items")

    def recall() -> Records:
        records = Records.implied(trained, dropped, others or seen.nothing, meaning)
        if len(records.pairs) != size:
            raise ValueError("the model's file is damaged: it has a pair twice")
        types = zip(COLUMNS, (None, np.int32, bool, float), strict=True)
        columns = {
            name: unpacked(members[key], rules[key], dtype)
            for name, dtype in types
            if (key := f"records.{name}") in rules
        }
        marks = members.get("records.marks", records.marks).astype(np.uint32).ravel()
        return replace(records, **columns, marks=marks)  # type: ignore[arg-type]

    form = one_of("form", header["form"], FORMS)
    has_records = others or any(name.startswith("records.") for name in members)
    seen = Seen(
        users, items, trained, dropped, meaning.check(), form, scale, newcomers,
        recall if has_records else None, _trails(members, rules, shape),
    )  # fmt: skip
    arrays = {n.removeprefix("model."): a for n, a in members.items() if n.startswith("model.")}
    history = [dict(record) for record in header["history"]]
    tables = _table(members, items, "table"), _table(members, users, "user_table")
    return State(seen, arrays, dict(header["settings"]), history, *tables)


def _trails(members: Arrays, rules: StoredSettings, shape: tuple[int, int]) -> Trails | None:
    if "trails.items" not in members:
        return None
    starts, items = stored_rows(members, "trails", shape)
    rule = rules.get("trails.times")
    times = None if rule is None else unpacked(members["trails.times"], rule, float)
    return Trails(starts, items, times)


def _table(members: Arrays, ids: Ids, name: str) -> ItemTable | None:
    if (rows := members.get(f"{name}.{ids.side}s")) is None:
        return None
    if rows.dtype != np.int32 or rows.min(initial=0) < 0:
        raise ValueError(f"its {ids.side} table does not fit its ids")
    return ItemTable.from_arrays(Ids.checked(ids.values[rows], ids.side), members[f"{name}.cells"])
