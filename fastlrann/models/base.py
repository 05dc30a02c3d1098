"""What every fitted model can do."""

from copy import deepcopy
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from fastlrann.data.ids import IdsLike
from fastlrann.data.interactions import InteractionsLike
from fastlrann.data.item_table import described
from fastlrann.data.pairs import Pairs
from fastlrann.data.seen import ExcludeSeen, Seen, leaves_out
from fastlrann.io.files import PathLike
from fastlrann.io.item_tables import ItemsLike, item_table
from fastlrann.models.core import Core
from fastlrann.models.storage import write_model
from fastlrann.ranking.baskets import Baskets, read_baskets
from fastlrann.ranking.item_sets import ItemSets
from fastlrann.ranking.lists import Recommendations, best_items, flatten
from fastlrann.ranking.query import Query
from fastlrann.ranking.rules import MaxPer
from fastlrann.ranking.scan import rank
from fastlrann.ranking.scorers import DotScorer, Scorer
from fastlrann.runtime.checks import whole
from fastlrann.runtime.display import as_html
from fastlrann.runtime.threads import thread_count


class Model(Core):
    """A fitted model. It never changes, so any number of threads may use it at once.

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
    items : DataFrame or None
        The item table, indexed by id.
    """

    def __repr__(self) -> str:
        users, items = self.seen.shape
        return f"<{type(self).__name__}: {users:,} users, {items:,} items>"

    def _repr_html_(self) -> str:
        return as_html(repr(self)[1:-1], *self.summary())

    def summary(self) -> list[pd.DataFrame]:
        """The tables that describe the model, in a notebook and in `fastlrann info`."""
        facts = {"users": len(self.user_ids), "items": len(self.item_ids)}
        facts |= {"training pairs": len(self.seen.trained)}
        rows = [(name, f"{count:,}") for name, count in facts.items()]
        if self.state.table is not None:
            rows.append(("item table", ", ".join(self.state.table.cells.column_names)))
        for name, value in self.state.settings.items():
            if isinstance(value, str | int | float):
                rows.append((name, f"{value:.4g}" if isinstance(value, float) else str(value)))
        return [pd.DataFrame(rows, columns=["name", "value"])]

    @property
    def items(self) -> pd.DataFrame | None:
        return None if self.state.table is None else self.state.table.to_frame()

    @property
    def history(self) -> pd.DataFrame:
        return pd.DataFrame(self.state.history or {"epoch": [], "loss": []})

    @property
    def settings(self) -> dict[str, object]:
        return deepcopy(self.state.settings)

    @property
    def trials(self) -> pd.DataFrame:
        return pd.DataFrame(self.state.settings.get("trials", []))

    def predict(self, users: IdsLike, items: IdsLike, *, threads: int | None = None) -> np.ndarray:
        """Score pairs of a user and an item.

        Parameters
        ----------
        users, items : id or ids
            One id on either side is paired with each on the other.
        threads : int, optional
            By default, all usable cores.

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
        exclude_seen: ExcludeSeen | None = None,
        unknown: str = "error",
        unknown_items: str = "error",
        max_per: MaxPer | None = None,
        novelty: float = 0,
        threads: int | None = None,
    ) -> Recommendations:
        """List the best `k` items for one user id, several, or all. Ties go to the earlier item.

        Parameters
        ----------
        users : id or ids, optional
            Whose lists to make. By default, everybody's.
        k : int
            The length of each list.
        candidates, exclude : optional
            The items to choose from, and items to leave out: one list for everybody, or a list
            for each user as a dict, `Interactions`, a frame or a sparse matrix.
        exclude_seen : bool or "positives"
            Leave out the training data, including what `liked()` dropped. That is the default,
            unless the model was fitted with `exclude_seen=False`. "positives" leaves out only what
            was liked.
        unknown : {"error", "popular"}
            "popular" gives users that the model lacks the items with the most positives, and
            those counts as scores. A model that follows trends counts recent events.
        unknown_items : {"error", "ignore"}
            "ignore" skips the candidates that the model lacks.
        max_per : dict, optional
            For columns of the item table, how many items of a list may share a value or a tag.
        novelty : float
            Lowers each score in step with the logarithm of the item's popularity. 0.3 is mild, and
            1 is strong.
        threads : int, optional
            By default, all usable cores.

        Examples
        --------
        >>> model = fl.fit_bpr(fl.datasets.synthetic(50, 40, 500))
        >>> model.recommend([3, 4], k=2).users
        array([3, 3, 4, 4])
        """
        exclude_seen = self.excludes_seen if exclude_seen is None else exclude_seen
        query = Query.of(self.seen, users, exclude_seen, unknown)
        query = query.narrowed(self.seen, candidates, exclude, unknown_items)
        return self._lists(self.scorer, query, k, max_per, novelty, threads)

    def recommend_for(
        self,
        baskets: Baskets,
        k: int = 10,
        *,
        candidates: ItemSets | None = None,
        exclude: ItemSets | None = None,
        exclude_seen: ExcludeSeen | None = None,
        unknown_items: str = "error",
        max_per: MaxPer | None = None,
        novelty: float = 0,
        threads: int | None = None,
    ) -> Recommendations:
        """List the best `k` items for a visitor of whom we know only some items.

        Unknown items in a basket are ignored, and an empty basket gets what is popular. A basket's
        items count as seen.

        Parameters
        ----------
        baskets : list of item ids, or a dict of such lists
            The latest item comes last. The result's `users` holds the dict's keys, which are only
            labels, or 0 for a single basket.

        The other parameters are those of `recommend`.

        Examples
        --------
        >>> model = fl.fit_als(fl.datasets.synthetic(50, 40, 500))
        >>> model.recommend_for({"cart": [3, 7], "empty": []}, k=1).users
        array(['cart', 'empty'], dtype=object)
        """
        labels, held = read_baskets(baskets, self.seen.items)
        telling = held.where(self.has_evidence.take(held.items))
        rows = places = np.arange(len(labels), dtype=np.int32)
        if len(labels) > 1:  # a lone empty basket gets the stranger's scorer below
            rows = np.where(telling.counts(), places, np.int32(-1))
        exclude_seen = self.excludes_seen if exclude_seen is None else exclude_seen
        query = Query(
            labels, rows, held if leaves_out(exclude_seen) else Pairs.empty(held.shape), places
        )
        query = query.narrowed(self.seen, candidates, exclude, unknown_items)
        scorer = self.basket_scorer(telling) if len(telling) else self.stranger_scorer
        return self._lists(scorer, query, k, max_per, novelty, threads)

    def _lists(
        self,
        scorer: Scorer,
        query: Query,
        k: int,
        max_per: MaxPer | None,
        novelty: float,
        threads: int | None,
    ) -> Recommendations:
        rules, k = self.rule_book.rules(max_per, novelty), whole("k", k)
        best = best_items(
            scorer, lambda: self.stranger_scorer, query, rules, k, thread_count(threads)
        )
        return flatten(query.asked, best, self.item_ids, ("user", "item"), self.state.table)

    def explain(self, user: int | str, item: int | str) -> pd.DataFrame:
        """Return the items of the user's history that led to this item, the largest share first.

        The `contribution` column adds up to `predict(user, item)`. The item's own row is what it
        earns alone, by its popularity or as a repeat. The shares are exact for neighbours and ALS,
        and estimates for the other factors; docs/serving.md says how they are made.

        Parameters
        ----------
        user, item : id
            Who was offered the item, and the item.

        Examples
        --------
        >>> orders = pd.DataFrame({"user": [1, 1, 2, 3], "item": ["tea", "mug", "tea", "jam"]})
        >>> fl.fit_neighbors(orders).explain(2, "mug")["item"].tolist()
        ['tea', 'mug']
        """
        users, items = self.seen.users.rows(user), self.seen.items.rows(item)
        if len(users) != 1 or len(items) != 1:
            raise ValueError("explain takes one user and one item")
        history = self.seen.positives.row(users[0])
        shares = np.zeros(len(history))
        if len(history) and self.has_evidence[items[0]]:
            shares[:] = self.contributions(int(users[0]), int(items[0]))
        kept = (shares != 0) & (history != items[0])
        alone = self.score_rows(users, items, 1)[0] - shares[kept].sum()
        rows, shares = np.append(history[kept], items), np.append(shares[kept], alone)
        order = np.argsort(-shares, kind="stable")
        ids = self.item_ids[rows[order]]
        frame = pd.DataFrame({"item": ids, "contribution": shares[order]})
        return described(frame, ids, self.state.table)

    def vectors(self) -> tuple[np.ndarray, np.ndarray]:
        """Return float32 rows for the users and for the items, whose inner products are the scores.

        They are for a vector index such as FAISS or pgvector, and are in the order of `user_ids`
        and `item_ids`. The last two columns carry the biases.

        Examples
        --------
        >>> [side.shape for side in fl.fit_bpr(fl.datasets.synthetic(50, 40, 500), 8).vectors()]
        [(50, 10), (40, 10)]
        """
        if type(scorer := self.scorer) is not DotScorer:
            raise TypeError(
                f"the scores of this {type(self).__name__} are not inner products, so it has no "
                "vectors; fit_als and fit_bpr give models that do"
            )
        users, items = scorer.user_bias, scorer.packed.bias
        return (
            np.column_stack([scorer.user_factors, np.ones_like(users), users]),
            np.column_stack([scorer.packed.factors, items, np.ones_like(items)]),
        )

    @cached_property
    def _items_as_users(self) -> Seen:
        """The items in the place of the users, each having seen only itself."""
        items = self.seen.items
        itself = Pairs.singles(np.arange(len(items)), len(items))
        return Seen(items, items, itself, Pairs.empty(itself.shape))

    def similar_items(
        self,
        items: IdsLike | None = None,
        k: int = 10,
        *,
        candidates: ItemSets | None = None,
        exclude: ItemSets | None = None,
        unknown_items: str = "error",
        threads: int | None = None,
    ) -> Recommendations:
        """List the `k` items that are most like each of these, or like every item.

        Models with factors go by their cosine, which counts for less where a neighbour has few
        training pairs. The others go by the users that two items share. An item with no training
        pair has no neighbours, and is nobody's, unless a blend knows it from the item table.

        Parameters
        ----------
        items : id or ids, optional
            The items to find neighbours for. By default, all.
        k : int
            The length of each list.
        candidates, exclude, unknown_items : optional
            As in `recommend`. A dict or a table has the asked items in the place of the users.
        threads : int, optional
            By default, all usable cores.

        Examples
        --------
        >>> model = fl.fit_bpr(fl.datasets.synthetic(50, 40, 500))
        >>> len(model.similar_items(7, k=3, exclude=[8]))
        3
        """
        query = Query.of(self._items_as_users, items, True)
        query = query.narrowed(self._items_as_users, candidates, exclude, unknown_items)
        query = query.take(np.flatnonzero(self.has_evidence[query.rows]))
        query = query.excluding(np.flatnonzero(~self.has_evidence))
        best = rank(self.similarity, query, whole("k", k), thread_count(threads)).best
        best["item"][best["score"] <= self._unrelated] = -1
        return flatten(query.asked, best, self.item_ids, ("item", "similar"), self.state.table)

    def fold_in(
        self,
        data: InteractionsLike | None = None,
        *,
        items: ItemsLike | None = None,
        threads: int | None = None,
    ) -> Self:
        """Return a model that also knows these interactions, and their new users and items.

        Only the users in `data` and the new items are fitted, and all other factors keep their
        bits. Popularity, trends and repeats are brought up to date.

        Parameters
        ----------
        data : Interactions, frame or matrix, optional
            Prepare it as the training data was, for example with `liked()`.
        items : frame or file, optional
            Rows to add to the item table. They replace the cells of items that it already has.
        threads : int, optional
            By default, all usable cores.

        Examples
        --------
        >>> model = fl.fit_bpr(fl.datasets.synthetic(50, 40, 500))
        >>> model.fold_in(pd.DataFrame({"user": [99, 99], "item": [3, 7]}))
        <Factorization: 51 users, 40 items, p=32>
        """
        if data is None and items is None:
            raise TypeError("fold_in needs interactions, or an item table as items=, or both")
        threads, table = thread_count(threads), self.state.table
        new = item_table(items, self.seen.items, all_new=True)
        model = self if data is None else self.folded(data, threads)
        if new is None:
            return model
        return model.with_table(new if table is None else table.updated(new), threads)

    def save(self, path: PathLike) -> None:
        """Write the model to one file, atomically. `fastlrann.load` opens it.

        Parameters
        ----------
        path : str or Path
            The model's file.

        Examples
        --------
        >>> fl.fit_bpr(fl.datasets.synthetic(50, 40, 500)).save("shop.model")
        """
        write_model(path, self.kind, self.state)
