"""Baskets, rules, reasons and vectors, for every kind of model."""

import pickle
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from zoo import FITS, all_scores, is_personal, pair_set, pairs

import fastlrann as fl

CATALOGUE = pd.DataFrame(
    {"item": range(63), "title": [f"<b>{n}" for n in range(63)], "shelf": np.arange(63) % 4}
)


@cache
def blocks():
    """Three groups of 40 users, each of which likes its own 20 items."""
    rng = np.random.default_rng(0)
    return np.kron(np.eye(3), np.ones((40, 20))) * (rng.random((120, 60)) < 0.6)


@pytest.fixture(params=FITS, scope="module")
def model(request):
    return FITS[request.param](blocks(), epochs=60, items=CATALOGUE)


def test_a_basket_gets_its_own_groups_items(model):
    basket = [21, 25, 22, 30, 38]
    top = model.recommend_for(basket, k=5)
    assert len(top) == 5 and not set(top.items) & set(basket)
    assert not is_personal(model) or set(top.items) <= set(range(20, 40))
    noisy = model.recommend_for(np.array([999, *[21] * (model.task == "lists"), *basket]), k=5)
    pd.testing.assert_frame_equal(noisy.to_frame(), top.to_frame())
    assert len(model.recommend_for(basket, k=99, exclude_seen=False)) == 63


def test_an_empty_basket_gets_what_is_popular(model):
    popular = model.recommend(-1, unknown="popular").items.tolist()
    assert model.recommend_for([]).items.tolist() == popular
    assert model.recommend_for([999]).items.tolist() == popular
    assert len(model.recommend_for({})) == 0


def test_a_dict_of_baskets_is_each_one_alone(model):
    baskets = {0: [45, 50], 7: [], 500: (1, 2, 3)}
    options = {"k": 3, "max_per": {"shelf": 1}}
    together = model.recommend_for(baskets, exclude={0: [41]}, **options)
    alone = [model.recommend_for({n: b}, exclude={0: [41]}, **options) for n, b in baskets.items()]
    assert together.users.tolist() == [0] * 3 + [7] * 3 + [500] * 3
    assert together.scores.tolist() == np.concatenate([top.scores for top in alone]).tolist()
    assert model.recommend_for({("a", 1): [3]}, k=1).users.tolist() == [("a", 1)]


def test_many_threads_serve_baskets_at_once(model):
    fresh, baskets = pickle.loads(pickle.dumps(model)), [[n, n + 1] for n in range(50)]
    with ThreadPoolExecutor(8) as pool:
        served = [top.scores.tolist() for top in pool.map(fresh.recommend_for, baskets)]
    assert served == [model.recommend_for(basket).scores.tolist() for basket in baskets]


@pytest.mark.parametrize(
    ("basket", "message"),
    [("85123A", r"not one str; write \['85123A'\]"), ({"a": "xy"}, "one str"), (["7"], "type str")],
)
def test_a_bad_basket_is_named(basket, message):
    with pytest.raises((TypeError, fl.UnknownIdError), match=message):
        fl.fit_popular(blocks()).recommend_for(basket)


@pytest.mark.parametrize("fit", [fl.fit_als, fl.fit_neighbors])
def test_a_known_history_as_a_basket_gets_that_users_scores(variant, fit):
    model = fit(blocks())
    top = model.recommend_for(np.flatnonzero(blocks()[5]), k=60)
    np.testing.assert_allclose(top.scores, model.predict(5, top.items), atol=1e-4)


@pytest.mark.parametrize("fit", [fl.fit, fl.fit_bpr])
def test_held_out_users_are_served_nearly_as_well_as_baskets(study_split, fit):
    train, test = study_split
    frame = train.to_frame()
    out = frame["user"] % 5 == 0
    baskets = frame[out].groupby("user")["item"].agg(list).to_dict()
    lists = fit(frame[~out][["user", "item"]]).recommend_for(baskets, k=50)
    test = test.filter(users=list(baskets))
    trained = fl.evaluate(fit(train), test)["ndcg"]
    assert fl.evaluate(lists, test, seen=train)["ndcg"] > 0.9 * trained


def greedy(scores, groups, k):
    taken, counts = [], Counter()
    for item in np.argsort(-scores, kind="stable"):
        if np.isfinite(scores[item]) and all(counts[g] < most for g, most in groups[item]):
            taken.append(item)
            counts.update(g for g, _ in groups[item])
    return taken[:k]


@given(st.integers(0, 999), st.integers(1, 700), st.integers(1, 30), st.integers(1, 3))
def test_caps_give_the_greedy_list(variant, seed, items, k, most):
    rng = np.random.default_rng(seed)
    shelves = rng.integers(0, rng.integers(1, 12), items)
    tags = [rng.choice(list("abcdefgh"), rng.integers(3), replace=False) for _ in range(items)]
    seen = rng.random((3, items)) < 0.2
    factors = rng.integers(-2, 3, (items, 2)) + 3 * shelves[:, None]  # with ties, and clustered
    table = pd.DataFrame({"shelf": shelves, "tags": ["|".join(own) for own in tags]})
    table.index.name = "item"
    model = fl.Factorization(rng.integers(-2, 3, (3, 2)), factors, seen).fold_in(items=table)
    allowed = [None, np.arange(0, items, 2), {n: np.arange(n, items, 3) for n in range(3)}][
        seed % 3
    ]
    top = model.recommend(k=k, max_per={"shelf": most, "tags": 2}, candidates=allowed)
    groups = [[(s, most), *((t, 2) for t in own)] for s, own in zip(shelves, tags, strict=True)]
    for user, scores in enumerate(np.where(seen, -np.inf, all_scores(model))):
        if allowed is not None:
            scores[~np.isin(range(items), allowed[user] if seed % 3 == 2 else allowed)] = -np.inf
        assert top.items[top.users == user].tolist() == greedy(scores, groups, k)


def test_every_kind_obeys_caps_and_evaluate_measures_those_lists(model):
    top = model.recommend([3, -1], k=8, max_per={"shelf": 2}, unknown="popular")
    assert top.to_frame(["shelf"]).value_counts(["user", "shelf"]).tolist() == [2] * 8
    loose = model.recommend(3, k=8, max_per={"shelf": 8})
    assert loose.scores.tolist() == model.recommend(3, k=8).scores.tolist()
    test = pairs(*((3, item) for item in top.items[:8]))
    assert fl.evaluate(model, test, 8, max_per={"shelf": 2})["ndcg"] == pytest.approx(1)


def test_novelty_trades_accuracy_for_coverage(study_split):
    model = fl.fit_neighbors(study_split[0])
    figures = pd.DataFrame(fl.evaluate(model, study_split[1], novelty=n) for n in (0, 0.3, 1))
    assert (figures[["novelty", "coverage"]].diff()[1:] > 0).all(axis=None)
    assert (
        figures["ndcg"][0] > figures["ndcg"][2] and figures["ndcg"][1] > 0.85 * figures["ndcg"][0]
    )
    top = model.recommend(novelty=0.3).to_frame()
    assert top.groupby("user")["score"].is_monotonic_decreasing.all()
    counts = study_split[0].to_frame()["item"].value_counts()[top["item"]]
    tested = top["user"].isin(study_split[1].to_frame()["user"]).to_numpy()
    users = study_split[0].to_frame()["user"].nunique()
    assert figures["novelty"][1] == pytest.approx(np.log2(users / counts[tested]).mean())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_per": {"shelve": 2}}, "did you mean 'shelf'"),
        ({"max_per": {"shelf": 0}}, "at least 1"),
        ({"max_per": "shelf"}, "must be a dict"),
        ({"novelty": -1}, "novelty"),
        ({"exclude_seen": "all"}, "'positives'"),
        ({"unknown_items": "skip"}, "unknown_items"),
    ],
)
def test_a_bad_rule_is_named(options, message):
    model = fl.fit_popular(blocks(), items=CATALOGUE)
    for call in (model.recommend, model.recommend_for):
        with pytest.raises((TypeError, ValueError), match=message):
            call([3], **options)


def test_a_cap_needs_a_table():
    with pytest.raises(ValueError, match="no item table"):
        fl.fit_popular(blocks()).recommend(max_per={"shelf": 1})


def test_unknown_candidates_can_be_skipped_and_other_users_are_not_read():
    model = fl.fit_popular(np.eye(3))
    assert model.recommend(0, candidates=[1, 99], unknown_items="ignore").items.tolist() == [1]
    assert model.recommend(0, candidates={0: [2], 1: object()}).items.tolist() == [2]
    with pytest.raises(fl.UnknownIdError, match="unknown_items='ignore'"):
        model.recommend(0, candidates={0: [99]})
    with pytest.raises(fl.UnknownIdError, match="type str"):
        model.recommend(0, exclude={"0": [1]})


def test_only_the_positives_can_be_left_out(ratings):
    offered = pair_set(fl.fit_popular(ratings.liked()).recommend(k=80, exclude_seen="positives"))
    assert offered & pair_set(ratings) == pair_set(ratings) - pair_set(ratings.liked())


def test_reasons_add_up_and_come_from_the_history(model):
    mixed = model.fold_in(pairs(*((500, item) for item in (1, 2, 3, 41, 42, 43))))
    for item in (7, 2, 62):
        reasons = mixed.explain(500, item)
        assert reasons["contribution"].sum() == pytest.approx(mixed.predict(500, item)[0], abs=1e-4)
        assert reasons["contribution"].is_monotonic_decreasing and reasons["item"].is_unique
        assert {item} <= set(reasons["item"]) <= {item, 1, 2, 3, 41, 42, 43}
        assert reasons["title"].tolist() == [f"<b>{n}" for n in reasons["item"]]
    shares = mixed.explain(500, 7).set_index("item")["contribution"]
    if is_personal(model):
        assert shares.reindex([1, 2, 3]).sum() > shares.reindex([41, 42, 43]).sum()


def test_exact_reasons_match_a_direct_calculation():
    near, history = fl.fit_neighbors(blocks()), np.flatnonzero(blocks()[0])
    item = np.flatnonzero(blocks()[0] == 0)[0]
    als = fl.fit_als(blocks(), 6, alpha=3, l2=2)
    y = als.item_factors.astype(float)
    system = y.T @ y + 3 * y[history].T @ y[history] + 2 * np.eye(6)
    for model, expected in (
        (near, near.weights.toarray()[history, item]),
        (als, 4 * y[history] @ np.linalg.solve(system, y[item])),
    ):
        shares = model.explain(0, item).set_index("item")["contribution"]
        np.testing.assert_allclose(shares.reindex(history, fill_value=0), expected, atol=1e-5)
        assert abs(shares[item]) < 1e-4


def test_vectors_rank_in_faiss_as_recommend_does(model):
    import faiss

    if isinstance(model, fl.Blend | fl.Neighbors | fl.Network):
        with pytest.raises(TypeError, match="not inner products"):
            model.vectors()
        return
    users, items = model.vectors()
    index = faiss.IndexFlatIP(items.shape[1])
    index.add(items)
    scores, found = index.search(users, 5)
    top = model.recommend(k=5, exclude_seen=False)
    np.testing.assert_allclose(scores.ravel(), top.scores, atol=1e-4)
    np.testing.assert_allclose(model.predict(top.users, found.ravel()), top.scores, atol=1e-4)


def test_a_notebook_shows_tables_and_text_stays_text(model):
    data = pairs(("<script>", "<i>"), ("b", "<i>"), ("b", "<u>"))
    named = fl.fit_popular(data, items=pd.DataFrame({"item": ["<u>"], "<em>": [1]}))
    report = fl.evaluate(named, pairs(("<script>", "<u>")))
    for thing in (model, model.recommend(3), data, named, named.recommend(), report):
        page = thing._repr_html_()
        assert "<table" in page and not any(
            f"<{t}>" in page for t in ("script", "i", "u", "b", "em")
        )
    assert "&lt;b&gt;" in model.recommend(3)._repr_html_()
