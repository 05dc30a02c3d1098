"""One unit of a grid's work, and how a worker carries it out."""

import hashlib
import json
import math
import time
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fastlrann._dispatch import configuration
from fastlrann.covariance import covariance_correlations
from fastlrann.errors import DivergenceError
from fastlrann.grid.config import DEFAULT_BPR, Grid, needs_pretraining
from fastlrann.grid.orders import read_order
from fastlrann.grid.protocol import TEST, VALIDATION, Splits
from fastlrann.mf.factorization import Factorization
from fastlrann.mf.fit import fit_bce, fit_bpr
from fastlrann.mlp.architecture import architecture
from fastlrann.mlp.fit import fit_mlp
from fastlrann.model import Model
from fastlrann.nmf.fit import fit_nmf
from fastlrann.training.loop import Callback

HISTOGRAM_EDGES = np.linspace(-1, 1, 81)
Record = dict[str, Any]


@dataclass(frozen=True)
class Run:
    stage: str  # "search", "test" or "covariance"
    name: str
    model: str
    settings: dict[str, Any]
    seed: int
    epoch: int | None = None  # where to stop, once an epoch has been selected

    @cached_property
    def key(self) -> str:
        return hashlib.sha256(json.dumps(asdict(self), sort_keys=True).encode()).hexdigest()[:20]

    @property
    def pretrained(self) -> bool:
        return needs_pretraining(self.settings)

    def cost(self, splits: Splits) -> float:
        """Rough multiply-adds, to put long runs first and to tell the time left."""
        settings, p = self.settings, self.settings.get("p", 32)
        sweeps_all_rows = settings.get("recipe") == "paper" and settings.get("l2")
        pair, sample = p, (600 if sweeps_all_rows else 60) * p
        if self.model == "mlp":
            inputs = settings.get("inputs", "hadamard")
            net = architecture(p, inputs, settings.get("layers", 1), "relu")
            done_once = math.prod(net.shapes[0]) if inputs == "concat" else 0
            pair += net.size - done_once + 16 * sum(net.widths)
            sample = 1000 * p + 10 * net.size
        epochs = self.epoch or settings.get("epochs", 20)
        scorings = epochs if self.stage == "search" else 1
        return float(
            epochs * len(splits.data) * sample + scorings * pair * np.prod(splits.data.shape)
        )


def search_runs(grid: Grid) -> list[Run]:
    """Under the validation protocol, the two reference rows have nothing to select."""
    fixed = grid.protocol == "validation"
    return [
        Run("search", c.name, c.model, c.settings, seed)
        for c in grid.candidates
        if not (fixed and (c.name == DEFAULT_BPR or c.model == "popularity"))
        for seed in c.seeds
    ]


def covariance_runs(grid: Grid, splits: Splits) -> list[Run]:
    scenarios = {"implicit": "bpr"} | ({} if splits.liked.all() else {"explicit": "bce"})
    return [
        Run("covariance", name, model, {"recipe": "paper"}, seed)
        for name, model in scenarios.items()
        for seed in grid.seeds
        if grid.covariance
    ]


def fit(
    run: Run, splits: Splits, pretrained: Model | None, threads: int, watch: Callback | None = None
) -> Model:
    if run.model == "popularity":
        users, items = splits.data.shape
        counts = splits.train.positives().item_counts()
        return Factorization(
            np.zeros((users, 1)), np.zeros((items, 1)), splits.train, item_bias=counts
        )
    # A selected run is stopped, not shortened, which would lower its learning rate sooner.
    options: dict[str, Any] = {
        **run.settings,
        "seed": run.seed,
        "threads": threads,
        "progress": False,
        "callback": watch or (run.epoch and (lambda epoch, _: epoch == run.epoch)),
    }
    if run.model == "nmf":
        for side in ("user", "item"):
            options[f"{side}_order"] = read_order(
                options.get(f"{side}_order", []), splits.train_values, side
            )
        return fit_nmf(splits.train_values, **options)
    if run.model == "mlp":
        frozen = options.pop("embeddings", "random") == "frozen"
        init = pretrained if run.pretrained else None
        data = splits.train_labels if options.get("loss") == "bce" else splits.train
        return fit_mlp(data, init=init, freeze=frozen, **options)
    if run.model == "bce":
        return fit_bce(splits.train_labels, **options)
    return fit_bpr(splits.train, **options)


def perform(run: Run, splits: Splits, pretrained: Model | None, k: int, threads: int) -> Record:
    started, cpu_started = time.perf_counter(), time.process_time()
    try:
        if run.stage == "covariance":
            outcome = _covariance(run, splits, threads)
        else:
            measure = _search if run.stage == "search" else _test
            outcome = measure(run, splits, pretrained, k, threads)
    except DivergenceError as error:
        outcome = {"error": str(error)}
    spent = {
        "seconds": time.perf_counter() - started,
        "cpu_seconds": time.process_time() - cpu_started,
    }
    return {"run": asdict(run), **outcome, **spent, "environment": configuration()}


def _search(run: Run, splits: Splits, pretrained: Model | None, k: int, threads: int) -> Record:
    checks = [splits.errors(VALIDATION)] if run.model == "nmf" else []
    if run.model != "nmf" or splits.protocol == "paper":
        checks.append(splits.search)
    epochs = []

    def watch(epoch: int, model: Model) -> None:
        figures = {
            name: value
            for check in checks
            for name, value in check.measure(model, k, threads).items()
        }
        epochs.append({"epoch": epoch, "loss": model._parts.history[-1]["loss"], **figures})

    fit(run, splits, pretrained, threads, watch)
    return {"epochs": epochs}


def _test(run: Run, splits: Splits, pretrained: Model | None, k: int, threads: int) -> Record:
    model = fit(run, splits, pretrained, threads)
    report = splits.test.measure(model, k, threads)
    figures = {"epoch": len(model._parts.history), **report}
    if run.model == "nmf":
        figures |= splits.errors(TEST).measure(model, k, threads)
    return {"epochs": [figures], "ndcg_per_user": report.per_user["ndcg"].tolist()}


def _covariance(run: Run, splits: Splits, threads: int) -> Record:
    data = splits.positives(True).liked(0) if run.model == "bpr" else splits.labels(True)
    fitter: Any = fit_bpr if run.model == "bpr" else fit_bce
    model = fitter(data, seed=run.seed, threads=threads, progress=False, **run.settings)
    table = covariance_correlations(model, data, seed=run.seed)
    sides = {}
    for side in ("user", "item"):
        figures: pd.Series = table.loc[table["side"] == side, "correlation"].dropna()
        counts = np.histogram(figures, HISTOGRAM_EDGES)[0]
        sides[side] = {"statistics": figures.describe().to_dict(), "histogram": counts.tolist()}
    return {"sides": sides}
