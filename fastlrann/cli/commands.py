"""What each subcommand does. Results go to stdout or a file, and all else to stderr."""

import re
import sys
from argparse import Namespace
from functools import partial, reduce
from operator import or_
from pathlib import Path

import numpy as np
import pandas as pd

import fastlrann as fl
from fastlrann.cli.arguments import MODEL_OPTIONS, OWN_MEAN, READ_OPTIONS
from fastlrann.data.id_columns import ZERO_DECIMALS
from fastlrann.data.ids import Ids
from fastlrann.grid.config import load_grid
from fastlrann.grid.report import terminal_text
from fastlrann.grid.runner import complete, load_data
from fastlrann.io.files import PathLike
from fastlrann.io.writing import TABLE_SUFFIXES, write_csv, write_table, writer_for
from fastlrann.models.kinds import KINDS
from fastlrann.training.recipe import BCE_NEGATIVES

Rule = float | str | None  # a threshold, OWN_MEAN, or None for every value above 0


def say(message: str) -> None:
    print(message, file=sys.stderr)


def fit(arguments: Namespace) -> None:
    _check_output(arguments.out, arguments.file)
    if (suffix := Path(arguments.out).suffix).lower() in TABLE_SUFFIXES:
        raise ValueError(f"a model is not a {suffix} file; give --out a name such as shop.model")
    kind, given = KINDS[arguments.model], vars(arguments)
    options = {name: given[name] for name in MODEL_OPTIONS if given[name] is not None}
    stray = [name for name in options if name not in kind.settings.names()]
    examples = kind.settings(**{n: v for n, v in options.items() if n not in stray}).learns_from
    if stray := stray + ["liked"] * (examples == "values" and arguments.liked is not None):
        raise ValueError(
            f"--{stray[0].replace('_', '-')} does not apply to --model {arguments.model}"
        )
    options |= {n: given[n] for n in ("seed", "threads") if given[n] is not None and kind.takes(n)}
    data = _read(arguments, arguments.file)
    _describe(data)
    rule = _rule(arguments, _usual_rule(data))

    if examples == "values":
        say(f"Fitting all {len(data):,} values")
        training = data
    else:
        training = _positives(data, rule)
    if examples == "labels":
        options.setdefault("negatives", BCE_NEGATIVES)  # so that positives alone will do
        if len(training) < len(data):
            training = data.binarize(_threshold(rule))
    model = kind.fit(training, **options)
    model.with_notes(liked=rule).save(arguments.out)  # so that `evaluate` counts positives alike
    say(f"Saved {model!r} to {arguments.out}")


def recommend(arguments: Namespace) -> None:
    _check_output(arguments.out, arguments.model)
    writer_for(arguments.out or "")
    model = fl.load(arguments.model)
    top = model.recommend(
        _typed(arguments.users, model.seen.users),
        arguments.k,
        candidates=_typed(arguments.candidates, model.seen.items),
        exclude=_typed(arguments.exclude, model.seen.items),
        exclude_seen=not arguments.include_seen,
        unknown=arguments.unknown,
        threads=arguments.threads,
    )
    _deliver(top.to_frame(), arguments.out)


def evaluate(arguments: Namespace) -> None:
    _check_output(arguments.out, arguments.model, arguments.file)
    writer_for(arguments.out or "")
    model = fl.load(arguments.model)
    kinds = model.seen.users.kind, model.seen.items.kind
    arguments.ids = arguments.ids or kinds
    data = _read(arguments, arguments.file)
    _describe(data)
    rule = _rule(arguments, model.state.settings.get("liked", _usual_rule(data)))
    options = {"exclude_seen": not arguments.include_seen, "threads": arguments.threads}
    ranking = arguments.metrics and [name for name in arguments.metrics if name != "rmse"]
    figures: dict[str, float] = {}
    if ranking != []:
        figures |= fl.evaluate(
            model, _positives(data, rule, model), arguments.k, metrics=ranking, **options
        )
    if ranking != arguments.metrics:  # the error is of all values, liked or not
        figures |= fl.evaluate(model, data, metrics="rmse", **options)
    _deliver(
        pd.DataFrame({"metric": list(figures), "value": list(figures.values())}), arguments.out
    )


def grid(arguments: Namespace) -> None:
    plan = load_grid(arguments.preset, arguments.config, arguments.protocol)
    data = load_data(arguments.data, partial(_read, arguments))
    _report_skipped(data)
    findings, folder = complete(
        plan, data, arguments.out, arguments.jobs, arguments.scheduler, None
    )
    print(terminal_text(findings))
    print(f"\nWrote results.csv, summary.csv and report.html to {folder}")


COMMANDS = {"fit": fit, "recommend": recommend, "evaluate": evaluate, "grid": grid}


def _read(arguments: Namespace, path: PathLike) -> fl.Interactions:
    options = {name: getattr(arguments, name) for name in READ_OPTIONS}
    if arguments.event_weights:  # each word of the option gave a dict
        options["event_weights"] = reduce(or_, arguments.event_weights)
    return fl.read(path, **options)


def _describe(data: fl.Interactions) -> None:
    sizes = f"{len(data):,} interactions of {data.shape[0]:,} users and {data.shape[1]:,} items"
    say(
        f"Read {sizes}"
        + f", merged from {len(data.events):,} rows" * (len(data.events) > len(data))
    )
    say("Columns: " + ", ".join(
        f"{role} = {name!r}" if isinstance(name, str) else f"{role} = position {name}"
        for role, name in data.columns.items()
    ))  # fmt: skip
    _report_skipped(data)


def _report_skipped(data: fl.Interactions) -> None:
    for reason, count in data.skipped.items():
        say(f"Left out {count:,} {'row' if count == 1 else 'rows'} with {reason}")


def _usual_rule(data: fl.Interactions) -> str | None:
    return OWN_MEAN if data.kind == "rating" else None


def _rule(arguments: Namespace, default: Rule) -> Rule:
    if arguments.all:
        return None
    return default if arguments.liked is None else arguments.liked


def _threshold(rule: Rule) -> float | None:
    return None if isinstance(rule, str) else rule


def _positives(data: fl.Interactions, rule: Rule, model: fl.Model | None = None) -> fl.Interactions:
    kept = data if rule is None else data.liked(_threshold(rule))
    if model is not None:
        kept = model.seen.match(kept)
    if rule is None:
        counted = "every value above 0" if "value" in data.columns else "every pair"
    else:
        bar = "each user's mean" if rule == OWN_MEAN else f"{rule:g}"
        counted = f"the liked ones, at or above {bar}; --all keeps all"
    say(f"Positives: {np.count_nonzero(kept.values > 0):,} of {len(data):,} ({counted})")
    return kept


def _typed(words: list[str] | None, ids: Ids) -> list[str] | list[int] | None:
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


def _check_output(out: str | None, *inputs: str) -> None:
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


def _deliver(frame: pd.DataFrame, out: str | None) -> None:
    if out is None:
        write_csv(frame, sys.stdout)
        return
    write_table(frame, out)
    say(f"Wrote {len(frame):,} rows to {out}")
