"""`fit_als`, against direct solves of the objective that its docstring states."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from zoo import pairs

import fastlrann as fl


def confidences(counts, alpha):
    return 1 + alpha * np.log2(1 + counts)


def solved(counts, other, alpha, l2):
    other, rows = other.astype(float), []
    for row in counts:
        weighted = other.T * confidences(row, alpha)
        system = weighted @ other + l2 * np.eye(other.shape[1])
        rows.append(np.linalg.solve(system, weighted @ (row > 0)))
    return np.array(rows)


def random_counts(seed, users=50, items=70):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(rng.random((users, 1)) ** 2 * 2, (users, items))
    counts[0, 0] = 1
    return counts


@given(st.integers(0, 999), st.integers(1, 90), st.sampled_from([0, 1, 30]))
def test_the_users_are_the_exact_solution(variant, seed, p, alpha):
    counts = random_counts(seed)
    model = fl.fit_als(counts, p, alpha=alpha, l2=2, epochs=2)
    expected = solved(counts, model.item_factors, alpha, 2)
    np.testing.assert_allclose(model.user_factors, expected, atol=1e-3 * np.abs(expected).max())


def test_the_items_converge_and_the_loss_is_the_objective(variant):
    counts = random_counts(1)
    model = fl.fit_als(counts, 5, alpha=3, l2=4, epochs=300)
    x, y = model.user_factors.astype(float), model.item_factors.astype(float)
    np.testing.assert_allclose(y, solved(counts.T, x, 3, 4), atol=2e-3)
    errors = confidences(counts, 3) * ((counts > 0) - x @ y.T) ** 2
    objective = errors.sum() + 4 * (np.sum(x**2) + np.sum(y**2))
    losses = model.history["loss"] * np.count_nonzero(counts)
    assert losses.iloc[-1] == pytest.approx(objective, rel=1e-4)
    assert losses.diff().max() < 1e-5 * objective


def test_fold_in_is_exact_and_adds_counts_up(tmp_path):
    counts = random_counts(2)
    fl.fit_als(counts, 8, alpha=5, l2=3).save(tmp_path / "model")
    news = pd.DataFrame({"user": [0, 0, 50, 50], "item": [0, 9, 4, 5], "count": [6, 1, 2, 1]})
    bigger = fl.load(tmp_path / "model").fold_in(news)
    counts = np.pad(counts, ((0, 1), (0, 0)))
    counts[news["user"], news["item"]] += news["count"]
    np.testing.assert_allclose(
        bigger.user_factors, solved(counts, bigger.item_factors, 5, 3), atol=1e-4
    )


def test_a_new_item_is_solved_against_its_users():
    counts = random_counts(3, users=300)
    bigger = fl.fit_als(counts, 4, alpha=2, l2=9).fold_in(pairs(*((u, 70) for u in range(30))))
    expected = solved((np.arange(300) < 30)[None] * 1, bigger.user_factors, 2, 9)[0]
    np.testing.assert_allclose(
        bigger.item_factors[70], expected, atol=2e-3 * np.abs(expected).max()
    )


def test_the_defaults_follow_the_data_and_beat_popularity(study_split):
    train, test = study_split
    model, dense = fl.fit_als(train), fl.fit_als(random_counts(0) > 0)
    assert model.settings["alpha"] > 3 * dense.settings["alpha"]
    assert fl.evaluate(model, test)["ndcg"] > 1.6 * fl.evaluate(fl.fit_popular(train), test)["ndcg"]


@pytest.mark.parametrize("counts", [np.ones((3, 2)), np.eye(4) * 1e30, random_counts(4)])
@pytest.mark.parametrize("options", [{"l2": 0}, {"alpha": 1e6}, {"l2": 1e12}])
def test_extreme_settings_stay_finite(counts, options):
    assert np.isfinite(fl.fit_als(counts, 20, **options).recommend(exclude_seen=False).scores).all()


@pytest.mark.parametrize("options", [{"alpha": -1}, {"alpha": 1e9}, {"l2": np.nan}, {"epochs": 0}])
def test_bad_settings_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        fl.fit_als(np.eye(2), **options)
