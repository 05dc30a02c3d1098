"""How a worker carries out one run."""

import math
import time
from dataclasses import asdict

import numpy as np

from fastlrann.grid.orders import read_order
from fastlrann.grid.plan import ORDERS, Grid, Record, Run, kind_of, typed_settings
from fastlrann.grid.plugins import ANALYSES, analysis_named, protocol_named
from fastlrann.models.base import Model
from fastlrann.models.mlp.fit import MlpSettings
from fastlrann.runtime.dispatch import configuration
from fastlrann.runtime.errors import DivergenceError
from fastlrann.selection.splits import TEST, VALIDATION, Splits
from fastlrann.training.loop import Callback
from fastlrann.training.recipe import DEFAULT_P, GradientSettings


def search_runs(grid: Grid) -> list[Run]:
    references = protocol_named(grid.protocol).references(grid.seeds)
    return [
        Run("search", c.name, c.model, c.settings, seed)
        for c in grid.candidates
        if c not in references
        for seed in c.seeds
    ]


def cost(run: Run, splits: Splits) -> float:
    """Rough multiply-adds, to put long runs first and to tell the time left."""
    settings, p = typed_settings(run.model, run.settings), run.settings.get("p", DEFAULT_P)
    decays = isinstance(settings, GradientSettings) and settings.method.dense_adam and settings.l2
    pair, sample = p, (600 if decays else 60) * p  # weight decay moves every row at every step
    if isinstance(settings, MlpSettings):
        net = settings.architecture(p)
        done_once = math.prod(net.shapes[0]) if net.inputs == "concat" else 0
        pair += net.size - done_once + 16 * sum(net.widths)
        sample = 1000 * p + 10 * net.size
    epochs = run.epoch or run.settings.get("epochs", 20 if "epochs" in settings.names() else 1)
    scorings = epochs if run.stage == "search" else 1
    return float(epochs * len(splits.data) * sample + scorings * pair * np.prod(splits.data.shape))


def fit(
    run: Run,
    splits: Splits,
    pretrained: Model | None,
    threads: int,
    watch: Callback[Model] | None = None,
) -> Model:
    kind, data, options = kind_of(run.model), splits.training(run.learns_from), dict(run.settings)
    # A selected run is stopped, not shortened, which would lower its learning rate sooner.
    stop = watch or (run.epoch and (lambda epoch, _: epoch == run.epoch))
    options |= kind.taken(seed=run.seed, threads=threads, progress=False, callback=stop)
    for key in options.keys() & ORDERS:
        options[key] = read_order(options[key], data, key.removesuffix("_order"))
    if (embeddings := options.pop("embeddings", "random")) != "random":
        options |= {"init": pretrained, "freeze": embeddings == "frozen"}
    return kind.fit(data, **options)


def perform(run: Run, splits: Splits, pretrained: Model | None, k: int, threads: int) -> Record:
    started, cpu_started = time.perf_counter(), time.process_time()
    try:
        if run.stage in ANALYSES:
            outcome = analysis_named(run.stage).perform(run, splits, threads)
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
    checks = [splits.errors(VALIDATION)] if run.learns_from == "values" else []
    if not checks or splits.ranks_every_search:
        checks.append(splits.search)
    epochs = []

    def watch(epoch: int, model: Model) -> None:
        figures = {
            name: value
            for check in checks
            for name, value in check.measure(model, k, threads).items()
        }
        loss = model.state.history[-1]["loss"] if model.state.history else None
        epochs.append({"epoch": epoch, "loss": loss, **figures})

    model = fit(run, splits, pretrained, threads, watch)
    if not epochs:  # the kind is fitted in one step
        watch(1, model)
    return {"epochs": epochs}


def _test(run: Run, splits: Splits, pretrained: Model | None, k: int, threads: int) -> Record:
    model = fit(run, splits, pretrained, threads)
    report = splits.test.measure(model, k, threads)
    figures = {"epoch": len(model.state.history), **report}
    if run.learns_from == "values":
        figures |= splits.errors(TEST).measure(model, k, threads)
    return {"epochs": [figures], "ndcg_per_user": report.per_user["ndcg"].tolist()}
