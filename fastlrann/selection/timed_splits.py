"""Splits in which the validation data follows the training data, and the test data follows both."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from fastlrann.data.interactions import Interactions
from fastlrann.data.seen import Seen
from fastlrann.evaluation.held_out import HeldOut
from fastlrann.evaluation.validation import LATEST_SHARE
from fastlrann.selection.splits import TEST, TEST_METRICS, VALIDATION, in_form


@dataclass(frozen=True)
class TimedSplits:
    """`cuts` has what came before and the part itself, for the validation and for the test data."""

    ranks_every_search: ClassVar[bool] = False
    refits: ClassVar[bool] = True  # a model that stopped before the validation data would be stale

    data: Interactions
    cuts: dict[int, tuple[Interactions, Interactions]]
    exclude_seen: bool

    @classmethod
    def folds(cls, data: Interactions, by: str, count: int, exclude_seen: bool) -> list[Self]:
        if by == "time" and data.events.times is None:
            raise ValueError("split = 'time' needs a time column; name one with time= when reading")
        size = LATEST_SHARE if by == "time" else 1
        tests = [data.split(size, by=by)]
        if by == "time" and count > 1:
            tests = list(data.folds(count, by="time"))
        while len(tests) < count:
            tests.append(tests[-1][0].split(size, by=by))
        return [
            cls(data, {VALIDATION: test[0].split(size, by=by), TEST: test}, exclude_seen)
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
