"""Ranked lists under the caller's ids."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fastlrann._dispatch import kernels
from fastlrann.data.pairs import Pairs
from fastlrann.data.seen import Seen
from fastlrann.ranking.item_sets import item_sets
from fastlrann.ranking.scan import rank
from fastlrann.ranking.scorers import DotScorer, Scorer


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
    scorer: Scorer,
    seen: Seen,
    asked: np.ndarray,
    rows: np.ndarray,
    k: int,
    hidden: Pairs,
    candidates: Any,
    exclude: Any,
    threads: int,
) -> np.ndarray:
    """The best entries for users with these ids and rows. Row -1 ranks by popularity."""
    if candidates is not None:
        candidates = item_sets(candidates, seen, asked, strict=True)
    hidden_rows = rows
    strangers = rows < 0
    has_strangers = np.count_nonzero(strangers) > 0
    if exclude is not None or has_strangers:
        hidden, hidden_rows = hidden.take(rows), np.arange(len(rows), dtype=np.int32)
        excluded = item_sets([] if exclude is None else exclude, seen, asked, strict=False)
        if isinstance(excluded, Pairs):
            hidden = hidden.union(excluded)
        elif isinstance(candidates, Pairs):
            candidates = candidates.where(~np.isin(candidates.items, excluded))
        elif len(excluded):
            everything = (
                np.arange(scorer.items, dtype=np.int32) if candidates is None else candidates
            )
            candidates = np.setdiff1d(everything, excluded, assume_unique=True)
    if not has_strangers:
        return rank(scorer, rows, k, hidden, hidden_rows, threads, candidates).best

    zeros = np.zeros((scorer.items, 1))
    popular = DotScorer(zeros[:1], zeros[0], zeros, seen.popularity)
    best = np.full((len(rows), min(k, scorer.items)), np.array((0, -1), kernels.ENTRY))
    for source, places in ((scorer, hidden_rows[~strangers]), (popular, hidden_rows[strangers])):
        own = candidates.take(places) if isinstance(candidates, Pairs) else candidates
        found = rank(source, np.maximum(rows[places], 0), k, hidden, places, threads, own).best
        best[places, : found.shape[1]] = found
    return best
