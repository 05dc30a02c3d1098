"""What every fitted model can do."""

from abc import ABC, abstractmethod
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from fastlrann.data.ids import IdsLike
from fastlrann.data.interactions import Interactions, InteractionsLike, as_interactions
from fastlrann.data.pairs import Pairs
from fastlrann.data.seen import Seen
from fastlrann.io.files import PathLike
from fastlrann.models.storage import write_model
from fastlrann.ranking.item_sets import ItemSets
from fastlrann.ranking.lists import Recommendations, best_items, flatten
from fastlrann.ranking.query import Query
from fastlrann.ranking.scan import rank, score_pairs
from fastlrann.ranking.scorers import Scorer, SumScorer, shared_scores
from fastlrann.runtime.checks import whole
from fastlrann.runtime.errors import NotFiniteError
from fastlrann.runtime.threads import thread_count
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


class Model(ABC):
    """A fitted model. It never changes, so any number of threads may use it at once.

    A new kind of model sets `kind`, checks its arrays in `adopt`, and defines `scorer` and
    `fold_in`. See docs/architecture.md.

    Attributes
    ----------
    user_ids, item_ids : ndarray
        The users and the items that the model knows.
    history : DataFrame
        One row an epoch: `epoch`, `loss` and, with validation data, `validation`.
    settings : dict
        What the fit used, with the defaults filled in.
    trials : DataFrame
        For a model from `tune`, each setting that was tried, best first.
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

    def __repr__(self) -> str:
        users, items = self.seen.shape
        return f"<{type(self).__name__}: {users:,} users, {items:,} items>"

    @property
    def history(self) -> pd.DataFrame:
        return pd.DataFrame(self.state.history or {"epoch": [], "loss": []})

    @property
    def settings(self) -> dict[str, object]:
        return deepcopy(self.state.settings)

    @property
    def trials(self) -> pd.DataFrame:
        return pd.DataFrame(self.state.settings.get("trials", []))

    @property
    def excludes_seen(self) -> bool:
        """Whether lists leave out the training data by default."""
        return self.state.settings.get("exclude_seen", True)

    def with_notes(self, **notes: object) -> Self:
        """The same model, with more entries in its settings."""
        return self.from_state(replace(self.state, settings=self.state.settings | notes))

    @property
    @abstractmethod
    def scorer(self) -> Scorer:
        """The scores that lists are ranked by."""

    @cached_property
    def similarity(self) -> Scorer:
        """The scores of items for items. By default, they come from the users that two share."""
        liked = self.seen.positives
        scales = (1 / np.sqrt(self.seen.popularity + _FEW_USERS)).astype(np.float32)
        shares = liked.with_values(scales[liked.items])
        return SumScorer(liked.transposed(), shares, np.zeros(len(scales)), scales)

    @cached_property
    def stranger_scorer(self) -> Scorer:
        """The scores for a user whom the model does not know."""
        return shared_scores(self.seen.popularity, 1)

    def score_rows(self, users: np.ndarray, items: np.ndarray, threads: int) -> np.ndarray:
        """Score pairs of row numbers."""
        return score_pairs(self.scorer, users, items, threads)

    def predict(self, users: IdsLike, items: IdsLike, *, threads: int | None = None) -> np.ndarray:
        """Score pairs of a user and an item.

        Parameters
        ----------
        users, items : id or ids
            One id on either side is paired with each on the other.
        threads : int, optional

        Examples
        --------
        >>> model = fl.fit_bpr(fl.datasets.synthetic(50, 40, 500))
        >>> model.predict(3, [10, 11]).shape
        (2,)
        """
        rows, cols = self.seen.users.rows(users), self.seen.items.rows(items)
        if len(rows) != len(cols) and 1 not in (len(rows), len(cols)):
            raise ValueError(
                f"predict scores pairs, but got {len(rows)} users and {len(cols)} items"
            )
        rows, cols = (np.array(side) for side in np.broadcast_arrays(rows, cols))
        return self.score_rows(rows, cols, thread_count(threads))

    def recommend(
        self,
        users: IdsLike | None = None,
        k: int = 10,
        *,
        candidates: ItemSets | None = None,
        exclude: ItemSets | None = None,
        exclude_seen: bool | None = None,
        unknown: str = "error",
        threads: int | None = None,
    ) -> Recommendations:
        """List the best `k` items for one user id, several, or all. Ties go to the earlier item.

        Parameters
        ----------
        users : id or ids, optional
        k : int
        candidates, exclude : optional
            The items to choose from, and items to leave out: one list for everybody, or a list
            for each user as a dict, `Interactions`, a frame or a sparse matrix.
        exclude_seen : bool
            Leave out the training data, including what `liked()` dropped. That is the default,
            unless the model was fitted with `exclude_seen=False`.
        unknown : {"error", "popular"}
            "popular" gives users that the model lacks the items with the most positives, and
            those counts as scores.
        threads : int, optional

        Examples
        --------
        >>> model = fl.fit_bpr(fl.datasets.synthetic(50, 40, 500))
        >>> model.recommend([3, 4], k=2).users
        array([3, 3, 4, 4])
        """
        query = Query.of(
            self.seen,
            users,
            candidates=candidates,
            exclude=exclude,
            exclude_seen=self.excludes_seen if exclude_seen is None else exclude_seen,
            unknown=unknown,
        )
        fallback = self.stranger_scorer if unknown == "popular" else None
        best = best_items(self.scorer, fallback, query, whole("k", k), thread_count(threads))
        return flatten(query.asked, best, self.item_ids, ("user", "item"))

    @cached_property
    def _items_as_users(self) -> Seen:
        """The items in the place of the users, each having seen only itself."""
        items = self.seen.items
        places = np.arange(len(items) + 1, dtype=np.int64)
        itself = Pairs(places, places[:-1].astype(np.int32), None, len(items))
        return Seen(items, items, itself, Pairs.empty(itself.shape))

    @cached_property
    def has_evidence(self) -> np.ndarray:
        """A mask of the items that the model has learnt something about."""
        return self.seen.popularity > 0

    def similar_items(
        self,
        items: IdsLike | None = None,
        k: int = 10,
        *,
        candidates: ItemSets | None = None,
        exclude: ItemSets | None = None,
        threads: int | None = None,
    ) -> Recommendations:
        """List the `k` items that are most like each of these, or like every item.

        Models with factors go by their cosine, which counts for less where a neighbour has few
        training pairs. The others go by the users that two items share. An item with no training
        pair has no neighbours, and is nobody's.

        Parameters
        ----------
        items : id or ids, optional
        k : int
        candidates, exclude : optional
            As in `recommend`. A dict or a table has the asked items in the place of the users.
        threads : int, optional

        Examples
        --------
        >>> model = fl.fit_bpr(fl.datasets.synthetic(50, 40, 500))
        >>> len(model.similar_items(7, k=3, exclude=[8]))
        3
        """
        query = Query.of(self._items_as_users, items, candidates=candidates, exclude=exclude)
        query = query.take(np.flatnonzero(self.has_evidence[query.rows]))
        query = query.excluding(np.flatnonzero(~self.has_evidence))
        best = rank(self.similarity, query, whole("k", k), thread_count(threads)).best
        best["item"][best["score"] <= self._unrelated] = -1
        return flatten(query.asked, best, self.item_ids, ("item", "similar"))

    @abstractmethod
    def fold_in(self, data: InteractionsLike, *, threads: int | None = None) -> Self:
        """Return a model that also knows these interactions, and their new users and items.

        Only the users in `data` and the new items are fitted. All else keeps its bits.

        Parameters
        ----------
        data : Interactions, frame or matrix
            Prepare it as the training data was, for example with `liked()`.
        threads : int, optional

        Examples
        --------
        >>> model = fl.fit_bpr(fl.datasets.synthetic(50, 40, 500))
        >>> model.fold_in(pd.DataFrame({"user": [99, 99], "item": [3, 7]}))
        <Factorization: 51 users, 40 items, p=32>
        """

    def save(self, path: PathLike) -> None:
        """Write the model to one file, atomically. `fastlrann.load` opens it.

        Parameters
        ----------
        path : str or Path

        Examples
        --------
        >>> fl.fit_bpr(fl.datasets.synthetic(50, 40, 500)).save("shop.model")
        """
        write_model(path, self.kind, self.state)
