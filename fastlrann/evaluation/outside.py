"""Measure what another system recommends: its lists, or its function that scores items."""

import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from fastlrann.data.frames import Frame, as_pandas, is_frame
from fastlrann.data.interactions import Interactions
from fastlrann.data.names import plain
from fastlrann.data.pairs import Pairs
from fastlrann.evaluation.held_out import HeldOut
from fastlrann.evaluation.report import Report
from fastlrann.ranking.lists import Recommendations
from fastlrann.ranking.query import Query
from fastlrann.ranking.scorers import SparseScorer

type ScoreFunction = Callable[[np.ndarray], ArrayLike]


def checked_source(given: object) -> Frame | ScoreFunction:
    source = given.to_frame(columns=[]) if isinstance(given, Recommendations) else given
    if not callable(source) and not is_frame(source):
        raise TypeError(
            "evaluate takes a fitted model, a frame of lists or a scoring function, not "
            f"{type(given).__name__}; wrap another library's factors in Factorization"
        )
    return source


def measure_outside(source: Frame | ScoreFunction, held_out: HeldOut, k: int) -> Report:
    users, items = held_out.seen.users, held_out.seen.items
    if callable(source):  # on one thread, since it may not be safe on more
        return held_out.measure_scores(_FunctionScorer(source, users.values, len(items)), k, 1)
    lists = _ordered_lists(source)
    return held_out.measure_lists(
        _listed_items(lists, held_out.query, items.find(lists.item_ids), k), k
    )


class _FunctionScorer(SparseScorer):
    """The scores of the caller's function, which takes user ids."""

    def __init__(self, function: ScoreFunction, user_ids: np.ndarray, items: int) -> None:
        super().__init__(items)
        self._function, self._user_ids, self._all_items = function, user_ids, items

    def batch_size(self) -> int:
        return max(1, min(1024, 2**22 // self._all_items))

    def whole_rows(self, users: np.ndarray) -> np.ndarray:
        given = self._function(self._user_ids[users])
        scores = np.asarray(given.toarray() if sparse.issparse(given) else given)  # type: ignore[union-attr]
        if scores.shape != (shape := (len(users), self._all_items)):
            raise ValueError(
                f"the function returned shape {scores.shape} for {shape[0]} users, where {shape} "
                "is needed: a column for each item, in the order of seen.item_ids"
            )
        if np.isnan(scores).any():
            raise ValueError("the function returned NaN; give such items a score of -inf")
        most = np.finfo(np.float32).max
        return np.clip(scores, -most, most, dtype=float).astype(np.float32, order="C")


def _ordered_lists(lists: Frame) -> Interactions:
    """The rows of a frame of user, item and rank or score, as events that are best first."""
    frame = as_pandas(lists)
    names = {plain(name): name for name in frame.columns}
    word = next((word for word in ("rank", "score") if word in names), None)
    if word is None:
        raise ValueError(
            f"the lists need a column named score or rank, and have {list(frame.columns)}"
        )
    order = pd.to_numeric(frame[names[word]], errors="coerce").to_numpy(float, na_value=np.nan)
    if np.isnan(order).any():
        raise ValueError(f"row {np.isnan(order).argmax()} of the lists has no number as its {word}")
    frame = frame.iloc[np.argsort(order if word == "rank" else -order, kind="stable")]
    return Interactions.from_frame(frame, value=False, time=False, event=False, session=False)


def _listed_items(lists: Interactions, query: Query, item_rows: np.ndarray, k: int) -> np.ndarray:
    """The first `k` items that the query allows for each user, and -1 for a place with none.

    `item_rows` numbers the lists' items. One that is unknown keeps its place, and is a miss.
    """
    owner_of = np.full(len(lists.users), -1)
    found = lists.users.find(query.asked)
    owner_of[found[found >= 0]] = np.flatnonzero(found >= 0)
    if missing := np.count_nonzero(found < 0):
        warnings.warn(
            f"{missing:,} of the {len(query):,} evaluated users have no list, and score 0",
            stacklevel=4,
        )
    rows = lists.merged  # an item that is listed twice keeps its better place
    owners, items = owner_of[rows.users], item_rows[rows.items]
    kept, known = owners >= 0, (owners >= 0) & (items >= 0)
    kept[known] = ~query.own_hidden().holds(owners[known], items[known])
    if isinstance(query.candidates, Pairs):
        kept &= known
        kept[kept] = query.candidates.holds(owners[kept], items[kept])
    owners, items = owners[kept], items[kept]
    places = pd.Series(owners).groupby(owners).cumcount().to_numpy()
    best = np.full((len(query), min(k, places.max(initial=0) + 1)), -1, np.int32)
    best[owners[places < k], places[places < k]] = items[places < k]
    return best
