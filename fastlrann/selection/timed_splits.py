"""Splits in which the validation data follows the training data, and the test data follows both."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from fastlrann.data.interactions import Interactions
from fastlrann.data.seen import Seen
from fastlrann.evaluation.held_out import HeldOut
from fastlrann.evaluation.next_events import measure_next
from fastlrann.evaluation.report import Report
from fastlrann.evaluation.validation import LATEST_SHARE
from fastlrann.ranking.protocols import Recommender
from fastlrann.ranking.query import Query
from fastlrann.selection.splits import TEST, TEST_METRICS, VALIDATION, in_form


class _NextEvents(HeldOut):
    """A part whose events are measured one by one, those of new users too."""

    def __init__(
        self, seen: Seen, part: Interactions, metrics: tuple[str, ...], exclude_seen: bool
    ) -> None:
        self.seen, self.metrics = seen, [name for name in metrics if name != "coverage"]
        self.query = Query.of(seen, None, exclude_seen)
        self._events, self._exclude_seen = in_form(part, "positives"), exclude_seen

    def measure(self, model: Recommender, k: int, threads: int) -> Report:
        with warnings.catch_warnings(action="ignore"):  # of repeats, which the grid's notes cover
            return measure_next(
                model, self._events, k, self.metrics, self._exclude_seen, None, None, threads
            )


@dataclass(frozen=True)
class TimedSplits:
    """`cuts` has what came before and the part itself, for the validation and for the test data."""

    ranks_every_search: ClassVar[bool] = False
    refits: ClassVar[bool] = True  # a model that stopped before the validation data would be stale

    data: Interactions
    cuts: dict[int, tuple[Interactions, Interactions]]
    exclude_seen: bool
    task: str = "lists"

    @classmethod
    def folds(
        cls, data: Interactions, by: str, count: int, exclude_seen: bool, task: str = "lists"
    ) -> list[Self]:
        if by == "time" and data.events.times is None:
            raise ValueError("split = 'time' needs a time column; name one with time= when reading")
        size = LATEST_SHARE if by == "time" else 1
        tests = [data.split(size, by=by)]
        if by == "time" and count > 1:
            tests = list(data.folds(count, by="time"))
        while len(tests) < count:
            tests.append(tests[-1][0].split(size, by=by))
        return [
            cls(data, {VALIDATION: test[0].split(size, by=by), TEST: test}, exclude_seen, task)
            for test in tests
        ]

    def training(self, examples: str, part: int = VALIDATION) -> Interactions:
        """What a kind learns from, before it is measured on this part."""
        return in_form(self.cuts[part][0], examples)

    def _known(self, part: int, examples: str) -> tuple[Seen, Interactions]:
        """The past, and those pairs of the part whose user and item have one."""
        seen = Seen.of(self.training(examples, part))
        later = in_form(self.cuts[part][1], examples)
        pairs, has_past = later.merged, seen.positives.counts() > 0
        return seen, later.select(has_past[pairs.users] & (seen.popularity > 0)[pairs.items])

    def _ranking(self, part: int, metrics: tuple[str, ...]) -> HeldOut:
        seen, later = self._known(part, "positives")
        if self.task == "next":
            return _NextEvents(seen, self.cuts[part][1], metrics, self.exclude_seen)
        if not np.any(later.values > 0):
            raise ValueError(
                "no user returns after the cut in time, so nobody's list can be measured; "
                "use split = 'last' or 'random'"
            )
        return HeldOut(seen, later, metrics, self.exclude_seen)

    def errors(self, part: int) -> HeldOut:
        return HeldOut(*self._known(part, "values"), "rmse")

    @cached_property
    def search(self) -> HeldOut:
        return self._ranking(VALIDATION, ("ndcg",))

    @cached_property
    def test(self) -> HeldOut:
        return self._ranking(TEST, TEST_METRICS)
