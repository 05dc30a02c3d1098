"""Ranked lists under the caller's ids."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fastlrann.ranking.query import Query
from fastlrann.ranking.scan import rank
from fastlrann.ranking.scorers import Scorer
from fastlrann.runtime.dispatch import kernels


@dataclass(frozen=True, eq=False, repr=False)
class Recommendations:
    """Flat arrays, by user and then best first. A user with few items left has a short list.

    From `similar_items`, `users` holds the items that were asked about.
    """

    users: np.ndarray
    items: np.ndarray
    scores: np.ndarray
    _names: tuple[str, str] = ("user", "item")

    def __len__(self) -> int:
        return len(self.items)

    def __repr__(self) -> str:
        return repr(self.to_frame())

    def to_frame(self) -> pd.DataFrame:
        asked, found = self._names
        return pd.DataFrame({asked: self.users, found: self.items, "score": self.scores})


def flatten(
    asked: np.ndarray, best: np.ndarray, item_ids: np.ndarray, names: tuple[str, str]
) -> Recommendations:
    items = best["item"]
    found = items >= 0
    owners = asked[found.nonzero()[0]]
    return Recommendations(owners, item_ids.take(items[found]), best["score"][found], names)


def best_items(
    scorer: Scorer, for_strangers: Scorer | None, query: Query, k: int, threads: int
) -> np.ndarray:
    """Each user's best entries. Users that the model lacks get row 0 of `for_strangers`."""
    if for_strangers is None or not (strangers := query.rows < 0).any():
        return rank(scorer, query, k, threads).best
    query = replace(query, rows=np.maximum(query.rows, 0))
    best = np.full((len(query), min(k, scorer.items)), np.array((0, -1), kernels.ENTRY))
    for source, which in ((scorer, ~strangers), (for_strangers, strangers)):
        found = rank(source, query.take(np.flatnonzero(which)), k, threads).best
        best[which, : found.shape[1]] = found
    return best
