"""Solve some users and items exactly, while all other rows stay as they are."""

from dataclasses import replace

import numpy as np

from fastlrann.data.pairs import Pairs
from fastlrann.models.als.solver import Basis, Side, exact_steps, padded
from fastlrann.models.factors import with_zero_rows
from fastlrann.runtime.threads import Crew

_SETTLED = 1e-4  # a change in the new items, relative to their size


def folded_rows(
    sides: tuple[np.ndarray, np.ndarray],
    liked: Pairs,
    free: tuple[np.ndarray, np.ndarray],
    l2: float,
    crew: Crew,
    rounds: int = 50,
) -> tuple[np.ndarray, np.ndarray]:
    """The users and the items, enlarged to the shape of `liked`, with the `free` ones solved.

    Free items and free users depend on each other, and alternate for at most this many `rounds`.
    """
    free_users, free_items = (np.flatnonzero(mask) for mask in free)
    users = _FreeRows(sides[0], liked.shape[0], free_users, liked.take(free_users))
    by_item = liked.restricted(free_items).transposed()
    items = _FreeRows(sides[1], liked.width, free_items, by_item)
    users.solve(items, l2, crew)
    for _ in range(rounds if len(free_items) else 0):
        before = items.rows[free_items]
        items.solve(users, l2, crew)
        users.solve(items, l2, crew)
        if np.abs(items.rows[free_items] - before).max() <= _SETTLED * np.abs(before).max():
            break
    return users.rows, items.rows


class _FreeRows:
    """One side's rows, of which the `free` ones have these positives."""

    def __init__(self, rows: np.ndarray, count: int, free: np.ndarray, liked: Pairs) -> None:
        self.rows, self.free = with_zero_rows(rows, count), free
        self._needed, places = np.unique(liked.items, return_inverse=True)
        self._liked = replace(liked, items=places.astype(np.int32), width=len(self._needed))
        self._gram: np.ndarray | None = None

    def gram(self) -> np.ndarray:
        if self._gram is None:
            self._gram = _gram(self.rows)
        return self._gram

    def solve(self, other: _FreeRows, l2: float, crew: Crew) -> None:
        before, p = self.rows[self.free], self.rows.shape[1]
        side = Side(self._liked, padded(before[:0], len(before)), crew)
        basis = Basis(other.gram(), side.rows.shape[1], l2)
        side.solve(other.rows[self._needed] @ basis.rotation[:p], basis, exact_steps(p))
        self.rows[self.free] = after = side.rows @ basis.rotation[:p].T
        if self._gram is not None:
            self._gram += _gram(after) - _gram(before)


def _gram(rows: np.ndarray) -> np.ndarray:
    return (rows.T @ rows).astype(float)
