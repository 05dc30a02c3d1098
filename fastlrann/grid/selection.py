"""Pick each row's settings and epoch from the search."""

from dataclasses import replace
from itertools import groupby

import numpy as np

from fastlrann.grid.config import Grid
from fastlrann.grid.runs import Record, Run

Outcome = tuple[Run, Record]


def criterion(protocol: str, model: str) -> tuple[str, int]:
    """The metric that selects, and the sign that makes higher better."""
    if model == "nmf":
        return "rmse", -1
    return ("mean_rr" if protocol == "paper" else "ndcg"), 1


def curves(outcomes: list[Outcome], metric: str) -> np.ndarray:
    """Runs by epochs. A run that converged early keeps its last value."""
    rows = [[epoch[metric] for epoch in record["epochs"]] for _, record in outcomes]
    longest = max(map(len, rows))
    return np.array([row + row[-1:] * (longest - len(row)) for row in rows])


def select(protocol: str, outcomes: list[Outcome]) -> list[Run]:
    """The best settings' runs, stopped at the best epoch. Empty if every choice had a failure.

    The study takes the best single seed, which comes first here. The validation protocol takes the
    best mean over seeds.
    """
    best, best_score = [], -np.inf
    for _, members in groupby(outcomes, lambda outcome: outcome[0].settings):
        group = list(members)
        finished = [outcome for outcome in group if "error" not in outcome[1]]
        if not finished or (protocol == "validation" and len(finished) < len(group)):
            continue
        metric, sign = criterion(protocol, group[0][0].model)
        scores = sign * curves(finished, metric)
        pooled = scores.max(axis=0) if protocol == "paper" else scores.mean(axis=0)
        if pooled.max() > best_score:
            epoch, best_score = int(pooled.argmax()), pooled.max()
            first = int(scores[:, epoch].argmax()) if protocol == "paper" else 0
            best = [replace(run, epoch=epoch + 1) for run, _ in finished[first:] + finished[:first]]
    return best


def selections(grid: Grid, searched: list[Outcome]) -> dict[str, list[Run]]:
    """For each row that was searched."""
    names = dict.fromkeys(run.name for run, _ in searched)
    return {
        name: select(grid.protocol, [o for o in searched if o[0].name == name]) for name in names
    }
