"""`fl.fit` and its `Blend`."""

from dataclasses import dataclass, replace
from functools import cache
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse, special
from zoo import all_scores, assert_same_model, pair_set, shop

import fastlrann as fl
from fastlrann.models.blend.catalogue import SIGNALS
from fastlrann.models.blend.regression import Choices
from fastlrann.models.signals.base import Signal
from fastlrann.models.signals.terms import PerItem, PerPositive
from fastlrann.runtime.threads import Crew


@cache
def past_and_future():
    past, future = shop().split(0.15, by="time")
    return past.filter(), future


@cache
def fitted(exclude_seen):
    return fl.fit(past_and_future()[0], exclude_seen=exclude_seen)


def weights_of(model):
    return model.parts.set_index("signal")["weight"]


def with_every_term(data):
    """Too little evidence drops nothing, so all the arrays are there; the weights are arbitrary."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fastlrann.models.blend.fitting.validation_cuts", lambda *_: [])
        model = fl.fit(data, exclude_seen=False, effort=0.25)
    rng = np.random.default_rng(0)
    weights = {term: rng.normal(size=3).tolist() for term in model.settings["weights"]}
    weights["bpr"][2] = weights["als"][2] = 0
    return model.with_notes(weights=weights)


def scores_by_the_manual(model, events):
    """Dense arithmetic on the raw events, and on the model's factors and links."""
    arrays, settings = model.state.arrays, model.settings
    (now, horizon), shape = settings["clock"], (len(model.user_ids), len(model.item_ids))
    where = tuple(
        pd.Index(ids).get_indexer(events[side])
        for ids, side in ((model.user_ids, "user"), (model.item_ids, "item"))
    )
    age = (now - events["time"].to_numpy()) / horizon

    def decayed(half_life):
        return sparse.coo_array((0.5 ** (age / half_life), where), shape).toarray()

    youngest, oldest = np.full(shape, np.inf), np.zeros(shape[1])
    np.minimum.at(youngest, where, age)
    np.maximum.at(oldest, where[1], age)
    had = np.isfinite(youngest)
    later = (youngest[:, None, :] < youngest[:, :, None]).sum(axis=2)
    links = (arrays[f"neighbors.links.{name}"] for name in ("values", "items", "starts"))
    links = sparse.csr_array(tuple(links), (shape[1],) * 2).toarray()
    terms = {
        "bpr": arrays["bpr.users"] @ arrays["bpr.items"].T + arrays["bpr.bias"],
        "als": arrays["als.users"] @ arrays["als.items"].T,
        "popularity": np.log1p(had.sum(axis=0)),
        "item_age": np.log(oldest + 0.1),
        "had": had,
    }
    for name, half_life in (("short", 0.03), ("medium", 0.2), ("long", 1.2)):
        terms[f"{name}_trend"] = np.log1p(decayed(half_life).sum(axis=0))
    for name, half_life in (("count", np.inf), ("short_count", 0.3), ("long_count", 3)):
        terms[name] = np.log1p(decayed(half_life))
    for name, own in (("links", had * 1.0), ("recent_links", had * (later < 10) * 3 / (3 + later))):
        total = own @ links
        terms[name] = np.sign(total) * (np.sqrt(np.abs(total) + 1 / 256) - 1 / 16)
        terms[f"strongest_{name}"] = np.sqrt(2 * own**2 @ links.clip(0) ** 2)
    by_item = had.sum(axis=0) / (had.sum(axis=0) + settings["balance"]["usual_count"]) - 0.5
    by_user = (had.sum(axis=1) / (had.sum(axis=1) + 20) - 0.5)[:, None]
    return sum(
        (base + for_item * by_item + for_user * by_user) * terms[term]
        for term, (base, for_item, for_user) in settings["weights"].items()
    )


@pytest.mark.parametrize("items", [40, 1500], ids=["links reach most items", "or a few"])
def test_scores_follow_the_manual_before_and_after_a_fold_in(variant, items):
    past, future = shop(users=40, items=items, days=60).split(0.2, by="time")
    model = with_every_term(past := past.filter())
    events = past.to_frame(events=True)
    np.testing.assert_allclose(all_scores(model), scores_by_the_manual(model, events), atol=2e-4)
    later = model.fold_in(future.filter())
    events = pd.concat([events, future.to_frame(events=True)])
    assert later.settings["clock"][0] == events["time"].max()
    np.testing.assert_allclose(all_scores(later), scores_by_the_manual(later, events), atol=2e-4)


def test_an_items_own_row_of_reasons_holds_only_what_it_earns_alone():
    model = with_every_term(data := shop(users=40, items=40, days=60).filter())
    personal = {"als", *(term for term in model.settings["weights"] if "links" in term)}
    weights = {term: w for term, w in model.settings["weights"].items() if term not in personal}
    arrays = model.state.arrays | {"bpr.users": 0 * model.state.arrays["bpr.users"]}
    bare = fl.Blend.from_state(replace(model.with_notes(weights=weights).state, arrays=arrays))
    alone = scores_by_the_manual(bare, data.to_frame(events=True))[0]
    for row in np.flatnonzero(data.to_csr().toarray()[0] == 0):
        reasons = model.explain(model.user_ids[0], item := model.item_ids[row]).set_index("item")
        assert reasons["contribution"][item] == pytest.approx(alone[row], abs=2e-3)


def test_lists_are_exact_also_for_a_lone_user_of_a_large_catalogue(variant):
    model = with_every_term(shop(users=200, items=9000, days=100).filter())
    for user in model.user_ids[:12]:  # the later ones are screened by the sketch
        scores = model.predict(user, model.item_ids)
        assert model.recommend(user, k=7).scores.tolist() == np.sort(scores)[:-8:-1].tolist()
    some = model.item_ids[::3]
    top = model.recommend(k=3, candidates=some)
    np.testing.assert_array_equal(top.scores, -np.sort(-all_scores(model)[:, ::3])[:, :3].ravel())


def test_the_weights_maximise_the_stated_likelihood():
    rng = np.random.default_rng(0)
    columns, prior = rng.normal(size=(3, 400, 6)), np.array([0.5, 0, 0])
    chosen = np.argmax(np.tensordot([2, -1, 0], columns, 1) + rng.gumbel(size=(400, 6)), axis=1)
    spreads = (columns - columns.mean(axis=2, keepdims=True)).std(axis=(1, 2))

    def loss(weights):
        shares = special.log_softmax(np.tensordot(weights, columns, 1), axis=1)
        return (5 * spreads**2 + 2) @ (weights - prior) ** 2 - shares[range(400), chosen].sum()

    choices = Choices(
        columns.reshape(3, -1).astype("f"), np.full(400, 6), np.eye(6)[chosen].ravel(), Crew(1)
    )
    np.testing.assert_allclose(
        choices.best(prior, np.full(3, 0.5)).weights, optimize.minimize(loss, prior).x, atol=0.01
    )


@pytest.mark.filterwarnings("ignore:.*held-out pairs")
@pytest.mark.parametrize("exclude_seen", [True, False])
def test_it_beats_each_simple_model_on_the_future(exclude_seen):
    (past, future), model = past_and_future(), fitted(exclude_seen)
    rivals = fl.fit_popular(past, half_life="7D"), fl.fit_neighbors(past), fl.fit_als(past)
    best = max(fl.evaluate(m, future, exclude_seen=exclude_seen)["ndcg"] for m in rivals)
    assert fl.evaluate(model, future)["ndcg"] > 1.1 * best
    assert model.settings["validation"] == "time" and weights_of(model)["trending"] > 0.1
    assert weights_of(model).sum() == pytest.approx(1)


def test_repeats_become_the_models_default_and_survive_saving(tmp_path):
    fitted(False).save(tmp_path / "model")
    model, bought = fl.load(tmp_path / "model"), pair_set(past_and_future()[0])
    assert_same_model(model, fitted(False))
    assert model.parts.equals(fitted(False).parts) and weights_of(model)["repeats"] > 0.1
    assert pair_set(model.recommend()) & bought
    assert not pair_set(model.recommend(exclude_seen=True)) & bought
    assert "repeats" not in weights_of(fitted(True))


def test_counts_without_times_teach_repeats():
    counts = shop().to_csr()
    model = fl.fit(counts, exclude_seen=False)
    assert model.settings["validation"] == "random" and weights_of(model)["repeats"] > 0.1


def test_signals_that_do_not_help_are_dropped_and_not_stored():
    rng = np.random.default_rng(0)
    model = fl.fit(rng.random((4000, 80)) < 0.12 * np.arange(1, 81) ** -0.5)
    assert weights_of(model).to_dict() == {"bpr": 0, "als": 0, "neighbors": 0, "popularity": 1}
    assert not model.state.arrays


def test_the_training_part_of_a_random_split_is_validated_at_random():
    train = shop().split(0.2)[0]
    assert fl.fit(train.liked(1), effort=0.25).settings["validation"] == "random"
    for same in (
        fl.concat(train.split(0.1)),
        train.to_frame(events=True),
        train.filter(min_user=2),
    ):
        assert fl.fit(same, effort=0.25).settings["validation"] == "random"
    assert fl.fit(fl.concat(shop().split(0.2)), effort=0.25).settings["validation"] == "time"
    assert fl.fit(train.split(by="time")[0], effort=0.25).settings["validation"] == "time"


def test_visitors_who_never_return_are_validated_at_random():
    events = shop().to_frame(events=True)
    events["user"] = events["user"] * 1000 + events["time"] // 86400 % 1000
    events["time"] = events.groupby("user")["time"].transform("min")
    settings = fl.fit(events, exclude_seen=False, effort=0.25).settings
    assert (settings["validation"], settings["clock"]) == ("random", None)


def test_data_too_small_to_validate_still_gives_sensible_lists():
    model = fl.fit(pd.DataFrame({"user": [1, 1, 2, 3], "item": ["tea", "mug", "tea", "jam"]}))
    assert model.recommend(2).items.tolist() == ["mug", "jam"]
    assert model.settings["validation"] is None and model.parts["ndcg"].isna().all()


def test_of_star_ratings_it_keeps_the_liked_and_says_so(ratings):
    with pytest.warns(UserWarning, match=f"{len(ratings.liked())} of 1,200 ratings at or above"):
        model = fl.fit(ratings)
    assert_same_model(model, fl.fit(ratings.liked()))
    news = pd.DataFrame({"user": "new", "item": [1000, 1007], "rating": [5, 1]})
    assert_same_model(model.fold_in(news), model.fold_in(fl.Interactions.from_frame(news).liked()))
    clicks = model.fold_in(pd.DataFrame({"user": "new", "item": [1000, 1000, 1007]}))
    assert clicks.seen.positives.counts()[-1] == 2


def test_strangers_get_what_is_trending():
    past, model = past_and_future()[0], fitted(True)
    trending = fl.fit_popular(past, half_life=0.2 * model.settings["clock"][1])
    lists = (m.recommend(-1, unknown="popular").items.tolist() for m in (model, trending))
    assert next(lists) == next(lists)


def test_a_random_split_by_hand_is_pointed_out():
    test = (events := shop().to_frame(events=True)).sample(frac=0.2, random_state=0)
    with pytest.warns(UserWarning, match="earlier than the model's latest"):
        fl.evaluate(fl.fit(events.drop(test.index), effort=0.25), test)


@dataclass(frozen=True, eq=False)
class Toy(Signal):
    """The later an item was first seen, the better it is. A user's own items gain too."""

    name = "toy"
    priors: ClassVar = {"first_seen": (1.0, 1.0), "own": (1.0, 1.0)}

    order: np.ndarray
    scale: float = 0.5

    @classmethod
    def fit(cls, scene, training):
        return cls(np.arange(len(scene.seen.items), dtype=np.float32))

    def folded(self, scene, change):
        return replace(
            self, order=np.append(self.order, [99] * (len(change.items) - len(self.order)))
        )

    def terms(self, scene):
        own = PerPositive(("own",), lambda users: np.ones((len(users.liked), 1), np.float32))
        return [PerItem("first_seen", self.scale * self.order), own]


def test_a_new_signal_needs_only_its_line_in_the_table(tmp_path, monkeypatch):
    orders = pd.DataFrame({"user": [1, 1, 2, 3], "item": ["tea", "mug", "tea", "jam"]})
    plain = fl.fit(orders)
    SIGNALS.append(Toy)
    try:
        assert "toy" in weights_of(fl.fit(past_and_future()[0], effort=0.25))
        fl.fit(orders).save(tmp_path / "model")
        monkeypatch.setattr(Toy.__init__, "__defaults__", (7.0,))  # the file has its own constant
        model = fl.load(tmp_path / "model")
        np.testing.assert_allclose(all_scores(model)[1] - all_scores(plain)[1], [1, 0.5, 1], 1e-5)
        later = model.fold_in(pd.DataFrame({"user": [4], "item": ["urn"]}))
        assert later.recommend(2, k=1).items[0] == later.recommend_for(["tea"]).items[0] == "urn"
        reasons = later.explain(2, "urn").set_index("item")["contribution"]
        assert reasons["urn"] > 45 and reasons.sum() == pytest.approx(later.predict(2, "urn")[0])
    finally:
        SIGNALS.remove(Toy)
    with pytest.raises(ValueError, match=r"later version.*a signal, 'toy'"):
        fl.load(tmp_path / "model")


def test_threads_change_nothing_with_times_and_repeats():
    assert_same_model(fl.fit(past_and_future()[0], exclude_seen=False, threads=5), fitted(False))


def test_effort_scales_the_work_and_progress_shows(ratings, capsys, monkeypatch):
    monkeypatch.setattr("fastlrann.models.blend.fitting.validation_cuts", lambda *_: [])
    quick, long = (fl.fit(ratings.liked(), effort=e, progress=True).settings for e in (0.25, 2))
    quick, long = quick["signals"]["bpr"], long["signals"]["bpr"]
    assert quick["epochs"] < long["epochs"] and long["members"] == 3
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize("options", [{"effort": 0}, {"effort": 99}, {"exclude_seen": "no"}])
def test_bad_settings_are_named(ratings, options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        fl.fit(ratings, **options)


def test_a_fit_that_cannot_fit_in_memory_is_refused(monkeypatch):
    monkeypatch.setattr("fastlrann.runtime.limits.total_memory", lambda: 2**30)
    with pytest.raises(MemoryError, match="Lower effort"):
        fl.fit(sparse.coo_array(([1.0], ([10**6], [3]))))


@pytest.mark.parametrize(
    "name", ["recent.later", "trending.trends", "als.items", "bpr.bias", "neighbors.links.items"]
)
def test_arrays_that_do_not_fit_are_refused(name):
    state = with_every_term(shop(users=20, days=20).filter()).state
    with pytest.raises(ValueError, match=r"shape|not fit"):
        fl.Blend.from_state(replace(state, arrays=state.arrays | {name: state.arrays[name][1:]}))
