"""Stored rules, against a list that is drawn by brute force."""

import datetime
from collections import Counter
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from zoo import FITS, shop

import fastlrann as fl
from fastlrann.cli import main

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "item": range(145),  # five items have no row
        "in_stock": rng.random(145) < 0.7,
        "price": np.where(rng.random(145) < 0.1, np.nan, rng.integers(1, 9, 145)),
        "brand": rng.choice(list("xyz"), 145),
        "tags": ["|".join(rng.choice(list("abcde"), 2, replace=False)) for _ in range(145)],
        "since": pd.date_range("2024-01-01", periods=145),
    }
)
ROWS = TABLE.set_index("item").to_dict("index")
WHERE = [
    ({"in_stock": True}, lambda row: row["in_stock"]),
    ({"price": {"min": 2, "max": 5}}, lambda row: 2 <= row["price"] <= 5),
    ({"brand": ["x", "y"]}, lambda row: row["brand"] != "z"),
    ({"tags": "a"}, lambda row: "a" in row["tags"]),
    ({"since": {"min": datetime.date(2024, 2, 1)}}, lambda row: row["since"].month > 1),
]


@cache
def fitted(name):
    options = {"task": "next"} if name == "next" else {}
    model = FITS["auto" if options else name](shop(users=100), **options).fold_in(items=TABLE)
    return model.with_notes(exclude_seen=False)


def brute_force(model, user, k, tests, block, boost, most, repeats):
    scores = dict(zip(model.item_ids.tolist(), model.predict(user, model.item_ids), strict=True))
    allowed = [i for i in scores if i not in block and all(i in ROWS and t(ROWS[i]) for t in tests)]
    leading = sorted((scores[i] for i in allowed), reverse=True)[:50] or [0]
    for item in allowed:
        if item in ROWS and ROWS[item]["brand"] == "x":
            scores[item] += np.float32(boost) * (leading[0] - leading[-1])
    had, listed, counts = (
        set(shop(users=100).to_frame().query("user == @user")["item"]),
        [],
        Counter(),
    )
    for item in sorted(allowed, key=lambda item: -scores[item]):
        groups = [(tag, most) for tag in ROWS[item]["tags"].split("|")] if item in ROWS else []
        groups += [("had", repeats)] * (item in had)
        if all(cap is None or counts[group] < cap for group, cap in groups):
            listed.append(item)
            counts.update(group for group, _ in groups)
    return listed[:k]


@pytest.mark.parametrize("name", ["als", "neighbors", "auto", "next"])
@settings(max_examples=30)
@given(
    st.lists(st.sampled_from(WHERE), max_size=3, unique_by=id),
    st.lists(st.integers(0, 160), max_size=40),
    st.sampled_from([0, 0.3, -2]),
    st.sampled_from([None, 1, 3]),
    st.sampled_from([None, 0, 2]),
)
def test_lists_are_exact_and_full(name, where, block, boost, most, repeats):
    model, conditions = fitted(name), [condition for condition, _ in where]
    block = [*block, *model.item_ids[model.seen.popularity == 0]]
    ruled = model.with_rules(
        where={k: v for each in conditions[1:] for k, v in each.items()},
        block=block,
        boost={"brand": {"x": boost}} if boost else None,
        max_per={"tags": most} if most else None,
        max_repeats=repeats,
    )
    call = {"where": conditions[0]} if where else {}
    tests = [test for _, test in where]
    wanted = [brute_force(model, user, 12, tests, block, boost, most, repeats) for user in (3, 8)]
    assert ruled.recommend([3, 8], 12, **call).items.tolist() == wanted[0] + wanted[1]
    page = ruled.recommend(3, 7, offset=5, **call).to_frame()
    assert page["item"].tolist() == wanted[0][5:]
    assert page["rank"].tolist() == list(range(6, 6 + len(page)))


@pytest.mark.parametrize("name", FITS)
def test_rules_hold_in_every_list_and_follow_the_table(name, tmp_path):
    fitted(name).with_rules(where={"brand": "x"}).with_rules(block=[900]).save(tmp_path / "model")
    day = pd.DataFrame(
        {"user": [500] * 2 + [501] * 2, "item": [900, 901] * 2, "time": 1_711_000_000}
    )
    first = int(TABLE.query("brand == 'x'")["item"].iloc[0])
    news = pd.DataFrame({"item": [900, 901, first], "brand": ["x", "x", "y"]})
    model = fl.load(tmp_path / "model").fold_in(day, items=news)
    allowed = {*TABLE.query("brand == 'x'")["item"], 901} - {first}
    for lists in (
        model.recommend(k=200),
        model.recommend(-1, 200, unknown="popular"),
        model.recommend(3, 200, session=[first]),
        model.recommend(3, 200, candidates=[first, 900, *allowed]),
    ):
        assert set(lists.items) == allowed
    for lists in (
        model.recommend_for({0: [], 1: [5]}),
        model.similar_items(),
        model.users_for([900, 901]),
    ):
        assert len(lists) and set(lists.items) <= allowed
    assert first in model.with_rules(where={}).recommend(3, 200).items


def test_evaluate_measures_the_lists_under_the_rules():
    past, future = shop(users=100).split(by="time")
    model = fl.fit_als(past).with_rules(block=range(0, 150, 2))
    figures = fl.evaluate(model, future), fl.evaluate(model.recommend(), future, seen=past)
    assert figures[0]["ndcg"] == pytest.approx(figures[1]["ndcg"])
    assert figures[0]["ndcg"] != fl.evaluate(model.with_rules(block=[]), future)["ndcg"]


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({"where": "price > 3"}, "must be a dict"),
        ({"where": {"prize": 3}}, "prize"),
        ({"where": {"price": {"over": 3}}}, "min, max or both"),
        ({"where": {"price": "cheap"}}, "holds numbers"),
        ({"where": {"brand": {"min": "x"}}}, "holds text"),
        ({"boost": {"brand": 2}}, "must be a dict"),
        ({"boost": {"brand": {"x": np.nan}}}, "boost"),
        ({"block": ["POST"]}, "integer"),
        ({"max_repeats": -1}, "max_repeats"),
    ],
)
def test_bad_rules_are_refused_at_once(rules, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        fitted("als").with_rules(**rules)


def test_users_without_candidates_are_named_and_our_own_lists_can_be_left_out():
    model = fitted("als")
    with pytest.warns(UserWarning, match="no candidates, and so no list: 8"):
        model.recommend([3, 8], candidates={3: [1, 2]})
    second = model.recommend(exclude=model.recommend())
    assert second.items.tolist() == model.recommend(offset=10).items.tolist()


def test_the_shell_takes_rules_and_files_of_ids(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    fitted("als").save("model")
    best = fitted("als").recommend(3, where={"in_stock": True}).items.tolist()
    (tmp_path / "rules.toml").write_text(f"block = [{best[0]}]\n[where]\nin_stock = true\n")
    (tmp_path / "gone.txt").write_text(f"sku\n{best[1]}\n\n{best[2]}\n")
    (tmp_path / "who.csv").write_text("name,customer\nA,3\n")
    assert main(["fold-in", "model", "--rules", "rules.toml", "--out", "model"]) == 0
    assert (
        main(["recommend", "model", "--users", "who.csv", "--exclude", "gone.txt", "-k", "1"]) == 0
    )
    assert capsys.readouterr().out.splitlines()[1].startswith(f"3,{best[3]},")
    assert main(["recommend", "model", "--users", "3", "--exclude", "777"]) == 0
    assert "leaves nothing out" in capsys.readouterr().err


def test_novelty_does_not_hand_a_rare_item_to_everybody():
    train = shop().filter(min_item=5)
    model = fl.fit_als(train, 8)
    bias = model.item_bias.copy()
    bias[rare := model.seen.popularity.argmin()] = 0.35
    factors = model.user_factors, model.item_factors
    model = fl.Factorization(*factors, train, item_bias=bias)
    plain, novel = (Counter(model.recommend(novelty=n).items) for n in (0, 1))
    assert novel[model.item_ids[rare]] <= max(plain.values()) and len(novel) >= len(plain)


def test_a_cap_on_repeats_leaves_similar_items_alone():
    model = fitted("als")
    capped = model.with_rules(max_repeats=0).similar_items()
    assert capped.items.tolist() == model.similar_items().items.tolist()
