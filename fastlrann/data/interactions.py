"""The data that every model learns from."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from fastlrann.data import splits
from fastlrann.data.columns import ColumnName
from fastlrann.data.cores import core
from fastlrann.data.events import REPEATS, Events, Merged, merge, ones
from fastlrann.data.frames import Frame, frame_table, is_frame, refuse_rows
from fastlrann.data.ids import Ids, IdsLike
from fastlrann.data.kinds import KINDS, Meaning
from fastlrann.data.matrices import Matrix, matrix_events
from fastlrann.data.pairs import Pairs
from fastlrann.data.ratings import RatingTotals, at_or_above, means_for_batch, refuse_unrated_marks
from fastlrann.data.tables import EventWeights, Log, TableOptions, read_table, warn_of_skipped_rows
from fastlrann.data.times import Moment, as_moment
from fastlrann.runtime.checks import as_seed, number, one_of, whole
from fastlrann.runtime.display import as_html
from fastlrann.runtime.limits import check_size

type Cut = float | np.ndarray | None  # one time, one for each user, or no limit


@dataclass(frozen=True, eq=False)
class Verdict:
    """How `liked` or `binarize` made labels, so that a cut in time or a model can make them anew.

    A `final` verdict is one that no model's knowledge of the users should change.
    """

    ratings: Interactions
    threshold: float | None
    keeps_dislikes: bool
    means: np.ndarray | None
    final: bool


@dataclass(frozen=True, eq=False, repr=False)
class Interactions:
    """Who interacted with what, and when, under the caller's own ids.

    It keeps every event. Its length, `values`, `times`, `to_csr()` and the fits see the pairs of a
    user and an item, each merged from its events. Make one with `fastlrann.read`, `from_frame` or
    `from_matrix`. It never changes.

    Attributes
    ----------
    user_ids, item_ids : ndarray
        The id of each row and column of `to_csr()`, by first appearance.
    values, times : ndarray
        One entry a pair, in the order of `to_frame()`. `times` may be None.
    kind : {"rating", "count", "label"}
        What the values are.
    columns : dict
        The column that played each part in the source.
    skipped : dict
        How many rows of the source were left out, for each reason.
    name : str
        The data set's name, if it has one.
    """

    users: Ids
    items: Ids
    events: Events
    meaning: Meaning = field(default_factory=Meaning)
    columns: dict[str, Hashable] = field(default_factory=dict)
    skipped: dict[str, int] = field(default_factory=dict)
    name: str = ""
    disliked: Pairs | None = None  # the pairs that `liked` took out
    means: np.ndarray | None = None  # what `liked` holds the ratings of a test part against
    verdict: Verdict | None = None
    labelled_totals: RatingTotals | None = None  # of the ratings behind these labels
    randomly_split: bool = False  # so its test data is spread over its own times, not after them

    def __post_init__(self) -> None:
        check_size(*self.shape, len(self.events))
        if self.meaning.repeats == "error" and (pair_of := self._merged.pair_of) is not None:
            repeat = self.events.take(pd.Index(pair_of).duplicated())
            user, item = self.user_ids.item(repeat.users[0]), self.item_ids.item(repeat.items[0])
            raise ValueError(f"user {user!r} and item {item!r} occur more than once")

    @classmethod
    def from_frame(
        cls,
        frame: Frame,
        user: ColumnName = None,
        item: ColumnName = None,
        value: ColumnName = None,
        time: ColumnName = None,
        *,
        event: ColumnName = None,
        event_weights: EventWeights | None = None,
        kind: str | None = None,
        repeats: str | None = None,
        unrated: float | None = None,
        dayfirst: bool | None = None,
    ) -> Self:
        """Read a frame from pandas, Polars or Arrow that has one event a row.

        The options are those of `fastlrann.read`.

        Examples
        --------
        >>> frame = pd.DataFrame({"who": [7, 7, 8], "item": ["tea", "tea", "jam"]})
        >>> fl.Interactions.from_frame(frame, user="who")
        <Interactions: 2 users, 2 items, 2 counts from 3 events>
        """
        options = TableOptions(
            user=user, item=item, value=value, time=time, event=event, event_weights=event_weights,
            kind=kind, repeats=repeats, unrated=unrated, dayfirst=dayfirst,
        )  # fmt: skip
        log = read_table(frame_table(frame, options), options)
        warn_of_skipped_rows(log.skipped)
        return cls.from_log(log)

    @classmethod
    def from_log(cls, log: Log, name: str = "") -> Self:
        return cls(log.users, log.items, log.events, log.meaning, log.names, log.skipped, name)

    @classmethod
    def from_matrix(cls, matrix: Matrix, *, kind: str = "count", repeats: str = "sum") -> Self:
        """Read a SciPy sparse matrix or a 2-D array, with users as rows.

        The ids are the row and column numbers. A sparse matrix's stored zeros are kept, and an
        array's zeros are absent. `kind` and `repeats` are those of `fastlrann.read`.

        Examples
        --------
        >>> fl.Interactions.from_matrix(np.array([[5, 0, 3], [0, 4, 0]]), kind="rating")
        <Interactions: 2 users, 3 items, 3 ratings>
        """
        meaning = Meaning(one_of("kind", kind, KINDS), one_of("repeats", repeats, REPEATS))
        (users, items), events = matrix_events(matrix)
        return cls(Ids.numbered(users, "user"), Ids.numbered(items, "item"), events, meaning)

    def __len__(self) -> int:
        return len(self.merged)

    def __repr__(self) -> str:
        name = f" ({self.name})" if self.name else ""
        users, items = self.shape
        sizes = f"{users:,} users, {items:,} items, {len(self):,} {self.kind}s"
        events = f" from {len(self.events):,} events" if len(self.events) > len(self) else ""
        return f"<Interactions{name}: {sizes}{events}>"

    def _repr_html_(self) -> str:
        first = replace(self, events=self.events.take(np.arange(min(10, len(self.events)))))
        return as_html(repr(self)[1:-1], first.to_frame(events=True))

    @cached_property
    def _merged(self) -> Merged:
        return merge(self.events, self.shape, self.meaning.repeats)

    @property
    def merged(self) -> Events:
        """One entry for each pair."""
        return self._merged.pairs

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.users), len(self.items)

    @property
    def user_ids(self) -> np.ndarray:
        return self.users.values

    @property
    def item_ids(self) -> np.ndarray:
        return self.items.values

    @property
    def values(self) -> np.ndarray:
        return self.merged.values

    @property
    def times(self) -> np.ndarray | None:
        return self.merged.times

    @property
    def kind(self) -> str:
        return self.meaning.kind

    def to_csr(self) -> sparse.csr_matrix:
        """Return a new users-by-items matrix of the merged values."""
        return self.pairs().to_csr()

    def to_frame(self, *, events: bool = False) -> pd.DataFrame:
        """Return a frame of user, item, the values under the name of their `kind`, and any time.

        It has one row for each pair, or with `events=True` one for each event.
        """
        rows = self.events if events else self.merged
        ids = {"user": self.users.column(rows.users), "item": self.items.column(rows.items)}
        times = {} if rows.times is None else {"time": rows.times}
        return pd.DataFrame({**ids, self.kind: rows.values, **times})

    def liked(self, threshold: float | None = None) -> Interactions:
        """Keep the ratings at or above `threshold`, or each user's mean, as ones.

        All ids stay. The pairs that go are remembered, so that `recommend` never offers them. A
        model that evaluates or folds in the result uses the means that it already knows.

        Examples
        --------
        >>> fl.datasets.synthetic(50, 40, 500).liked(threshold=4).kind
        'label'
        """
        return judge(self.first_verdict(threshold, keeps_dislikes=False))

    def binarize(self, threshold: float | None = None) -> Interactions:
        """Label what `liked` keeps as +1, and the rest as -1."""
        return judge(self.first_verdict(threshold, keeps_dislikes=True))

    def split(
        self,
        test_size: float | None = None,
        *,
        by: str | None = None,
        at: Moment | None = None,
        seed: int | None = 0,
    ) -> tuple[Interactions, Interactions]:
        """Split into training and test data. Both keep all ids.

        Parameters
        ----------
        test_size : float or int
            A share, or a number. The default is 0.2, and 1 for `by="last"`.
        by : {"random", "user", "time", "last"}
            "random", the default, draws from all pairs, and "user" from each user's. "time" takes
            the latest events of all, and "last" those of each user; events of one time stay
            together. Each user keeps something to train on under "user" and "last". Without times,
            "last" follows the order of the rows.
        at : date or number
            Instead of a size, the time at which the test data begins.
        seed : int
            The same seed gives the same result.

        Examples
        --------
        >>> train, test = fl.datasets.synthetic(50, 40, 500).split(0.2)
        >>> len(train), len(test)
        (400, 100)
        """
        by = one_of("by", ("random" if at is None else "time") if by is None else by, splits.SPLITS)
        size = (1 if by == "last" else 0.2) if test_size is None else test_size
        if at is not None:
            if test_size is not None or by != "time":
                raise ValueError("at= is a cut in time, so it takes no test_size and no other by=")
            times = self._event_times("at=")
            cut = as_moment("at", at, times)
            if not (times < cut).any() or not (times >= cut).any():
                side = "before" if (times >= cut).any() else "at or after"
                raise ValueError(f"no event lies {side} at={at!r}, so one part would be empty")
            return self._cut(cut)
        if by == "time":
            return self._cut(splits.time_cut(self._event_times("by='time'"), size))
        if by == "last":
            if self.events.times is None:
                train, test = self.timed_by_row(True).split(size, by="last")
                return train.timed_by_row(False), test.timed_by_row(False)
            users, times = self.events.users, self.events.times
            return self._cut(splits.user_cuts(users, times, size, len(self.users)))
        order = splits.shuffled(len(self), as_seed(seed))
        if by == "user":
            return self._hold_out(splits.last_of_each_user(self.merged.users, order, size))
        return self._hold_out(splits.last_overall(order, size))

    def folds(
        self, n: int = 5, *, by: str = "random", seed: int | None = 0
    ) -> Iterator[tuple[Interactions, Interactions]]:
        """Yield training and test data `n` times, for cross-validation.

        Parameters
        ----------
        n : int
            The number of folds.
        by : {"random", "time"}
            "random" holds out each pair exactly once. "time" cuts the events into `n + 1` spans,
            and tests on each but the first, with all that came before it as the training data.
        seed : int
            The same seed gives the same result.

        Examples
        --------
        >>> [len(test) for train, test in fl.datasets.synthetic(50, 40, 500).folds(4)]
        [125, 125, 125, 125]
        """
        if one_of("by", by, ("random", "time")) == "time":
            cuts = splits.rolling_cuts(self._event_times("by='time'"), whole("n", n))
            return (self._cut(*span) for span in zip(cuts, [*cuts[1:], None], strict=True))
        fold_of = splits.shuffled(len(self), as_seed(seed)) % whole("n", n, 2, max(2, len(self)))
        return (self._hold_out(fold_of == fold) for fold in range(n))

    def filter(
        self,
        *,
        since: Moment | None = None,
        until: Moment | None = None,
        users: IdsLike | None = None,
        items: IdsLike | None = None,
        min_user: int = 1,
        min_item: int = 1,
    ) -> Interactions:
        """Keep some of the events, and only the ids that they hold.

        Parameters
        ----------
        since, until : date or number
            Keep the events at or after `since`, and before `until`.
        users, items : ids
            Keep only the events of these.
        min_user, min_item : int
            Then take out users with fewer items and items with fewer users, until none is left.

        Examples
        --------
        >>> fl.datasets.synthetic(50, 40, 500).filter(users=[3, 4]).user_ids
        array([3, 4])
        """
        least, data = (whole("min_user", min_user), whole("min_item", min_item)), self
        if since is not None or until is not None:
            times = self._event_times("since= or until=")
            start = None if since is None else as_moment("since", since, times)
            end = None if until is None else as_moment("until", until, times)
            data = replace(self.during(start, end), labelled_totals=self.labelled_totals)
        pairs = data.merged
        if users is not None:
            pairs = pairs.take(np.isin(pairs.users, self.users.find(users)))
        if items is not None:
            pairs = pairs.take(np.isin(pairs.items, self.items.find(items)))
        kept_users, kept_items = core(pairs, self.shape, *least)
        return data.aligned(self.users.take(kept_users), self.items.take(kept_items))

    # What follows serves the rest of the package, and is not in the manual.

    def pairs(
        self, which: np.ndarray | None = None, *, valued: bool = True, threads: int = 1
    ) -> Pairs:
        """The pairs that a mask picks, as compressed rows."""
        kept = slice(None) if which is None or which.all() else which
        users, items = self.merged.users[kept], self.merged.items[kept]
        if valued:
            return Pairs.build(users, items, self.values[kept], self.shape)
        return Pairs.pattern(users, items, self.shape, threads)

    def positives(self, threads: int = 1) -> Pairs:
        return self.pairs(self.values > 0, valued=False, threads=threads)

    def signs(self, threads: int = 1) -> Pairs:
        """All pairs, as +1 or -1. The sign passes through the sort in the item's lowest bit."""
        users, items = self.shape
        tagged = self.merged.items << 1
        tagged |= self.values > 0
        pairs = Pairs.pattern(self.merged.users, tagged, (users, 2 * items), threads)
        signs = (pairs.items.astype(np.int8) & 1) * np.int8(2) - np.int8(1)
        np.right_shift(pairs.items, 1, out=pairs.items)
        return Pairs(pairs.starts, pairs.items, signs.astype(np.float32), items)

    def refusals(self) -> Pairs:
        """The pairs that were rated below 0, or bought and then returned."""
        refused = self.values < 0
        if (pair_of := self._merged.pair_of) is not None and self.kind == "count":
            refused[pair_of[self.events.values < 0]] = True
        return self.pairs(refused & (self.values <= 0), valued=False)

    def rating_totals(self) -> RatingTotals | None:
        if self.kind == "rating":
            return RatingTotals.of(self.merged, len(self.users))
        return self.labelled_totals

    @property
    def pair_of(self) -> np.ndarray | None:
        """The place of each event's pair in `merged`, or None if no pair repeats."""
        return self._merged.pair_of

    def events_of(self, which: np.ndarray) -> Events:
        """The events of the pairs that a mask picks."""
        pair_of = self._merged.pair_of
        return self.merged.take(which) if pair_of is None else self.events.take(which[pair_of])

    def select(self, which: np.ndarray) -> Self:
        """The pairs that a mask picks, with their events."""
        return replace(self, events=self.events_of(which), verdict=None)

    def with_values(self, values: np.ndarray, kind: str | None = None) -> Self:
        """The merged pairs with other values."""
        events, meaning = replace(self.merged, values=values), Meaning(kind or self.kind, "last")
        return replace(self, events=events, meaning=meaning, means=None, verdict=None)

    def aligned(self, users: Ids, items: Ids) -> Self:
        """The same data numbered by other ids, without the events that those lack."""
        if users is self.users and items is self.items:
            return self
        user_rows, item_rows = users.find(self.user_ids), items.find(self.item_ids)
        disliked, verdict, totals = self.disliked, self.verdict, self.labelled_totals
        old_rows = np.full(len(users), -1)
        old_rows[user_rows[user_rows >= 0]] = np.flatnonzero(user_rows >= 0)
        if disliked is not None:
            moved = Events(disliked.users(), disliked.items, ones(len(disliked)))
            moved = moved.renumbered(user_rows, item_rows)
            disliked = Pairs.pattern(moved.users, moved.items, (len(users), len(items)))
        if verdict is not None:
            means = None if verdict.means is None else verdict.means[old_rows]
            verdict = replace(verdict, ratings=verdict.ratings.aligned(users, items), means=means)
        return replace(
            self,
            users=users,
            items=items,
            events=self.events.renumbered(user_rows, item_rows),
            disliked=disliked,
            means=None if self.means is None else self.means[old_rows],
            verdict=verdict,
            labelled_totals=totals and totals.take(old_rows),
        )

    def first_verdict(self, threshold: float | None, *, keeps_dislikes: bool) -> Verdict:
        if threshold is not None:
            number("threshold", threshold)
        elif self.kind == "rating" and self.meaning.basis != "stated":
            refuse_unrated_marks(self.values)
        return Verdict(self, threshold, keeps_dislikes, self.means, final=self.means is not None)

    def judged_by(self, users: Ids, earlier: RatingTotals | None) -> Interactions:
        """A later batch, with what was liked decided by the `earlier` ratings of these users."""
        verdict = self.verdict
        if verdict is None or verdict.final or verdict.threshold is not None:
            return self if verdict is None else replace(self, verdict=None)
        ratings, means = verdict.ratings.judged_by(users, earlier), None
        # A few low ratings under a neutral name look like labels or counts.
        if earlier and ratings.meaning.basis == "values" and ratings.values.max(initial=0) <= 10:
            ratings = replace(ratings, meaning=Meaning("rating", "last"))
        if ratings.kind == "rating":
            means = means_for_batch(ratings.merged, earlier, users.find(ratings.user_ids))
        return replace(judge(replace(verdict, ratings=ratings, means=means)), verdict=None)

    def _event_times(self, option: str) -> np.ndarray:
        if self.events.times is None:
            raise ValueError(f"{option} needs a time column; name one with time= when reading")
        return self.events.times

    def timed_by_row(self, timed: bool) -> Interactions:
        if self.verdict:
            return judge(replace(self.verdict, ratings=self.verdict.ratings.timed_by_row(timed)))
        times = np.arange(len(self.events)) if timed else None
        return replace(self, events=replace(self.events, times=times))

    def during(self, start: Cut, end: Cut, *, own_means: bool = False) -> Interactions:
        """The events from `start` up to `end`. Labels are made anew from that time's ratings."""
        if verdict := self.verdict:
            ratings = verdict.ratings.during(start, end, own_means=own_means)
            means = ratings.means if own_means else verdict.means
            return judge(replace(verdict, ratings=ratings, means=means))
        times, kept = self._event_times("a cut"), np.ones(len(self.events), bool)
        for cut, compare in ((start, np.greater_equal), (end, np.less)):
            if cut is not None:
                kept &= compare(times, cut[self.events.users] if np.ndim(cut) else cut)  # type: ignore[index]
        disliked = self.disliked if end is None else None  # these have no times to go by
        return replace(self, events=self.events.take(kept), disliked=disliked, labelled_totals=None)

    def _cut(self, cut: Cut, end: Cut = None) -> tuple[Interactions, Interactions]:
        train = replace(self.during(None, cut, own_means=True), randomly_split=False)
        return _as_parts(train, self.during(cut, end))

    def _hold_out(self, test: np.ndarray) -> tuple[Interactions, Interactions]:
        train = replace(self.select(~test), randomly_split=True)
        return _as_parts(train, replace(self.select(test), labelled_totals=None))


type InteractionsLike = Interactions | Frame | Matrix


def as_interactions(data: InteractionsLike) -> Interactions:
    if isinstance(data, Interactions):
        return data
    if is_frame(data) or hasattr(data, "collect"):
        return Interactions.from_frame(data)
    refuse_rows(data)
    return Interactions.from_matrix(data)


def _liked_pairs(
    verdict: Verdict, totals: RatingTotals | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """A mask of the pairs that were liked, and the means that decided it, if any did."""
    ratings = verdict.ratings
    if verdict.threshold is not None:
        return ratings.values >= verdict.threshold, None
    if ratings.kind == "label":  # a user with only dislikes is at their own mean too
        return ratings.values > 0, None
    means = verdict.means
    if means is None:
        means = (totals or RatingTotals.of(ratings.merged, len(ratings.users))).means()
    return at_or_above(ratings.merged, means), means


def judge(verdict: Verdict) -> Interactions:
    """Turn ratings into labels."""
    ratings, totals = verdict.ratings, verdict.ratings.rating_totals()
    liked, means = _liked_pairs(verdict, totals if ratings.kind == "rating" else None)
    disliked = ratings.disliked
    if verdict.keeps_dislikes:
        events = replace(ratings.merged, values=np.where(liked, np.float32(1), np.float32(-1)))
    else:
        if ratings.kind == "count" and ratings.values.min(where=liked, initial=1) > 0:
            events = ratings.events_of(liked)  # each purchase stays an event, and no return does
            events = events.take(events.values > 0)
        else:
            events = ratings.merged.take(liked)
        events = replace(events, values=ones(len(events)))
        low = ratings.pairs(~liked, valued=False)
        disliked = low if disliked is None else low.union(disliked)
    return replace(
        ratings,
        events=events,
        meaning=Meaning("label", "first" if ratings.meaning.repeats == "first" else "last"),
        disliked=disliked,
        means=None,
        verdict=replace(verdict, means=means),
        labelled_totals=totals,
    )


def _as_parts(train: Interactions, test: Interactions) -> tuple[Interactions, Interactions]:
    """Fix what is liked in each part, so that every model is measured on the same positives."""
    if test.kind == "rating" and test.means is None:
        rows = np.arange(len(test.users))
        test = replace(test, means=means_for_batch(test.merged, train.rating_totals(), rows))
    train, test = (
        replace(part, skipped={}, verdict=part.verdict and replace(part.verdict, final=True))
        for part in (train, test)
    )
    return train, test
