"""The paper's protocol, which selects on test data and leaves training items in the ranking."""

from functools import cached_property

import numpy as np
import pandas as pd

from fastlrann.data.interactions import Interactions
from fastlrann.evaluation.held_out import HeldOut
from fastlrann.grid.outcomes import Outcomes, curves
from fastlrann.grid.plan import Candidate, Grid, Record, Run
from fastlrann.grid.protocol import Protocol
from fastlrann.selection.splits import TEST, Splits
from fastlrann.study import published

METRICS = ("mean_rr", "precision", "auc")


class StudySplits(Splits):
    """A fifth of the positives is the test set. Only a fit of the values has a validation set."""

    ranks_every_search = True

    @staticmethod
    def testable(liked: np.ndarray) -> np.ndarray:
        return np.flatnonzero(liked)

    @property
    def learnable(self) -> np.ndarray:
        return self.part != TEST

    @cached_property
    def search(self) -> HeldOut:
        return self.ranking(TEST, METRICS, exclude_seen=False)


class StudyProtocol(Protocol):
    metric, searched_on, per_seed_label = "mean_rr", "test", "each seed's best test mean_rr"

    def split(self, data: Interactions, grid: Grid) -> list[Splits]:
        return [StudySplits.of(data)]

    def references(self, seeds: list[int]) -> list[Candidate]:
        return []

    def pooled(self, scores: np.ndarray, failures: int) -> np.ndarray:
        return scores.max(axis=0)

    def leading_seed(self, scores: np.ndarray) -> int:
        return int(scores.argmax())

    def per_seed(self, found: Outcomes, name: str) -> np.ndarray:
        outcomes = found.finished("search", name)
        seeds = dict.fromkeys(run.seed for run, _ in outcomes)
        return np.array(
            [curves([o for o in outcomes if o[0].seed == s], self.metric).max() for s in seeds]
        )

    def figures(self, found: Outcomes, name: str, selected: list[Run]) -> Record:
        if not selected:
            return {}
        best = selected[0]
        epochs = next(
            record["epochs"]
            for run, record in found.of("search", name)
            if (run.settings, run.seed) == (best.settings, best.seed)
        )
        epoch = epochs[: best.epoch][-1]
        figures = {metric: epoch[metric] for metric in (*METRICS, "rmse") if metric in epoch}
        comparable = found.fingerprint == published.DATA_FINGERPRINT and found.grid.k == 10
        if comparable and name in published.TABLE_2:
            theirs = zip(METRICS, published.TABLE_2[name], strict=True)
            figures |= {f"published_{metric}": value for metric, value in theirs}
        seeds = pd.Series(self.per_seed(found, name))
        return figures | {"seed_mean": seeds.mean(), "seed_sd": seeds.std(), "seed": best.seed}

    def verdict(self, found: Outcomes, summary: pd.DataFrame) -> str:
        if self.metric not in summary:
            return "Every run failed."
        best = summary.loc[summary[self.metric].idxmax()]
        return (
            f"{best['name']} has the highest mean_rr, {best[self.metric]:.4f}; this protocol has "
            "no validation data to choose by, so it writes no best.model."
        )

    def notes(self, found: Outcomes) -> list[str]:
        notes = [
            "The paper's protocol selects on test data: each row is the best test mean_rr over all "
            "seeds, settings and epochs, so it is optimistic. Training items stay in the ranking.",
            "seed_mean and seed_sd describe each seed's own best mean_rr.",
        ]
        if found.fingerprint == published.DATA_FINGERPRINT:
            notes.append(
                "The published figures are Table 2 of Kurovski and Wilhelm, who call mean_rr "
                '"MRR" and precision "MAP@10".'
            )
        return notes
