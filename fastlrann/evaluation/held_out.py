"""Test data, matched with a model's ids once and then measured as often as needed."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from fastlrann.data.batches import conformed, matched, under_rule
from fastlrann.data.interactions import Interactions, InteractionsLike
from fastlrann.data.pairs import Pairs
from fastlrann.data.seen import ExcludeSeen, Seen
from fastlrann.evaluation.metrics import AT_K, WHOLE_LIST, Ranks
from fastlrann.evaluation.report import Report
from fastlrann.ranking.item_sets import ItemSets
from fastlrann.ranking.protocols import Recommender
from fastlrann.ranking.query import Query
from fastlrann.ranking.scan import rank
from fastlrann.ranking.scorers import Scorer
from fastlrann.runtime.checks import one_of

DEFAULT_METRICS = (*AT_K, "coverage", "novelty")
METRICS = (*DEFAULT_METRICS, *WHOLE_LIST, "rmse")
type Figures = tuple[dict[str, np.ndarray], dict[str, float]]  # for each user, and over all


class HeldOut:
    def __init__(
        self,
        seen: Seen,
        given: Interactions,
        metrics: str | Sequence[str] | None,
        exclude_seen: ExcludeSeen = True,
        candidates: ItemSets | None = None,
    ) -> None:
        names = [metrics] if isinstance(metrics, str) else metrics or DEFAULT_METRICS
        self.metrics = [one_of("a metric", name, METRICS) for name in names]
        self.seen = seen
        self.ranking = self.metrics != ["rmse"]
        given = conformed(given, seen)
        # Errors are of the values that the model learnt to predict.
        errors_of = given if seen.form == "values" else under_rule(given)
        self.cells = errors_of.aligned(seen.users, seen.items)
        self.unknown = len(errors_of) - len(self.cells)
        liked = (
            self.cells
            if errors_of is not given
            else under_rule(given).aligned(seen.users, seen.items)
        )
        self.times = liked.events.times

        pairs = liked.positives() if self.ranking else self.cells.pairs(valued=False)
        hidden_pairs = seen.left_out(exclude_seen)
        known = hidden_pairs if exclude_seen else seen.positives
        fresh = pairs.without(known if self.ranking else seen.trained)
        self.leaked = len(pairs) - len(fresh)
        self.dropped_leaks = bool(exclude_seen) and self.ranking
        targets = fresh if self.dropped_leaks else pairs
        if not len(targets):
            raise ValueError(
                f"nothing to evaluate: of {len(given):,} held-out pairs, {self.unknown:,} have ids "
                f"that the model lacks, {self.leaked:,} are in its training data and "
                f"{len(given) - self.unknown - len(pairs):,} are no positives"
            )
        rows = np.flatnonzero(targets.counts())
        self.targets = targets.take(rows)
        query = Query.of(seen, seen.users.values[rows], exclude_seen)
        query = query.narrowed(seen, candidates, unknown_items="ignore")
        # Wrapped factors may come without their training data, and then nobody is known to be cold.
        self.is_cold = (seen.trained.counts()[rows] == 0) & bool(len(seen.trained))
        self.cold = int(self.is_cold.sum())
        self.query = query.including(self.targets)
        lists, hidden = self.query.candidates, self.query.hidden.counts()[rows]
        self.ranked = lists.counts() if isinstance(lists, Pairs) else len(seen.items) - hidden

    def warn(self, validated_until: float | None = None) -> None:
        """`validated_until` is the present of a model that was made to predict what follows it."""
        faults = []
        if (
            validated_until is not None
            and self.times is not None
            and np.median(self.times) < validated_until
        ):
            faults.append(
                "most held-out events are earlier than the model's latest, but it was made to "
                "predict later ones; use Interactions.split, or fit without the times"
            )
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
        columns, means = self._of_scores(model.scorer, k, threads) if self.ranking else ({}, {})
        if "rmse" in self.metrics:
            cells, users = self.cells.merged, self.query.rows
            scores = model.score_rows(cells.users, cells.items, threads)
            errors = scores - cells.values.astype(float)
            means["rmse"] = float(np.sqrt(np.mean(errors**2)))
            squares, counts = np.bincount(cells.users, errors**2), np.bincount(cells.users)
            columns["rmse"] = np.sqrt(squares[users] / counts[users])
        return self._report(columns, means, k)

    def measure_scores(self, scorer: Scorer, k: int, threads: int) -> Report:
        self._refuse(["rmse"], "a model")
        return self._report(*self._of_scores(scorer, k, threads), k)

    def measure_lists(self, best: np.ndarray, k: int) -> Report:
        """`best` has a row of items for each user in the query, with -1 where there is none."""
        self._refuse([*WHOLE_LIST, "rmse"], "every item's score, which lists and rules do not give")
        owners, places = np.nonzero(best >= 0)
        hits = self.targets.places_of(owners, best[owners, places])
        lengths = np.maximum(self.ranked, best.shape[1])
        counts = np.tile([int(lengths.max()), 1], (len(self.targets), 1))  # below every list
        counts[hits[hits >= 0], 0] = places[hits >= 0]
        return self._report(
            *self._of_ranks(Ranks(self.targets.starts, counts, lengths, k), best), k
        )

    def _refuse(self, metrics: list[str], needs: str) -> None:
        if name := next((name for name in self.metrics if name in metrics), None):
            raise ValueError(f"the metric {name} needs {needs}")

    def _of_scores(self, scorer: Scorer, k: int, threads: int) -> Figures:
        deep = any(name in WHOLE_LIST for name in self.metrics)
        found = rank(scorer, self.query, k, threads, self.targets, deep)
        ranks = Ranks(self.targets.starts, found.counts, self.ranked, k)
        return self._of_ranks(ranks, found.best["item"])

    def _of_ranks(self, ranks: Ranks, best: np.ndarray) -> Figures:
        formulas, means = AT_K | WHOLE_LIST, {}
        columns = {name: formulas[name](ranks) for name in self.metrics if name in formulas}
        for name, column in columns.items():
            defined = column[~np.isnan(column)]
            means[name] = float(defined.mean()) if len(defined) else np.nan
        if {"coverage", "novelty"} & set(self.metrics):
            listed = np.bincount(best.ravel() + 1, minlength=self.targets.width + 1)[1:]
            means["coverage"] = np.count_nonzero(listed) / self.targets.width
            surprise = np.log2(self.seen.positives.active_shape()[0] / self.seen.popularity.clip(1))
            means["novelty"] = float(np.sum(listed * surprise) / max(1, listed.sum()))
        return columns, means

    def _report(self, columns: dict[str, np.ndarray], means: dict[str, float], k: int) -> Report:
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
    held_out = HeldOut(seen, matched(validation, seen, kind.read), metric)
    held_out.warn()
    return held_out
