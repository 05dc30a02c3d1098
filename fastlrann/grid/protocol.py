"""What the grid asks of a protocol and of an analysis. Its clients may bring their own."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from fastlrann.data.interactions import Interactions
from fastlrann.grid.outcomes import Outcome, Outcomes, curves
from fastlrann.grid.plan import Candidate, Grid, Record, Run
from fastlrann.selection.splits import Splits, criterion
from fastlrann.selection.timed_splits import TimedSplits

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Protocol(ABC):
    """How the data is split, how settings are selected, and what is reported."""

    metric: ClassVar[str]  # the headline
    searched_on: ClassVar[str]  # the part that the search measures: "validation" or "test"
    per_seed_label: ClassVar[str]

    @abstractmethod
    def split(self, data: Interactions, grid: Grid) -> Sequence[Splits | TimedSplits]:
        """One split for each fold."""

    @abstractmethod
    def references(self, seeds: list[int]) -> list[Candidate]:
        """The rows that every grid gets. They have nothing to select, and so are only tested."""

    @abstractmethod
    def pooled(self, scores: np.ndarray, failures: int) -> np.ndarray | None:
        """Each epoch's score, from those of the seeds. None rules the settings out."""

    def leading_seed(self, scores: np.ndarray) -> int:
        """Which seed's fit stands for its row."""
        return 0

    @abstractmethod
    def per_seed(self, found: Outcomes, name: str) -> np.ndarray:
        """A row's headline metric for each seed."""

    @abstractmethod
    def figures(self, found: Outcomes, name: str, selected: list[Run]) -> Record:
        """A row of the summary."""

    @abstractmethod
    def notes(self, found: Outcomes) -> list[str]:
        """How to read the summary."""

    def completed(self, summary: pd.DataFrame) -> pd.DataFrame:
        """The summary after whatever needs all of its rows."""
        return summary

    def validation_score(self, found: Outcomes, name: str) -> float:
        """What decides which row is shipped. It is NaN for a row that cannot be."""
        return np.nan

    @abstractmethod
    def verdict(self, found: Outcomes, summary: pd.DataFrame) -> str:
        """The result, in a sentence."""

    def criterion(self, run: Run) -> tuple[str, int]:
        return criterion(run.learns_from, self.metric)

    def select(self, outcomes: list[Outcome]) -> list[Run]:
        """The best settings' runs, stopped at the best epoch. It is empty if all are ruled out."""
        best, best_score = [], -np.inf
        for _, members in groupby(outcomes, lambda outcome: outcome[0].settings):
            group = list(members)
            if not (finished := [outcome for outcome in group if "error" not in outcome[1]]):
                continue
            metric, sign = self.criterion(group[0][0])
            scores = sign * curves(finished, metric)
            pooled = self.pooled(scores, len(group) - len(finished))
            if pooled is not None and pooled.max() > best_score:
                epoch, best_score = int(pooled.argmax()), pooled.max()
                first = self.leading_seed(scores[:, epoch])
                in_order = finished[first:] + finished[:first]
                best = [replace(run, epoch=epoch + 1) for run, _ in in_order]
        return best


@dataclass(frozen=True)
class Section:
    """An analysis's part of the report."""

    title: str
    text: str
    table: pd.DataFrame
    draw: Callable[[], Figure]


class Analysis(ABC):
    """Runs that a grid makes beside its comparison. Their stage is the analysis's name."""

    @abstractmethod
    def runs(self, grid: Grid, splits: Splits) -> list[Run]: ...

    @abstractmethod
    def perform(self, run: Run, splits: Splits, threads: int) -> Record: ...

    @abstractmethod
    def section(self, found: Outcomes) -> Section | None: ...
