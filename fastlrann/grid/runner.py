"""Run a grid from start to report, or from where it stopped."""

import hashlib
import json
import os
import re
import sys
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import fastlrann.datasets as datasets
from fastlrann.data.interactions import Interactions, InteractionsLike, as_interactions
from fastlrann.grid.campaign import Campaign
from fastlrann.grid.config import load_grid
from fastlrann.grid.custom import needs_own_code
from fastlrann.grid.defaults import default_config
from fastlrann.grid.folder import open_folder, stored_grid
from fastlrann.grid.orders import read_order
from fastlrann.grid.plan import Grid, typed_settings
from fastlrann.grid.plugins import protocol_named
from fastlrann.grid.report import write_report
from fastlrann.grid.runs import Inputs
from fastlrann.grid.tables import Findings
from fastlrann.grid.workers import Workers
from fastlrann.io.files import PathLike
from fastlrann.io.item_tables import ItemsLike, item_table
from fastlrann.io.reading import read
from fastlrann.models.nmf.cells import read_cells
from fastlrann.runtime.checks import whole
from fastlrann.runtime.threads import thread_count, usable_cores
from fastlrann.selection.splits import Splits, fingerprint, in_form
from fastlrann.selection.timed_splits import TimedSplits


def run_grid(
    data: PathLike | InteractionsLike = "synthetic",
    *,
    preset: str | None = None,
    config: PathLike | Mapping[str, object] | None = None,
    protocol: str | None = None,
    items: ItemsLike | None = None,
    out: PathLike | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool | None = None,
    **reading: object,
) -> pd.DataFrame:
    """Compare models as `python -m fastlrann.grid` does, and return one row for each run and epoch.

    Parameters
    ----------
    data : name, file, Interactions, frame or matrix
        A name is "synthetic" or that of a MovieLens data set.
    preset : {"quick", "mf", "paper"}
        A comparison from the study: a miniature, its factorizations alone, or all of it.
    config : TOML file, or a dict of the same form
        Instead of a preset. See docs/grid.md. With neither, every kind of model is compared.
    protocol : {"validation", "paper"}
        Whether settings are selected on validation data, or on test data as in the study.
    items : frame or file, optional
        An item table, for every model.
    out : folder
        Receives the tables, report.html and best.model. Finished runs in it are not repeated.
        By default, a folder under `grid-results` that is named after the data and the settings.
    jobs : int
        How many cores to use. The results do not depend on it.
    scheduler : str
        The address of a Dask scheduler to run on.
    progress : bool
        By default, a bar shows on a terminal or in a notebook.
    **reading
        The options of `fastlrann.read`, for a file.

    Examples
    --------
    >>> data = fl.datasets.synthetic(50, 40, 800)
    >>> results = run_grid(data, config={"seeds": 1, "bpr": {"epochs": 2}}, out="out", jobs=1)
    >>> results.query("split == 'test'")["name"].tolist()
    ['BPR', 'BPR, our defaults', 'Popularity']
    """
    if reading and not isinstance(data, str | os.PathLike):
        raise TypeError(f"{next(iter(reading))}= is no option of run_grid, unless data is a file")
    grid = chosen_grid(data, preset, config, protocol, out)
    loaded = load_data(data, partial(read, **reading))  # type: ignore[arg-type]
    return complete(grid, loaded, items, out, jobs, scheduler, progress)[0].results


def chosen_grid(
    source: object,
    preset: str | None,
    config: PathLike | Mapping[str, object] | None,
    protocol: str | None,
    out: PathLike | None,
) -> Grid | None:
    """The grid that was asked for, or that `out` holds. None leaves it to the data."""
    if (preset, config, protocol) != (None, None, None):
        return load_grid(preset, config, protocol)
    stored = None if out is None else stored_grid(Path(out).expanduser())
    if stored and not any(needs_own_code(c.model, c.settings) for c in stored.candidates):
        return stored  # but a folder alone never makes us run code
    is_demonstration = isinstance(source, str) and source == "synthetic"
    return load_grid("quick", None, None) if is_demonstration else None


def load_data(
    source: PathLike | InteractionsLike, reader: Callable[[PathLike], Interactions] = read
) -> Interactions:
    if not isinstance(source, str | os.PathLike):
        return as_interactions(source)
    if source == "synthetic":
        return datasets.synthetic()
    if source in datasets.MOVIELENS:
        return datasets.movielens(str(source))
    if not Path(source).expanduser().exists():
        names = ", ".join(["synthetic", *datasets.MOVIELENS])
        raise FileNotFoundError(f"{source} is no file, and none of the names {names}")
    return reader(source)


def complete(
    grid: Grid | None,
    data: Interactions,
    items: ItemsLike | None,
    out: PathLike | None,
    jobs: int | None,
    scheduler: str | None,
    progress: bool | None,
) -> tuple[Findings, Path]:
    jobs = thread_count(None) if jobs in (None, -1) else min(whole("jobs", jobs), usable_cores())
    grid = grid or load_grid(None, default_config(data), None)
    table, events = item_table(items, data.items), data.events
    more = [] if table is None else [table.to_array(), np.array(table.ids.values, str)]
    if grid.split != "random":
        more += [
            a for a in (events.users, events.items, events.values, events.times) if a is not None
        ]
    identity = {"data": fingerprint(data, *more), "settings": grid.to_json()}
    if table is not None:
        data = data.aligned(data.users, data.items.extended(table.ids))
    has_own_code = any(needs_own_code(c.model, c.settings) for c in grid.candidates)
    folds = protocol_named(grid.protocol).split(data, grid)
    inputs = Inputs(folds, table, grid.k, sys.path * has_own_code)
    for splits in folds:
        _check_against_data(grid, splits)
    if out is None:
        digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:8]
        out = Path(
            "grid-results",
            re.sub(r"[^\w-]", "-", f"{data.name or 'data'}-{grid.protocol}-{digest}"),
        )
    path = Path(out).expanduser()

    with open_folder(path, identity) as folder:
        scratch = path.resolve() / ".shared"
        if scheduler is None:
            workers = Workers(jobs, scratch)
        else:
            from fastlrann.grid.cluster import ClusterWorkers

            workers = ClusterWorkers(scheduler, scratch)
        with closing(workers):
            campaign = Campaign(grid, inputs, folder, workers, jobs)
            outcomes = campaign.run(progress)
        size = f"{data.shape[0]:,} users, {data.shape[1]:,} items, {len(data):,} {data.kind}s"
        about = f"{data.name or 'your data'}: {size}"
        findings = Findings(grid, str(identity["data"]), outcomes, about)
        write_report(findings, path)
        if findings.shipped and (campaign.performed or not (path / "best.model").exists()):
            campaign.refit(findings.shipped, data).save(path / "best.model")
    return findings, path


def _check_against_data(grid: Grid, splits: Splits | TimedSplits) -> None:
    """Refuse now what would otherwise fail in a worker, perhaps hours from now."""
    _ = splits.search, splits.test
    checked = []
    for candidate in grid.candidates:
        settings = candidate.settings
        examples = typed_settings(candidate.model, settings).learns_from
        unsampled = examples == "labels" and not settings.get("negatives")
        if unsampled and splits.training("labels").values.min() > 0:
            raise ValueError(f"{candidate.name}: all labels are positive; set negatives = 8")
        if examples == "values" and candidate.name not in checked:
            from fastlrann.models.nmf.graph import compile_order

            checked.append(candidate.name)
            read_cells(in_form(splits.data, "values"), "missing")
            for ids in (splits.data.users, splits.data.items):
                if order := read_order(
                    settings.get(f"{ids.side}_order", []), splits.training("values"), ids.side
                ):
                    compile_order(order, ids)
