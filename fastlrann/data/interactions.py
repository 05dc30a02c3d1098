"""The data that every model learns from."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from fastlrann._checks import as_seed, number, one_of, read_only
from fastlrann._limits import check_size
from fastlrann.data.cells import as_values
from fastlrann.data.columns import choose_columns, value_kind
from fastlrann.data.ids import Ids
from fastlrann.data.matrices import matrix_cells
from fastlrann.data.pairs import Pairs, pair_keys
from fastlrann.data.repeats import REPEATS, merged_values, representatives
from fastlrann.data.splits import held_out
from fastlrann.data.times import as_times


def ones(count: int) -> np.ndarray:
    """A column of ones that takes no memory."""
    return np.broadcast_to(np.float32(1), count)


@dataclass(frozen=True, eq=False, repr=False)
class Interactions:
    """Who interacted with what, under the caller's own ids. Each pair occurs once.

    Make one with `fastlrann.read`, `from_frame` or `from_matrix`. It never changes.

    Attributes
    ----------
    user_ids, item_ids : ndarray
        The id of each row and column of `to_csr()`, by first appearance.
    values, times : ndarray
        One entry an interaction, in the order of `to_frame()`. `times` may be None.
    kind : {"rating", "count", "label"}
        What the values are.
    columns : dict
        The column that played each part in the source.
    name : str
        The data set's name, if it has one.
    """

    _users: Ids
    _items: Ids
    _rows: np.ndarray
    _cols: np.ndarray
    values: np.ndarray
    times: np.ndarray | None = None
    kind: str = "count"
    columns: dict[str, Any] = field(default_factory=dict)
    name: str = ""
    _dropped: Pairs | None = None

    def __post_init__(self) -> None:
        check_size(*self.shape, len(self))
        object.__setattr__(self, "values", read_only(self.values))

    @classmethod
    def from_frame(
        cls,
        frame: pd.DataFrame,
        user: Any = None,
        item: Any = None,
        value: Any = None,
        time: Any = None,
        *,
        repeats: str | None = None,
        dayfirst: bool | None = None,
    ) -> Self:
        """Read a long frame: one row an interaction.

        Parameters
        ----------
        frame : DataFrame
        user, item, value, time : column name or position, optional
            Needed where the name is not a usual one. `False` ignores a value or time column.
        repeats : {"last", "first", "sum", "mean", "max", "error"}, optional
            How a repeated pair merges: by default "last" for ratings (by time, where there is
            one) and "sum" for counts.
        dayfirst : bool, optional
            Settles dates in text such as 01/02/2024.
        """
        if not isinstance(frame, pd.DataFrame):
            raise TypeError(f"from_frame takes a pandas DataFrame, not {type(frame).__name__}")
        given = {"user": user, "item": item, "value": value, "time": time}
        places = choose_columns(list(frame.columns), given)
        column = {role: frame.iloc[:, place] for role, place in places.items()}
        return cls._from_columns(
            {role: frame.columns[place] for role, place in places.items()},
            repeats,
            user=Ids.factorize(column["user"], "user"),
            item=Ids.factorize(column["item"], "item"),
            value=as_values(column["value"]) if "value" in column else None,
            time=as_times(column["time"], dayfirst) if "time" in column else None,
        )

    @classmethod
    def _from_columns(
        cls,
        names: dict[str, Any],
        repeats: str | None,
        user: tuple[Ids, np.ndarray],
        item: tuple[Ids, np.ndarray],
        value: np.ndarray | None = None,
        time: np.ndarray | None = None,
    ) -> Self:
        kind = "count" if value is None else value_kind(names["value"], value)
        values = ones(len(user[1])) if value is None else value
        data = cls(user[0], item[0], user[1], item[1], values, time, kind, names)
        return data._merged(repeats or ("sum" if kind == "count" else "last"))

    @classmethod
    def from_matrix(cls, matrix: Any, *, repeats: str = "sum") -> Self:
        """Read a SciPy sparse matrix or a 2-D array, users as rows.

        The ids are the row and column numbers. A sparse matrix's stored zeros are kept; an array's
        zeros are absent.
        """
        shape, rows, cols, values, distinct = matrix_cells(matrix)
        data = cls(
            Ids.numbered(shape[0], "user"), Ids.numbered(shape[1], "item"), rows, cols, values
        )
        one_of("repeats", repeats, REPEATS)
        return data if distinct else data._merged(repeats)

    def _merged(self, repeats: str) -> Self:
        one_of("repeats", repeats, REPEATS)
        keys = pair_keys(self._rows, self._cols)
        keys.sort()
        if not np.any(keys[1:] == keys[:-1]):
            return self
        pair, _ = pd.factorize(pair_keys(self._rows, self._cols))
        if repeats == "error":
            row = self._select(pd.Index(pair).duplicated()).to_frame().astype(object).iloc[0]
            raise ValueError(f"user {row['user']!r} and item {row['item']!r} occur more than once")
        kept = representatives(pair, self.times, earliest=repeats == "first")
        return replace(self._select(kept), values=merged_values(pair, self.values, kept, repeats))

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        name = f" ({self.name})" if self.name else ""
        users, items = self.shape
        return f"<Interactions{name}: {users:,} users, {items:,} items, {len(self):,} {self.kind}s>"

    @property
    def shape(self) -> tuple[int, int]:
        return len(self._users), len(self._items)

    @property
    def user_ids(self) -> np.ndarray:
        return self._users.values

    @property
    def item_ids(self) -> np.ndarray:
        return self._items.values

    def to_csr(self) -> sparse.csr_matrix:
        """A new users-by-items matrix of the values."""
        return self._pairs().to_csr()

    def to_frame(self) -> pd.DataFrame:
        """A long frame: user, item, the values under the name of their `kind`, and any time."""
        ids = {"user": self.user_ids[self._rows], "item": self.item_ids[self._cols]}
        times = {} if self.times is None else {"time": self.times}
        return pd.DataFrame({**ids, self.kind: self.values, **times})

    def liked(self, threshold: float | None = None) -> Self:
        """Keep the ratings at or above `threshold`, or each user's mean, as ones.

        All ids stay. The pairs that go are remembered, so that `recommend` never offers them.
        """
        liked = self._is_liked(threshold)
        dropped = self._pairs(~liked, valued=False)
        if self._dropped is not None:
            dropped = dropped.union(self._dropped)
        kept = self._select(liked)
        return replace(kept, values=ones(len(kept)), kind="label", _dropped=dropped)

    def binarize(self, threshold: float | None = None) -> Self:
        """Label what `liked` keeps as +1, and the rest as -1."""
        return self._labelled(self._is_liked(threshold))

    def split(
        self, test_size: float | None = None, *, by: str = "random", seed: int | None = 0
    ) -> tuple[Self, Self]:
        """Split into training and test data. Both keep all ids.

        Parameters
        ----------
        test_size : float or int
            A share, or a number of interactions. The default is 0.2, and 1 for `by="last"`.
        by : {"random", "user", "time", "last"}
            "random" draws from all interactions, and "time" takes the latest of all. "user" and
            "last" do the same for each user, always leaving one interaction to train on. Without
            times, "last" follows the order of the rows.
        seed : int
        """
        size = (1 if by == "last" else 0.2) if test_size is None else test_size
        test = held_out(self._rows, self.times, size, by, as_seed(seed))
        return self._select(~test), self._select(test)

    def _is_liked(self, threshold: float | None) -> np.ndarray:
        if threshold is not None:
            return self.values >= number("threshold", threshold)
        if self.kind == "label":  # a user with only dislikes is at their own mean too
            return self.values > 0
        means = np.bincount(self._rows, self.values) / np.maximum(np.bincount(self._rows), 1)
        # Rounding must not put the mean of equal ratings above them.
        return self.values >= (means - 1e-12 * np.abs(means))[self._rows]

    def _labelled(self, liked: np.ndarray) -> Self:
        return replace(self, values=np.where(liked, np.float32(1), np.float32(-1)), kind="label")

    def _select(self, which: np.ndarray) -> Self:
        return replace(
            self,
            _rows=self._rows[which],
            _cols=self._cols[which],
            values=self.values[which],
            times=None if self.times is None else self.times[which],
        )

    def _pairs(
        self, which: np.ndarray | None = None, *, valued: bool = True, threads: int = 1
    ) -> Pairs:
        kept = slice(None) if which is None or which.all() else which
        rows, cols = self._rows[kept], self._cols[kept]
        if valued:
            return Pairs.build(rows, cols, self.values[kept], self.shape)
        return Pairs.pattern(rows, cols, self.shape, threads)

    def _positives(self, threads: int = 1) -> Pairs:
        return self._pairs(self.values > 0, valued=False, threads=threads)

    def _signs(self, threads: int = 1) -> Pairs:
        """All pairs, as +1 or -1. The sign rides through the sort in the item's lowest bit."""
        users, items = self.shape
        tagged = self._cols << 1 | (self.values > 0)
        pairs = Pairs.pattern(self._rows, tagged, (users, 2 * items), threads)
        signs = (pairs.items & 1).astype(np.float32) * 2 - 1
        return Pairs(pairs.starts, pairs.items >> 1, signs, items)

    def _aligned(self, users: Ids, items: Ids) -> Self:
        """The same data numbered by other ids, without the pairs that those lack."""
        if users is self._users and items is self._items:
            return self
        user_rows, item_rows = users.find(self.user_ids), items.find(self.item_ids)

        def moved(rows: np.ndarray, cols: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            rows, cols = user_rows[rows], item_rows[cols]
            known = (rows >= 0) & (cols >= 0)
            return rows[known], cols[known], known

        dropped = self._dropped
        if dropped is not None:
            rows, cols, _ = moved(dropped.users(), dropped.items)
            dropped = Pairs.build(rows, cols, None, (len(users), len(items)))
        rows, cols, known = moved(self._rows, self._cols)
        return replace(
            self._select(known),
            _users=users,
            _items=items,
            _rows=rows,
            _cols=cols,
            _dropped=dropped,
        )


def as_interactions(data: Any) -> Interactions:
    if isinstance(data, Interactions):
        return data
    if isinstance(data, pd.DataFrame):
        return Interactions.from_frame(data)
    return Interactions.from_matrix(data)
