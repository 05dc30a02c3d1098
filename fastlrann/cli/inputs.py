"""Read what the commands are given, and say on stderr what was understood."""

import os
import re
import tomllib
from argparse import Namespace
from dataclasses import replace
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
from fastlrann.data.item_columns import names_ids
from fastlrann.data.meaning import Liked
from fastlrann.io.content import as_utf8, content_of
from fastlrann.io.files import PathLike
from fastlrann.io.frame_files import naming
from fastlrann.io.item_tables import item_table
from fastlrann.ranking.rules import Policy
from fastlrann.runtime.checks import one_of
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


def listed_ids(words: list[str] | None, ids: Ids) -> list[str] | list[int] | None:
    """As `typed_ids`, but a word that is no known id may name a file of ids."""
    if words is None:
        return None
    found = []
    for word in words:
        is_id = word.isdecimal() or (ids.kind == "text" and ids.known_rows([word]))
        found += _ids_in(Path(word), ids) if not is_id and os.path.isfile(word) else [word]
    return typed_ids(found, ids)


def _ids_in(path: Path, ids: Ids) -> list[str]:
    """The file has an id on each line, or is a table with a column of them."""
    if path.suffix.lower() in ("", ".txt", ".csv"):
        lines = [line.strip() for line in str(as_utf8(content_of(path)), "utf-8-sig").splitlines()]
        if not re.search('[,;\t"]', "".join(lines := list(filter(None, lines)))):
            return lines[bool(lines) and names_ids(ids.side, lines[0]) and lines[0][-1].isalpha() :]
    table = item_table(path, ids, all_new=True)
    return [] if table is None else [str(each) for each in table.ids.values.tolist()]


def read_rules(path: str) -> Policy:
    with naming(Path(path), "rules"):
        rules = tomllib.loads(Path(path).expanduser().read_text("utf-8-sig"))
        for key in rules:
            one_of("each key", key, list(vars(Policy())))
        block = np.atleast_1d(np.array(rules.pop("block", []), object))
        return Policy.of(**rules, block=[str(each) for each in block])


def with_rules_of(model: fl.Model, path: str | None) -> fl.Model:
    """The model with the rules of a TOML file, and no others."""
    if path is None:
        return model
    rules = read_rules(path)
    block = typed_ids([str(each) for each in rules.block], model.seen.items)
    return model.with_rules(**vars(replace(rules, block=[*(block or ())])))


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
