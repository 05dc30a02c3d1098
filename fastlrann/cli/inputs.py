"""Read what the commands are given, and say on stderr what was understood."""

import re
from argparse import Namespace
from functools import reduce
from operator import or_
from pathlib import Path
from types import EllipsisType

import numpy as np

import fastlrann as fl
from fastlrann.cli.arguments import READ_OPTIONS
from fastlrann.cli.messages import say
from fastlrann.data.batches import conformed
from fastlrann.data.id_columns import ZERO_DECIMALS
from fastlrann.data.ids import Ids
from fastlrann.data.meaning import Liked
from fastlrann.io.files import PathLike
from fastlrann.selection.splits import in_form

ABOVE_ZERO = 1e-30  # the threshold that keeps every rating, even for a blend


def read_data(
    arguments: Namespace, path: PathLike, model: fl.Model | None = None
) -> fl.Interactions:
    """A file for a `model` is read as its own data was, unless the arguments say otherwise."""
    options = {name: getattr(arguments, name) for name in READ_OPTIONS}
    if arguments.event_weights:  # each word of the option gave a dict
        options["event_weights"] = reduce(or_, arguments.event_weights)
    return fl.read(path, **options, like=model)


def read_for(model: fl.Model, arguments: Namespace) -> fl.Interactions:
    """The file's events, which the model judges by its rule unless the arguments have one."""
    describe(data := read_data(arguments, arguments.file, model))
    if (rule := chosen_rule(arguments, ...)) is not ...:
        data = in_form(data, "positives", ABOVE_ZERO if rule is None else rule)
    return data


def describe(data: fl.Interactions) -> None:
    sizes = f"{len(data):,} interactions of {data.shape[0]:,} users and {data.shape[1]:,} items"
    say(
        f"Read {sizes}"
        + f", merged from {len(data.events):,} rows" * (len(data.events) > len(data))
    )
    say(data.columns_in_words())
    report_skipped(data)


def report_skipped(data: fl.Interactions) -> None:
    for reason, count in data.skipped.items():
        say(f"Left out {count:,} {'row' if count == 1 else 'rows'} with {reason}")


def chosen_rule(arguments: Namespace, default: Liked | EllipsisType) -> Liked | EllipsisType:
    return None if arguments.all else default if arguments.liked is None else arguments.liked


def report_positives(data: fl.Interactions, model: fl.Model | None = None) -> None:
    values = data.unjudged if model is None else conformed(data, model.seen)
    rule = values.meaning.rule_in_words() + "; --all keeps all" * (values.meaning.liked is not None)
    if values.meaning.liked == ABOVE_ZERO:
        rule = "every value above 0"
    say(f"Positives: {np.count_nonzero(values.verdicts):,} of {len(values):,} ({rule})")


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
