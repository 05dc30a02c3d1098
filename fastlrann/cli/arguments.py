"""Each command's options and help, which the function of its name adds."""

import argparse
from dataclasses import fields
from functools import partial
from typing import TypedDict

from fastlrann.data.events import REPEATS
from fastlrann.data.meaning import KINDS as VALUE_KINDS
from fastlrann.data.meaning import OWN_MEAN
from fastlrann.data.names import ROLES
from fastlrann.evaluation.held_out import METRICS
from fastlrann.evaluation.next_events import TASKS
from fastlrann.io.text_file import LAYOUTS
from fastlrann.models.kinds import KINDS

READ_OPTIONS = (
    *(*ROLES, "event_weights", "kind", "repeats", "unrated", "ids", "layout", "sheet", "encoding"),
    *("sep", "header", "quotes", "decimal", "dayfirst"),
)
_IDS: _IdsOption = {"nargs": "+", "action": "extend", "metavar": "ID"}
MODEL_OPTIONS = {
    setting.name: setting.metadata
    for kind in KINDS.values()
    for setting in fields(kind.settings)
    if setting.metadata
}


class _IdsOption(TypedDict):
    nargs: str
    action: str
    metavar: str


def fit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="CSV, JSON Lines, Excel, Parquet and more")
    parser.add_argument("--out", metavar="MODEL", required=True, help="where to save the model")
    _tables_and_rules(parser)
    parser.add_argument(
        "--holdout", metavar="SHARE|DATE",
        help="first measure the model on the latest events, or without times on a random share",
    )  # fmt: skip
    _positives(parser, "the default for star ratings", "the default for anything else")
    group = parser.add_argument_group("the model (by default, settings follow the data)")
    group.add_argument(
        "--model", choices=KINDS,
        help="default: auto, a blend, or else the first kind that has the settings you give",
    )  # fmt: skip
    group.add_argument(
        "--include-seen", dest="exclude_seen", action="store_false", default=None,
        help="fit for lists that may repeat what a user has",
    )  # fmt: skip
    for name, setting in MODEL_OPTIONS.items():
        flags = [f"-{name}"] * (len(name) == 1) + [f"--{name.replace('_', '-')}"]
        if setting["parse"] is bool:
            group.add_argument(*flags, action="store_true", default=None, help=setting["help"])
        else:
            group.add_argument(*flags, type=setting["parse"], help=setting["help"])
    group.add_argument("--seed", type=int, help="default: 0")
    _threads(parser)
    _reading(parser)


def _model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file written by fit")


def info(parser: argparse.ArgumentParser) -> None:
    _model(parser)


def _item_table(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--items", metavar="FILE", help="a table with one row for each item")


def _tables_and_rules(parser: argparse.ArgumentParser) -> None:
    _item_table(parser)
    parser.add_argument("--users", metavar="FILE", help="a table with one row for each user")
    parser.add_argument("--rules", metavar="FILE.toml", help="rules to store with the model")


def _lists(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-k", "--k", type=int, default=10, help="length of the lists (default: 10)")
    parser.add_argument("--candidates", **_IDS, help="choose among these items, or those in a file")
    parser.add_argument("--exclude", **_IDS, help="never offer these items, or those in a file")
    parser.add_argument(
        "--unknown-items", choices=("error", "ignore"), default="error",
        help="what becomes of a candidate that the model lacks (default: error)",
    )  # fmt: skip
    parser.add_argument(
        "--columns",
        nargs="*",
        metavar="NAME",
        help="of the item table, to show (default: the title)",
    )
    _output(parser)
    _threads(parser)


def _rules(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--max-per", type=cap, nargs="+", action="extend", default=[], metavar="COLUMN=N",
        help="at most N items of a list may share a value of this column",
    )  # fmt: skip
    parser.add_argument("--novelty", type=float, default=0, help="favour rare items; 0.3 is mild")
    parser.add_argument("--rules", metavar="FILE.toml", help="in the place of the stored ones")


def cap(text: str) -> tuple[str, int]:
    column, _, most = text.rpartition("=")
    return column, int(most)


def similar(parser: argparse.ArgumentParser) -> None:
    _model(parser)
    parser.add_argument("--items", "--item", **_IDS, help="default: all")
    _lists(parser)


def forget(parser: argparse.ArgumentParser) -> None:
    _model(parser)
    parser.add_argument("--users", "--user", **_IDS, help="ids or a file of them")
    parser.add_argument("--items", "--item", **_IDS, help="ids or a file of them")
    parser.add_argument(
        "--out", metavar="MODEL", required=True, help="where to save; it may be the model itself"
    )


def serve(parser: argparse.ArgumentParser) -> None:
    _model(parser)
    parser.add_argument("--host", default="127.0.0.1", help="default: 127.0.0.1, this machine only")
    parser.add_argument("--port", type=int, default=8000, help="default: 8000")
    parser.add_argument("--workers", type=int, metavar="N", help="processes (default: one a core)")
    parser.add_argument(
        "--token", help="what requests must send as their bearer token; FASTLRANN_TOKEN is safer"
    )
    parser.add_argument(
        "--allow-host", nargs="+", action="extend", default=[], metavar="NAME",
        help="names by which clients reach the server",
    )  # fmt: skip


def explain(parser: argparse.ArgumentParser) -> None:
    _model(parser)
    parser.add_argument("--user", metavar="ID", required=True, help="who was offered the item")
    parser.add_argument("--item", metavar="ID", required=True, help="the item to explain")
    _output(parser)


def fold_in(parser: argparse.ArgumentParser) -> None:
    _model(parser)
    parser.add_argument(
        "file", metavar="FILE", nargs="?", help="events that the model has not seen"
    )
    parser.add_argument(
        "--out", metavar="MODEL", required=True, help="where to save; it may be the model itself"
    )
    _tables_and_rules(parser)
    _positives(parser, "by default, the rule that fit used applies", "whatever fit used")
    _threads(parser)
    _reading(parser)


def recommend(parser: argparse.ArgumentParser) -> None:
    _model(parser)
    who = parser.add_mutually_exclusive_group()
    who.add_argument("--users", "--user", **_IDS, help="ids or a file of them (default: all)")
    who.add_argument(
        "--basket", nargs="*", action="extend", metavar="ID", help="the items of a new visitor"
    )
    parser.add_argument("--offset", type=int, default=0, help="skip this many of the best items")
    parser.add_argument("--session", **_IDS, help="what the one user has just chosen, in order")
    _lists(parser)
    _seen(parser)
    _rules(parser)
    parser.add_argument(
        "--unknown",
        choices=("error", "popular"),
        default="error",
        help="what a new user gets (default: error)",
    )


def evaluate(parser: argparse.ArgumentParser) -> None:
    _model(parser)
    parser.add_argument(
        "file", metavar="FILE", help="interactions that the model was not trained on"
    )
    parser.add_argument("-k", "--k", type=int, default=10, help="length of the lists (default: 10)")
    parser.add_argument(
        "--metrics", nargs="+", choices=METRICS, metavar="NAME", help=", ".join(METRICS)
    )
    parser.add_argument(
        "--task", choices=TASKS,
        help="next asks for each event in turn (default: what the model was fitted for)",
    )  # fmt: skip
    _seen(parser)
    _rules(parser)
    _positives(parser, "by default, the rule that fit used applies", "whatever fit used")
    _output(parser)
    _threads(parser)
    _reading(parser)


def nmf(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="a row for each sample; empty cells are missing"
    )
    parser.add_argument("-p", "--p", type=rank, help="number of components (default: auto)")
    parser.add_argument("--constraints", metavar="FILE.toml", help="what you know of the factors")
    parser.add_argument("--out", metavar="DIR", help="default: the file's name, and then -nmf")
    parser.add_argument("--seed", type=int, default=0, help="default: 0")
    _threads(parser)


def rank(text: str) -> int | str:
    return text if text == "auto" else int(text)


def grid(parser: argparse.ArgumentParser) -> None:
    from fastlrann.grid.plugins import PRESETS, PROTOCOLS  # no other command loads the grid

    parser.add_argument(
        "--data", metavar="NAME|FILE", default="synthetic",
        help="a file, synthetic (the default), or a MovieLens name such as ml-latest-small",
    )  # fmt: skip
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--preset",
        choices=PRESETS,
        help="default: a comparison of all kinds, or quick for synthetic data",
    )
    source.add_argument("--config", metavar="FILE.toml", help="your own grid")
    parser.add_argument(
        "--protocol", choices=PROTOCOLS,
        help="default: validation, except for --preset paper. paper selects on test data",
    )  # fmt: skip
    parser.add_argument(
        "--out", metavar="DIR", help="results, and what to resume (default: under grid-results)"
    )
    _item_table(parser)
    parser.add_argument("--jobs", type=int, metavar="N", help="cores to use (default: all)")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    _reading(parser)


def _positives(parser: argparse.ArgumentParser, when_liked: str, when_all: str) -> None:
    group = parser.add_argument_group("what counts as a positive").add_mutually_exclusive_group()
    group.add_argument(
        "--liked", nargs="?", type=threshold, const=OWN_MEAN, metavar="THRESHOLD",
        help=f"values at or above THRESHOLD, or each user's mean ({when_liked})",
    )  # fmt: skip
    group.add_argument("--all", action="store_true", help=f"every value above 0 ({when_all})")


def threshold(text: str) -> float | str:
    return text if text == OWN_MEAN else float(text)


def event_weights(text: str) -> dict[str, float]:
    entries = (entry.rpartition("=") for entry in text.split(",") if entry)
    return {event: float(weight) for event, _, weight in entries}


def _seen(parser: argparse.ArgumentParser) -> None:
    add = partial(parser.add_mutually_exclusive_group().add_argument, dest="exclude_seen")
    add("--include-seen", action="store_false", default=None, help="rank training items too")
    add(
        "--exclude-seen", nargs="?", const=True, choices=["positives"],
        help="leave out the training data, or only its positives (default: as in the fit)",
    )  # fmt: skip


def _output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        metavar="FILE",
        help="a .csv, .tsv, .json, .jsonl, .parquet or .xlsx file (default: CSV on stdout)",
    )


def _threads(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--threads", type=int, metavar="N", help="default: all cores")


def _reading(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading the file (needed only where it is ambiguous)")
    for role in ROLES:
        group.add_argument(
            f"--{role}", metavar="COLUMN", help=f"the {role} column's name, or position from 0"
        )
    for role in ("user", "value", "time", "event", "session"):
        group.add_argument(
            f"--no-{role}",
            dest=role,
            action="store_const",
            const=False,
            help=f"use no {role} column",
        )
    group.add_argument(
        "--event-weights", type=event_weights, nargs="+", action="extend", metavar="TYPE=WEIGHT",
        help="what each type of event is worth, such as view=1 purchase=5",
    )  # fmt: skip
    group.add_argument("--kind", choices=VALUE_KINDS, help="what the values are")
    group.add_argument("--unrated", type=float, metavar="VALUE", help="the value for not rated")
    group.add_argument("--layout", choices=LAYOUTS, help="default: long, one event a row")
    group.add_argument("--sheet", help="a workbook's sheet, by name or position from 0")
    group.add_argument("--encoding", help="default: UTF-8, UTF-16 or Windows-1252")
    group.add_argument(
        "--ids", type=lambda text: text.split(",") if "," in text else text, metavar="TYPE",
        help="integer or text, or one for users and one for items: text,integer",
    )  # fmt: skip
    group.add_argument(
        "--repeats", choices=REPEATS, help="default: last for ratings, sum for counts"
    )
    group.add_argument("--sep", type=lambda text: text.replace("\\t", "\t"), help="the separator")
    group.add_argument("--decimal", metavar="MARK", help="the decimal mark: . or ,")
    switch = argparse.BooleanOptionalAction
    group.add_argument("--header", action=switch, help="whether the first row names the columns")
    group.add_argument("--quotes", action=switch, help="whether quotes enclose cells")
    group.add_argument("--dayfirst", action=switch, help="whether 01/02/2024 is in February")
