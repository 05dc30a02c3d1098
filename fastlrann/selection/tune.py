"""`tune`: choose a fit's settings on validation data."""

import json
import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import cast

import numpy as np

from fastlrann.data.batches import matched
from fastlrann.data.interactions import Interactions, InteractionsLike
from fastlrann.evaluation.held_out import HeldOut
from fastlrann.evaluation.validation import validation_cuts
from fastlrann.models.base import Model
from fastlrann.models.kinds import KINDS, Kind
from fastlrann.runtime.checks import as_seed, flag
from fastlrann.runtime.display import progress_bar
from fastlrann.runtime.errors import DivergenceError
from fastlrann.runtime.threads import thread_count
from fastlrann.selection.splits import criterion
from fastlrann.training.loop import VALIDATION_K
from fastlrann.training.settings import Choice, Settings, crossed

MAX_TRIALS = 10_000
_VALIDATION_USERS = 10_000
_FOLDS = 10  # the best penalty depends on the size of the data, so little of it is held out


def tune[M: Model](
    fit: Callable[..., M],
    data: InteractionsLike,
    *,
    validation: InteractionsLike | None = None,
    exclude_seen: bool = True,
    seed: int | None = 0,
    threads: int | None = None,
    progress: bool | None = None,
    **settings: object,
) -> M:
    """Try settings on validation data, and return the best one's model of all the data.

    Settings are compared by NDCG@10, or for `fit_nmf` by RMSE. The result's `trials` lists them,
    best first.

    Parameters
    ----------
    fit : one of the `fit_*` functions
        The kind of model to tune.
    data : what `fit` takes
        The training data.
    validation : held-out data, optional
        By default, it is a tenth of `data`: the latest where there are times, and otherwise a
        random one.
    exclude_seen : bool
        False compares lists that may repeat what a user has, and makes that the model's default.
    seed, threads, progress
        As in `fit_bpr`.
    **settings
        A list holds the choices for a setting, and every combination is tried. Any other value is
        passed to each fit. With no list, the kind's own range around its defaults is tried.

    Examples
    --------
    >>> data = fl.datasets.synthetic(50, 40, 500).liked()
    >>> best = fl.tune(fl.fit_bpr, data, l2=[0.03, 0.1], p=[8, 16], epochs=5)
    >>> list(best.trials), len(best.trials)
    (['l2', 'p', 'ndcg', 'seconds'], 4)
    """
    if isinstance(fit, partial):
        settings, fit = fit.keywords | settings, fit.func
    kind, seed, threads = _kind_of(fit), as_seed(seed), thread_count(threads)
    flag("exclude_seen", exclude_seen)
    choices, fixed = _expanded(kind, settings)
    fixed |= kind.taken(seed=seed, threads=threads, exclude_seen=exclude_seen, progress=False)
    metric, sign = criterion(_checked(kind, fixed | choices[0]).learns_from, "ndcg")
    cuts = _cuts(kind.model.read(data), validation, exclude_seen, metric, seed)

    def tried(choice: Choice) -> tuple[Model | None, Choice]:
        started, figures, counts, first = time.perf_counter(), [], [], None
        try:
            for train, held in cuts:
                model = fit(train, **fixed | choice)
                test = HeldOut(
                    model.seen, matched(held, model.seen, model.read), metric, exclude_seen
                )
                figures.append(test.measure(model, VALIDATION_K, threads)[metric])
                counts.append(len(test.query))
                first = first or model
            figure = float(np.average(figures, weights=counts))
        except DivergenceError:
            figure = math.nan
        return first, {metric: figure, "seconds": round(time.perf_counter() - started, 3)}

    results, shown = [], list(choices)
    if choices == [{}]:  # the range lies around what the defaults turn out to be
        model, result = tried({})
        around = kind.settings.search(model.settings, cuts[0][0]) if model else []
        around = [{name: v for name, v in each.items() if name not in fixed} for each in around]
        usual = {name: model.settings[name] for each in around for name in each} if model else {}
        choices += {repr(each): each for each in around if usual | each != usual}.values()
        results, shown = [result], [usual | choice for choice in choices]
    with progress_bar(progress, len(choices) + 1, "Tuning", unit="fit") as advance:
        advance(len(results), "")
        for choice in choices[len(results) :]:
            results.append(tried(choice)[1])
            advance(1, f"{metric} {results[-1][metric]:.4f}")
        order = np.argsort(
            [-sign * cast(float, result[metric]) for result in results], kind="stable"
        )
        if math.isnan(cast(float, results[order[0]][metric])):
            raise DivergenceError("training diverged under every setting; lower lr")
        best = fit(data, **fixed | choices[order[0]])
        advance(1, f"{metric} {results[order[0]][metric]:.4f}")
    trials = json.loads(json.dumps([shown[n] | results[n] for n in order], default=_plain))
    return best.with_notes(trials=trials, **{} if exclude_seen else {"exclude_seen": False})


def _kind_of(fit: object) -> Kind:
    for kind in KINDS.values():
        if kind.fit is fit:
            return kind
    raise TypeError(f"tune takes one of the fit functions, such as fl.fit_bpr, not {fit!r}")


def _expanded(kind: Kind, settings: Choice) -> tuple[list[Choice], Choice]:
    """Every combination of the lists, all checked, and the arguments that are not lists."""
    for name, value in settings.items():
        if not kind.takes(name):
            raise TypeError(
                f"{kind.fit.__name__} has no setting {name!r}; it has "
                f"{', '.join(kind.settings.names())}"
            )
        if name == "patience" or (name == "weights" and isinstance(value, np.ndarray)):
            raise ValueError(f"tune cuts the data and fits it again, so it cannot take this {name}")
    axes = {
        name: value.tolist() if isinstance(value, np.ndarray) else list(value)
        for name, value in settings.items()
        if name in kind.settings.names() and isinstance(value, list | tuple | range | np.ndarray)
    }
    fixed = {name: value for name, value in settings.items() if name not in axes}
    if empty := [name for name, values in axes.items() if not values]:
        raise ValueError(f"{empty[0]} is an empty list")
    if (count := math.prod(map(len, axes.values()))) > MAX_TRIALS:
        raise ValueError(f"the lists make {count:,} trials, past the limit of {MAX_TRIALS:,}")
    choices = crossed(**axes)
    for choice in choices:
        _checked(kind, fixed | choice)
    return choices, fixed


def _checked(kind: Kind, arguments: Choice) -> Settings:
    """A starting model is an argument of the fit, but no setting."""
    own = {n: v for n, v in arguments.items() if n in kind.settings.names()}
    return kind.settings(**{name: v for name, v in own.items() if not isinstance(v, Model)})


def _cuts(
    data: Interactions,
    validation: InteractionsLike | None,
    exclude_seen: bool,
    metric: str,
    seed: int,
) -> Sequence[tuple[Interactions, InteractionsLike]]:
    if validation is not None:
        return [(data, validation)]
    cuts = validation_cuts(data, exclude_seen, seed, _VALIDATION_USERS, _FOLDS)
    if found := [(cut.train, cut.held if metric == "rmse" else cut.test()) for cut in cuts]:
        return found
    raise ValueError(f"{len(data):,} interactions are too few to cut validation data from")


def _plain(value: object) -> object:
    return value.item() if isinstance(value, np.number) else getattr(value, "__name__", str(value))
