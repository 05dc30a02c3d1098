"""The data that every model learns from."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from fastlrann.data import parts, splits
from fastlrann.data.columns import ColumnName
from fastlrann.data.events import REPEATS, Events, Merged, merge
from fastlrann.data.frames import Frame, frame_table, is_frame, refuse_rows
from fastlrann.data.ids import Ids, IdsLike
from fastlrann.data.liking import Scale, as_labels, liked, refuse_unrated_marks
from fastlrann.data.matrices import Matrix, matrix_events
from fastlrann.data.meaning import KINDS, OWN_MEAN, Meaning
from fastlrann.data.pairs import Pairs
from fastlrann.data.splits import core
from fastlrann.data.tables import EventWeights, Log, TableOptions, read_table, warn_of_skipped_rows
from fastlrann.data.times import Moment, as_moment
from fastlrann.runtime.checks import as_seed, number, one_of, whole
from fastlrann.runtime.dispatch import kernels
from fastlrann.runtime.display import as_html
from fastlrann.runtime.limits import check_size

_WITHHELD = "fastlrann.withheld"  # among the attrs of a frame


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
        The column that played each part in the source. `unused` has the others, and printing the
        data shows them all.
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
    sessions: Ids | None = None
    unused: tuple[Hashable, ...] = ()
    source: Interactions | None = None  # the values that `liked` or `binarize` made these labels of
    scale: Scale | None = None  # what the values are judged by
    withheld: int = 0  # events that random splits took out; a test part counts them below 0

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
        session: ColumnName = None,
        event_weights: EventWeights | None = None,
        kind: str | None = None,
        repeats: str | None = None,
        unrated: float | None = None,
        dayfirst: bool | None = None,
    ) -> Interactions:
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
            kind=kind, repeats=repeats, unrated=unrated, dayfirst=dayfirst, session=session,
        )  # fmt: skip
        data = read_frame(frame, options)
        warn_of_skipped_rows(data.skipped)
        return data

    @classmethod
    def from_log(cls, log: Log, name: str = "") -> Self:
        return cls(
            log.users,
            log.items,
            log.events,
            log.meaning,
            log.names,
            log.skipped,
            name,
            log.sessions,
            log.unused,
        )

    @classmethod
    def from_matrix(
        cls, matrix: Matrix, *, kind: str | None = None, repeats: str | None = None
    ) -> Self:
        """Read a SciPy sparse matrix or a 2-D array, with users as rows.

        The ids are the row and column numbers. A sparse matrix's stored zeros are kept, and an
        array's zeros are absent. `kind` and `repeats` are those of `fastlrann.read`. The values are
        counts unless you say otherwise, or give the matrix to a model that was fitted on ratings.

        Examples
        --------
        >>> fl.Interactions.from_matrix(np.array([[5, 0, 3], [0, 4, 0]]), kind="rating")
        <Interactions: 2 users, 3 items, 3 ratings>
        """
        (users, items), events = matrix_events(matrix)
        basis = (
            "stated" if kind else "rows" if getattr(matrix, "dtype", None) == np.bool_ else "values"
        )
        kind = one_of("kind", "count" if kind is None else kind, KINDS)
        repeats = ("sum" if kind == "count" else "last") if repeats is None else repeats
        meaning = Meaning(kind, one_of("repeats", repeats, REPEATS), basis)
        return cls(Ids.numbered(users, "user"), Ids.numbered(items, "item"), events, meaning)

    def __len__(self) -> int:
        return len(self.merged)

    def __repr__(self) -> str:
        name = f" ({self.name})" if self.name else ""
        users, items = self.shape
        sizes = f"{users:,} users, {items:,} items, {len(self):,} {self.kind}s"
        events = f" from {len(self.events):,} events" if len(self.events) > len(self) else ""
        return f"<Interactions{name}: {sizes}{events}>"

    def __str__(self) -> str:
        return "\n".join(filter(None, [repr(self), self.columns_in_words()]))

    def columns_in_words(self) -> str:
        def shown(name: Hashable) -> str:
            return repr(name) if isinstance(name, str) else f"position {name}"

        used = ", ".join(f"{role} = {shown(name)}" for role, name in self.columns.items())
        unused = f"; unused: {', '.join(map(shown, self.unused))}" if self.unused else ""
        return used and f"Columns: {used}{unused}"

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

        It has one row for each pair, or with `events=True` one for each event, with any session.
        """
        rows = self.events if events else self.merged
        ids = {"user": self.users.column(rows.users), "item": self.items.column(rows.items)}
        times = {} if rows.times is None else {"time": rows.times}
        frame = pd.DataFrame({**ids, self.kind: rows.values, **times})
        if events and self.sessions is not None and rows.sessions is not None:
            column = self.sessions.column(rows.sessions)
            blank = rows.sessions < 0
            frame["session"] = column.convert_dtypes().mask(blank) if blank.any() else column
        frame.attrs |= {_WITHHELD: self.withheld} if self.withheld else {}
        return frame

    def liked(self, threshold: float | None = None) -> Interactions:
        """Keep the ratings at or above `threshold`, or each user's mean, as ones.

        All ids stay. The pairs that go are remembered, so that `recommend` never offers them. A
        model of the result remembers the rule, and applies it to later batches and to test data.

        Examples
        --------
        >>> fl.datasets.synthetic(50, 40, 500).liked(threshold=4).kind
        'label'
        """
        return self._under_rule(threshold, keeps_dislikes=False)

    def binarize(self, threshold: float | None = None) -> Interactions:
        """Label what `liked` keeps as +1, and the rest as -1."""
        return self._under_rule(threshold, keeps_dislikes=True)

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
            together, as do those of one session. Each user keeps something to train on under "user"
            and "last". Without times,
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
            times = parts.cutting_times(self, "at=")
            cut = as_moment("at", at, self.meaning.ticks)
            if not (times < cut).any() or not (times >= cut).any():
                side = "before" if (times >= cut).any() else "at or after"
                raise ValueError(f"no event lies {side} at={at!r}, so one part would be empty")
            return parts.cut(self, cut)
        if by == "time":
            return parts.cut(self, splits.time_cut(parts.cutting_times(self, "by='time'"), size))
        if by == "last":
            if self.events.times is None:
                train, test = parts.timed_by_row(self, True).split(size, by="last")
                return parts.timed_by_row(train, False), parts.timed_by_row(test, False)
            users, times = self.events.users, parts.cutting_times(self, "by")
            return parts.cut(self, splits.user_cuts(users, times, size, len(self.users)))
        order = splits.shuffled(len(self), as_seed(seed))
        if by == "user":
            return parts.hold_out(self, splits.last_of_each_user(self.merged.users, order, size))
        return parts.hold_out(self, splits.last_overall(order, size))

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
            cuts = splits.rolling_cuts(parts.cutting_times(self, "by='time'"), whole("n", n))
            return (parts.cut(self, *span) for span in zip(cuts, [*cuts[1:], None], strict=True))
        fold_of = splits.shuffled(len(self), as_seed(seed)) % whole("n", n, 2, max(2, len(self)))
        return (parts.hold_out(self, fold_of == fold) for fold in range(n))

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
            parts.cutting_times(self, "since= or until=")
            start = None if since is None else as_moment("since", since, self.meaning.ticks)
            end = None if until is None else as_moment("until", until, self.meaning.ticks)
            data = parts.during(self, start, end, whole_sessions=False)
        pairs = data.merged
        if users is not None:
            pairs = pairs.take(np.isin(pairs.users, self.users.find(users)))
        if items is not None:
            pairs = pairs.take(np.isin(pairs.items, self.items.find(items)))
        kept_users, kept_items = core(pairs, self.shape, *least)
        return data.aligned(self.users.take(kept_users), self.items.take(kept_items))

    # What follows serves the rest of the package, and is not in the manual.

    def pairs(
        self,
        which: np.ndarray | None = None,
        *,
        valued: bool = True,
        values: np.ndarray | None = None,
        threads: int = 1,
    ) -> Pairs:
        """The pairs that a mask picks, as compressed rows, with their own or other `values`."""
        kept = slice(None) if which is None or which.all() else which
        users, items = self.merged.users[kept], self.merged.items[kept]
        if valued:
            values = self.values if values is None else values
            return Pairs.build(users, items, values[kept], self.shape)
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

    @property
    def pair_of(self) -> np.ndarray | None:
        """The place of each event's pair in `merged`, or None if no pair repeats."""
        return self._merged.pair_of

    def event_counts(self) -> np.ndarray:
        """How many events each pair has."""
        if self.pair_of is None:
            return np.broadcast_to(np.int32(1), len(self))
        return kernels.count_items(self.pair_of, len(self)).astype(np.int32)

    @cached_property
    def verdicts(self) -> np.ndarray:
        """A mask of the pairs that the rule for "liked" takes."""
        return liked(self.merged, self.meaning, self.scale)

    def judged(self) -> Interactions:
        """The labels that the rule for "liked" makes of these values."""
        if self.meaning.has_scale and self.scale is None:
            return self._but(scale=Scale.own(self.merged, len(self.users))).judged()
        if self.meaning.keeps_dislikes:
            events = replace(self.merged, values=as_labels(self.verdicts))
        elif self.kind == "count" and self.values.min(where=self.verdicts, initial=1) > 0:
            events = self.events_of(self.verdicts)  # each purchase stays an event, and no return
            events = events.take(events.values > 0).as_ones()
        else:
            events = self.merged.take(self.verdicts).as_ones()
        repeats = "first" if self.meaning.repeats == "first" else "last"
        meaning = Meaning("label", repeats, ticks=self.meaning.ticks)
        return replace(self, events=events, meaning=meaning, source=self, scale=None)

    @property
    def unjudged(self) -> Interactions:
        """The values behind these labels, or else this data itself."""
        return self if self.source is None else self.source

    def signed(self) -> Interactions:
        """Labels with their dislikes among them as -1, and no tie to the values behind them."""
        if self.source is None:
            return self
        return replace(self.source.meant(keeps_dislikes=True).judged(), source=None)

    def _under_rule(self, threshold: float | None, *, keeps_dislikes: bool) -> Interactions:
        rule = OWN_MEAN if threshold is None else number("threshold", threshold)
        values = self if self.source is None else replace(self, source=None)
        if self.source is not None and (
            threshold is None or -1 < threshold <= 1
        ):  # which changes no verdict
            values, rule = self.source, self.source.meaning.liked or 0
            keeps_dislikes &= values.meaning.keeps_dislikes
        elif threshold is None and self.kind == "rating" and self.meaning.basis != "stated":
            refuse_unrated_marks(self.values)
        return values.meant(liked=rule, keeps_dislikes=keeps_dislikes).judged()

    def meant(self, **changes: object) -> Interactions:
        """The same events with another meaning."""
        return self._but(meaning=replace(self.meaning, **changes))  # type: ignore[arg-type]

    def _but(self, **changes: object) -> Interactions:
        """A copy with the same events, which need not merge them again."""
        other = replace(self, **changes)  # type: ignore[arg-type]
        if "_merged" in vars(self) and other.meaning.repeats == self.meaning.repeats:
            vars(other)["_merged"] = self._merged
        return other

    def events_of(self, which: np.ndarray) -> Events:
        """The events of the pairs that a mask picks."""
        pair_of = self.pair_of
        return self.merged.take(which) if pair_of is None else self.events.take(which[pair_of])

    def select(self, which: np.ndarray, *, with_dislikes: bool = True) -> Interactions:
        """The pairs that a mask picks, with their events."""
        if (source := self.source) is None:
            return replace(self, events=self.events_of(which))
        picked = np.full(len(source), with_dislikes)
        if source.meaning.keeps_dislikes:
            picked = which
        elif source.pair_of is None or source.kind != "count":
            picked[source.verdicts] = which
        else:  # the labels' pairs may come in another order
            rows = source.merged.take(source.verdicts)
            picked[source.verdicts] = self.pairs(which, valued=False).holds(rows.users, rows.items)
        return replace(source.select(picked), withheld=self.withheld).judged()

    def with_values(self, values: np.ndarray, kind: str | None = None) -> Self:
        """The merged pairs with other values."""
        meaning = Meaning(kind or self.kind, "last", ticks=self.meaning.ticks)
        events = replace(self.merged, values=values)
        return replace(self, events=events, meaning=meaning, source=None, scale=None)

    def aligned(self, users: Ids, items: Ids) -> Self:
        """The same data numbered by other ids, without the events that those lack."""
        if users is self.users and items is self.items:
            return self
        return replace(
            self,
            users=users,
            items=items,
            events=self.events.renumbered(users.find(self.user_ids), items.find(self.item_ids)),
            source=None if self.source is None else self.source.aligned(users, items),
            scale=self.scale and self.scale.take(self.users.find(users.values)),
        )


type InteractionsLike = Interactions | Frame | Matrix


def read_frame(frame: Frame, options: TableOptions) -> Interactions:
    data = Interactions.from_log(read_table(frame_table(frame, options), options))
    withheld = frame.attrs.get(_WITHHELD) if isinstance(frame, pd.DataFrame) else 0
    return replace(data, withheld=withheld) if withheld else data


def as_interactions(data: InteractionsLike, like: Meaning | None = None) -> Interactions:
    """A frame is read as the data was that it is `like`."""
    if isinstance(data, Interactions):
        return data
    if is_frame(data) or hasattr(data, "collect"):
        data = read_frame(data, TableOptions(like=like))
        warn_of_skipped_rows(data.skipped)
        return data
    refuse_rows(data)
    return Interactions.from_matrix(data)
