"""The default protocol: select on validation data, and score the test data once."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fastlrann.data.interactions import Interactions
from fastlrann.evaluation.paired import interval, paired_p
from fastlrann.grid.outcomes import Outcomes, curves
from fastlrann.grid.plan import (
    DEFAULT_BPR,
    POPULARITY,
    REFERENCE_MODEL,
    Candidate,
    Grid,
    Record,
    Run,
)
from fastlrann.grid.protocol import Protocol
from fastlrann.selection.splits import Splits
from fastlrann.selection.timed_splits import TimedSplits

_ONLY_EARLIER = " Only earlier users and items are scored."
_SPLITS = {
    "random": "The test data is a random share of the pairs.",
    "time": "The test data comes after all the rest." + _ONLY_EARLIER,
    "last": "The test data is each user's latest item.",
}


class ValidationProtocol(Protocol):
    metric, searched_on, per_seed_label = "ndcg", "validation", "each seed's test ndcg"

    def split(self, data: Interactions, grid: Grid) -> Sequence[Splits | TimedSplits]:
        if grid.split != "random":
            return TimedSplits.folds(data, grid.split, grid.folds, grid.exclude_seen, grid.task)
        return [Splits.of(data, n, grid.folds, grid.exclude_seen) for n in range(grid.folds)]

    def references(self, seeds: list[int]) -> list[Candidate]:
        return [
            Candidate(DEFAULT_BPR, "bpr", {}, seeds),
            Candidate(POPULARITY, REFERENCE_MODEL, {}, seeds[:1]),
        ]

    def pooled(self, scores: np.ndarray, failures: int) -> np.ndarray | None:
        return None if failures else scores.mean(axis=0)

    def per_seed(self, found: Outcomes, name: str) -> np.ndarray:
        return np.array([record["epochs"][0]["ndcg"] for _, record in found.finished("test", name)])

    def figures(self, found: Outcomes, name: str, selected: list[Run]) -> Record:
        tests = pd.DataFrame([record["epochs"][0] for _, record in found.finished("test", name)])
        if tests.empty:
            return {}
        low, high = np.clip(interval(tests["ndcg"].to_numpy()), 0, 1)
        figures = {"ndcg": tests["ndcg"].mean(), "ndcg_low": low, "ndcg_high": high}
        baseline = found.grid.baseline
        if baseline and name != baseline and found.finished("test", baseline):
            gains = _gains(found, name, baseline)
            figures |= {"gain": gains.mean(), "p_value": paired_p(gains)}
        figures["validation_ndcg"] = self.validation_score(found, name)
        records = [record for _, record in found.finished("test", name)]
        figures["fit_seconds"] = np.median([r.get("fit_seconds", r["seconds"]) for r in records])
        figures["serve_ms"] = np.median([r.get("serve_ms", np.nan) for r in records])
        return figures | tests.drop(columns=["epoch", "ndcg"]).mean().to_dict()

    def completed(self, summary: pd.DataFrame) -> pd.DataFrame:
        if "p_value" in summary:
            summary = summary.assign(p_value=_holm(summary["p_value"]))
        if "ndcg" not in summary:
            return summary
        return summary.sort_values("ndcg", ascending=False, kind="stable", ignore_index=True)

    def validation_score(self, found: Outcomes, name: str) -> float:
        if not (tested := found.finished("test", name)):
            return np.nan
        run = tested[0][0]
        if run.epoch is None or self.criterion(run)[0] != self.metric:
            return float(np.mean([record.get("validation_ndcg", np.nan) for _, record in tested]))
        searched = [o for o in found.finished("search", name) if o[0].settings == run.settings]
        return float(curves(searched, self.metric)[:, run.epoch - 1].mean())

    def verdict(self, found: Outcomes, summary: pd.DataFrame) -> str:
        if "ndcg" not in summary or summary["validation_ndcg"].isna().all():
            return "No model finished, so there is none to ship."
        rows = summary.dropna(subset="ndcg").set_index("name")
        winner = str(rows["validation_ndcg"].idxmax())
        text = (
            f"Ship {winner}: it is the best on validation data, and its test NDCG@{found.grid.k} "
            f"is {rows['ndcg'][winner]:.4f}"
        )
        if len(others := rows["ndcg"].drop(winner)) == 0:
            return f"{text}."
        rival, figure = str(others.idxmax()), others.max()
        side = "above" if rows["ndcg"][winner] >= figure else "below"
        if paired_p(_gains(found, winner, rival)) * len(others) < 0.05:
            return f"{text}, clearly {side} the {figure:.4f} of {rival}."
        return f"{text}, which this data cannot tell from the {figure:.4f} of {rival}."

    def notes(self, found: Outcomes) -> list[str]:
        grid = found.grid
        runs = "seeds and folds" if grid.folds > 1 else "seeds"
        seen = "left out" if grid.exclude_seen else "allowed"
        return [
            _SPLITS[grid.split].removesuffix(_ONLY_EARLIER * (grid.task == "next"))
            + f" There are {grid.folds} such folds." * (grid.folds > 1),
            *["Each event was asked for in turn, given those before it."] * (grid.task == "next"),
            "Settings and epochs were selected on validation data, and the test set was scored "
            f"once, with seen items {seen}.",
            f"ndcg_low to ndcg_high is the 95% interval over {runs}.",
            f"gain and p_value compare NDCG with {grid.baseline}, by a paired t-test over users, "
            "with Holm's correction for the number of rows.",
            "serve_ms is the time to list items for 1,000 users.",
        ]


def _gains(found: Outcomes, name: str, rival: str) -> np.ndarray:
    """Each user's gain in NDCG, as a mean over the seeds and the folds that they are in."""

    def per_user(name: str) -> pd.Series:
        records = (record for _, record in found.finished("test", name))
        runs = [pd.Series(record["ndcg_per_user"], record.get("users")) for record in records]
        return pd.concat(runs).groupby(level=0).mean()

    return (per_user(name) - per_user(rival)).dropna().to_numpy()


def _holm(p_values: pd.Series) -> pd.Series:
    ordered = p_values.dropna().sort_values()
    return (ordered * np.arange(len(ordered), 0, -1)).cummax().clip(upper=1)
