"""Run a grid from start to report, or from where it stopped."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path

import pandas as pd

from fastlrann import datasets
from fastlrann.data.interactions import Interactions, InteractionsLike, as_interactions
from fastlrann.grid.campaign import Campaign
from fastlrann.grid.config import load_grid
from fastlrann.grid.folder import open_folder
from fastlrann.grid.orders import read_order
from fastlrann.grid.plan import Grid, typed_settings
from fastlrann.grid.plugins import protocol_named
from fastlrann.grid.report import write_report
from fastlrann.grid.tables import Findings
from fastlrann.grid.workers import Workers
from fastlrann.io.files import PathLike
from fastlrann.io.reading import read
from fastlrann.models.nmf.cells import read_cells
from fastlrann.runtime.checks import whole
from fastlrann.runtime.threads import thread_count, usable_cores
from fastlrann.selection.splits import Splits, fingerprint


def run_grid(
    data: PathLike | InteractionsLike = "synthetic",
    *,
    preset: str | None = None,
    config: PathLike | Mapping[str, object] | None = None,
    protocol: str | None = None,
    out: PathLike | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Compare models as `python -m fastlrann.grid` does, and return one row for each run and epoch.

    Parameters
    ----------
    data : name, file, Interactions, frame or matrix
        A name is "synthetic" or that of a MovieLens data set.
    preset : {"quick", "mf", "paper"}
    config : TOML file, or a dict of the same form
        Instead of a preset. See docs/grid.md.
    protocol : {"validation", "paper"}
    out : folder
        Receives results.csv, summary.csv and report.html. Finished runs in it are not repeated.
        By default, a folder under `grid-results` that is named after the data and the settings.
    jobs : int
        How many cores to use. The results do not depend on it.
    scheduler : str
        The address of a Dask scheduler to run on.
    progress : bool

    Examples
    --------
    >>> data = fl.datasets.synthetic(50, 40, 800)
    >>> results = run_grid(data, config={"seeds": 1, "bpr": {"epochs": 2}}, out="out", jobs=1)
    >>> results.query("split == 'test'")["name"].tolist()
    ['BPR', 'BPR, our defaults', 'Popularity']
    """
    grid = load_grid(preset, config, protocol)
    return complete(grid, load_data(data), out, jobs, scheduler, progress)[0].results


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
    grid: Grid,
    data: Interactions,
    out: PathLike | None,
    jobs: int | None,
    scheduler: str | None,
    progress: bool | None,
) -> tuple[Findings, Path]:
    jobs = thread_count(None) if jobs in (None, -1) else min(whole("jobs", jobs), usable_cores())
    splits = protocol_named(grid.protocol).split(data)
    _check_against_data(grid, splits)
    identity = {"data": fingerprint(data), "settings": grid.to_json()}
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
            outcomes = Campaign(grid, splits, folder, workers, jobs).run(progress)
        users, items = data.shape
        size = f"{users:,} users, {items:,} items, {len(data):,} {data.kind}s"
        about = f"{data.name or 'your data'}: {size}"
        findings = Findings(grid, str(identity["data"]), outcomes, about)
        write_report(findings, path)
    return findings, path


def _check_against_data(grid: Grid, splits: Splits) -> None:
    """Refuse now what would otherwise fail in a worker, perhaps hours from now."""
    _ = splits.search, splits.test
    checked = []
    for candidate in grid.candidates:
        settings = candidate.settings
        examples = typed_settings(candidate.model, settings).learns_from
        unsampled = examples == "labels" and not settings.get("negatives")
        if unsampled and splits.liked[splits.learnable].all():
            raise ValueError(f"{candidate.name}: all labels are positive; set negatives = 8")
        if examples == "values" and candidate.name not in checked:
            from fastlrann.models.nmf.graph import compile_order

            checked.append(candidate.name)
            read_cells(splits.data, "missing")
            for ids in (splits.data.users, splits.data.items):
                if order := read_order(
                    settings.get(f"{ids.side}_order", []), splits.train_values, ids.side
                ):
                    compile_order(order, ids)
