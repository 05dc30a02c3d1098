"""How a worker carries out one run."""

import math
import time
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np

from fastlrann.data.interactions import Interactions
from fastlrann.data.item_table import ItemTable
from fastlrann.evaluation.held_out import HeldOut
from fastlrann.evaluation.metrics import WHOLE_LIST
from fastlrann.evaluation.outside import checked_source, measure_outside
from fastlrann.evaluation.report import Report
from fastlrann.grid.custom import CUSTOM, allow_imports_from, with_functions
from fastlrann.grid.orders import read_order
from fastlrann.grid.plan import ORDERS, Grid, Record, Run, kind_of, typed_settings
from fastlrann.grid.plugins import ANALYSES, analysis_named, protocol_named
from fastlrann.models.base import Model
from fastlrann.models.blend.fit import BlendSettings
from fastlrann.models.mlp.fit import MlpSettings
from fastlrann.ranking.scan import rank
from fastlrann.runtime.dispatch import configuration
from fastlrann.runtime.errors import DivergenceError
from fastlrann.selection.splits import TEST, VALIDATION, Splits
from fastlrann.selection.timed_splits import TimedSplits
from fastlrann.training.loop import Callback
from fastlrann.training.recipe import DEFAULT_P, GradientSettings

_TIMED_USERS = 1000


@dataclass(frozen=True)
class Inputs:
    """What every run of a grid needs. `paths` are where the user's own functions are found."""

    splits: Sequence[Splits | TimedSplits]
    table: ItemTable | None
    k: int
    paths: list[str]


def search_runs(grid: Grid) -> list[Run]:
    references = protocol_named(grid.protocol).references(grid.seeds)
    return [
        Run("search", c.name, c.model, c.settings, seed, fold=fold)
        for c in grid.candidates
        if c not in references
        for seed in c.seeds
        for fold in range(grid.folds)
    ]


def cost(run: Run, data: Interactions) -> float:
    """Rough multiply-adds, to put long runs first and to tell the time left."""
    settings, p = typed_settings(run.model, run.settings), run.settings.get("p")
    p = p if isinstance(p, int) else DEFAULT_P
    decays = isinstance(settings, GradientSettings) and settings.method.dense_adam and settings.l2
    pair, sample = p, (600 if decays else 60) * p  # weight decay moves every row at every step
    if isinstance(settings, MlpSettings):
        net = settings.architecture(p)
        done_once = math.prod(net.shapes[0]) if net.inputs == "concat" else 0
        pair += net.size - done_once + 16 * sum(net.widths)
        sample = 1000 * p + 10 * net.size
    epochs = run.epoch or run.settings.get("epochs", 20 if "epochs" in settings.names() else 1)
    epochs = (
        100 if isinstance(settings, BlendSettings) else epochs if isinstance(epochs, int) else 1
    )
    scorings = epochs if run.stage == "search" else 1
    return float(epochs * len(data) * sample + scorings * pair * np.prod(data.shape))


def fit(
    run: Run,
    data: Interactions,
    inputs: Inputs,
    pretrained: Model | None,
    threads: int,
    watch: Callback[Model] | None = None,
) -> Model:
    kind, options = kind_of(run.model, run.settings), with_functions(run.settings)
    options.pop("function", None)
    # A selected run is stopped, not shortened, which would lower its learning rate sooner.
    stop = watch or (run.epoch and (lambda epoch, _: epoch == run.epoch))
    options |= kind.taken(seed=run.seed, threads=threads)
    if run.model == CUSTOM:
        return kind.fit(
            data, **options, **kind.taken(items=inputs.table and inputs.table.to_frame())
        )
    shared = {"items": inputs.table, "exclude_seen": inputs.splits[0].exclude_seen}
    options |= kind.taken(progress=False, callback=stop, **shared)
    for key in options.keys() & ORDERS:
        options[key] = read_order(options[key], data, key.removesuffix("_order"))
    if (embeddings := options.pop("embeddings", "random")) != "random":
        options |= {"init": pretrained, "freeze": embeddings == "frozen"}
    return kind.fit(data, **options)


def perform(run: Run, inputs: Inputs, pretrained: Model | None, threads: int) -> Record:
    started, cpu_started = time.perf_counter(), time.process_time()
    allow_imports_from(inputs.paths)
    try:
        if run.stage in ANALYSES and isinstance(splits := inputs.splits[0], Splits):
            outcome = analysis_named(run.stage).perform(run, splits, threads)
        else:
            measure = _search if run.stage == "search" else _test
            outcome = measure(run, inputs, pretrained, threads)
    except DivergenceError as error:
        outcome = {"error": str(error)}
    spent = {
        "seconds": time.perf_counter() - started,
        "cpu_seconds": time.process_time() - cpu_started,
    }
    return {"run": run.to_json(), **outcome, **spent, "environment": configuration()}


def _measured(fitted: object, held_out: HeldOut, k: int, threads: int) -> Report:
    if isinstance(fitted, Model):
        return held_out.measure(fitted, k, threads)
    if not callable(source := checked_source(fitted)):
        held_out = copy(held_out)
        held_out.metrics = [name for name in held_out.metrics if name not in WHOLE_LIST]
    return measure_outside(source, held_out, k)


def _search(run: Run, inputs: Inputs, pretrained: Model | None, threads: int) -> Record:
    splits, epochs = inputs.splits[run.fold], []
    checks = [splits.errors(VALIDATION)] if run.learns_from == "values" else []
    if not checks or splits.ranks_every_search:
        checks.append(splits.search)

    def watch(epoch: int, model: Model) -> None:
        reports = (_measured(model, check, inputs.k, threads) for check in checks)
        figures = {name: value for report in reports for name, value in report.items()}
        history = _history(model)
        epochs.append({"epoch": epoch, "loss": history[-1]["loss"] if history else None, **figures})

    model = fit(run, splits.training(run.learns_from), inputs, pretrained, threads, watch)
    if not epochs:  # the kind is fitted in one step
        watch(1, model)
    return {"epochs": epochs}


def _test(run: Run, inputs: Inputs, pretrained: Model | None, threads: int) -> Record:
    splits, k, examples = inputs.splits[run.fold], inputs.k, run.learns_from
    data, test, started = splits.training(examples, TEST), splits.test, time.perf_counter()
    model = fit(run, data, inputs, pretrained, threads)
    record: Record = {
        "fit_seconds": time.perf_counter() - started,
        "ships": isinstance(model, Model),
    }
    report = _measured(model, test, k, threads)
    figures = {"epoch": len(_history(model)), **report}
    if isinstance(model, Model):
        some, started = test.query.take(test.query.places()[:_TIMED_USERS]), time.perf_counter()
        rank(model.scorer, some, k, threads)
        record["serve_ms"] = 1000 * (time.perf_counter() - started) * _TIMED_USERS / len(some)
    if examples == "values":
        figures |= splits.errors(TEST).measure(model, k, threads)
    if examples == "values" or run.epoch is None:  # no search has ranked the validation data
        if splits.refits:
            model = fit(run, splits.training(examples), inputs, pretrained, threads)
        record["validation_ndcg"] = splits.search.measure(model, k, threads)["ndcg"]
    if len(inputs.splits) > 1:
        record["users"] = test.seen.users.find(report.per_user.index.to_numpy()).tolist()
    return record | {"epochs": [figures], "ndcg_per_user": report.per_user["ndcg"].tolist()}


def _history(fitted: object) -> list[dict[str, float]]:
    return fitted.state.history if isinstance(fitted, Model) else []
