"""`fastlrann fit` and `fastlrann fold-in`."""

import re
from argparse import Namespace
from pathlib import Path

import numpy as np

import fastlrann as fl
from fastlrann.cli.arguments import MODEL_OPTIONS
from fastlrann.cli.inputs import (
    ABOVE_ZERO,
    check_output,
    chosen_rule,
    describe,
    listed_ids,
    read_data,
    read_for,
    read_rules,
    report_positives,
    with_rules_of,
)
from fastlrann.cli.messages import comparison_text, say
from fastlrann.data.values import NUMBER
from fastlrann.evaluation.validation import telling_times
from fastlrann.io.writing import TABLE_SUFFIXES
from fastlrann.models.kinds import KINDS
from fastlrann.selection.splits import in_form
from fastlrann.training.recipe import BCE_NEGATIVES


def fit(arguments: Namespace) -> None:
    _check_model_path(
        arguments.out, arguments.file, arguments.items, arguments.users, arguments.rules
    )
    given = vars(arguments)
    options = {name: given[name] for name in MODEL_OPTIONS if given[name] is not None}
    name = arguments.model or _kind_with(options)
    kind = KINDS[name]
    stray = [option for option in options if option not in kind.settings.names()]
    examples = kind.settings(**{n: v for n, v in options.items() if n not in stray}).learns_from
    if stray := stray + ["liked"] * (examples == "values" and arguments.liked is not None):
        raise ValueError(f"--{stray[0].replace('_', '-')} does not apply to --model {name}")
    shared = {
        n: given[n]
        for n in ("seed", "threads", "exclude_seen", "items", "users")
        if given[n] is not None
    }
    if arguments.users and not kind.takes("users"):
        raise ValueError(f"--users does not apply to --model {name}")
    options |= kind.taken(**shared)
    if examples == "labels":
        options.setdefault("negatives", BCE_NEGATIVES)  # so that positives alone will do
    if arguments.rules:
        read_rules(arguments.rules)  # before the work
    data = read_data(arguments, arguments.file)
    describe(data)
    rule = chosen_rule(arguments, ...)
    if name == "auto" and rule is None and data.kind == "rating":
        rule = ABOVE_ZERO
    if examples == "values":
        say(f"Fitting all {len(data):,} values")
    else:
        report_positives(in_form(data, examples, rule))
    notes = {} if arguments.exclude_seen is None else {"exclude_seen": False}

    def fitted(part: fl.Interactions) -> fl.Model:
        model = kind.fit(in_form(part, examples, rule), **options).with_notes(**notes)
        return with_rules_of(model, arguments.rules)

    if arguments.holdout is not None:
        ordered = name == "sequence" or options.get("task") == "next"
        train, test = _held_out(data, arguments.holdout, arguments.seed or 0, ordered)
        train = train.filter()
        print(comparison_text(fitted(train), test), flush=True)
        say("Fitting again on all the data")
    model = fitted(data)
    if isinstance(model, fl.Blend):
        say(_parts_text(model))
    model.save(arguments.out)
    say(f"Saved {model!r} to {arguments.out}")


def fold_in(arguments: Namespace) -> None:
    if not ((news := arguments.file or arguments.items or arguments.users) or arguments.rules):
        raise ValueError("fold-in needs a file of events, --items, --users or --rules")
    _check_model_path(
        arguments.out, arguments.file, arguments.items, arguments.users, arguments.rules
    )
    model, data = fl.load(arguments.model), None
    if arguments.file is not None:
        data = read_for(model, arguments)
        if model.seen.form != "values":
            report_positives(data, model)
    tables = {"items": arguments.items, "users": arguments.users}
    later = model.fold_in(data, **tables, threads=arguments.threads) if news else model
    later = with_rules_of(later, arguments.rules)
    users, items = np.subtract(later.seen.shape, model.seen.shape)
    later.save(arguments.out)
    say(f"Saved {later!r} to {arguments.out}, with {users:,} new users and {items:,} new items")


def forget(arguments: Namespace) -> None:
    if not (arguments.users or arguments.items):
        raise ValueError("forget needs --users, or --items, or both")
    _check_model_path(arguments.out)
    seen = (model := fl.load(arguments.model)).seen
    users, items = listed_ids(arguments.users, seen.users), listed_ids(arguments.items, seen.items)
    (later := model.forget(users or (), items or ())).save(arguments.out)
    say(f"Saved {later!r} to {arguments.out}")


def _check_model_path(out: str, *inputs: str | None) -> None:
    check_output(out, *filter(None, inputs))
    if (suffix := Path(out).suffix).lower() in TABLE_SUFFIXES:
        raise ValueError(f"a model is not a {suffix} file; give --out a name such as shop.model")


def _kind_with(options: dict[str, object]) -> str:
    """The blend, unless these are the settings of another kind."""
    for name in ("auto", *KINDS):
        if options.keys() <= set(KINDS[name].settings.names()):
            if name != "auto":
                say(f"Fitting --model {name}, the first kind that has these settings")
            return name
    return "auto"


def _held_out(
    data: fl.Interactions, holdout: str, seed: int, ordered: bool
) -> tuple[fl.Interactions, fl.Interactions]:
    """A number below 1 is a share, and anything else is the time at which the test data begins."""
    if NUMBER.fullmatch(holdout) and float(holdout) < 1:
        by_time = telling_times(data) is not None
        by = "time" if by_time else "last" if ordered else "random"
        train, test = data.split(float(holdout), by=by, seed=seed)
        which = "a random" if by == "random" else "the latest"
    else:
        try:
            train, test = data.split(at=holdout)
        except ValueError as error:
            cause = re.sub(r"\bat(= ?| (?=must))", "--holdout ", str(error))
            raise ValueError(f"{cause}. A share must be below 1") from None
        which = "the latest"
    say(f"Holding out {which} {len(test.events):,} of {len(data.events):,} rows")
    return train, test


def _parts_text(model: fl.Blend) -> str:
    settings = model.state.settings
    if settings["validation"] is None:
        return "The data is too small to validate on, so the signals have their usual weights"
    table = model.parts.to_string(index=False, float_format="{:.3f}".format)
    how = "the latest events" if settings["validation"] == "time" else "random pairs"
    figure = settings["validation_ndcg"]
    return f"Validated on {how}, where the blend's NDCG@10 is {figure:.3f}:\n{table}"
