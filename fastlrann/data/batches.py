"""Read a later batch or test data under a model's rules, and add a batch to its history."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fastlrann.data.clock import in_unit_of
from fastlrann.data.events import Events
from fastlrann.data.frames import is_frame
from fastlrann.data.ids import Ids
from fastlrann.data.interactions import Interactions, InteractionsLike, as_interactions
from fastlrann.data.liking import Scale, as_labels, liked, scale_for_later
from fastlrann.data.meaning import Meaning
from fastlrann.data.pairs import Pairs
from fastlrann.data.records import Records
from fastlrann.data.seen import Seen, choices, examples, refused
from fastlrann.runtime.dispatch import kernels

type Reader = Callable[[InteractionsLike, Meaning | None], Interactions]


def conformed(data: Interactions, seen: Seen) -> Interactions:
    """The data with the types of id, the kind of value and the rule for "liked" of a history.

    Labels that the caller made by another rule stay labels, and so do rows without values.
    """
    usual, values = seen.meaning, data.unjudged
    sides = (values.users, seen.users), (values.items, seen.items)
    users, items = (own.like(known, from_text=bool(data.name)) for own, known in sides)
    if users is not values.users or items is not values.items:
        values = replace(values, users=users, items=items)
    own = values.meaning
    if usual.columns.get("value") is False and usual.basis == "rows" and data.source is None:
        values = replace(
            values, events=values.events.as_ones(), meaning=replace(usual, ticks=own.ticks)
        )
    elif own.basis == "values" and usual.basis != "rows":
        values = values.meant(kind=usual.kind, repeats=usual.repeats, basis="stated")
    comparable = _comparable(values.meaning, usual)
    if data.source is None and comparable:
        values = values.meant(liked=usual.liked, keeps_dislikes=usual.keeps_dislikes)
    if values.meaning.has_scale and (values.scale is None or values.scale.of == "own"):
        earlier = seen.scale if comparable else None
        if earlier or values.kind == "rating":
            scale = scale_for_later(earlier, values.merged, seen.users.find(values.user_ids))
            values = replace(values, scale=scale)
    return values


def _comparable(own: Meaning, usual: Meaning) -> bool:
    """Whether a batch's values are on the history's scale. A matrix may have held ratings."""
    same = own.kind == usual.kind or (usual.basis == "values" and own.kind == "rating")
    return same and (own.basis != "rows" or usual.basis == "rows")


def matched(table: InteractionsLike, seen: Seen, read: Reader = as_interactions) -> Interactions:
    """Test data, conformed. A matrix has no ids, so it must have the history's shape."""
    data = read(table, seen.meaning)
    if not isinstance(table, Interactions) and not is_frame(table):
        if data.shape != seen.shape:
            raise ValueError(f"the matrix has shape {data.shape}, but the model has {seen.shape}")
        for ids in (seen.users, seen.items):
            if not ids.numbers_columns:
                raise ValueError(
                    f"a matrix's ids are its row and column numbers, and the model's {ids.side} "
                    "ids are not; pass Interactions or a frame"
                )
        if np.isin(data.values, (-1, 0, 1)).all():  # a test of one-star ratings alone is none
            data = data.meant(kind="label", basis="name")
    return conformed(data, seen)


def under_rule(data: Interactions) -> Interactions:
    """The data as its rule for "liked" leaves it."""
    return data if data.meaning.liked is None else data.judged()


@dataclass(frozen=True, eq=False)
class Change:
    """A batch's effect on a history. A model then refreshes the `users` and `items` that it marks.

    The items are those in the batch that the fit did not learn, and which go on learning.
    """

    before: Seen
    after: Seen
    events: Events
    users: np.ndarray
    items: np.ndarray
    lost: np.ndarray  # marks the users who no longer have some positive
    gaps: np.ndarray  # the places of the records that are new


def with_batch(seen: Seen, data: Interactions, unlearnt: np.ndarray) -> Change:
    """`unlearnt` marks the items that the model knows nothing of."""
    data = conformed(data, seen)
    data = data.aligned(seen.users.extended(data.users), seen.items.extended(data.items))
    before, meaning, events, rule, settled = _terms_of_merging(seen, data)
    again = before.sent_again(events, seen.now or 0)
    if again.any():
        warnings.warn(
            f"{again.sum():,} of the batch's {len(again):,} events are already in the model, and "
            "were not counted again",
            stacklevel=3,
        )
        events = events.take(~again)
    if events.times is None and before.times is not None:
        events = replace(events, times=np.full(len(events), seen.now))
    records, places, gaps = before.added(events, data.shape, rule, settled)
    scale = None
    if meaning.has_scale:
        scale = _scale_after(seen, before, records, places[~np.isin(places, gaps)], places, data)

    values = records.values if seen.form == "values" else _verdicts(records, meaning, scale)
    kept, sizes = examples(seen.form, values)
    trained, dropped = records.pairs.with_values(sizes), Pairs.empty(data.shape)
    if kept is not None and not kept.all():
        trained = trained.where(kept)
        dropped = records.pairs.where(refused(values, lambda: records.counts, meaning) & ~kept)

    was_liked, is_liked = kernels.with_gaps(seen.is_positive, gaps), values > 0
    flipped = np.flatnonzero(was_liked != is_liked)
    changed = records.at(np.append(flipped, places if kept is None else places[kept[places]]))
    young = unlearnt if seen.newcomers is None else unlearnt | seen.newcomers
    young = np.pad(young, (0, len(data.items) - len(young)), constant_values=True)
    recall = partial(replace, records)
    after = Seen(data.users, data.items, trained, dropped, meaning, seen.form, scale, young, recall)
    if seen.trails is not None:
        trails = seen.trails.with_events(choices(events, meaning), len(data.users))
        after = replace(after, trails=trails.latest())
    if meaning.basis == "rows" and meaning.liked is None and records.times is None:
        after = replace(after, recall=None)
    else:
        vars(after)["is_positive"] = is_liked
    users, lost = (
        np.bincount(rows, minlength=len(data.users)) > 0
        for rows in (changed.users, records.at(flipped[was_liked[flipped]]).users)
    )
    items = young & (np.bincount(changed.items, minlength=len(young)) > 0)
    return Change(seen, after, events, users, items, lost, gaps)


def with_ids(seen: Seen, users: Ids, items: Ids, unlearnt: np.ndarray) -> Change:
    """The history with more users or items, which have no events."""
    nobody = np.empty(0, np.int32)
    nothing = Events(nobody, nobody, np.empty(0, np.float32))
    return with_batch(seen, Interactions(users, items, nothing, seen.meaning), unlearnt)


def _terms_of_merging(seen: Seen, data: Interactions) -> tuple[Records, Meaning, Events, str, bool]:
    """The records and their new meaning, the events, their rule, and whether they are settled."""
    records, meaning, own = seen.records, seen.meaning, data.meaning
    if meaning.basis == "rows" != own.basis and meaning.liked is own.liked is None:
        # These are the first values that the model sees.
        meaning = replace(meaning, kind=own.kind, repeats=own.repeats, basis=own.basis)
        records = replace(records, settled=np.broadcast_to(meaning.has_scale, len(records.pairs)))
    if records.times is None and data.events.times is not None:
        meaning = replace(meaning, ticks=own.ticks)
    foreign = own.liked != meaning.liked or not _comparable(own, meaning)
    judged_otherwise = foreign and own.liked is not None
    events = data.judged().signed().events if judged_otherwise else data.events
    if meaning.columns.get("time") is False:
        events, meaning = replace(events, times=None), replace(meaning, ticks=seen.meaning.ticks)
    events = in_unit_of(events, own.ticks, meaning.ticks)
    if meaning.kind == "label" and meaning.repeats == "max" and events.values.min(initial=0) < 0:
        meaning = replace(meaning, repeats="last")  # it was no log of clicks, but one of opinions
    rule = meaning.repeats
    if judged_otherwise or (meaning.kind == "count" and own.kind == "rating"):
        rule = "last"  # opinions do not add up
    elif rule == "error":
        rule = "sum" if meaning.kind == "count" else "last"
    return records, meaning, events, rule, foreign and meaning.judges


def _scale_after(
    seen: Seen,
    before: Records,
    after: Records,
    replaced: np.ndarray,
    places: np.ndarray,
    data: Interactions,
) -> Scale:
    """Take out the ratings that were `replaced`, and put in those now at these `places`."""
    users, gone = len(data.users), after.at(replaced)
    old = before.pairs.places_of(gone.users, gone.items)
    scale = seen.scale or Scale.own(gone.take(old[:0]), 0)
    counted = ~after.settled[places]
    if data.scale and data.scale.of == "whole":  # a test part, whose ratings the model has counted
        absent = np.flatnonzero(scale.counts > before.pairs.counts()[: len(scale.counts)])
        counted &= np.isin(places, replaced) | ~np.isin(after.at(places).users, absent)
    scale = scale.plus(Scale.own(before.at(old[~before.settled[old]]), users), -1)
    return scale.plus(Scale.own(after.at(places[counted]), users))


def _verdicts(records: Records, meaning: Meaning, scale: Scale | None) -> np.ndarray:
    """The values as the rule for "liked" leaves them: unchanged without one, or as labels."""
    if meaning.liked is None:
        return records.values
    pairs = Events(records.pairs.users(), records.pairs.items, records.values)
    verdicts = liked(pairs, meaning, scale) & ~records.settled
    labels = as_labels(verdicts)
    return np.where(records.settled & (records.values != 0), records.values, labels)
