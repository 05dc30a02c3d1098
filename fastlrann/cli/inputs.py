"""Read what the commands are given, and say on stderr what was understood."""

import re
from argparse import Namespace
from functools import reduce
from operator import or_
from pathlib import Path

import numpy as np

import fastlrann as fl
from fastlrann.cli.arguments import OWN_MEAN, READ_OPTIONS
from fastlrann.cli.messages import say
from fastlrann.data.id_columns import ZERO_DECIMALS
from fastlrann.data.ids import Ids
from fastlrann.io.files import PathLike

type Rule = float | str | None  # a threshold, OWN_MEAN, or None for every value above 0


def read_data(arguments: Namespace, path: PathLike) -> fl.Interactions:
    options = {name: getattr(arguments, name) for name in READ_OPTIONS}
    if arguments.event_weights:  # each word of the option gave a dict
        options["event_weights"] = reduce(or_, arguments.event_weights)
    return fl.read(path, **options)


def read_for(model: fl.Model, arguments: Namespace) -> tuple[fl.Interactions, Rule]:
    """The file's events with ids of the model's types, and what counts as a positive among them."""
    arguments.ids = arguments.ids or (model.seen.users.kind, model.seen.items.kind)
    describe(data := read_data(arguments, arguments.file))
    return data, chosen_rule(arguments, model.state.settings.get("liked", usual_rule(data)))


def describe(data: fl.Interactions) -> None:
    sizes = f"{len(data):,} interactions of {data.shape[0]:,} users and {data.shape[1]:,} items"
    say(
        f"Read {sizes}"
        + f", merged from {len(data.events):,} rows" * (len(data.events) > len(data))
    )
    say("Columns: " + ", ".join(
        f"{role} = {name!r}" if isinstance(name, str) else f"{role} = position {name}"
        for role, name in data.columns.items()
    ))  # fmt: skip
    report_skipped(data)


def report_skipped(data: fl.Interactions) -> None:
    for reason, count in data.skipped.items():
        say(f"Left out {count:,} {'row' if count == 1 else 'rows'} with {reason}")


def usual_rule(data: fl.Interactions) -> str | None:
    return OWN_MEAN if data.kind == "rating" else None


def chosen_rule(arguments: Namespace, default: Rule) -> Rule:
    if arguments.all:
        return None
    return default if arguments.liked is None else arguments.liked


def threshold_of(rule: Rule) -> float | None:
    return None if isinstance(rule, str) else rule


def positives(data: fl.Interactions, rule: Rule, model: fl.Model | None = None) -> fl.Interactions:
    kept = data if rule is None else data.liked(threshold_of(rule))
    if model is not None:
        kept = model.seen.match(kept)
    if rule is None:
        counted = "every value above 0" if "value" in data.columns else "every pair"
    else:
        bar = "each user's mean" if rule == OWN_MEAN else f"{rule:g}"
        counted = f"the liked ones, at or above {bar}; --all keeps all"
    say(f"Positives: {np.count_nonzero(kept.values > 0):,} of {len(data):,} ({counted})")
    return kept


def typed_ids(words: list[str] | None, ids: Ids) -> list[str] | list[int] | None:
    """Ids from the command line, in the model's type."""
    if words is None or ids.kind == "text":
        return words
    words = [re.sub(f"({ZERO_DECIMALS})$", "", word) for word in words]
    for word in words:
        if not word.removeprefix("-").isdecimal():
            raise ValueError(
                f"unknown {ids.side} id {word!r}: the model's {ids.side} ids are integers"
            )
    return [int(word) for word in words]


def typed_basket(words: list[str], ids: Ids) -> list[str] | list[int]:
    """As `typed_ids`, but a word that can be no id is only an unknown item."""
    possible = [
        w
        for w in words
        if ids.kind == "text" or re.fullmatch(rf"-?\d{{1,18}}({ZERO_DECIMALS})?", w)
    ]
    basket = typed_ids(possible, ids) or []
    if unknown := len(words) - len(ids.known_rows(basket)):
        say(f"Ignoring {unknown:,} of the basket's {len(words):,} items, which the model lacks")
    return basket


def check_output(out: str | None, *inputs: str) -> None:
    """Before the work, so that none is wasted and no input is overwritten."""
    if out is None:
        return
    target = Path(out).expanduser()
    if target.is_dir() or not target.parent.is_dir():
        raise ValueError(f"--out must name a file in a folder that exists, not {out}")
    for source in (Path(path).expanduser() for path in inputs):
        files = source.rglob("*") if source.is_dir() else [source]
        if target.exists() and any(file.exists() and target.samefile(file) for file in files):
            raise ValueError(f"--out {out} would overwrite the input")
