"""Test data, matched with a model's ids once and then measured as often as needed."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from fastlrann.data.interactions import Interactions, InteractionsLike
from fastlrann.data.pairs import Pairs
from fastlrann.data.seen import Seen
from fastlrann.evaluation.metrics import AT_K, WHOLE_LIST, Ranks
from fastlrann.evaluation.report import Report
from fastlrann.ranking.item_sets import ItemSets
from fastlrann.ranking.protocols import Recommender
from fastlrann.ranking.query import Query
from fastlrann.ranking.scan import rank
from fastlrann.runtime.checks import flag, one_of

DEFAULT_METRICS = (*AT_K, "coverage")
METRICS = (*DEFAULT_METRICS, *WHOLE_LIST, "rmse")


class HeldOut:
    def __init__(
        self,
        seen: Seen,
        given: Interactions,
        metrics: str | Sequence[str] | None,
        exclude_seen: bool = True,
        candidates: ItemSets | None = None,
    ) -> None:
        names = [metrics] if isinstance(metrics, str) else metrics or DEFAULT_METRICS
        self.metrics = [one_of("a metric", name, METRICS) for name in names]
        self.cells = given.aligned(seen.users, seen.items)
        self.unknown = len(given) - len(self.cells)
        self.ranking = self.metrics != ["rmse"]

        pairs = self.cells.positives() if self.ranking else self.cells.pairs(valued=False)
        known = seen.hidden if exclude_seen else seen.positives
        fresh = pairs.without(known if self.ranking else seen.trained)
        self.leaked = len(pairs) - len(fresh)
        self.dropped_leaks = flag("exclude_seen", exclude_seen) and self.ranking
        targets = fresh if self.dropped_leaks else pairs
        if not len(targets):
            raise ValueError(
                f"nothing to evaluate: of {len(given):,} held-out pairs, {self.unknown:,} have ids "
                f"that the model lacks, {self.leaked:,} are in its training data and "
                f"{len(self.cells) - len(pairs):,} are not above 0"
            )
        rows = np.flatnonzero(targets.counts())
        self.targets = targets.take(rows)
        query = Query.of(
            seen,
            seen.users.values[rows],
            candidates=candidates,
            exclude_seen=exclude_seen,
            strict=False,
        )
        # Wrapped factors may come without their training data, and then nobody is known to be cold.
        self.is_cold = (seen.trained.counts()[rows] == 0) & bool(len(seen.trained))
        self.cold = int(self.is_cold.sum())
        self.query = query.including(self.targets)
        lists, hidden = self.query.candidates, self.query.hidden.counts()[rows]
        self.ranked = lists.counts() if isinstance(lists, Pairs) else len(seen.items) - hidden

    def warn(self) -> None:
        faults = []
        if self.unknown:
            faults.append(f"{self.unknown:,} held-out pairs have unknown ids and are left out")
        if self.leaked:
            fate = " and are left out" if self.dropped_leaks else ""
            faults.append(f"{self.leaked:,} held-out pairs are also in the training data{fate}")
        if self.cold:
            faults.append(
                f"{self.cold:,} of the {len(self.query):,} evaluated users have no training pair, "
                "so their lists are not personal; report.cold_users lists them"
            )
        if faults:
            warnings.warn("; ".join(faults), stacklevel=3)

    def measure(self, model: Recommender, k: int, threads: int) -> Report:
        columns, means, users = {}, {}, self.query.rows
        if self.ranking:
            deep = any(name in WHOLE_LIST for name in self.metrics)
            found = rank(model.scorer, self.query, k, threads, self.targets, deep)
            ranks = Ranks(self.targets.starts, found.counts, self.ranked, k)
            formulas = AT_K | WHOLE_LIST
            columns = {name: formulas[name](ranks) for name in self.metrics if name in formulas}
            for name, column in columns.items():
                defined = column[~np.isnan(column)]
                means[name] = float(defined.mean()) if len(defined) else np.nan
            if "coverage" in self.metrics:
                listed = np.bincount(found.best["item"].ravel() + 1)[1:]
                means["coverage"] = np.count_nonzero(listed) / self.targets.width
        if "rmse" in self.metrics:
            cells = self.cells.merged
            errors = model.score_rows(cells.users, cells.items, threads) - cells.values.astype(
                float
            )
            means["rmse"] = float(np.sqrt(np.mean(errors**2)))
            squares, counts = np.bincount(cells.users, errors**2), np.bincount(cells.users)
            columns["rmse"] = np.sqrt(squares[users] / counts[users])
        per_user = pd.DataFrame(columns, pd.Index(self.query.asked, name="user"))
        ordered = {name: float(means[name]) for name in self.metrics}
        return Report(
            ordered, per_user, k, self.unknown, self.leaked, self.query.asked[self.is_cold]
        )


def validation_set(
    kind: type[Recommender], seen: Seen, validation: InteractionsLike | None, metric: str
) -> HeldOut | None:
    if validation is None:
        return None
    held_out = HeldOut(seen, seen.match(validation, kind.read), metric)
    held_out.warn()
    return held_out
