"""The two kinds without factors, against plain NumPy."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from zoo import all_scores, assert_same_model

import fastlrann as fl
from fastlrann.models import links


def check_against_dense(model, matrix, k, l2, longest=np.inf):
    """Ties in nearness may go either way, so the oracle checks the choice and then adopts it."""
    lengths = matrix.sum(axis=1)
    gram = np.zeros((matrix.shape[1],) * 2)
    for row in matrix[lengths > 0]:
        own, hands = np.flatnonzero(row), max(1, int(np.ceil(row.sum() / longest)))
        for hand in (own[start::hands] for start in range(hands)):
            gram[np.ix_(hand, hand)] += (len(own) / lengths[lengths > 0].mean()) ** -0.5
    weights = model.weights.tocsc()
    for item in range(len(gram)):
        nearness = gram[item] / (matrix.sum(axis=0) + 5) ** 0.65
        nearness[item] = 0
        chosen, best = weights[:, item].indices, -np.sort(-nearness[nearness > 0])[:k]
        np.testing.assert_allclose(-np.sort(-nearness[chosen]), best, rtol=1e-5)
        system = gram[np.ix_(chosen, chosen)] + l2 * np.eye(len(chosen))
        solved = np.linalg.solve(system, gram[chosen, item])
        np.testing.assert_allclose(weights[:, item].data, solved, atol=2e-5)
    scores, liked = all_scores(model), matrix.any(axis=0)
    np.testing.assert_allclose(scores[:, liked], matrix @ weights.toarray()[:, liked], atol=2e-5)


@given(st.integers(0, 999), st.integers(1, 70), st.sampled_from([2, 50]), st.sampled_from([4, 999]))
def test_neighbors_equal_the_dense_regressions(variant, monkeypatch, seed, k, l2, longest):
    monkeypatch.setattr(links, "_LONGEST_HISTORY", longest)
    rng = np.random.default_rng(seed)
    matrix = (
        rng.random((rng.integers(1, 40), items := rng.integers(1, 80))) < rng.random(items) ** 2
    )
    matrix[0, 0] = True
    check_against_dense(fl.fit_neighbors(matrix, k, l2=l2), matrix, k, l2, longest)


def test_a_long_tail_in_several_batches(variant, monkeypatch):
    matrix = fl.datasets.synthetic(900, 1500, 5000).to_csr().toarray() > 0
    whole = fl.fit_neighbors(matrix, 6, l2=3)
    monkeypatch.setattr(links, "_TRIANGLE_BYTES", 20_000)
    monkeypatch.setattr(links, "_WORK_PER_TASK", 5000)
    assert_same_model(fl.fit_neighbors(matrix, 6, l2=3, threads=3), whole)
    check_against_dense(whole, matrix, 6, 3)


def test_a_ridge_too_small_for_float32_still_gives_finite_weights():
    assert np.abs(fl.fit_neighbors(np.ones((50, 9)), l2=1e-30).weights).max() < 2


def test_a_user_without_history_gets_what_is_popular():
    model = fl.fit_neighbors(np.array([[0, 1, 1], [0, 0, 1], [0, 0, 0]]))
    assert model.recommend(2).items.tolist() == [2, 1, 0]


def test_default_neighbors_rank_well(study_split):
    train, test = study_split
    assert fl.evaluate(fl.fit_neighbors(train), test)["ndcg"] > 0.29


DAY = 86400
LOG = pd.DataFrame(
    {
        "user": [1, 2, 3, 3, 1, 2],
        "item": ["tea", "tea", "jam", "jam", "rye", "rye"],
        "quantity": [9, 1, 1, 1, 1, -1],
        "time": 1704067200 + DAY * np.array([0, 7, 7, 14, 14, 14]),
    }
)


def test_popularity_counts_each_user_once():
    assert fl.fit_popular(LOG).predict(1, ["tea", "jam", "rye"]).tolist() == [2, 1, 1]


@pytest.mark.parametrize("ticks", [1, 1000])
@pytest.mark.parametrize(
    "week", ["7D", "7d", "1 W", "168h", timedelta(7), np.timedelta64(7, "D"), None]
)
def test_an_event_halves_with_each_half_life(tmp_path, week, ticks):
    log, week = LOG.assign(time=LOG["time"] * ticks), 7 * DAY * ticks if week is None else week
    fl.fit_popular(log[:2], half_life=week).save(tmp_path / "model")
    for model in (
        fl.fit_popular(log, half_life=week),
        fl.load(tmp_path / "model").fold_in(log[2:]),
    ):
        assert model.predict(1, ["tea", "jam", "rye"]).tolist() == [0.75, 1.5, 1]
        assert model.recommend(99, unknown="popular").items.tolist() == ["jam", "rye", "tea"]


@pytest.mark.parametrize(
    ("fit", "options", "message"),
    [
        (fl.fit_popular, {"half_life": 0}, "half_life must be positive"),
        (fl.fit_popular, {"half_life": "a while"}, "such as '7D'"),
        (fl.fit_popular, {"half_life": "7D"}, "plain numbers"),
        (fl.fit_neighbors, {"neighbors": 0}, "neighbors must be at least"),
        (fl.fit_neighbors, {"neighbors": 10**6}, "neighbors must be at most"),
        (fl.fit_neighbors, {"l2": 0}, "l2 must be positive"),
    ],
)
def test_bad_settings_are_named(fit, options, message):
    with pytest.raises(ValueError, match=message):
        fit(LOG.assign(time=range(6)), **options)
