"""The commands that ask a saved model. Results go to stdout or a file, and all else to stderr."""

import sys
from argparse import Namespace
from typing import TypedDict

import pandas as pd

import fastlrann as fl
from fastlrann.cli.inputs import (
    check_output,
    listed_ids,
    read_for,
    report_positives,
    typed_basket,
    typed_ids,
    with_rules_of,
)
from fastlrann.cli.messages import comparison_text, say
from fastlrann.data.seen import ExcludeSeen
from fastlrann.io.writing import write_csv, write_table, writer_for


class _ListOptions(TypedDict):
    k: int
    candidates: list[str] | list[int] | None
    exclude: list[str] | list[int] | None
    unknown_items: str
    threads: int | None


class _Rules(TypedDict):
    max_per: dict[str, int]
    novelty: float
    exclude_seen: ExcludeSeen | None


def recommend(arguments: Namespace) -> None:
    model = _model(arguments)
    options, rules = _list_options(arguments, model), _rules(arguments)
    if arguments.session and len(arguments.users or ()) != 1:
        raise ValueError("--session needs one --user; for a visitor, use --basket")
    if arguments.basket is None:
        users = listed_ids(arguments.users, model.seen.users)
        session = arguments.session and typed_basket(arguments.session, model.seen.items)
        frame = model.recommend(
            users,
            session=session,
            offset=arguments.offset,
            unknown=arguments.unknown,
            **options,
            **rules,
        ).to_frame(arguments.columns)
    else:
        basket = typed_basket(arguments.basket, model.seen.items)
        frame = model.recommend_for(basket, offset=arguments.offset, **options, **rules).to_frame(
            arguments.columns
        )
    _deliver(frame, arguments.out)


def similar(arguments: Namespace) -> None:
    model = _model(arguments)
    items = listed_ids(arguments.items, model.seen.items)
    top = model.similar_items(items, **_list_options(arguments, model))
    _deliver(top.to_frame(arguments.columns), arguments.out)


def explain(arguments: Namespace) -> None:
    model = _model(arguments)
    [user] = typed_ids([arguments.user], model.seen.users) or []
    [item] = typed_ids([arguments.item], model.seen.items) or []
    _deliver(model.explain(user, item), arguments.out)


def info(arguments: Namespace) -> None:
    model = fl.load(arguments.model)
    print(repr(model)[1:-1])
    for table in model.summary():
        print(f"\n{table.to_string(index=False)}")


def evaluate(arguments: Namespace) -> None:
    model = _model(arguments, arguments.file)
    data = read_for(model, arguments)
    if arguments.metrics != ["rmse"]:
        report_positives(data, model)
    options = {"metrics": arguments.metrics, "threads": arguments.threads, **_rules(arguments)}
    if arguments.metrics != ["rmse"] and len(model.seen.positives):
        say(comparison_text(model, data, arguments.k, arguments.task, arguments.exclude_seen))
    figures = fl.evaluate(model, data, arguments.k, task=arguments.task or model.task, **options)
    _deliver(
        pd.DataFrame({"metric": list(figures), "value": list(figures.values())}), arguments.out
    )


def _model(arguments: Namespace, *other_inputs: str) -> fl.Model:
    """Open the model, once it is clear that the result can be written."""
    check_output(arguments.out, arguments.model, *other_inputs)
    writer_for(arguments.out or "")
    return with_rules_of(fl.load(arguments.model), getattr(arguments, "rules", None))


def _list_options(arguments: Namespace, model: fl.Model) -> _ListOptions:
    exclude = listed_ids(arguments.exclude, model.seen.items)
    if exclude and not model.seen.items.known_rows(exclude):
        say(f"warning: --exclude leaves nothing out, since the model has no item {exclude[0]!r}")
    return {
        "k": arguments.k,
        "candidates": listed_ids(arguments.candidates, model.seen.items),
        "exclude": exclude,
        "unknown_items": arguments.unknown_items,
        "threads": arguments.threads,
    }


def _rules(arguments: Namespace) -> _Rules:
    return {
        "max_per": dict(arguments.max_per),
        "novelty": arguments.novelty,
        "exclude_seen": arguments.exclude_seen,
    }


def _deliver(frame: pd.DataFrame, out: str | None) -> None:
    if out is None:
        write_csv(frame, sys.stdout)
        return
    write_table(frame, out)
    say(f"Wrote {len(frame):,} rows to {out}")
