"""The one epoch loop."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from fastlrann.data.interactions import InteractionsLike
from fastlrann.evaluation.held_out import HeldOut
from fastlrann.ranking.protocols import Recommender
from fastlrann.runtime.checks import whole
from fastlrann.runtime.display import progress_bar
from fastlrann.runtime.errors import DivergenceError, NotFiniteError
from fastlrann.training.settings import State

type Callback[M] = Callable[[int, M], object]
VALIDATION_K = 10


class Trainer(Protocol):
    converged: bool

    def epoch(self, number: int) -> float:
        """Train epoch `number`, counted from 1, and return its loss."""

    def state(self, last: bool) -> State:
        """The model so far. Unless this is the `last` call, later epochs must not change it."""


@dataclass(frozen=True)
class Watch[M: Recommender]:
    """How the caller watches a fit. `fit_bpr` describes each field but `tick`."""

    validation: InteractionsLike | None = None
    patience: int | None = None
    callback: Callback[M] | None = None
    progress: bool | None = False
    tick: Callable[[float], None] = lambda share: None  # told each epoch's share of the work

    def __post_init__(self) -> None:
        if self.patience is not None:
            whole("patience", self.patience)
            if self.validation is None:
                raise ValueError("patience needs validation data; pass validation=")
        if self.callback is not None and not callable(self.callback):
            raise TypeError("callback must be a function of (epoch, model)")


def train[M: Recommender](
    trainer: Trainer,
    epochs: int,
    build: Callable[[State], M],
    watch: Watch[M] | None = None,
    held_out: HeldOut | None = None,
    threads: int = 1,
) -> M:
    """Run the epochs, and `build` the last model or, with patience, the best."""
    watch = watch or Watch()
    history: list[dict[str, float]] = []
    best, best_epoch, best_score = None, 0, -math.inf

    def built(state: State) -> M:
        try:
            return build(replace(state, history=list(history)))
        except NotFiniteError as error:
            raise _diverged(len(history)) from error

    with progress_bar(watch.progress, epochs, "Fitting", unit="epoch") as advance:
        for epoch in range(1, epochs + 1):
            record = {"epoch": epoch, "loss": trainer.epoch(epoch)}
            if not math.isfinite(record["loss"]):
                raise _diverged(epoch)
            history.append(record)
            answer = None
            if held_out or watch.callback:
                model = built(state := trainer.state(False))
                if held_out:
                    report = held_out.measure(model, VALIDATION_K, threads)
                    [(metric, record["validation"])] = report.items()
                    score = -report[metric] if metric == "rmse" else report[metric]
                    if watch.patience and score > best_score:
                        best, best_epoch, best_score = state, epoch, score
                answer = watch.callback and watch.callback(epoch, model)
            advance(1, f"loss {record['loss']:.4g}")
            watch.tick(1 / epochs)
            # Only True stops the fit, not whatever a logger happens to return.
            stopped = answer is True or answer is np.True_
            impatient = watch.patience and epoch - best_epoch >= watch.patience
            if stopped or impatient or trainer.converged:
                break
    return built(best or trainer.state(True))


def _diverged(epoch: int) -> DivergenceError:
    return DivergenceError(
        f"training diverged by epoch {epoch}; lower lr, or check the scale of l2"
    )
