"""Splits, folds, filters and joins, which all work on events."""

import datetime
import tracemalloc
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from zoo import pair_set, rows

import fastlrann as fl

logs = st.lists(
    st.tuples(st.integers(0, 4), st.integers(0, 5), st.integers(1, 5), st.integers(0, 9)),
    min_size=2,
    max_size=40,
)


def log(events, value="quantity", **options):
    frame = pd.DataFrame(events, columns=["user", "item", value, "time"])
    return fl.Interactions.from_frame(frame, **options)


def events_of(data):
    return [tuple(row) for row in rows(data, events=True)]


def hidden_items(data, user):
    model = fl.Factorization(*(np.ones((n, 1)) for n in data.shape), data)
    return set(data.item_ids) - set(model.recommend(user, k=99).items)


@given(logs, st.sampled_from(["last", "first", "sum", "mean", "max"]), st.booleans())
def test_pairs_merge_as_a_dict_would(variant, events, rule, in_order):
    events, groups = sorted(events, key=lambda e: e[3] * in_order), {}
    for user, item, value, time in events:
        groups.setdefault((user, item), []).append((value, time))
    expected = []
    for pair, group in groups.items():
        values, times = zip(*sorted(group, key=lambda event: event[1]), strict=True)
        merged = {"last": values[-1], "first": values[0], "sum": sum(values), "max": max(values)}
        value = merged.get(rule, sum(values) / len(values))
        expected.append([*pair, value, times[0 if rule == "first" else -1]])
    data = log(events, repeats=rule)
    assert rows(data) == expected and events_of(data) == events


def test_a_repeat_purchase_is_cut_before_it_merges():
    data = log([(1, 10, 1, 1), (1, 20, 1, 2), (1, 10, 1, 3)])
    for train, test in (data.split(1, by="time"), data.split(by="last"), data.split(at=3)):
        assert rows(train) == [[1, 10, 1, 1], [1, 20, 1, 2]] and rows(test) == [[1, 10, 1, 3]]


def test_a_changed_rating_keeps_its_earlier_value_in_training():
    data = log([(1, 10, 5, 1), (2, 20, 4, 2), (2, 30, 4, 3), (1, 10, 1, 4)], "rating")
    train, test = data.split(1, by="time")
    assert rows(train)[0] == [1, 10, 5, 1] and rows(test) == [[1, 10, 1, 4]]
    assert (1, 10) in pair_set(data.liked(4).split(1, by="time")[0])


@pytest.mark.parametrize("by", ["time", "last"])
def test_a_basket_stays_on_one_side(by):
    train, test = log([(1, 10, 1, 1), (1, 20, 1, 2), (1, 30, 1, 2)]).split(1, by=by)
    assert (pair_set(train), pair_set(test)) == ({(1, 10)}, {(1, 20), (1, 30)})
    train, test = log([(1, 10, 1, 1), (1, 20, 1, 1), (1, 30, 1, 2)]).split(2, by=by)
    assert pair_set(test) == {(1, 30)}


@given(logs, st.sampled_from(["time", "last"]), st.sampled_from([1, 0.3]))
def test_every_test_event_is_later_than_its_training_events(events, by, size):
    assume(len({event[3] for event in events}) > 1)
    train, test = map(events_of, log(events).split(size, by=by))
    assert sorted(train + test) == sorted(events)
    assert all(a[3] < b[3] for a in train for b in test if by == "time" or a[0] == b[0])
    if by == "last":
        assert {e[0] for e in train} == {e[0] for e in events}
        assert {e[0] for e in test} == {
            a[0] for a in events for b in train if a[0] == b[0] and a[3] > b[3]
        }


@given(logs, st.sampled_from([None, 4]), st.sampled_from(["liked", "binarize"]))
def test_the_future_leaves_no_trace_in_the_training_part(events, threshold, method):
    events = [(0, 0, 5, 0), *events, (9, 9, 5, 9)]
    past = getattr(log([e for e in events if e[3] < 5], "rating"), method)(threshold)
    labels = getattr(log(events, "rating"), method)(threshold)
    assume(labels.times.min() < 5)
    train = labels.split(at=5)[0]
    assert sorted(rows(train)) == sorted(rows(past))
    assert all(hidden_items(train, user) == hidden_items(past, user) for user in past.user_ids)


def test_a_late_dislike_hides_nothing_without_times_either():
    frame = pd.DataFrame({"user": 1, "item": [40, 10, 30, 20], "rating": [1, 5, 5, 1]})
    train, test = fl.Interactions.from_frame(frame).liked(4).split(by="last")
    assert hidden_items(train, 1) == {40, 10} and rows(test) == [[1, 30, 1]]


@given(logs, st.sampled_from(["random", "user"]))
def test_random_splits_hold_out_whole_pairs(events, by):
    assume(len(data := log(events)) > 1)
    train, test = data.split(1, by=by)
    assert not pair_set(train) & pair_set(test)
    assert sorted(events_of(train) + events_of(test)) == sorted(events)


@pytest.mark.parametrize("ticks", [1, 1000, 10**9])
@pytest.mark.parametrize(
    "at",
    ["2024-01-02", "2 Jan 2024", "2024-01-02T01:00+01:00", datetime.date(2024, 1, 2),
     pd.Timestamp("2024-01-02"), np.datetime64("2024-01-02")],
)  # fmt: skip
def test_a_date_cuts_epoch_times_of_any_unit(at, ticks):
    data = log([(1, n, 1, (1704153600 + n) * ticks) for n in (-1, 0, 1)])
    assert [len(part) for part in data.split(at=at)] == [1, 2]
    assert [len(data.filter(until=at)), len(data.filter(since=at))] == [1, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"at": "2024-01-01"}, "plain numbers"),
        ({"at": "soon"}, "number or a date"),
        ({"at": 1}, "no event lies before"),
        ({"at": 9}, "no event lies at or after"),
        ({"at": 2, "test_size": 0.2}, "no test_size"),
    ],
)
def test_a_bad_cut_is_explained(options, message):
    with pytest.raises(ValueError, match=message):
        log([(1, 1, 1, 1), (1, 2, 1, 2)]).split(**options)


@given(logs)
def test_folds(events):
    assume(len(data := log(events)) > 3 and len({event[3] for event in events}) > 3)
    tested = Counter()
    for train, test in data.folds(3):
        assert sorted(events_of(train) + events_of(test)) == sorted(events)
        tested.update(pair_set(test))
    assert tested == dict.fromkeys(pair_set(data), 1)

    folds = [tuple(map(events_of, fold)) for fold in data.folds(3, by="time")]
    for (train, test), later in zip(folds, [folds[1][0], folds[2][0], events], strict=True):
        assert max(e[3] for e in train) < min(e[3] for e in test)
        assert sorted(train + test) == sorted(later)


def test_folds_by_time_are_of_equal_size():
    data = log([(1, n, 1, n) for n in range(40)])
    assert [tuple(map(len, fold)) for fold in data.folds(3, by="time")] == [
        (10, 10),
        (20, 10),
        (30, 10),
    ]


@given(logs, st.integers(1, 3), st.integers(1, 3))
def test_filter_repeats_until_stable(events, min_user, min_item):
    kept, before = [e for e in events if 1 <= e[3] < 9 and e[0] != 4 and e[1] != 5], None
    while kept != before:
        users, items = (Counter(pair[n] for pair in {e[:2] for e in kept}) for n in (0, 1))
        before, kept = (
            kept,
            [e for e in kept if users[e[0]] >= min_user and items[e[1]] >= min_item],
        )
    data = log(events).filter(
        since=1,
        until=9,
        users=range(4),
        items=[0, 1, 2, 3, 4, 99],
        min_user=min_user,
        min_item=min_item,
    )
    assert events_of(data) == kept
    assert data.shape == (len({e[0] for e in kept}), len({e[1] for e in kept}))


@given(logs, logs)
def test_concat_is_reading_both_at_once(first, second):
    for value in ("quantity", "rating"):
        both, joined = (
            log(first + second, value),
            fl.concat([log(first, value), log(second, value)]),
        )
        assert rows(joined) == rows(both) and events_of(joined) == first + second


@pytest.mark.parametrize("by", ["random", "time"])
def test_concat_undoes_a_split_of_likes(ratings, by):
    liked = fl.Interactions.from_frame(ratings.to_frame().assign(time=range(len(ratings)))).liked()
    joined = fl.concat(liked.split(by=by))
    assert pair_set(joined) == pair_set(liked)
    assert hidden_items(joined, "u1") == hidden_items(liked, "u1")


def test_concat_refuses_parts_that_differ():
    counts = log([(1, 1, 2, 1)])
    for other, message in [
        (log([(1, 1, 2, 1)], "rating"), "kind="),
        (log([(1, 1, 2, 1)], time=False), "have times"),
        (log([("a", 1, 2, 1)]), "ids here are integer"),
        (log([(1, 1, 2, 1)], repeats="max"), "repeats="),
    ]:
        with pytest.raises(ValueError, match=message):
            fl.concat([counts, other])


def test_plain_pairs_take_eight_bytes_each():
    frame = pd.DataFrame({"user": np.arange(10**6) % 1000, "item": np.arange(10**6) // 1000})
    tracemalloc.start()
    data = fl.Interactions.from_frame(frame)
    assert len(data) == 10**6
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 8.2 * 10**6
