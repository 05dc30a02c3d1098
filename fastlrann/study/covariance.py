"""The paper's Table 1: how well covariances explain the factors of its best setting."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fastlrann.evaluation.covariance import covariance_correlations
from fastlrann.grid.outcomes import Outcomes
from fastlrann.grid.plan import Grid, Record, Run
from fastlrann.grid.protocol import Analysis, Section
from fastlrann.models.mf.fit import fit_bce, fit_bpr
from fastlrann.selection.splits import Splits
from fastlrann.study import published

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STATISTICS = ("count", "mean", "std", "min", "25%", "50%", "75%", "max")
HISTOGRAM_EDGES = np.linspace(-1, 1, 81)


class CovarianceAnalysis(Analysis):
    def runs(self, grid: Grid, splits: Splits) -> list[Run]:
        scenarios = {"implicit": "bpr"} | ({} if splits.liked.all() else {"explicit": "bce"})
        return [
            Run("covariance", name, model, {"recipe": "paper"}, seed)
            for name, model in scenarios.items()
            for seed in grid.seeds
        ]

    def perform(self, run: Run, splits: Splits, threads: int) -> Record:
        options = {"seed": run.seed, "threads": threads, "progress": False, **run.settings}
        if run.model == "bpr":
            model = fit_bpr(data := splits.positives(True).liked(0), **options)
        else:
            model = fit_bce(data := splits.labels(True), **options)
        table = covariance_correlations(model, data, seed=run.seed)
        sides = {}
        for side in ("user", "item"):
            figures: pd.Series = table.loc[table["side"] == side, "correlation"].dropna()
            counts = np.histogram(figures, HISTOGRAM_EDGES)[0]
            sides[side] = {"statistics": figures.describe().to_dict(), "histogram": counts.tolist()}
        return {"sides": sides}

    def section(self, found: Outcomes) -> Section | None:
        correlations = {
            f"{name} {side}": [record["sides"][side] for _, record in outcomes]
            for name in ("implicit", "explicit")
            for side in ("user", "item")
            if (outcomes := found.finished("covariance", name))
        }
        if not correlations:
            return None
        columns, comparable = {}, found.fingerprint == published.DATA_FINGERPRINT
        for name, seeds in correlations.items():
            statistics = pd.DataFrame([seed["statistics"] for seed in seeds])[list(STATISTICS)]
            columns[name] = [*statistics.mean(), statistics["mean"].std()]
            if comparable:
                columns[f"{name}, published"] = [*published.TABLE_1[name], np.nan]
        return Section(
            "Correlations of factors and covariances",
            "The correlation of each user's or item's factors with its covariances, for the "
            "study's best MF setting fitted on all the data. Each figure is a mean over seeds."
            + " The published figures are Table 1 of Kurovski and Wilhelm."
            * comparable,
            pd.DataFrame(columns, [*STATISTICS, "sd of the mean over seeds"]),
            partial(_histograms, correlations),
        )


def _histograms(correlations: dict[str, list[Record]]) -> Figure:
    from matplotlib.figure import Figure

    figure = Figure((8, len(correlations)))
    panels = figure.subplots(len(correlations) // 2, 2, sharex=True, squeeze=False).ravel()
    for axes, (name, seeds) in zip(panels, correlations.items(), strict=True):
        counts = np.mean([seed["histogram"] for seed in seeds], axis=0)
        start = min(40, np.argmax(counts >= 0.5))
        axes.stairs(counts[start:], HISTOGRAM_EDGES[start:], fill=True)
        axes.set(title=name, xlabel="correlation", ylabel="count")
    return figure
