"""One split into training, validation and test data, which every kind of model shares."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from types import EllipsisType
from typing import ClassVar, Self

import numpy as np

from fastlrann.data.interactions import Interactions
from fastlrann.data.meaning import OWN_MEAN, Liked, Meaning
from fastlrann.data.seen import Seen
from fastlrann.data.splits import last_overall, shuffled
from fastlrann.evaluation.held_out import HeldOut

SPLIT_SEED = 42
TEST_METRICS = ("ndcg", "precision", "recall", "mean_rr", "auc", "coverage")
TRAIN, VALIDATION, TEST = range(3)


def fingerprint(data: Interactions, *more: np.ndarray) -> str:
    """A hash of the pairs, and of any `more` arrays that the results depend on."""
    digest = hashlib.sha256(
        json.dumps([data.kind, data.user_ids.tolist(), data.item_ids.tolist()]).encode()
    )
    pairs = data.merged
    for column, dtype in ((pairs.users, "<i4"), (pairs.items, "<i4"), (pairs.values, "<f8")):
        digest.update(np.ascontiguousarray(column, dtype).data)
    for array in more:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def in_form(data: Interactions, examples: str, liked: Liked | EllipsisType = ...) -> Interactions:
    """The data as a kind learns from it: as positives, as labels or as values.

    Unless a rule is given for what was `liked`, ratings go by each user's mean.
    """
    rule = (OWN_MEAN if data.kind == "rating" else None) if liked is ... else liked
    if data.kind == "count" and data.meaning.basis == "values" and examples != "positives":
        data = data.meant(basis="stated")  # so a negative value is a return, and no label or value
    if examples == "values" or rule is None:
        return data if rule is None else data.meant(liked=rule)
    threshold = None if isinstance(rule, str) else rule
    return data.binarize(threshold) if examples == "labels" else data.liked(threshold)


@dataclass(frozen=True)
class Splits:
    """The data, with each interaction's part. Every model gets its own view of the same split."""

    ranks_every_search: ClassVar[bool] = False  # also for a model that is selected by its error
    refits: ClassVar[bool] = False  # whether a model is also fitted on validation data for its test

    data: Interactions
    liked: np.ndarray
    part: np.ndarray
    exclude_seen: bool = True

    @classmethod
    def of(
        cls, data: Interactions, fold: int = 0, folds: int = 1, exclude_seen: bool = True
    ) -> Self:
        liked = data.values > 0 if data.kind == "count" else data.binarize().values > 0
        part = np.full(len(data), TRAIN, np.int8)
        pool = cls.testable(liked)
        order = shuffled(len(pool), SPLIT_SEED)
        part[pool[last_overall(order, 0.2) if folds == 1 else order % folds == fold]] = TEST
        rest = np.flatnonzero(part == TRAIN)
        part[rest[last_overall(shuffled(len(rest), SPLIT_SEED + 1), 0.125)]] = VALIDATION
        pairs = Interactions(
            data.users,
            data.items,
            data.merged,
            Meaning(data.kind, ticks=data.meaning.ticks),
            withheld=1,
        )
        return cls(pairs, liked, part, exclude_seen)

    @staticmethod
    def testable(liked: np.ndarray) -> np.ndarray:
        """The places of the pairs that the test set is drawn from."""
        return np.arange(len(liked))

    @property
    def learnable(self) -> np.ndarray:
        """The pairs that a ranking model trains on."""
        return self.part == TRAIN

    def positives(self, which: np.ndarray | bool) -> Interactions:
        chosen = self.data.select(self.liked & which)
        return chosen.liked(chosen.values.min(initial=0)) if chosen.kind == "rating" else chosen

    def labels(self, which: np.ndarray | bool) -> Interactions:
        labels = np.where(self.liked, np.float32(1), np.float32(-1))
        return self.data.with_values(labels, "label").select(np.broadcast_to(which, len(self.data)))

    @cached_property
    def train(self) -> Interactions:
        return self.positives(self.learnable)

    @cached_property
    def train_labels(self) -> Interactions:
        return self.train if self.liked.all() else self.labels(self.learnable)

    @cached_property
    def train_values(self) -> Interactions:
        return in_form(self.data.select(self.part == TRAIN), "values")

    def training(self, examples: str, part: int = VALIDATION) -> Interactions:
        """The training data in the form that a kind learns from, for either part."""
        if examples == "values":
            return self.train_values
        return self.train_labels if examples == "labels" else self.train

    def ranking(self, part: int, metrics: tuple[str, ...], exclude_seen: bool = True) -> HeldOut:
        """All models leave out the same items: the positives of the parts before this one."""
        known = self.positives(self.part < part)
        targets = self.positives(self.part == part)
        return HeldOut(Seen.of(known), targets, metrics, exclude_seen)

    def errors(self, part: int) -> HeldOut:
        known = self.train_values
        return HeldOut(Seen.of(known), self.data.select(self.part == part), "rmse")

    @cached_property
    def search(self) -> HeldOut:
        """What is measured after every epoch."""
        return self.ranking(VALIDATION, ("ndcg",), self.exclude_seen)

    @cached_property
    def test(self) -> HeldOut:
        return self.ranking(TEST, TEST_METRICS, self.exclude_seen)


def criterion(learns_from: str, ranking_metric: str) -> tuple[str, int]:
    """The metric that selects, and the sign that makes higher better."""
    return ("rmse", -1) if learns_from == "values" else (ranking_metric, 1)
