"""What each subcommand does. Results go to stdout or a file, and all else to stderr."""

import sys
from argparse import Namespace
from functools import partial

import pandas as pd

import fastlrann as fl
from fastlrann.cli.fitting import fit
from fastlrann.cli.inputs import (
    check_output,
    chosen_rule,
    describe,
    positives,
    read_data,
    report_skipped,
    say,
    typed_ids,
    usual_rule,
)
from fastlrann.grid.config import load_grid
from fastlrann.grid.report import terminal_text
from fastlrann.grid.runner import complete, load_data
from fastlrann.io.writing import write_csv, write_table, writer_for


def recommend(arguments: Namespace) -> None:
    check_output(arguments.out, arguments.model)
    writer_for(arguments.out or "")
    model = fl.load(arguments.model)
    top = model.recommend(
        typed_ids(arguments.users, model.seen.users),
        arguments.k,
        candidates=typed_ids(arguments.candidates, model.seen.items),
        exclude=typed_ids(arguments.exclude, model.seen.items),
        exclude_seen=arguments.exclude_seen,
        unknown=arguments.unknown,
        threads=arguments.threads,
    )
    _deliver(top.to_frame(), arguments.out)


def evaluate(arguments: Namespace) -> None:
    check_output(arguments.out, arguments.model, arguments.file)
    writer_for(arguments.out or "")
    model = fl.load(arguments.model)
    kinds = model.seen.users.kind, model.seen.items.kind
    arguments.ids = arguments.ids or kinds
    data = read_data(arguments, arguments.file)
    describe(data)
    rule = chosen_rule(arguments, model.state.settings.get("liked", usual_rule(data)))
    options = {"exclude_seen": arguments.exclude_seen, "threads": arguments.threads}
    ranking = arguments.metrics and [name for name in arguments.metrics if name != "rmse"]
    figures: dict[str, float] = {}
    if ranking != []:
        figures |= fl.evaluate(
            model, positives(data, rule, model), arguments.k, metrics=ranking, **options
        )
    if ranking != arguments.metrics:  # the error is of all values, liked or not
        figures |= fl.evaluate(model, data, metrics="rmse", **options)
    _deliver(
        pd.DataFrame({"metric": list(figures), "value": list(figures.values())}), arguments.out
    )


def grid(arguments: Namespace) -> None:
    plan = load_grid(arguments.preset, arguments.config, arguments.protocol)
    data = load_data(arguments.data, partial(read_data, arguments))
    report_skipped(data)
    findings, folder = complete(
        plan, data, arguments.out, arguments.jobs, arguments.scheduler, None
    )
    print(terminal_text(findings))
    print(f"\nWrote results.csv, summary.csv and report.html to {folder}")


COMMANDS = {"fit": fit, "recommend": recommend, "evaluate": evaluate, "grid": grid}


def _deliver(frame: pd.DataFrame, out: str | None) -> None:
    if out is None:
        write_csv(frame, sys.stdout)
        return
    write_table(frame, out)
    say(f"Wrote {len(frame):,} rows to {out}")
