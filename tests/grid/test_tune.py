"""`fl.tune`."""

import numpy as np
import pytest
from zoo import assert_same_model, shop

import fastlrann as fl
from fastlrann.data.parts import timed_by_row
from fastlrann.models.kinds import KINDS


def test_the_winner_on_validation_data_is_refitted_on_everything(tmp_path):
    data = timed_by_row(shop(), False)
    best = fl.tune(fl.fit_bpr, data, l2=[1.0, 0.05], p=np.array([1, 8]), epochs=10)
    assert best.trials[["l2", "p"]].values.tolist()[0] == [0.05, 8]
    assert len(best.trials) == 4 and best.trials["ndcg"].is_monotonic_decreasing
    assert_same_model(best, fl.fit_bpr(data, 8, l2=0.05, epochs=10))
    best.save(tmp_path / "model")
    assert fl.load(tmp_path / "model").trials.equals(best.trials)


def test_a_trials_figure_is_that_of_evaluate(ratings):
    train, validation = ratings.split()
    best = fl.tune(fl.fit_neighbors, train, validation=validation, neighbors=[3, 30])
    for row in best.trials.itertuples():
        assert row.ndcg == fl.evaluate(fl.fit_neighbors(train, row.neighbors), validation)["ndcg"]


@pytest.mark.parametrize("name", [name for name in KINDS if name != "auto"])
def test_every_kind_declares_a_range(name):
    kind, data = KINDS[name], shop(users=60, days=40)
    data = data.liked(1) if kind.settings().learns_from != "labels" else data.binarize(2)
    best = fl.tune(kind.fit, data, **kind.taken(epochs=1))
    assert isinstance(best, kind.model) and len(best.trials) > 5
    settings = best.trials.drop(columns=["ndcg", "rmse", "seconds"], errors="ignore")
    assert not settings.duplicated().any() and "epochs" not in settings


def test_it_validates_over_time_where_there_are_times():
    best = fl.tune(fl.fit_popular, shop(), half_life=[None, "5D"])
    assert best.settings["half_life"] == "5D"


def test_nmf_is_chosen_by_its_error():
    rng = np.random.default_rng(0)
    best = fl.tune(fl.fit_nmf, rng.random((40, 3)) @ rng.random((3, 30)), p=[1, 3], l2=0)
    assert best.p == 3 and best.trials["rmse"].is_monotonic_increasing


def test_a_diverging_setting_loses_and_progress_shows(ratings, capsys):
    best = fl.tune(fl.fit_bpr, ratings, lr=[1e30, 0.1], epochs=2, progress=True)
    assert best.settings["lr"] == 0.1 and np.isnan(best.trials["ndcg"].iloc[1])
    assert "Tuning: 100%" in capsys.readouterr().err
    with pytest.raises(fl.DivergenceError, match="every setting"):
        fl.tune(fl.fit_bpr, ratings, lr=[1e30], epochs=2)


@pytest.mark.parametrize(
    ("fit", "options", "message"),
    [
        (print, {}, "fit functions"),
        (fl.fit_bpr, {"alpha": [1]}, "no setting 'alpha'"),
        (fl.fit_bpr, {"p": []}, "empty list"),
        (fl.fit_bpr, {"epochs": [10**9, -1]}, "at least 1"),
        (fl.fit_bpr, {"p": range(1, 200), "epochs": range(1, 200)}, "limit"),
        (fl.fit_bpr, {"patience": 3}, "patience"),
        (fl.fit_bpr, {}, "too few"),
    ],
)
def test_bad_calls_are_refused_before_any_work(fit, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fl.tune(fit, np.eye(2), **options)
