"""`fastlrann.compare`."""

import warnings
from collections.abc import Mapping

import numpy as np
import pandas as pd

from fastlrann.data.batches import matched, with_ids
from fastlrann.data.interactions import Interactions, InteractionsLike
from fastlrann.evaluation.evaluate import evaluate
from fastlrann.evaluation.held_out import HeldOut
from fastlrann.evaluation.metrics import AT_K
from fastlrann.evaluation.next_events import TASKS
from fastlrann.evaluation.outside import checked_source, measure_outside
from fastlrann.evaluation.paired import interval, paired_p
from fastlrann.evaluation.report import Report
from fastlrann.models.base import Model
from fastlrann.runtime.checks import one_of, whole
from fastlrann.selection.baselines import baselines

_HISTORIES = {
    "new": (0, 0),
    "1-4": (1, 4),
    "5-19": (5, 19),
    "20-99": (20, 99),
    "100+": (100, np.inf),
}


def compare(
    models: Model | Mapping[str, Model],
    test: InteractionsLike,
    k: int = 10,
    *,
    metric: str = "ndcg",
    task: str | None = None,
    exclude_seen: bool | None = None,
    threads: int | None = None,
) -> pd.DataFrame:
    """Say whether the first model is better than the others and than simple lists, and for whom.

    The simple lists are the best sellers, what is trending if there are times, and "buy again" if
    repeats count. They come from the first model's history. Every user in `test` counts, and new
    ones get what each model gives a stranger. Items that the first model lacks are left out.

    The frame has a row for each `history` and `model`. A history is "all", "new", or a range of the
    number of items that users had. `lead` is the first model's figure less that of the row. It has
    a 95% interval from `lead_low` to `lead_high` and a `p_value`, by a paired t-test over `users`.

    Parameters
    ----------
    models : model, or dict of models by name
        All should have been fitted on the same data.
    test : Interactions, frame or matrix
        What came later.
    k : int
        The length of each list.
    metric : {"ndcg", "recall", "hit", "precision", "map", "mrr"}
        What is compared.
    task, exclude_seen : optional
        As in `evaluate`. By default, what the first model was fitted for.
    threads : int, optional
        By default, all usable cores.

    Examples
    --------
    >>> train, test = fl.datasets.synthetic(50, 40, 800).liked().split(0.2)
    >>> fl.compare({"als": fl.fit_als(train)}, test).query("history == 'all'")["model"].tolist()
    ['als', 'best sellers']
    """
    named = dict(models) if isinstance(models, Mapping) else {"model": models}
    if not named or not all(isinstance(model, Model) for model in named.values()):
        raise TypeError("compare takes a fitted model, or a dict of fitted models by name")
    first, k, metric = (
        next(iter(named.values())),
        whole("k", k),
        one_of("metric", metric, list(AT_K)),
    )
    exclude_seen = first.excludes_seen if exclude_seen is None else exclude_seen
    named |= {n: m for n, m in baselines(first, not exclude_seen).items() if n not in named}
    test = matched(test, first.seen, first.read)
    if one_of("task", task or first.task, TASKS) == "next":
        with warnings.catch_warnings(action="ignore"):  # each model would say the same
            reports = {
                name: evaluate(
                    model,
                    test,
                    k,
                    task="next",
                    metrics=metric,
                    exclude_seen=exclude_seen,
                    threads=threads,
                )
                for name, model in named.items()
            }
    else:
        reports = _of_lists(named, test, k, metric, exclude_seen, threads)
    figures = pd.DataFrame({name: r.per_user[metric] for name, r in reports.items()}).fillna(0)
    lengths = np.append(first.seen.positives.counts(), 0)[first.seen.users.find(figures.index)]
    rows = []
    for history, (low, high) in ({"all": (0, np.inf)} | _HISTORIES).items():
        if len(own := figures[(low <= lengths) & (lengths <= high)]):
            for name, column in own.items():
                leads = (own.iloc[:, 0] - column).to_numpy()
                figure = history, name, len(own), column.mean()
                rows.append((*figure, leads.mean(), *interval(leads), paired_p(leads)))
    columns = ["history", "model", "users", metric, "lead", "lead_low", "lead_high", "p_value"]
    return pd.DataFrame(rows, columns=columns)


def _of_lists(
    models: dict[str, Model],
    test: Interactions,
    k: int,
    metric: str,
    exclude_seen: bool,
    threads: int | None,
) -> dict[str, Report]:
    first = next(iter(models.values()))
    seen = with_ids(
        first.seen, first.seen.users.extended(test.users), first.seen.items, first.unlearnt
    ).after
    held_out, reports = HeldOut(seen, test, metric, exclude_seen), {}
    for name, model in models.items():
        lists = model.recommend(
            held_out.query.asked, k, exclude_seen=exclude_seen, unknown="popular", threads=threads
        )
        reports[name] = measure_outside(checked_source(lists), held_out, k)
    return reports
