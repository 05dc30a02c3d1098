"""A model's history: all that it has seen, and which of that it learns from."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Literal, Self

import numpy as np

from fastlrann.data.clock import latest
from fastlrann.data.events import Events
from fastlrann.data.ids import Ids
from fastlrann.data.interactions import Interactions
from fastlrann.data.liking import Scale, as_labels
from fastlrann.data.meaning import Meaning
from fastlrann.data.pairs import Pairs
from fastlrann.data.records import Records
from fastlrann.data.trails import Trails

type ExcludeSeen = bool | Literal["positives"]

# What a model learns from: the positives alone or with their values, every pair's label alone or
# times its value, or the values themselves.
FORMS = ("positives", "counts", "labels", "weighted labels", "values")


def leaves_out(exclude_seen: ExcludeSeen) -> bool:
    """Check the setting, and say whether it leaves anything out."""
    if not isinstance(exclude_seen, (bool, np.bool_)) and str(exclude_seen) != "positives":
        raise TypeError(f"exclude_seen must be True, False or 'positives', not {exclude_seen!r}")
    return bool(exclude_seen)


def examples(form: str, values: np.ndarray) -> tuple[np.ndarray | None, np.ndarray | None]:
    """A mask of the pairs that this form learns from, and their values. None is all, and ones."""
    if form == "values":
        return values >= 0, values
    liked = values > 0
    if form in ("positives", "counts"):
        return liked, None if form == "positives" or np.all(values == 1, where=liked) else values
    if form == "labels":
        return None, None if liked.all() else as_labels(liked)
    return None, np.where(values == 0, -1, values)


def choices(events: Events, meaning: Meaning) -> Events:
    """The events that can make a positive, which a return cannot."""
    if meaning.kind == "rating" or events.values.min(initial=1) > 0:
        return events
    return events.take(events.values > 0)


def refused(values: np.ndarray, counts: Callable[[], np.ndarray], meaning: Meaning) -> np.ndarray:
    """A mask of the pairs that were disliked, or bought and then all returned."""
    if meaning.kind != "count" or not (none_left := values == 0).any():
        return values < 0
    return (values < 0) | (none_left & (counts() > 1))


@dataclass(frozen=True, eq=False)
class Seen:
    """The pairs that were `trained` on, in some `form`, and the `dropped` ones that were refused.

    Serving needs no more. The `records` behind them are made when they are first asked for.
    """

    users: Ids
    items: Ids
    trained: Pairs
    dropped: Pairs
    meaning: Meaning = field(default_factory=partial(Meaning, basis="rows"))
    form: str = "positives"
    scale: Scale | None = None
    newcomers: np.ndarray | None = None  # marks the items that were folded in, and go on learning
    recall: Callable[[], Records] | None = None
    trails: Trails | None = None  # each user's latest events, for a model that goes by their order

    @classmethod
    def of(cls, data: Interactions, form: str = "positives", threads: int = 1) -> Self:
        source = data.unjudged
        meaning, scale = source.meaning, source.scale
        if data.source is not None and not meaning.keeps_dislikes:
            form = "positives"
        kept, values = examples(form, data.values)
        if values is None:
            trained = data.pairs(kept, valued=False, threads=threads)
        else:
            trained = data.signs(threads) if form == "labels" else data.pairs(kept, values=values)
        dropped = Pairs.empty(data.shape)
        if len(trained) < len(source):
            out = refused(data.values, data.event_counts, meaning) if source is data else None
            out = ~source.verdicts if out is None or kept is None else out & ~kept
            dropped = source.pairs(out, valued=False)
        if meaning.has_scale and (scale is None or scale.of == "earlier"):
            scale = Scale.own(source.merged, len(data.users))
        recall = None
        if meaning.basis != "rows" or meaning.liked is not None or source.events.times is not None:
            recall = partial(_records_of, source, trained, dropped)
        return cls(data.users, data.items, trained, dropped, meaning, form, scale, None, recall)

    def with_trails(self, events: Events) -> Seen:
        """The history with the order of the events that it was made from."""
        own = choices(events, self.meaning)
        trails = Trails.of(own.users, own.items, own.times, len(self.users))
        return replace(self, trails=trails.latest())

    def positives_in(self, events: Events) -> Events:
        """Those of these events that make up the positives."""
        own = choices(events, self.meaning)
        kept = self.positives.holds(own.users, own.items)
        return own if kept.all() else own.take(kept)

    def latest_positives(self, rows: np.ndarray) -> Trails:
        """These users' trails, without the pairs that are no positives."""
        assert self.trails is not None
        own = self.trails.take(rows)
        return own.where(self.positives.holds(rows.repeat(own.counts()), own.items))

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle it without the caches, and without the data that the records come from."""
        own = (getattr(self, each.name) for each in fields(self)[:-2])
        return Seen, (*own, self.recall and partial(replace, self.records), self.trails)

    @cached_property
    def records(self) -> Records:
        if self.recall is None:
            return Records.implied(self.trained, self.dropped, self.nothing, self.meaning)
        return self.recall()

    @cached_property
    def now(self) -> float | None:
        """The time of the latest event that is no stray. A stray counts as happening then."""
        times = self.records.times
        return None if times is None else latest(times, self.meaning.ticks)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.users), len(self.items)

    @cached_property
    def positives(self) -> Pairs:
        """What `evaluate` leaves out."""
        return self._trained_where(np.greater)

    @cached_property
    def is_positive(self) -> np.ndarray:
        """A mask of the positives among the records."""
        pairs = self.records.pairs
        fewer_others = len(pairs) == len(self.positives) + len(self.dropped)
        mask = np.full(len(pairs), fewer_others)
        mask[pairs.locate(self.dropped if fewer_others else self.positives)] = not fewer_others
        return mask

    @cached_property
    def hidden(self) -> Pairs:
        """What `recommend` leaves out."""
        return self._trained_where(np.not_equal).union(self.dropped)

    @cached_property
    def nothing(self) -> Pairs:
        return Pairs.empty(self.shape)

    @cached_property
    def popularity(self) -> np.ndarray:
        """Each item's number of positives."""
        return self.positives.item_counts()

    def _trained_where(self, compare_with_zero: np.ufunc) -> Pairs:
        pairs, values = self.trained.with_values(None), self.trained.values
        return pairs if values is None else pairs.where(compare_with_zero(values, 0))

    def has_ids_of(self, data: Interactions) -> bool:
        sides = (self.users, data.users), (self.items, data.items)
        return all(np.array_equal(own.values, other.values) for own, other in sides)

    def left_out(self, exclude_seen: ExcludeSeen) -> Pairs:
        """The pairs that lists leave out under this setting."""
        if not leaves_out(exclude_seen):
            return self.nothing
        return self.positives if isinstance(exclude_seen, str) else self.hidden

    def after(self, earlier: Seen, trained: Pairs) -> Seen:
        """This history with an `earlier` one's other pairs, of which these are to be `trained` on.

        The two may share events, so where both have a pair or a user's ratings, this one's count.
        """
        users, items = self.users.extended(earlier.users), self.items.extended(earlier.items)
        rows, columns = earlier.users.find(users.values), items.find(earlier.items.values)
        shape, own = (len(users), len(items)), self.records

        def others(pairs: Pairs) -> Pairs:
            return pairs.renumbered(rows, columns, len(items)).without(own.pairs.enlarged(shape))

        dropped = others(earlier.hidden.without(trained)).union(self.dropped.enlarged(shape))
        trained = others(trained).union(self.trained.enlarged(shape))
        rest = own.pairs.enlarged(shape).without(trained).without(dropped)
        records, scale = Records.implied(trained, dropped, rest, self.meaning), self.scale
        old, user_rows = earlier.records, users.find(earlier.users.values)
        if replace(earlier.meaning, columns={}) == replace(self.meaning, columns={}):
            events = old.at(np.arange(len(old.pairs))).renumbered(user_rows, columns)
            kept = records.pairs.holds(events.users, events.items)
            records = records.overwritten(events.take(kept), old.counts[kept], old.settled[kept])
        records = records.overwritten(own.at(np.arange(len(own.pairs))), own.counts, own.settled)
        if scale:
            scale = scale.take(self.users.find(users.values))
            scale = (
                scale.plus(earlier.scale.take(rows), scale.counts == 0) if earlier.scale else scale
            )
        recall = partial(replace, records, marks=own.marks)
        return Seen(users, items, trained, dropped, self.meaning, self.form, scale, None, recall)


def _records_of(data: Interactions, trained: Pairs, dropped: Pairs) -> Records:
    whole = trained.with_values(None)
    if len(whole) < len(data):
        everything = len(trained) + len(dropped) == len(data)
        whole = whole.union(dropped) if everything else data.pairs(valued=False)
    nothing, counts = Pairs.empty(data.shape), data.event_counts()
    records = Records.implied(whole, nothing, nothing, data.meaning)
    records = records.overwritten(data.merged, counts, False)
    if data.pair_of is None:
        return records
    return records.marked(data.events, (counts > 1)[data.pair_of])
