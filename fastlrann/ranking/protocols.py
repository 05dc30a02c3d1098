"""What evaluation and training need of a model. They know no kind of model by name."""

from typing import Protocol, runtime_checkable

import numpy as np

from fastlrann.data.interactions import Interactions, InteractionsLike
from fastlrann.data.meaning import Meaning
from fastlrann.data.seen import Seen
from fastlrann.ranking.baskets import Visits
from fastlrann.ranking.query import Audience
from fastlrann.ranking.rules import RuleBook
from fastlrann.ranking.scorers import Scorer


@runtime_checkable
class Recommender(Protocol):
    """A fitted model, with users and items given as row numbers."""

    seen: Seen

    @property
    def scorer(self) -> Scorer:
        """The scores that lists are ranked by."""

    @property
    def excludes_seen(self) -> bool:
        """Whether lists leave out the training data by default."""

    @property
    def predicts_from(self) -> float | None:
        """The present, for a model that was made to predict what follows it."""

    @property
    def rule_book(self) -> RuleBook: ...

    def audiences(self, rows: np.ndarray, visits: Visits | None = None) -> list[Audience]:
        """The scorers for these users, who may be in the middle of these visits."""

    def score_rows(self, users: np.ndarray, items: np.ndarray, threads: int) -> np.ndarray:
        """The scores of pairs, in the model's full precision."""

    @staticmethod
    def read(table: InteractionsLike, like: Meaning | None = None) -> Interactions:
        """Read held-out or new data as this kind of model reads its training data."""


@runtime_checkable
class HasFactors(Protocol):
    """A fitted model with a row of factors and a bias for each user and item."""

    seen: Seen
    user_factors: np.ndarray
    item_factors: np.ndarray
    user_bias: np.ndarray
    item_bias: np.ndarray
