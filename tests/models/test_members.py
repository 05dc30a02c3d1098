"""`fit_bpr(members=)`."""

import numpy as np
import pytest
from zoo import all_scores, assert_same_model, pairs

import fastlrann as fl

QUICK = {"epochs": 5, "l2": 0.05}


def test_the_scores_are_the_mean_of_independent_fits(ratings):
    model = fl.fit_bpr(ratings, 12, members=3, seed=7, **QUICK)
    seeds = [7, *np.random.SeedSequence(7).generate_state(3).tolist()[1:]]
    alone = [all_scores(fl.fit_bpr(ratings, 4, seed=seed, **QUICK)) for seed in seeds]
    assert type(model) is fl.Factorization and (model.p, model.settings["members"]) == (12, 3)
    np.testing.assert_allclose(all_scores(model), np.mean(alone, axis=0), atol=1e-5)
    assert not np.allclose(alone[1], alone[2], atol=1e-2)


def test_threads_change_nothing():
    data = fl.datasets.synthetic(700, 600, 50_000)
    assert_same_model(*(fl.fit_bpr(data, members=2, epochs=2, threads=n) for n in (1, 3)))


def test_they_are_watched_saved_started_from_and_folded_into(ratings, tmp_path):
    train, validation = ratings.split()
    model = fl.fit_bpr(train, members=2, validation=validation, **QUICK)
    assert model.p == 64
    assert model.history["validation"].iloc[-1] == fl.evaluate(model, validation)["ndcg"]
    again = fl.fit_bpr(train, members=2, init=model, epochs=1, lr=1e-6)
    np.testing.assert_allclose(all_scores(again), all_scores(model), atol=1e-3)
    model.save(tmp_path / "model")
    bigger = fl.load(tmp_path / "model").fold_in(pairs(("new", 1000), ("new", 1007)))
    np.testing.assert_array_equal(all_scores(bigger)[:-1], all_scores(model))
    assert {1000, 1007} <= set(bigger.recommend("new", k=30, exclude_seen=False).items)


@pytest.mark.parametrize(
    ("options", "message"), [({"p": 10, "members": 4}, "equally"), ({"members": 0}, "members")]
)
def test_bad_settings_are_named(ratings, options, message):
    with pytest.raises(ValueError, match=message):
        fl.fit_bpr(ratings, **options)
