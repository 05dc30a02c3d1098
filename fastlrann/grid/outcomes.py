"""Finished runs, and the figures that they hold."""

from dataclasses import dataclass

import numpy as np

from fastlrann.grid.plan import Grid, Record, Run

type Outcome = tuple[Run, Record]


def curves(outcomes: list[Outcome], metric: str) -> np.ndarray:
    """Runs by epochs. A run that converged early keeps its last value."""
    rows = [[epoch[metric] for epoch in record["epochs"]] for _, record in outcomes]
    longest = max(map(len, rows))
    return np.array([row + row[-1:] * (longest - len(row)) for row in rows])


@dataclass(frozen=True)
class Outcomes:
    """All the runs of a grid, on the data with this `fingerprint`."""

    grid: Grid
    fingerprint: str
    outcomes: list[Outcome]

    def of(self, stage: str, name: str | None = None) -> list[Outcome]:
        return [o for o in self.outcomes if o[0].stage == stage and name in (None, o[0].name)]

    def finished(self, stage: str, name: str) -> list[Outcome]:
        return [outcome for outcome in self.of(stage, name) if "error" not in outcome[1]]
