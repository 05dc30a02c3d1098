"""What every fitted model can do."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from types import EllipsisType
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from fastlrann.data.batches import Change, with_batch, with_ids
from fastlrann.data.ids import IdsLike
from fastlrann.data.interactions import Interactions, InteractionsLike, as_interactions
from fastlrann.data.item_table import ItemTable, described
from fastlrann.data.meaning import Meaning
from fastlrann.data.pairs import Pairs
from fastlrann.data.removal import Axis, Removal
from fastlrann.data.seen import ExcludeSeen, Seen, leaves_out
from fastlrann.io.files import PathLike
from fastlrann.io.item_tables import ItemsLike, item_table
from fastlrann.models.storage import write_model
from fastlrann.ranking.audience import best_users
from fastlrann.ranking.baskets import Baskets, Visits, read_baskets, read_sessions
from fastlrann.ranking.item_sets import ItemSets
from fastlrann.ranking.lists import Recommendations, best_items, flatten
from fastlrann.ranking.query import Audience, Query
from fastlrann.ranking.rules import Boost, MaxPer, Policy, RuleBook, Rules, Where
from fastlrann.ranking.scan import rank, score_pairs
from fastlrann.ranking.scorers import DotScorer, Scorer, SumScorer, shared_scores
from fastlrann.runtime.checks import whole
from fastlrann.runtime.display import as_html
from fastlrann.runtime.threads import thread_count
from fastlrann.training.settings import State

_FEW_USERS = 5  # added to each item's count, so that one shared user proves little


class Model(ABC):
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
    items, users : DataFrame or None
        The tables of items and of users, indexed by id.
    """

    kind: ClassVar[str]  # the name that its files carry
    _unrelated: ClassVar[float] = 0  # the similarity of two items that nothing connects
    _axes: ClassVar[dict[str, Axis]] = {}  # what each array of its state has a row for
    _reads_users: ClassVar[bool] = False
    _has_vectors: ClassVar[bool] = True
    _longest_basket: float = np.inf  # a visitor with more events is scored apart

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
        rows.append(("positives", self.seen.meaning.rule_in_words()))
        if self.state.table is not None:
            rows.append(("item table", ", ".join(self.state.table.cells.column_names)))
        rows += [
            (f"rule {n}", str(r))
            for n, r in self.state.settings.get("rules", {}).items()
            if r or r == 0
        ]
        for name, value in self.state.settings.items():
            if isinstance(value, str | int | float):
                rows.append((name, f"{value:.4g}" if isinstance(value, float) else str(value)))
        return [pd.DataFrame(rows, columns=["name", "value"])]

    @property
    def items(self) -> pd.DataFrame | None:
        return None if self.state.table is None else self.state.table.to_frame()

    @property
    def users(self) -> pd.DataFrame | None:
        return None if self.state.user_table is None else self.state.user_table.to_frame()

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
        session: Baskets | None = None,
        candidates: ItemSets | None = None,
        exclude: ItemSets | None = None,
        exclude_seen: ExcludeSeen | None = None,
        unknown: str = "error",
        unknown_items: str = "error",
        where: Where | None = None,
        boost: Boost | None = None,
        max_per: MaxPer | None = None,
        novelty: float = 0,
        offset: int = 0,
        threads: int | None = None,
    ) -> Recommendations:
        """List the best `k` items for one user id, several, or all. Ties go to the earlier item.

        Parameters
        ----------
        users : id or ids, optional
            Whose lists to make. By default, everybody's.
        k : int
            The length of each list.
        session : list of item ids, or a dict of such lists by user, optional
            What the user has just chosen, with the latest item last. It counts as it does in
            `recommend_for`, on top of their history. A user with a session may be unknown.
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
        where, boost : dict, optional
            As in `with_rules`. They hold besides any stored rules, as `max_per` does.
        max_per : dict, optional
            For columns of the item table, how many items of a list may share a value or a tag.
        novelty : float
            Raises the rarer of the user's 50 best items. 0.3 is mild, and 1 is strong.
        offset : int
            How many of the best items to skip, as for a second page.
        threads : int, optional
            By default, all usable cores.

        Examples
        --------
        >>> model = fl.fit_bpr(fl.datasets.synthetic(50, 40, 500))
        >>> model.recommend([3, 4], k=2).users
        array([3, 3, 4, 4])
        """
        of_history = self.excludes_seen if exclude_seen is None else exclude_seen
        if session is None:
            query, visits = Query.of(self.seen, users, of_history, unknown), None
        else:
            users = list(session) if users is None and isinstance(session, Mapping) else users
            query = Query.of(self.seen, users, of_history, "popular")
            visits = Visits(self.seen, read_sessions(session, query.asked, self.seen))
            if isinstance(session, Mapping) and query.rows.min(initial=0) < 0:
                others = [user for user in query.asked.tolist() if user not in session]
                Query.of(self.seen, others, of_history, unknown)
            query = query.excluding(self._hidden_of(visits, exclude_seen))
        query = query.narrowed(self.seen, candidates, exclude, unknown_items)
        rules = self.rule_book.rules(max_per, novelty, where, boost)
        return self._lists(query, visits, rules, k, offset, threads)

    def recommend_for(
        self,
        baskets: Baskets,
        k: int = 10,
        *,
        candidates: ItemSets | None = None,
        exclude: ItemSets | None = None,
        exclude_seen: ExcludeSeen | None = None,
        unknown_items: str = "error",
        where: Where | None = None,
        boost: Boost | None = None,
        max_per: MaxPer | None = None,
        novelty: float = 0,
        offset: int = 0,
        threads: int | None = None,
    ) -> Recommendations:
        """List the best `k` items for a visitor of whom we know only some items.

        Unknown items in a basket are ignored, and an empty basket gets what is popular. A basket's
        own items are left out, unless you pass `exclude_seen=False` here, or the model was fitted
        with that for `task="next"`.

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
        labels, sessions = read_baskets(baskets, self.seen.items)
        visits, places = Visits(self.seen, sessions), np.arange(len(labels), dtype=np.int32)
        query = Query(labels, ~places, self._hidden_of(visits, exclude_seen), places)
        query = query.narrowed(self.seen, candidates, exclude, unknown_items)
        rules = self.rule_book.rules(max_per, novelty, where, boost)
        return self._lists(query, visits, rules, k, offset, threads)

    def _hidden_of(self, visits: Visits, exclude_seen: ExcludeSeen | None) -> Pairs:
        if exclude_seen is None:
            exclude_seen = self.excludes_seen or self.task == "lists"
        own = visits.baskets.with_values(None)
        return own if leaves_out(exclude_seen) else Pairs.empty(own.shape)

    def _lists(
        self,
        query: Query,
        visits: Visits | None,
        rules: Rules | None,
        k: int,
        offset: int,
        threads: int | None,
    ) -> Recommendations:
        end = whole("k", k) + (offset if offset == 0 else whole("offset", offset, 0))
        if isinstance(lists := query.candidates, Pairs) and not lists.counts().all():
            without = query.asked[lists.counts() == 0]
            warnings.warn(
                f"{len(without):,} of the users have no candidates, and so no list: "
                f"{', '.join(map(repr, without[:5].tolist()))}",
                stacklevel=3,
            )
        best = best_items(
            self.audiences(query.rows, visits), query, rules, end, thread_count(threads), visits
        )
        return flatten(
            query.asked, best, self.item_ids, ("user", "item"), self.state.table, int(offset)
        )

    def users_for(
        self,
        items: IdsLike,
        k: int = 10,
        *,
        exclude_seen: ExcludeSeen = True,
        threads: int | None = None,
    ) -> Recommendations:
        """List the `k` users who are likeliest to choose each of these items soon, best first.

        A score is the item's share of the user's attention, times how active they have been lately.
        An item that the stored rules leave out gets no list.

        Parameters
        ----------
        items : id or ids
            The items to find users for.
        k : int
            The length of each list.
        exclude_seen : bool or "positives"
            Leave out the users who have the item.
        threads : int, optional
            By default, all usable cores.

        Examples
        --------
        >>> fl.fit_als(fl.datasets.synthetic(50, 40, 500)).users_for([7, 9], k=2).items
        array([7, 7, 9, 9])
        """
        rows, rules = self.seen.items.rows(items), self.rule_book.usual
        rows = rows if rules is None or rules.allowed is None else rows[rules.allowed[rows]]
        hidden, known = (
            self.seen.left_out(exclude_seen),
            self.has_evidence | ~self.has_evidence.any(),
        )
        best = best_users(
            self.scorer, self.seen, known, rows, hidden, whole("k", k), thread_count(threads)
        )
        found = flatten(
            self.item_ids[rows], best, self.user_ids, ("user", "item"), self.state.table
        )
        return replace(found, users=found.items, items=found.users)

    def with_rules(
        self,
        *,
        where: Where | None = None,
        block: IdsLike | None = None,
        boost: Boost | None = None,
        max_per: MaxPer | None = None,
        max_repeats: int | EllipsisType | None = ...,
    ) -> Self:
        """Return a model whose every list obeys these rules, also after `save` and `fold_in`.

        Each rule that you give replaces the stored one of its name, and an empty one removes it.
        `model.settings["rules"]` shows them.

        Parameters
        ----------
        where : dict, optional
            For columns of the item table: a value, a list of values, or a dict of "min" and "max".
            An item must meet them all.
        block : item ids, optional
            Items that are never listed. The model need not know them yet.
        boost : dict, optional
            For columns of the item table, a dict of what each value adds to a score. The unit is
            the gap between the user's best and 50th best score.
        max_per : dict, optional
            As in `recommend`.
        max_repeats : int or None, optional
            How many items of a list the user may already have. None sets no limit.

        Examples
        --------
        >>> shop = fl.fit_als(fl.datasets.synthetic(50, 40, 500)).with_rules(block=range(38))
        >>> sorted(shop.recommend_for([0]).items.tolist())
        [38, 39]
        """
        given = {"where": where, "block": block, "boost": boost, "max_per": max_per}
        given = {name: rule for name, rule in given.items() if rule is not None}
        rules = self.state.settings.get("rules", {}) | given
        rules |= {} if max_repeats is ... else {"max_repeats": max_repeats}
        model = self.with_notes(rules=vars(Policy.of(**rules)))
        usual = model.rule_book.usual
        if usual is not None and usual.allowed is not None and not usual.allowed.any():
            warnings.warn("no item meets these rules, so every list is empty", stacklevel=2)
        return model

    def forget(self, users: IdsLike = (), items: IdsLike = ()) -> Self:
        """Return a model without these users and items: their ids, events, factors and table rows.

        What a user's events have taught the items stays until the next fit. That is their share in
        the items' factors, links and trends, and in the time at which an item was first chosen.

        Parameters
        ----------
        users, items : id or ids
            What to take out. An unknown id is an error, lest a mistake pass for an erasure.

        Examples
        --------
        >>> fl.fit_als(fl.datasets.synthetic(50, 40, 500), 8).forget(users=[3], items=[7, 9])
        <AlsFactorization: 49 users, 38 items, p=8>
        """
        kept = [np.ones(count, bool) for count in self.seen.shape]
        kept[0][self.seen.users.rows(users)] = kept[1][self.seen.items.rows(items)] = False
        after = (removal := Removal(self.seen, *kept)).after
        if 0 in after.shape or (len(self.seen.positives) and not len(after.positives)):
            raise ValueError("that would leave the model nothing to go by; delete it instead")
        table, user_table = self.state.table, self.state.user_table
        tables = (
            table and table.only(after.items.values),
            user_table and user_table.only(after.users.values),
        )
        return self.from_state(
            replace(self.without(removal), seen=after, table=tables[0], user_table=tables[1])
        )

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
        if not (self._has_vectors and isinstance(scorer := self.scorer, DotScorer)):
            raise TypeError(
                f"the scores of this {type(self).__name__} are not inner products, so it has no "
                "vectors; fit_als and fit_bpr give models that do"
            )
        factors, users, _ = scorer.side(np.arange(len(self.user_ids), dtype=np.int32))
        items = scorer.packed.bias
        return (
            np.column_stack([factors, np.ones_like(users), users]),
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
        training pairs. The others go by the users that two items share, and a blend by the item
        table too. An item with no training pair has no neighbours, and is nobody's, unless a blend
        knows it from the item table.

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
        rules = (usual := self.rule_book.usual) and replace(
            usual, floor=self._unrelated, max_repeats=None
        )
        everybody = [Audience(query.places(), self.similarity, query.rows)]
        best = best_items(everybody, query, rules, whole("k", k), thread_count(threads))
        if not (rules and rules.reorders):
            best["item"][best["score"] <= self._unrelated] = -1
        return flatten(query.asked, best, self.item_ids, ("item", "similar"), self.state.table)

    def fold_in(
        self,
        data: InteractionsLike | None = None,
        *,
        items: ItemsLike | None = None,
        users: ItemsLike | None = None,
        threads: int | None = None,
    ) -> Self:
        """Return a model that also knows these interactions, and their new users and items.

        The events are read and judged as the training data was, and merge with it as in a fit. Only
        the users whom they change and the new items are fitted, and all other factors keep their
        bits. Events with times that the model already has are not counted again.

        Parameters
        ----------
        data : Interactions, frame or matrix, optional
            The new events, in any order.
        items, users : frame or file, optional
            Rows to add to the table of items or of users. They replace any cells that it has.
        threads : int, optional
            By default, all usable cores.

        Examples
        --------
        >>> model = fl.fit_bpr(fl.datasets.synthetic(50, 40, 500))
        >>> model.fold_in(pd.DataFrame({"user": [99, 99], "item": [3, 7]}))
        <Factorization: 51 users, 40 items, p=32>
        """
        if data is None and items is None and users is None:
            raise TypeError("fold_in needs interactions, or a table as items= or users=")
        threads = thread_count(threads)
        tables = [
            (new := item_table(rows, ids, all_new=True)) and (old.updated(new) if old else new)
            for rows, ids, old in (
                (items, self.seen.items, self.state.table),
                (users, self.seen.users, self.state.user_table),
            )
        ]
        model = self
        if data is not None:
            change = with_batch(self.seen, self.read(data, self.seen.meaning), self.unlearnt)
            if len(change.events) or change.after.shape != self.seen.shape:
                model = self.from_state(self.folded(change, threads))
        return model.with_table(tables[0], threads).with_table(tables[1], threads)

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

    # What follows serves the rest of the package, with users and items as row numbers.
    # A new kind checks its arrays in `adopt`, and defines the abstract methods.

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
    def read(table: InteractionsLike, like: Meaning | None = None) -> Interactions:
        """Read held-out or new data as this kind of model reads its training data."""
        return as_interactions(table, like)

    def __reduce__(self) -> tuple[object, tuple[State]]:
        return self.from_state, (self.state,)

    @property
    def excludes_seen(self) -> bool:
        """Whether lists leave out the training data by default."""
        return self.state.settings.get("exclude_seen", True)

    @property
    def task(self) -> str:
        """What the model was fitted for: "lists" or "next"."""
        return "lists" if self.seen.trails is None else "next"

    @property
    def predicts_from(self) -> float | None:
        """The present, for a model that was made to predict what follows it."""
        return None

    def with_notes(self, **notes: object) -> Self:
        """The same model, with more entries in its settings."""
        return self.from_state(replace(self.state, settings=self.state.settings | notes))

    @property
    @abstractmethod
    def scorer(self) -> Scorer:
        """The scores that lists are ranked by."""

    @abstractmethod
    def visit_scorer(self, visits: Visits) -> Scorer:
        """The scores of visitors, or of known users who are in a session. None is empty."""

    def audiences(self, rows: np.ndarray, visits: Visits | None = None) -> list[Audience]:
        """The scorers for these users, of whom a stranger's row is below 0, and their `visits`."""
        places, known = np.arange(len(rows), dtype=np.int32), rows >= 0
        if visits is None and np.count_nonzero(known) == len(rows):
            return [Audience(places, self.scorer, rows)]
        found, idle = [], np.ones_like(known)
        if visits is not None:
            telling = visits.sessions.where(self.has_evidence.take(visits.sessions.items))
            visits = visits if telling is visits.sessions else Visits(self.seen, telling)
            if len(rows) == 1 and len(telling) and not known[0]:  # the call that must be quickest
                return [Audience(places, self.visit_scorer(visits), places)]
            sizes, starts = telling.counts(), self.seen.positives.starts
            idle, long = sizes == 0, sizes > self._longest_basket
            has_history = known & (starts[rows.clip(0)] < starts[rows.clip(0) + 1])
            for group, source in (
                (has_history, replace(visits, rows=rows)),
                (~has_history & ~long, visits),
                (~has_history & long, visits),
            ):
                if len(own := places[group & ~idle]):
                    scorer = self.visit_scorer(source.take(own))
                    found.append(Audience(own, scorer, places[: len(own)]))
        if len(own := places[known & idle]):
            found.append(Audience(own, self.scorer, rows[own]))
        if len(own := places[~known & idle]):
            found.append(Audience(own, self.stranger_scorer, np.zeros_like(own)))
        return found

    @cached_property
    def similarity(self) -> Scorer:
        """The scores of items for items. By default, they come from the users that two share."""
        liked = self.seen.positives
        scales = (1 / np.sqrt(self.seen.popularity + _FEW_USERS)).astype(np.float32)
        shares = liked.with_values(scales[liked.items])
        chosen = liked.transposed()
        # A shared description counts as a shared user or two, and so fades as the real ones come.
        if rows := self.descriptions():
            width = liked.shape[0] + rows.width
            after_users = Pairs(rows.starts, rows.items + liked.shape[0], rows.values, width)
            chosen = after_users.union(chosen.enlarged(after_users.shape))
            shares = shares.stacked(rows.transposed())
        return SumScorer(chosen, shares, np.zeros(len(scales)), scales)

    def descriptions(self) -> Pairs | None:
        """A row of length 1 for each item, if the model can tell which are alike without users."""
        return None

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
        return RuleBook(
            self.seen,
            self.state.table,
            self.has_evidence,
            Policy.of(**self.state.settings.get("rules", {})),
            lambda query, k: rank(self.scorer, query, k, 1).best,
        )

    @abstractmethod
    def contributions(self, user: int, item: int) -> np.ndarray:
        """What each of the user's positives adds to what the item earns alone."""

    @property
    def unlearnt(self) -> np.ndarray:
        """A mask of the items that a batch may teach, as it does new ones."""
        return ~self.has_evidence

    @abstractmethod
    def folded(self, change: Change, threads: int) -> State:
        """The state for the history after the change, which may have brought no more than ids."""

    def without(self, removal: Removal) -> State:
        """The state without what was learnt of the removed users and items."""
        arrays = self.state.arrays
        kept = {n: removal.rows(axis, arrays[n]) for n, axis in self._axes.items() if n in arrays}
        return replace(self.state, arrays=arrays | kept)

    def with_table(self, table: ItemTable | None, threads: int) -> Self:
        """The same model with this table of items or users, and the ids that only the table has."""
        if table is None:
            return self
        state, users, items = self.state, self.seen.users, self.seen.items
        if of_items := table.ids.side == "item":
            items = items.extended(table.ids)
        else:
            users = users.extended(table.ids)
            if users is not self.seen.users and not self._reads_users:
                raise ValueError(
                    f"user {users.values.item(-1)!r} has no events, and only a blend from fit can "
                    "make a list from the table of users"
                )
        if (len(users), len(items)) != self.seen.shape:
            state = self.folded(with_ids(self.seen, users, items, self.unlearnt), threads)
        return self.from_state(
            replace(state, table=table) if of_items else replace(state, user_table=table)
        )
