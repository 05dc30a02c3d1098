"""What every fitted model can do."""

from abc import ABC, abstractmethod
from copy import deepcopy
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from fastlrann._checks import flag, one_of, read_only, whole
from fastlrann._limits import MAX_P
from fastlrann._threads import thread_count
from fastlrann.data.ids import id_array
from fastlrann.data.interactions import Interactions, as_interactions
from fastlrann.data.pairs import Pairs
from fastlrann.errors import NotFiniteError
from fastlrann.io.files import PathLike
from fastlrann.ranking.lists import Recommendations, best_items, flatten
from fastlrann.ranking.scan import rank, score_pairs
from fastlrann.ranking.scorers import DotScorer, Scorer
from fastlrann.storage import Parts, write_model

LARGEST_PARAMETER = 1e16  # so that no float32 dot product can overflow


def magnitude(array: np.ndarray) -> float:
    """The largest absolute value, or NaN if there is one."""
    return float(np.maximum(array.max(initial=0), -array.min(initial=0)))


class Model(ABC):
    """A fitted model. It never changes, so any number of threads may use it at once.

    Attributes
    ----------
    user_ids, item_ids : ndarray
        The id that labels each row of the factors.
    user_factors, item_factors, user_bias, item_bias : ndarray
        Read-only.
    history : DataFrame
        One row an epoch: `epoch`, `loss` and, with validation data, `validation`.
    settings : dict
        What the fit used, defaults filled in.
    """

    _kind: ClassVar[str]
    _dtypes: ClassVar[tuple[type, ...]] = (np.float32,)

    @classmethod
    def _from_parts(cls, parts: Parts) -> Self:
        model = cls.__new__(cls)
        model._adopt(parts)
        return model

    def _adopt(self, parts: Parts) -> None:
        """Every model passes through here, so the kernels can trust its shapes."""
        self._parts, self._seen = parts, parts.seen
        self.user_ids, self.item_ids = parts.seen.users.values, parts.seen.items.values
        self.user_factors, self.item_factors, self.user_bias, self.item_bias = (
            read_only(parts.arrays[name])
            for name in ("user_factors", "item_factors", "user_bias", "item_bias")
        )
        if self.user_factors.ndim != 2 or 0 in parts.seen.shape:
            raise ValueError("the factors must be 2-D, with at least one user and one item")
        whole("p", self.p, 1, MAX_P)
        for name, shape in self._shapes().items():
            array = parts.arrays[name]
            if array.shape != shape:
                raise ValueError(f"{name} has shape {array.shape}, where {shape} is needed")
            if array.dtype not in self._dtypes or array.dtype != self.user_factors.dtype:
                raise ValueError(f"{name} has the wrong type, {array.dtype}")
            if not magnitude(array) <= LARGEST_PARAMETER:
                raise NotFiniteError(f"{name} must be finite, and at most {LARGEST_PARAMETER:g}")

    def _verify(self) -> None:  # noqa: B027  (most models need nothing more)
        """Checks too slow for every snapshot of a fit, which a model from a file must pass."""

    @staticmethod
    def _read(table: Any) -> Interactions:
        """Read held-out or new data as this kind of model reads its training data."""
        return as_interactions(table)

    def _shapes(self) -> dict[str, tuple[int, ...]]:
        users, items = self._seen.shape
        return {
            "user_factors": (users, self.p),
            "item_factors": (items, self.p),
            "user_bias": (users,),
            "item_bias": (items,),
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return self._from_parts, (self._parts,)

    def __repr__(self) -> str:
        users, items = self._seen.shape
        return f"<{type(self).__name__}: {users:,} users, {items:,} items, p={self.p}>"

    @property
    def p(self) -> int:
        return int(self.user_factors.shape[1])

    @property
    def history(self) -> pd.DataFrame:
        return pd.DataFrame(self._parts.history or {"epoch": [], "loss": []})

    @property
    def settings(self) -> dict[str, Any]:
        return deepcopy(self._parts.settings)

    @cached_property
    def _scorer(self) -> Scorer:
        return DotScorer(self.user_factors, self.user_bias, self.item_factors, self.item_bias)

    def _predict(self, users: np.ndarray, items: np.ndarray, threads: int) -> np.ndarray:
        return score_pairs(self._scorer, users, items, threads)

    def predict(self, users: Any, items: Any, *, threads: int | None = None) -> np.ndarray:
        """Score pairs of ids. One id on either side is paired with each on the other."""
        rows, cols = self._seen.users.rows(users), self._seen.items.rows(items)
        if len(rows) != len(cols) and 1 not in (len(rows), len(cols)):
            raise ValueError(
                f"predict scores pairs, but got {len(rows)} users and {len(cols)} items"
            )
        rows, cols = (np.array(side) for side in np.broadcast_arrays(rows, cols))
        return self._predict(rows, cols, thread_count(threads))

    def recommend(
        self,
        users: Any = None,
        k: int = 10,
        *,
        candidates: Any = None,
        exclude: Any = None,
        exclude_seen: bool = True,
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
            Leave out the training data, including what `liked()` dropped.
        unknown : {"error", "popular"}
            "popular" gives users that the model lacks the items with the most positives, and
            those counts as scores.
        threads : int, optional
        """
        seen = self._seen
        if one_of("unknown", unknown, ("error", "popular")) == "popular" and users is not None:
            asked = id_array(users, "user")
            rows = seen.users.find(asked)
        else:
            remedy = "; use fold_in, or ask for the popular items with unknown='popular'"
            rows = seen.users.rows(self.user_ids if users is None else users, remedy)
            asked = self.user_ids[rows]
        hidden = seen.hidden if flag("exclude_seen", exclude_seen) else seen.nothing
        k, threads = whole("k", k), thread_count(threads)
        best = best_items(self._scorer, seen, asked, rows, k, hidden, candidates, exclude, threads)
        return flatten(asked, best, self.item_ids, ("user", "item"))

    @cached_property
    def _cosines(self) -> Scorer:
        lengths = np.sqrt(np.einsum("ik,ik->i", self.item_factors, self.item_factors, dtype=float))
        units = self.item_factors / np.where(lengths > 0, lengths, 1)[:, None]
        units, zeros = units.astype(np.float32), np.zeros(len(units))
        return DotScorer(units, zeros, units, zeros)

    def similar_items(
        self, items: Any = None, k: int = 10, *, threads: int | None = None
    ) -> Recommendations:
        """List the `k` other items whose factors have the highest cosine with each one's."""
        rows = self._seen.items.rows(self.item_ids if items is None else items)
        places = np.arange(len(rows) + 1, dtype=np.int64)
        itself = Pairs(places, rows, None, len(self.item_ids))
        ranking = rank(
            self._cosines,
            rows,
            whole("k", k),
            itself,
            places.astype(np.int32),
            thread_count(threads),
        )
        return flatten(self.item_ids[rows], ranking.best, self.item_ids, ("item", "similar"))

    @abstractmethod
    def fold_in(self, data: Interactions | Any, *, threads: int | None = None) -> Self:
        """Return a model that also knows these interactions, and their new users and items.

        Only the users in `data` and the new items are fitted; every other row keeps its bits.
        Prepare `data` as the training data was, for example with `liked()`.
        """

    def save(self, path: PathLike) -> None:
        """Write the model to one file, atomically. `fastlrann.load` opens it."""
        write_model(path, self._kind, self._parts)
