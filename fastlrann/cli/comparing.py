"""`fastlrann grid`."""

from argparse import Namespace
from functools import partial

from fastlrann.cli.inputs import read_data, report_skipped
from fastlrann.grid.report import terminal_text
from fastlrann.grid.runner import chosen_grid, complete, load_data
from fastlrann.runtime.extras import has_extra


def grid(arguments: Namespace) -> None:
    plan = chosen_grid(
        arguments.data, arguments.preset, arguments.config, arguments.protocol, arguments.out
    )
    data = load_data(arguments.data, partial(read_data, arguments))
    report_skipped(data)
    findings, folder = complete(
        plan, data, arguments.items, arguments.out, arguments.jobs, arguments.scheduler, None
    )
    print(terminal_text(findings))
    written = ["results.csv", "summary.csv"]
    written += ["best.model"] * bool(findings.shipped) + ["report.html"] * has_extra("report")
    print(f"Wrote {', '.join(written[:-1])} and {written[-1]} to {folder}")
