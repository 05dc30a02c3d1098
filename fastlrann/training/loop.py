"""The one epoch loop."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from fastlrann._checks import whole
from fastlrann._progress import progress_bar
from fastlrann.data.seen import Seen
from fastlrann.errors import DivergenceError, NotFiniteError
from fastlrann.evaluation import HeldOut
from fastlrann.model import Model
from fastlrann.storage import Parts

M = TypeVar("M", bound=Model)
Callback = Callable[[int, Any], Any]
VALIDATION_K = 10


class Trainer(Protocol):
    converged: bool

    def epoch(self, number: int) -> float:
        """Train epoch `number`, counted from 1, and return its loss."""

    def parts(self, last: bool) -> Parts:
        """The model so far. Unless this is the `last` call, later epochs must not change it."""


@dataclass(frozen=True)
class Loop(Generic[M]):
    """How a fit is watched. Made before the fit's set-up, so that bad arguments fail early."""

    cls: type[M]
    held_out: HeldOut | None
    patience: int | None
    callback: Callback | None
    progress: bool | None
    threads: int

    def __post_init__(self) -> None:
        if self.patience is not None:
            whole("patience", self.patience)
            if self.held_out is None:
                raise ValueError("patience needs validation data; pass validation=")
        if self.callback is not None and not callable(self.callback):
            raise TypeError("callback must be a function of (epoch, model)")

    def run(self, trainer: Trainer, epochs: int) -> M:
        history: list[dict[str, float]] = []
        best, best_epoch, best_score = None, 0, -math.inf

        def snapshot(last: bool) -> M:
            try:
                return self.cls._from_parts(replace(trainer.parts(last), history=list(history)))
            except NotFiniteError as error:
                raise _diverged(len(history)) from error

        with progress_bar(self.progress, epochs, self.cls.__name__, unit="epoch") as advance:
            for epoch in range(1, epochs + 1):
                record = {"epoch": epoch, "loss": trainer.epoch(epoch)}
                if not math.isfinite(record["loss"]):
                    raise _diverged(epoch)
                history.append(record)
                model = snapshot(False) if self.held_out or self.callback else None
                if self.held_out and model:
                    report = self.held_out.measure(model, VALIDATION_K, self.threads)
                    [(metric, record["validation"])] = report.items()
                    score = -report[metric] if metric == "rmse" else report[metric]
                    if self.patience and score > best_score:
                        best, best_epoch, best_score = model, epoch, score
                advance(1, f"loss {record['loss']:.4g}")
                answer = self.callback and self.callback(epoch, model)
                # Only True stops the fit, not whatever a logger happens to return.
                stopped = answer is True or answer is np.True_
                impatient = self.patience and epoch - best_epoch >= self.patience
                if stopped or impatient or trainer.converged:
                    break
        if best:
            return self.cls._from_parts(replace(best._parts, history=history))
        return snapshot(True)


def validation_set(cls: type[Model], seen: Seen, validation: Any, metric: str) -> HeldOut | None:
    if validation is None:
        return None
    held_out = HeldOut(seen, seen.match(validation, cls._read), metric)
    held_out.warn()
    return held_out


def _diverged(epoch: int) -> DivergenceError:
    return DivergenceError(
        f"training diverged by epoch {epoch}; lower lr, or check the scale of l2"
    )
