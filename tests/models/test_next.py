"""The blend for the next event, sessions of known users, and baskets."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from zoo import FITS, assert_same_model, shop, walks

import fastlrann as fl
from fastlrann.cli import main
from fastlrann.data.events import Events
from fastlrann.data.trails import Trails
from fastlrann.grid import run_grid
from fastlrann.models.signals.nearby import Nearby, Scaling, joined


@pytest.fixture(scope="module")
def frame():
    """The next item goes back three if the last two steps were the usual ones."""
    rng, rows = np.random.default_rng(1), []
    for user in range(1500):
        own = [rng.integers(150)]
        for _ in range(9):
            again = len(own) > 2 and rng.random() < 0.3
            own.append(own[-3] if again else (own[-1] + rng.choice([7, 7, 7, 11, 40])) % 150)
        rows += [(user, item, 1_700_000_000 + 600 * user + n) for n, item in enumerate(own)]
    return pd.DataFrame(rows, columns=["user", "item", "time"])


@pytest.fixture(scope="module")
def model(frame):
    return fl.fit(frame.query("user < 1300"), task="next", exclude_seen=False, effort=0.25)


def test_it_beats_lists_and_the_factors_alone_on_the_next_event(frame, model):
    past, future = frame.query("user < 1300"), frame.query("user >= 1300")
    rivals = (
        fl.fit(past, exclude_seen=False, effort=0.25),
        fl.fit_sequence(past, p=32, epochs=10, exclude_seen=False),
    )
    ours, *others = (fl.evaluate(m, future, task="next")["mrr"] for m in (model, *rivals))
    assert "reranker" in model.settings and ours > max(0.5, *others)


@pytest.mark.parametrize("k", [5, 120])
def test_lists_are_the_best_of_predict_however_they_are_asked_for(model, k):
    users, items = model.user_ids[:30], model.item_ids
    scores = np.array([model.predict(user, items) for user in users])
    for left_out in (0, 97):
        dropped = np.argsort(-scores[0], kind="stable")[:left_out]
        rest = np.setdiff1d(np.arange(len(items)), dropped)
        best = rest[np.argsort(-scores[:, rest], axis=1, kind="stable")[:, :k]]
        for options in (
            {"exclude": items[dropped]},
            {"exclude": dict.fromkeys(users, items[dropped])},
        ):
            assert (
                model.recommend(users, k, **options).items.tolist() == items[best].ravel().tolist()
            )


def test_a_history_a_basket_and_a_session_are_the_same_trail(frame, model):
    trail = frame.query("user == 3")["item"].tolist()
    wanted = model.recommend_for([*trail, 5, 12])
    late = pd.DataFrame({"user": 3, "item": [12, 5], "time": [1_700_001_901, 1_700_001_900]})
    assert model.recommend(3).items.tolist() == model.recommend_for(trail).items.tolist()
    np.testing.assert_array_equal(model.recommend(3, session=[5, 12]).scores, wanted.scores)
    assert model.fold_in(late).recommend(3, k=2).items.tolist() == wanted.items[:2].tolist()


def test_odd_sessions(model):
    popular = model.recommend(-1, unknown="popular").items.tolist()
    assert (
        model.recommend_for([]).items.tolist()
        == model.recommend_for([999]).items.tolist()
        == popular
    )
    long = np.arange(100_000) * 7 % 150
    assert model.recommend_for(long, k=1).items == model.recommend_for(long[-150:], k=1).items


def test_it_saves_explains_and_has_the_same_bits_on_any_threads(frame, model, tmp_path):
    model.save(tmp_path / "model")
    options = {"task": "next", "exclude_seen": False, "effort": 0.25, "threads": 3}
    assert_same_model(
        fl.load(tmp_path / "model", mmap=True), fl.fit(frame.query("user < 1300"), **options)
    )
    last = frame.query("user == 8")["item"].iloc[-1]
    reasons = model.explain(8, item := (last + 7) % 150)
    assert reasons["contribution"].sum() == pytest.approx(model.predict(8, item)[0], rel=1e-4)
    assert reasons.query("item != @item")["item"].iloc[0] == last


def test_a_folded_item_comes_after_those_that_led_to_it(model):
    day = pd.DataFrame({"user": np.arange(5000, 5200).repeat(2), "item": [20, 777] * 200})
    later = model.fold_in(day.assign(time=1_700_790_000 + np.arange(400)))
    assert 777 in later.recommend_for([20], k=3).items
    assert 777 not in later.recommend_for([90], k=3).items


def test_links_fade_where_what_follows_changes():
    old, new = walks(users=600), walks(users=200)
    new = new.assign(
        user=new["user"] + 600, item=-new["item"] % 60, time=new["time"] // 4 + 1_276_010_000
    )
    model = fl.fit(pd.concat([old, new]), task="next", effort=0.25)
    assert model.settings["signals"]["following"]["half_life"] < 10**6
    assert model.recommend_for([30], k=1).items == 23


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.tuples(*[st.integers(0, 5)] * 3), min_size=2, max_size=30), st.data())
def test_trails_and_their_links_are_as_a_plain_count_finds_them(rows, data):
    users, items, times = np.array(rows, np.int32).T.copy()
    cut = data.draw(st.integers(1, len(rows) - 1))
    later = Events(users[cut:], items[cut:], np.ones(len(rows) - cut), times[cut:])
    trails = Trails.of(users[:cut], items[:cut], times[:cut], 6).with_events(later, 6)
    ordered = sorted(rows, key=lambda row: (row[0], row[2]))
    assert trails.items.tolist() == [item for _, item, _ in ordered]

    counts, steps = np.zeros((6, 6)), {1: 1, 2: 0.5, -1: 0.25}
    for a, (user, source, _) in enumerate(ordered):
        for b, (other, target, _) in enumerate(ordered):
            counts[source, target] += steps.get(b - a, 0) * (user == other and source != target)
    sizes, scaling = np.bincount(items, minlength=6) + 2.0, Scaling(0.75, 0.25, 2, 6)
    halves = [
        Nearby(trails.where(mask), np.ones(mask.sum()), 6, 1)
        for mask in (trails.owners() < 3, trails.owners() >= 3)
    ]
    old, new = (
        near.links([1, 0.5], [0.25], scaling, own)
        for near, own in zip(halves, (None, sizes - 2), strict=True)
    )
    both = joined(old, halves[0].counts, 1, new, sizes - 2, scaling).to_csr().toarray()
    np.testing.assert_allclose(both, counts / np.outer(sizes**0.75, sizes**0.25), rtol=1e-5)


@pytest.mark.parametrize("name", FITS)
def test_any_model_takes_a_session(name):
    model = FITS[name](shop(users=100))
    usual = model.recommend([1, 2], k=5)
    cart = usual.items[:2].tolist()
    mixed = model.recommend([1, 2, -7], k=5, session={1: cart, -7: cart}).items.reshape(3, 5)
    assert mixed[0].tolist() == model.recommend(1, k=5, session=cart).items.tolist()
    assert (
        mixed[1].tolist()
        == usual.items[5:].tolist()
        == model.recommend(2, 5, session=[]).items.tolist()
    )
    assert mixed[2].tolist() == model.recommend_for(cart, k=5).items.tolist()
    had = shop(users=100).to_frame().query("user == 1")["item"]
    assert not set(mixed[0]) & {*cart, *had}
    plain = model.recommend(1, k=5, exclude=cart).scores
    assert np.array_equal(model.recommend(1, k=5, session=cart).scores, plain) == (
        name == "popular"
    )


def test_sessions_that_fit_nobody_are_refused(model):
    with pytest.raises(ValueError, match="give a dict"):
        model.recommend([1, 2], session=[3])
    with pytest.raises(ValueError, match="not asked about"):
        model.recommend([1], session={2: [3]})
    with pytest.raises(fl.UnknownIdError):
        model.recommend([1, -5], session={1: [3]})


def test_product_pages_follow_orders_and_no_item_crowds_them():
    """Customers buy from any shelf, but an order keeps to one, and often has a bag."""
    rng, rows = np.random.default_rng(0), []
    for order in range(4000):
        own = [*(rng.integers(120) * 8 + rng.choice(8, 3, replace=False)), *[9999] * (order % 2)]
        rows += [(order % 40, item, 1_700_000_000 + order * 900, order) for item in own]
    orders = pd.DataFrame(rows, columns=["user", "item", "time", "session"])
    model = fl.fit(orders, exclude_seen=False, effort=0.25)
    pages = model.recommend_for({n: [n] for n in range(960)})
    assert np.mean(pages.items.reshape(960, 10)[:, :4] // 8 == np.arange(960)[:, None] // 8) > 0.8
    assert Counter(pages.items)[9999] < 0.5 * 960 and not np.any(pages.items == pages.users)
    assert np.mean(model.recommend(3, k=4, session=[16]).items // 8 == 2) >= 0.75
    day = pd.DataFrame({"user": np.arange(20).repeat(2), "item": [16, 5000] * 20})
    later = model.fold_in(day.assign(time=1_703_600_000, session=day["user"] + 5000))
    assert 5000 in later.recommend_for([16], k=3).items


def test_the_shell_and_the_grid(tmp_path, capsys):
    walks(timed=False).to_csv(data := tmp_path / "walks.csv", index=False)
    out = tmp_path / "model"
    assert main(f"fit {data} --task next --effort 0.25 --holdout 0.1 --out {out}".split()) == 0
    capsys.readouterr()
    assert main(f"recommend {out} --user 0 --session 1 2 -k 1 --include-seen".split()) == 0
    wanted = fl.load(out).recommend(0, 1, session=[1, 2], exclude_seen=False).items[0]
    assert capsys.readouterr().out.splitlines()[1].startswith(f"0,{wanted},")
    config = {
        "task": "next",
        "split": "time",
        "seeds": 1,
        "auto": {"effort": 0.25},
        "neighbors": {},
    }
    run_grid(fl.Interactions.from_frame(walks()), config=config, out=tmp_path / "grid", jobs=1)
    summary = pd.read_csv(tmp_path / "grid/summary.csv", index_col="name")["ndcg"]
    assert summary["Auto"] > 0.7 and summary["Auto"] > 1.2 * summary["Neighbors"]
