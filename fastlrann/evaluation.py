"""Measure a model on held-out data."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fastlrann._checks import flag, one_of, whole
from fastlrann._threads import thread_count
from fastlrann.data.interactions import Interactions
from fastlrann.data.pairs import Pairs
from fastlrann.data.seen import Seen
from fastlrann.metrics import AT_K, WHOLE_LIST, Ranks
from fastlrann.model import Model
from fastlrann.ranking.item_sets import item_sets
from fastlrann.ranking.scan import rank

DEFAULT_METRICS = (*AT_K, "coverage")
METRICS = (*DEFAULT_METRICS, *WHOLE_LIST, "rmse")


@dataclass(frozen=True, eq=False, repr=False)
class Report(Mapping[str, float]):
    """Metrics by name.

    Attributes
    ----------
    per_user : DataFrame
        Each evaluated user's figures, indexed by id.
    k : int
    unknown : int
        Test pairs left out because the model lacks their user or item.
    leaked : int
        Test pairs that are also training pairs; left out of the ranking with `exclude_seen`.
    """

    _means: dict[str, float]
    per_user: pd.DataFrame
    k: int
    unknown: int
    leaked: int

    def __getitem__(self, name: str) -> float:
        return self._means[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._means)

    def __len__(self) -> int:
        return len(self._means)

    def __repr__(self) -> str:
        figures = ", ".join(f"{name}={value:.4f}" for name, value in self.items())
        faults = [f", {n:,} {name}" for name in ("unknown", "leaked") if (n := getattr(self, name))]
        return (
            f"<Report at k={self.k} over {len(self.per_user):,} users{''.join(faults)}: {figures}>"
        )


def evaluate(
    model: Model,
    test: Any,
    k: int = 10,
    *,
    metrics: str | Sequence[str] | None = None,
    exclude_seen: bool = True,
    candidates: Any = None,
    threads: int | None = None,
) -> Report:
    """Rank all items for each user who has test positives, and average the metrics over them.

    Parameters
    ----------
    model : fitted model
    test : Interactions, frame or matrix
        Matched with the model by id. A value above 0 is a positive.
    k : int
    metrics : names, optional
        By default precision, recall, hit, ndcg, map, mrr and coverage, all at `k`. On request auc,
        mean_rr and rmse. docs/metrics.md defines each.
    exclude_seen : bool
        Leave the training positives out of the ranking.
    candidates : optional
        The items to rank beside each user's test items, in any form that `recommend` takes.
    threads : int, optional
    """
    if not isinstance(model, Model):
        raise TypeError(
            f"evaluate takes a fitted model, not {type(model).__name__}; wrap another library's "
            "factors in Factorization"
        )
    test = model._seen.match(test, model._read)
    held_out = HeldOut(model._seen, test, metrics, flag("exclude_seen", exclude_seen), candidates)
    held_out.warn()
    return held_out.measure(model, whole("k", k), thread_count(threads))


class HeldOut:
    """Test data matched with a model's ids once, to be measured as often as needed."""

    def __init__(
        self,
        seen: Seen,
        given: Interactions,
        metrics: str | Sequence[str] | None,
        exclude_seen: bool = True,
        candidates: Any = None,
    ) -> None:
        names = [metrics] if isinstance(metrics, str) else metrics or DEFAULT_METRICS
        self.metrics = [one_of("a metric", name, METRICS) for name in names]
        self.cells = given.aligned(seen.users, seen.items)
        self.unknown = len(given) - len(self.cells)
        self.ranking = self.metrics != ["rmse"]

        pairs = self.cells.positives() if self.ranking else self.cells.pairs(valued=False)
        fresh = pairs.without(seen.positives if self.ranking else seen.trained)
        self.leaked = len(pairs) - len(fresh)
        self.dropped_leaks = exclude_seen and self.ranking
        targets = fresh if self.dropped_leaks else pairs
        if not len(targets):
            raise ValueError(
                f"nothing to evaluate: of {len(given):,} held-out pairs, {self.unknown:,} have ids "
                f"that the model lacks, {self.leaked:,} are in its training data and "
                f"{len(self.cells) - len(pairs):,} are not above 0"
            )
        self.users = np.flatnonzero(targets.counts()).astype(np.int32)
        self.targets = targets.take(self.users)
        self.hidden = seen.positives if exclude_seen else seen.nothing
        self.ranked = len(seen.items) - self.hidden.counts()[self.users]
        self.candidates = None
        if candidates is not None:
            lists = item_sets(candidates, seen, seen.users.values[self.users], strict=False)
            if not isinstance(lists, Pairs):
                shared = Pairs(np.array([0, len(lists)]), lists, None, len(seen.items))
                lists = shared.take(np.zeros_like(self.users))
            self.candidates = lists.without(self.hidden.take(self.users)).union(self.targets)
            self.ranked = self.candidates.counts()

    def warn(self) -> None:
        faults = []
        if self.unknown:
            faults.append(f"{self.unknown:,} held-out pairs have unknown ids and are left out")
        if self.leaked:
            fate = " and are left out" if self.dropped_leaks else ""
            faults.append(f"{self.leaked:,} held-out pairs are also in the training data{fate}")
        if faults:
            warnings.warn("; ".join(faults), stacklevel=3)

    def measure(self, model: Model, k: int, threads: int) -> Report:
        columns, means = {}, {}
        if self.ranking:
            deep = any(name in WHOLE_LIST for name in self.metrics)
            found = rank(
                model._scorer, self.users, k, self.hidden, self.users, threads,
                self.candidates, self.targets, deep,
            )  # fmt: skip
            ranks = Ranks(self.targets.starts, found.counts, self.ranked, k)
            formulas = AT_K | WHOLE_LIST
            columns = {name: formulas[name](ranks) for name in self.metrics if name in formulas}
            for name, column in columns.items():
                defined = column[~np.isnan(column)]
                means[name] = float(defined.mean()) if len(defined) else np.nan
            if "coverage" in self.metrics:
                listed = np.bincount(found.best["item"].ravel() + 1)[1:]
                means["coverage"] = np.count_nonzero(listed) / len(model.item_ids)
        if "rmse" in self.metrics:
            rows, values = self.cells.merged.users, self.cells.values.astype(float)
            errors = model._predict(rows, self.cells.merged.items, threads) - values
            means["rmse"] = float(np.sqrt(np.mean(errors**2)))
            squares, counts = np.bincount(rows, errors**2), np.bincount(rows)
            columns["rmse"] = np.sqrt(squares[self.users] / counts[self.users])
        per_user = pd.DataFrame(columns, pd.Index(model.user_ids[self.users], name="user"))
        ordered = {name: float(means[name]) for name in self.metrics}
        return Report(ordered, per_user, k, self.unknown, self.leaked)
