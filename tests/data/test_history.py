"""A model's history: batches merge as the events of one fit do, under the rules of that fit."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from zoo import FITS, all_scores, assert_same_model, pairs, positives, shop

import fastlrann as fl
from fastlrann.data.clock import latest
from fastlrann.io.packing import packed, unpacked
from fastlrann.models.kinds import KINDS

DAY, START = 86400, 1_700_000_000
from_frame = fl.Interactions.from_frame
QUICK = {
    name: partial(kind.fit, **kind.taken(p=2, epochs=1, effort=0.1)) for name, kind in KINDS.items()
}
QUICK["bce"] = partial(QUICK["bce"], negatives=1)
QUICK["weighted"] = partial(QUICK["bpr"], weights=True)
QUICK["trending"] = partial(fl.fit_popular, half_life="7D")
QUICK["repeats"] = partial(QUICK["auto"], exclude_seen=False)


@st.composite
def batched_logs(draw, values):
    """Events with distinct times, one of which may be a stray, and each one's batch."""
    event = st.tuples(
        st.integers(0, 3), st.integers(0, 3), st.sampled_from(values), st.integers(0, 3)
    )
    rows = draw(st.lists(event, min_size=6, max_size=30))
    frame = pd.DataFrame(rows, columns=["user", "item", "value", "batch"])
    frame["time"] = START + DAY * np.array(draw(st.permutations(range(len(rows)))))
    frame.loc[0, ["value", "batch"]] = max(values), 0
    frame.loc[len(frame) - 1, "time"] += draw(st.sampled_from([0, 30_000 * DAY]))
    return frame


def by_the_manual(frame, rule):
    """The positives, and each pair's merged value."""
    groups = frame.sort_values("time").groupby(["user", "item"])["value"]
    merged = groups.sum() if rule == "counts" else groups.last()
    bars = 0.1 if rule == "counts" else rule
    if rule is None:
        own = merged.groupby("user")
        bars = own.transform("mean").where(own.transform("nunique") > 1, merged.mean()) - 1e-9
    return set(merged[merged >= bars].index), merged.to_dict()


def trained_values(model):
    return {
        (model.user_ids[user], model.item_ids[item]): value
        for (user, item), value in model.seen.trained.to_csr().todok().items()
    }


@pytest.mark.parametrize("rule", ["counts", None, 4])
@pytest.mark.parametrize("name", QUICK)
@settings(max_examples=8)
@given(data=st.data())
def test_any_batches_in_any_order_equal_one_fit(tmp_path, name, rule, data):
    frame = data.draw(batched_logs([1, 2, 5, -1, -2] if rule == "counts" else [1, 2, 3, 4, 5]))
    column = "quantity" if rule == "counts" else "rating"
    events = frame.rename(columns={"value": column}).drop(columns="batch")
    first, *later = (part for _, part in events.groupby(frame["batch"]))
    liked, merged = by_the_manual(frame, rule)
    assume(liked and by_the_manual(frame.loc[first.index], rule)[0])
    early = (
        [user for user, _ in by_the_manual(frame.loc[first.index], rule)[0]],
        [u for u, _ in liked],
    )
    assume(name != "sequence" or all(len(set(users)) < len(users) for users in early))

    def fitted(rows):
        judge = "binarize" if name == "bce" else "liked"
        return QUICK[name](
            from_frame(rows) if rule == "counts" else getattr(from_frame(rows), judge)(rule)
        )

    model, whole = fitted(first), fitted(events)
    for number, batch in enumerate(later):
        if number == 1:
            model.save(tmp_path / "model")
            model = fl.load(tmp_path / "model")
        model = model.fold_in(batch)
    assert positives(model) == positives(whole) == liked
    assert trained_values(model) == trained_values(whole)
    if rule == "counts" and name in ("als", "nmf", "weighted"):
        assert all(merged[pair] == value for pair, value in trained_values(model).items())
    offered = (
        {*zip(top.users, top.items, strict=True)}
        for top in (m.recommend(k=9) for m in (model, whole))
    )
    assert next(offered) == next(offered)
    if name == "trending":
        scores = (m.predict(m.user_ids[0], whole.item_ids) for m in (model, whole))
        np.testing.assert_allclose(*scores, rtol=1e-4)


def test_trends_count_the_events_of_the_positives_and_a_stray_as_now():
    rows = [(1, "A", 1, 0), (1, "A", 2, 7), (2, "B", 1, 7), (2, "B", -1, 14), (3, "C", 1, 14)]
    frame = pd.DataFrame([*rows, (4, "D", 1, 2200)], columns=["user", "item", "quantity", "time"])
    frame["time"] = START + DAY * frame["time"]
    for model in (QUICK["trending"](frame), QUICK["trending"](frame[5:]).fold_in(frame[:5])):
        np.testing.assert_allclose(model.predict(1, list("ABCD")), [0.75, 0, 1, 1], 1e-6)


def test_items_that_faded_long_ago_keep_their_order():
    frame = pd.DataFrame(
        {"user": range(9), "item": list("ABBCCCDEE"), "time": [0] * 6 + [-5, 9000, 9001]}
    )
    assert fl.fit_popular(frame, half_life=1).recommend_for([]).items.tolist() == list("ECBAD")


@pytest.mark.parametrize(
    ("times", "now"),
    [
        ([*range(300), 330], 330),
        ([*range(300), 665], 299),
        ([*range(300), 4000, 4001, 90_000], 299),
        ([*range(300), *range(700, 720)], 719),
        ([*range(300), *[2_900_000] * 100], 299),
        ([0] * 6 + [40], 40),
    ],
)
def test_only_a_few_far_dates_are_strays(times, now):
    assert latest(START + DAY * np.array(times), 1) == START + DAY * now


@pytest.fixture(scope="module")
def shop_and_day():
    events = shop().to_frame(events=True).sort_values("time", kind="stable")
    return fl.fit(events[:-60], effort=0.25, exclude_seen=False), events[:-60], events[-60:]


@pytest.mark.parametrize("factor", [10**3, 10**6, 10**9])
def test_a_batch_in_another_unit_is_converted(shop_and_day, factor):
    model, past, day = shop_and_day
    assert_same_model(model.fold_in(day.assign(time=day["time"] * factor)), model.fold_in(day))
    fine, usual = (QUICK["trending"](past.assign(time=past["time"] * n)) for n in (factor, 1))
    np.testing.assert_allclose(all_scores(fine.fold_in(day)), all_scores(usual.fold_in(day)), 1e-4)
    with pytest.raises(ValueError, match="new ones are plain numbers"):
        model.fold_in(day.assign(time=range(60)))


@pytest.mark.parametrize("date", ["2025-06-01", "2099-01-01", "9999-12-31"])
@pytest.mark.parametrize("size", [1, 60])
def test_a_stray_date_in_a_batch_counts_as_now(shop_and_day, date, size):
    model, past, day = shop_and_day
    day, now = day[:size].copy(), max(past["time"].max(), day["time"][: size - 1].max())
    day.iloc[-1, 0] = 9999
    day.iloc[-1, -1] = now
    usual = model.fold_in(day)
    day.iloc[-1, -1] = np.datetime64(date, "s").astype(int)
    np.testing.assert_allclose(all_scores(model.fold_in(day)), all_scores(usual), atol=1e-4)


@pytest.mark.parametrize("name", ["repeats", "als", "trending", "nmf"])
def test_events_that_come_again_count_once(shop_and_day, tmp_path, name):
    _, past, day = shop_and_day
    start = QUICK[name](from_frame(past))
    (model := start.fold_in(day[:30]).fold_in(day[30:])).save(tmp_path / "model")
    for again in (day, day[:30], day[-1:], past[-500:], past[:200]):
        with pytest.warns(
            UserWarning, match=f"{len(again)} of the batch's {len(again)} events are"
        ):
            assert_same_model(fl.load(tmp_path / "model").fold_in(again), model)
    with pytest.warns(UserWarning, match="30 of the batch's 60"):
        assert_same_model(start.fold_in(day[:30]).fold_in(day), model)


def test_without_times_a_batch_may_be_a_real_repeat_and_so_may_one_line():
    bought = pd.DataFrame({"user": 1, "item": list("ABCD"), "quantity": 2})
    assert set(trained_values(fl.fit_als(bought).fold_in(bought)).values()) == {4}
    bought["time"] = 5
    with warnings.catch_warnings(action="error"):
        model = fl.fit_als(bought[:1]).fold_in(bought).fold_in(bought[1:2].assign(quantity=-1))
    assert trained_values(model) == {(1, "A"): 4, (1, "B"): 1, (1, "C"): 2, (1, "D"): 2}


@pytest.mark.parametrize("threshold", [None, 4])
@pytest.mark.parametrize("stars", [1, 2])
def test_a_batch_of_low_ratings_is_no_likes_in_any_form(fit, threshold, stars):
    ratings = fl.datasets.synthetic(60, 80, 1200)
    model, matrix = fit(ratings.liked(threshold)), np.zeros((63, 80))
    matrix[60:, 7] = stars
    frame = pd.DataFrame({"user": [60, 61, 62], "item": 7})
    for batch in (
        *(frame.assign(**{name: stars}) for name in ("rating", "value", "score")),
        matrix,
    ):
        if not (isinstance(model, fl.NMF) and batch is matrix):
            assert model.fold_in(batch).seen.positives.counts()[60:].sum() == 0
    assert model.fold_in(frame).seen.positives.counts()[60:].sum() == 3  # clicks are no ratings


def test_a_lone_star_is_no_like_in_a_fit_either(ratings):
    haters = pd.DataFrame({"user": [f"h{n}" for n in range(30)], "item": 5, "rating": 1})
    fan = pd.DataFrame({"user": ["fan"], "item": 6, "rating": 5})
    liked = from_frame(pd.concat([ratings.to_frame(), haters, fan])).liked().to_frame()
    assert set(liked["item"]) & {5, 6} == {6}


@pytest.mark.parametrize("threshold", [None, 4])
def test_a_model_is_measured_and_tuned_by_its_own_rule(fit, ratings, threshold):
    train, test = ratings.split(0.3)
    model = fit(train.liked(threshold))
    expected = dict(fl.evaluate(model, test.liked(threshold)))
    assert dict(fl.evaluate(model, test)) == dict(fl.evaluate(model, test.to_frame())) == expected
    with pytest.raises(ValueError, match="nothing to evaluate"):
        fl.evaluate(model, test.to_frame().assign(rating=1))


def test_tune_counts_no_low_rating_as_a_hit(ratings):
    train, test = ratings.split(0.3)
    tuned = fl.tune(fl.fit, train, validation=test, effort=[0.25])
    assert tuned.trials["ndcg"][0] == fl.evaluate(tuned, test.liked())["ndcg"]


def test_folding_in_the_test_part_of_likes_gives_all_the_likes(ratings):
    train, test = ratings.liked().split(0.3)
    assert positives(fl.fit_popular(train).fold_in(test)) == positives(
        fl.fit_popular(ratings.liked())
    )


@pytest.mark.parametrize("name", [name for name in FITS if name != "popular"])
def test_a_user_who_takes_likes_back_is_fitted_again(name):
    blocks = np.kron(np.eye(3), np.ones((40, 20))) * (
        np.random.default_rng(0).random((120, 60)) < 0.6
    )
    blocks[0, 20:24] = 1
    model = FITS[name](fl.Interactions.from_matrix(5 * blocks, kind="rating").liked(3), epochs=60)
    later = model.fold_in(pairs(*((0, item, 1) for item in np.flatnonzero(blocks[0, :20]))))
    assert set(later.recommend(0, k=5).items) <= set(range(24, 40))


def test_a_batch_is_read_as_the_models_data_was(load):
    first = "who,what,when,kind,quantity\n007,A,13/01/2024,view,9\n8,0120,14/01/2024,buy,9\n"
    options = {"event": "kind", "event_weights": {"view": 1, "buy": 5}, "value": False}
    model = fl.fit_als(load(first, user="who", item="what", time="when", **options))
    day = pd.DataFrame(
        {"who": [7], "what": [120], "when": "02/03/2024", "kind": "buy", "quantity": 9}
    )
    later = model.fold_in(day)
    assert trained_values(later) == {("007", "A"): 1, ("8", "0120"): 5, ("007", "0120"): 5}
    assert later.seen.now == pd.Timestamp("2024-03-02").timestamp()
    assert ("9", "A") in positives(model.fold_in(load("user,item\n9,A\n")))


@pytest.mark.parametrize("name", ["bpr", "trending"])
def test_the_history_is_small(tmp_path, name):
    rng = np.random.default_rng(0)
    log = pd.DataFrame(rng.integers(0, 200, (400_000, 2)), columns=["user", "item"])

    def size(fit, frame):
        fit(frame).save(tmp_path / "model")
        return (tmp_path / "model").stat().st_size

    bare = size(QUICK["popular" if name == "trending" else name], log)
    assert not [member for member in np.load(tmp_path / "model") if "records" in member]
    log = log.assign(
        quantity=rng.integers(1, 9, len(log)), time=START + rng.integers(0, 10**8, len(log))
    )
    assert size(QUICK[name], log) - bare < 12 * 200 * 200


@given(
    st.lists(
        st.integers(-(2**61), 2**61)
        | st.floats(max_value=1e300)
        | st.integers(0, 99).map(lambda n: n / 2)
    )
)
def test_packing_loses_nothing(numbers):
    np.testing.assert_array_equal(unpacked(*packed(column := np.array(numbers, float))), column)
