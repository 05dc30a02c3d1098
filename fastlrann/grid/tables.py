"""Turn finished runs into the grid's tables."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from fastlrann.grid import published
from fastlrann.grid.config import Grid
from fastlrann.grid.protocol import PAPER_METRICS, TEST_METRICS
from fastlrann.grid.selection import Outcome, criterion, curves, selections

STATISTICS = ("count", "mean", "std", "min", "25%", "50%", "75%", "max")


def shown_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Lists become text, and constraints a count."""
    shown = {key: json.dumps(v) if isinstance(v, list) else v for key, v in settings.items()}
    return shown | {key: len(settings[key]) for key in settings if key.endswith("_order")}


@dataclass(frozen=True)
class Findings:
    grid: Grid
    data: str  # a description
    fingerprint: str
    outcomes: list[Outcome]

    def of(self, stage: str, name: str | None = None) -> list[Outcome]:
        return [o for o in self.outcomes if o[0].stage == stage and name in (None, o[0].name)]

    def finished(self, stage: str, name: str) -> list[Outcome]:
        return [outcome for outcome in self.of(stage, name) if "error" not in outcome[1]]

    @property
    def paper(self) -> bool:
        return self.grid.protocol == "paper"

    @property
    def on_study_data(self) -> bool:
        return self.fingerprint == published.DATA_FINGERPRINT

    @property
    def metric(self) -> str:
        return criterion(self.grid.protocol, "bpr")[0]

    @cached_property
    def models(self) -> dict[str, str]:
        return {candidate.name: candidate.model for candidate in self.grid.candidates}

    @cached_property
    def selected(self) -> dict[str, list[Any]]:
        return selections(self.grid, self.of("search"))

    @cached_property
    def results(self) -> pd.DataFrame:
        """One row for each run and epoch, and one for each failed run."""
        rows = []
        for run, record in self.of("search") + self.of("test"):
            split = "test" if self.paper or run.stage == "test" else "validation"
            head = {
                "name": run.name,
                "model": run.model,
                "run": run.key,
                "split": split,
                "seed": run.seed,
            }
            head |= {
                "status": "failed" if "error" in record else "ok",
                "error": record.get("error"),
            }
            head |= {_column(key): value for key, value in shown_settings(run.settings).items()}
            rows += [head | epoch for epoch in record.get("epochs", [{}])]
        frame = pd.DataFrame(rows)
        last = [c for c in ("epoch", "loss", *TEST_METRICS, "rmse", "error") if c in frame]
        frame = frame[[c for c in frame if c not in last] + last]
        return frame.astype(
            {c: "Int64" for c in ("epoch", "epochs", "p", "negatives", "batch_size") if c in frame}
        )

    def per_seed(self, name: str) -> np.ndarray:
        """The headline metric for each seed: its test score, or in the study's way its best."""
        if not self.paper:
            return np.array([r["epochs"][0][self.metric] for _, r in self.finished("test", name)])
        outcomes = self.finished("search", name)
        seeds = dict.fromkeys(run.seed for run, _ in outcomes)
        return np.array(
            [curves([o for o in outcomes if o[0].seed == s], self.metric).max() for s in seeds]
        )

    @cached_property
    def summary(self) -> pd.DataFrame:
        rows = []
        for name in self.models:
            figures = self._best_on_test(name) if self.paper else self._tested_once(name)
            chosen = self.selected.get(name)
            if chosen:
                settings = shown_settings(chosen[0].settings)
                figures["epoch"] = chosen[0].epoch
                figures["settings"] = " ".join(f"{key}={value}" for key, value in settings.items())
            failed = sum("error" in record for run, record in self.outcomes if run.name == name)
            selected_on = (
                ("test" if self.paper and self.models[name] != "nmf" else "validation")
                if chosen
                else None
            )
            rows.append({"name": name, **figures, "selected_on": selected_on, "failed": failed})
        frame = pd.DataFrame(rows)
        last = [c for c in ("selected_on", "seed", "epoch", "failed", "settings") if c in frame]
        frame = frame[[c for c in frame if c not in last] + last]
        return frame.astype({c: "Int64" for c in ("seed", "epoch") if c in frame})

    def _best_on_test(self, name: str) -> dict[str, Any]:
        if not self.selected[name]:
            return {}
        best = self.selected[name][0]
        record = next(
            r
            for run, r in self.of("search", name)
            if (run.settings, run.seed) == (best.settings, best.seed)
        )
        epoch = record["epochs"][min(best.epoch, len(record["epochs"])) - 1]
        figures = {metric: epoch[metric] for metric in (*PAPER_METRICS, "rmse") if metric in epoch}
        if self.on_study_data and self.grid.k == 10 and name in published.TABLE_2:
            figures |= {
                f"published_{m}": v
                for m, v in zip(PAPER_METRICS, published.TABLE_2[name], strict=True)
            }
        seeds = pd.Series(self.per_seed(name))
        return figures | {"seed_mean": seeds.mean(), "seed_sd": seeds.std(), "seed": best.seed}

    def _tested_once(self, name: str) -> dict[str, Any]:
        tests = pd.DataFrame([record["epochs"][0] for _, record in self.finished("test", name)])
        if tests.empty:
            return {}
        mean, count = tests["ndcg"].mean(), len(tests)
        reach = stdtrit(count - 1, 0.975) * tests["ndcg"].std() / np.sqrt(count)
        figures = {"ndcg": mean, "ndcg_low": mean - reach, "ndcg_high": mean + reach}
        baseline = self.grid.baseline
        if baseline and name != baseline and self.finished("test", baseline):
            gains = self._per_user(name) - self._per_user(baseline)
            figures |= {"gain": gains.mean(), "p_value": _paired_p(gains)}
        return figures | tests.drop(columns=["epoch", "ndcg"]).mean().to_dict()

    def _per_user(self, name: str) -> np.ndarray:
        return np.mean(
            [record["ndcg_per_user"] for _, record in self.finished("test", name)], axis=0
        )

    @cached_property
    def correlations(self) -> dict[str, list[dict[str, Any]]]:
        """Each column of Table 1, seed by seed."""
        return {
            f"{name} {side}": [record["sides"][side] for _, record in outcomes]
            for name in ("implicit", "explicit")
            for side in ("user", "item")
            if (outcomes := self.finished("covariance", name))
        }

    @cached_property
    def table_1(self) -> pd.DataFrame:
        columns = {}
        for name, seeds in self.correlations.items():
            statistics = pd.DataFrame([seed["statistics"] for seed in seeds])[list(STATISTICS)]
            columns[name] = [*statistics.mean(), statistics["mean"].std()]
            if self.on_study_data:
                columns[f"{name}, published"] = [*published.TABLE_1[name], np.nan]
        return pd.DataFrame(columns, [*STATISTICS, "sd of the mean over seeds"])


def _column(setting: str) -> str:
    return "loss_function" if setting == "loss" else setting  # "loss" holds the training loss


def _paired_p(gains: np.ndarray) -> float:
    """The two-sided p-value of Student's paired test."""
    if len(gains) < 2 or not np.ptp(gains):
        return np.nan
    t = gains.mean() / gains.std(ddof=1) * np.sqrt(len(gains))
    return float(2 * stdtr(len(gains) - 1, -abs(t)))
