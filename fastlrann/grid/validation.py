"""The default protocol: select on validation data, and score the test data once."""

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from fastlrann.data.interactions import Interactions
from fastlrann.grid.outcomes import Outcomes
from fastlrann.grid.plan import DEFAULT_BPR, POPULARITY, REFERENCE_MODEL, Candidate, Record, Run
from fastlrann.grid.protocol import Protocol
from fastlrann.selection.splits import Splits


class ValidationProtocol(Protocol):
    metric, searched_on, per_seed_label = "ndcg", "validation", "each seed's test ndcg"

    def split(self, data: Interactions) -> Splits:
        return Splits.of(data)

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
        mean, count = tests["ndcg"].mean(), len(tests)
        reach = stdtrit(count - 1, 0.975) * tests["ndcg"].std() / np.sqrt(count)
        figures = {"ndcg": mean, "ndcg_low": mean - reach, "ndcg_high": mean + reach}
        baseline = found.grid.baseline
        if baseline and name != baseline and found.finished("test", baseline):
            gains = _per_user(found, name) - _per_user(found, baseline)
            figures |= {"gain": gains.mean(), "p_value": _paired_p(gains)}
        return figures | tests.drop(columns=["epoch", "ndcg"]).mean().to_dict()

    def notes(self, found: Outcomes) -> list[str]:
        baseline = found.grid.baseline
        return [
            "Settings and epochs were selected on validation data, and the test set was scored "
            "once, with seen items left out.",
            "ndcg_low to ndcg_high is the 95% interval over seeds.",
            f"gain and p_value compare NDCG with {baseline}, by a paired t-test over users.",
        ]


def _per_user(found: Outcomes, name: str) -> np.ndarray:
    return np.mean([record["ndcg_per_user"] for _, record in found.finished("test", name)], axis=0)


def _paired_p(gains: np.ndarray) -> float:
    """The two-sided p-value of Student's paired test."""
    if len(gains) < 2 or not np.ptp(gains):
        return np.nan
    t = gains.mean() / gains.std(ddof=1) * np.sqrt(len(gains))
    return float(2 * stdtr(len(gains) - 1, -abs(t)))
