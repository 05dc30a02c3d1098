"""Ranked lists under the caller's ids."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fastlrann.data.item_table import ItemTable, described
from fastlrann.ranking.baskets import Visits
from fastlrann.ranking.query import Audience, Query
from fastlrann.ranking.rules import Rules
from fastlrann.ranking.scan import rank, rank_under
from fastlrann.ranking.scorers import Scorer
from fastlrann.runtime.dispatch import kernels
from fastlrann.runtime.display import as_html


@dataclass(frozen=True, eq=False, repr=False)
class Recommendations:
    """Flat arrays, by user and then best first. A user with few items left has a short list.

    From `similar_items`, `users` holds the items that were asked about.
    """

    users: np.ndarray
    items: np.ndarray
    scores: np.ndarray
    _names: tuple[str, str] = ("user", "item")
    _table: ItemTable | None = None
    _ranks: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.items)

    @property
    def ranks(self) -> np.ndarray:
        """Each entry's place in its list, from 1."""
        if self._ranks is None:
            return pd.Series(self.users).groupby(self.users).cumcount().to_numpy() + 1
        return np.resize(self._ranks, len(self))

    def __repr__(self) -> str:
        return repr(self.to_frame())

    def _repr_html_(self) -> str:
        return as_html(f"{len(self):,} recommendations", self.to_frame())

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle only the listed items' part of the table."""
        table = self._table and self._table.only(self.items)
        return Recommendations, (
            self.users,
            self.items,
            self.scores,
            self._names,
            table,
            self._ranks,
        )

    def to_frame(self, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """Return the lists with these `columns` of the item table, or else with its titles."""
        asked, found = self._names
        frame = pd.DataFrame({asked: self.users, found: self.items, "score": self.scores})
        frame["rank"] = self.ranks
        return described(frame, self.items, self._table, columns)


def flatten(
    asked: np.ndarray,
    best: np.ndarray,
    item_ids: np.ndarray,
    names: tuple[str, str],
    table: ItemTable | None,
    offset: int = 0,
) -> Recommendations:
    best = best[:, offset:]
    ranks = np.arange(offset + 1, offset + 1 + best.shape[1])  # which repeat while no list is short
    items, scores = best["item"].ravel(), best["score"].ravel()
    owners = asked.repeat(best.shape[1])
    if np.count_nonzero(missing := items < 0):
        owners, items, scores = owners[~missing], items[~missing], scores[~missing]
        ranks = ranks[np.flatnonzero(~missing) % len(ranks)]
    return Recommendations(owners, item_ids.take(items), scores, names, table, ranks)


def best_items(
    audiences: list[Audience],
    query: Query,
    rules: Rules | None,
    k: int,
    threads: int,
    visits: Visits | None = None,
) -> np.ndarray:
    """The best entries of each user in the query, who may be in the middle of these visits."""

    def best_of(scorer: Scorer, own: Query) -> np.ndarray:
        if rules is None or not rules.reorders:
            return rank(scorer, own, k, threads).best
        return rank_under(rules, scorer, own, k, threads)

    if rules and rules.max_repeats is not None:
        had = rules.book.seen.positives.take(query.rows.clip(-1))
        query = replace(query, had=had if visits is None else had.union(visits.baskets))
    query = query.allowing(rules.allowed) if rules else query
    if len(audiences) == 1:
        return best_of(audiences[0].scorer, audiences[0].part_of(query))
    best = np.full((len(query), min(k, query.hidden.width)), np.array((0, -1), kernels.ENTRY))
    for audience in audiences:
        found = best_of(audience.scorer, audience.part_of(query))
        best[audience.places, : found.shape[1]] = found
    return best
