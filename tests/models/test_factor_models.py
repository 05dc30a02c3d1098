"""What the models with factors promise, beyond the contract of every kind."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from zoo import assert_same_model, pair_set, pairs

import fastlrann as fl


@pytest.fixture
def fit(factor_fit):
    return factor_fit


def test_similar_items_are_the_nearest_by_cosine(fit, ratings):
    model = fit(ratings)
    units = model.item_factors / np.linalg.norm(model.item_factors, axis=1, keepdims=True)
    counts = np.asarray((ratings.to_csr() > 0).sum(axis=0)).ravel()
    trust = np.minimum(1, counts / min(10, np.quantile(counts, 0.95) / 4))
    cosines = units @ units.T * trust - 9 * np.eye(80)
    similar = model.similar_items(model.item_ids, k=3)
    np.testing.assert_allclose(similar.scores, -np.sort(-cosines)[:, :3].ravel(), atol=1e-5)
    assert np.all(similar.users != similar.items)


def test_a_fit_that_cannot_fit_in_memory_is_refused(fit, monkeypatch):
    monkeypatch.setattr("fastlrann.runtime.limits.total_memory", lambda: 2**30)
    with pytest.raises(MemoryError, match="Lower p"):
        fit(sparse.coo_array(([1.0], ([10**6], [3]))), p=1024)


def test_patience_returns_the_best_epoch(fit, ratings):
    train, validation = ratings.split(0.3)
    models = []
    model = fit(
        train, epochs=200, validation=validation, patience=3, callback=lambda _, m: models.append(m)
    )
    scores = model.history["validation"]
    best = scores.idxmin() if isinstance(model, fl.NMF) else scores.idxmax()
    assert len(scores) == best + 4 < 200
    assert_same_model(model, models[best])
    assert not np.array_equal(model.item_factors, models[-1].item_factors)


def test_a_callback_can_stop_the_fit(fit, ratings):
    assert len(fit(ratings, callback=lambda epoch, _: epoch == 2).history) == 2


def test_the_progress_bar_is_on_stderr_and_off_in_a_pipe(fit, ratings, capsys):
    fit(ratings)
    assert capsys.readouterr() == ("", "")
    fit(ratings, progress=True)
    assert "100%" in capsys.readouterr().err


def test_init_is_matched_by_id_and_left_alone(fit, ratings):
    first = fit(ratings, epochs=60)
    before = pickle.loads(pickle.dumps(first))
    reordered = fl.Interactions.from_frame(ratings.to_frame()[::-1])
    gentle = {"lr": 1e-6} if "lr" in first.settings else {}
    second = fit(reordered, init=first, epochs=1, **gentle)
    assert_same_model(first, before)
    frame = ratings.to_frame()
    scores = (model.predict(frame["user"], frame["item"]) for model in (first, second))
    np.testing.assert_allclose(*scores, atol=0.05)
    with pytest.raises(fl.UnknownIdError, match="type"):
        fit(pairs((1, 1000)), init=first)
    with pytest.raises(ValueError, match="init has p=4"):
        fit(ratings, p=5, init=first)


def test_history_and_seeds(fit, ratings):
    model = fit(ratings, epochs=12, seed=None)
    assert model.history["epoch"].tolist() == list(range(1, 13))
    assert model.history["loss"].iloc[-1] < model.history["loss"].iloc[0]
    assert_same_model(model, fit(ratings, epochs=12, seed=model.settings["seed"]))
    assert not np.array_equal(model.item_factors, fit(ratings, epochs=12, seed=None).item_factors)
    with pytest.raises(ValueError, match="read-only"):
        model.item_factors[0] = 0


def test_init_keeps_the_users_and_items_that_the_new_data_lacks(fit, ratings):
    first = fit(ratings.liked(), epochs=40)
    second = fit(pairs(("u1", 5), ("new", 1000)), init=first, epochs=3)
    assert set(second.user_ids) == {*first.user_ids, "new"}
    assert set(second.item_ids) == {*first.item_ids, 5}
    assert not pair_set(second.recommend(k=99)) & pair_set(ratings)
    top = first.recommend(k=99)
    assert np.corrcoef(top.scores, second.predict(top.users, top.items))[0, 1] > 0.8


def test_fold_in_moves_only_its_users_and_the_new_items(fit, ratings):
    model = fit(ratings)
    bigger = model.fold_in(pairs((model.user_ids[0], 5), ("new", 1000)))
    np.testing.assert_array_equal(bigger.item_factors[:80], model.item_factors)
    np.testing.assert_array_equal(bigger.user_factors[1:60], model.user_factors[1:])
    assert bigger.user_factors[-1].any() and bigger.item_factors[-1].any()
