"""What each kind of model defines, and the rest of the package relies on."""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from fastlrann.data.events import Events, ones
from fastlrann.data.interactions import Interactions, InteractionsLike, as_interactions
from fastlrann.data.item_table import ItemTable
from fastlrann.data.pairs import Pairs
from fastlrann.ranking.rules import RuleBook
from fastlrann.ranking.scan import score_pairs
from fastlrann.ranking.scorers import Scorer, SumScorer, shared_scores
from fastlrann.runtime.errors import NotFiniteError
from fastlrann.training.recipe import OWN_BCE
from fastlrann.training.settings import Examples
from fastlrann.training.state import State

_FEW_USERS = 5  # added to each item's count, so that one shared user proves little
LARGEST_PARAMETER = 1e16  # so that no float32 dot product can overflow


def magnitude(array: np.ndarray) -> float:
    """The largest absolute value, or NaN if there is one."""
    return float(np.maximum(array.max(initial=0), -array.min(initial=0)))


def check_array(
    name: str, array: np.ndarray, shape: tuple[int, ...], dtypes: tuple[object, ...]
) -> None:
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, where {shape} is needed")
    if array.dtype not in dtypes:
        raise ValueError(f"{name} has the wrong type, {array.dtype}")
    if not magnitude(array) <= LARGEST_PARAMETER:
        raise NotFiniteError(f"{name} must be finite, and at most {LARGEST_PARAMETER:g}")


class Core(ABC):
    """A model's state and scores, with users and items as row numbers. `Model` serves from it.

    A new kind sets `kind`, checks its arrays in `adopt`, and defines `scorer`, `basket_scorer` and
    `folded`. See docs/architecture.md.
    """

    kind: ClassVar[str]  # the name that its files carry
    _unrelated: ClassVar[float] = 0  # the similarity of two items that nothing connects

    @classmethod
    def from_state(cls, state: State) -> Self:
        model = cls.__new__(cls)
        model.adopt(state)
        return model

    def adopt(self, state: State) -> None:
        """Check and take on a state. Every model passes through here, so kernels can trust it."""
        self.state, self.seen = state, state.seen
        self.user_ids, self.item_ids = state.seen.users.values, state.seen.items.values
        if 0 in state.seen.shape:
            raise ValueError("a model needs at least one user and one item")

    def verify(self) -> None:  # noqa: B027  (most models need nothing more)
        """Run the checks that a file must pass, but that are too slow for every epoch of a fit."""

    @staticmethod
    def read(table: InteractionsLike) -> Interactions:
        """Read held-out or new data as this kind of model reads its training data."""
        return as_interactions(table)

    def __reduce__(self) -> tuple[object, tuple[State]]:
        return self.from_state, (self.state,)

    @property
    def excludes_seen(self) -> bool:
        """Whether lists leave out the training data by default."""
        return self.state.settings.get("exclude_seen", True)

    @property
    def learns_from(self) -> Examples:
        """The form of the data that the model was fitted on."""
        return "labels" if self.state.settings.get("loss") in ("bce", OWN_BCE) else "positives"

    def with_notes(self, **notes: object) -> Self:
        """The same model, with more entries in its settings."""
        return self.from_state(replace(self.state, settings=self.state.settings | notes))

    @property
    @abstractmethod
    def scorer(self) -> Scorer:
        """The scores that lists are ranked by."""

    @abstractmethod
    def basket_scorer(self, baskets: Pairs) -> Scorer:
        """The scores for users who have only these items. A value counts the items after it."""

    @cached_property
    def similarity(self) -> Scorer:
        """The scores of items for items. By default, they come from the users that two share."""
        liked = self.seen.positives
        scales = (1 / np.sqrt(self.seen.popularity + _FEW_USERS)).astype(np.float32)
        shares = liked.with_values(scales[liked.items])
        chosen, likeness = liked.transposed(), self.likeness_without_users()
        if len(likeness):  # each item also chooses its own row of these
            own = Pairs.singles(
                np.arange(len(scales)) + liked.shape[0], liked.shape[0] + len(scales)
            )
            chosen, shares = own.union(chosen.enlarged(own.shape)), shares.stacked(likeness)
        return SumScorer(chosen, shares, np.zeros(len(scales)), scales)

    def likeness_without_users(self) -> Pairs:
        """For items that no user has, how much each other item is like them."""
        return Pairs.empty((len(self.item_ids),) * 2)

    @cached_property
    def stranger_scorer(self) -> Scorer:
        """The scores for a user whom the model does not know."""
        return shared_scores(self.seen.popularity, 1)

    def score_rows(self, users: np.ndarray, items: np.ndarray, threads: int) -> np.ndarray:
        """Score pairs of row numbers."""
        return score_pairs(self.scorer, users, items, threads)

    @cached_property
    def has_evidence(self) -> np.ndarray:
        """A mask of the items that the model has learnt something about."""
        return self.seen.popularity > 0

    @cached_property
    def rule_book(self) -> RuleBook:
        return RuleBook(self.seen, self.state.table, self.has_evidence)

    def contributions(self, user: int, item: int) -> np.ndarray:
        """What each of the user's positives adds to what the item earns alone."""
        return np.zeros(len(self.seen.positives.row(user)))

    @abstractmethod
    def folded(self, data: InteractionsLike, threads: int) -> Self:
        """The model after these interactions, which may be none, and with any new ids."""

    def with_table(self, table: ItemTable | None, threads: int) -> Self:
        """The same model with this item table, and with the items that only the table has."""
        if table is None:
            return self
        model, items = self, self.seen.items.extended(table.ids)
        if items is not self.seen.items:
            nobody = np.empty(0, np.int32)
            nothing = Interactions(self.seen.users, items, Events(nobody, nobody, ones(0)))
            model = self.folded(nothing, threads)
        return self.from_state(replace(model.state, table=table))
