"""A loss that the caller writes. `test_mf_against_torch` checks its steps."""

import math

import numba
import numpy as np
import pandas as pd
import pytest
from zoo import assert_same_model, hinge, logistic, pairs, python, squared

import fastlrann as fl
from fastlrann.grid import run_grid
from fastlrann.training import numba_math

GAP = 1.0


def with_gap(margin):
    return (GAP - margin, -1.0) if margin < GAP else (0.0, 0.0)


def test_the_usual_loss_written_out_gives_the_usual_model_and_folds_in_alike(ratings):
    options = {"negatives": 1, "lr": 0.1, "l2": 0.02, "epochs": 10}
    own, usual = (fl.fit_bpr(ratings, loss=loss, **options) for loss in (logistic, None))
    np.testing.assert_allclose(own.user_factors, usual.user_factors, atol=1e-4)
    batch = pairs(("new", 1000), ("new", 1007), ("u1", 5))
    for name in ("user_factors", "item_factors"):
        folded = (getattr(model.fold_in(batch), name) for model in (own, usual))
        np.testing.assert_allclose(*folded, atol=1e-3)


@pytest.mark.parametrize("loss", [hinge, squared])
@pytest.mark.parametrize("fit", [fl.fit_bpr, fl.fit_bce])
def test_the_defaults_beat_popularity_on_any_number_of_threads(fit, loss):
    train, test = fl.datasets.synthetic(900, 700, 70_000).liked().split(0.2)
    options = {"negatives": 8} if fit is fl.fit_bce else {}
    one, seven = (fit(train, loss=loss, threads=n, **options) for n in (1, 7))
    assert_same_model(one, seven)
    assert fl.evaluate(one, test)["ndcg"] > 1.1 * fl.evaluate(fl.fit_popular(train), test)["ndcg"]


@pytest.mark.parametrize(
    ("loss", "error", "message"),
    [
        (lambda m: (pd.Series([m]).sum(), 1.0), TypeError, "numba cannot compile"),
        (lambda m: 1 - m, TypeError, "return the loss and its slope"),
        (lambda m, gap: (gap - m, -1.0), TypeError, "take one number"),
        (print, TypeError, "plain function"),
        (lambda m: (-math.log(m + 2), -1 / (m + 2)), ValueError, "at a margin of -2"),
        (lambda m: (1 - m, math.nan), ValueError, "nan"),
        (lambda m: ((1 - m) ** 2, m - 1), ValueError, r"slope of -0\.99.*slope of -1\.99"),
        (lambda m: (max(1 - m, 0), -1.0), ValueError, r"slope of -1 at a margin of 1\.0"),
        (lambda m: (0.0, 0.0), ValueError, "flat"),
        (lambda m: (-m if m < 20 else math.nan, -1.0), fl.DivergenceError, "nan.*margin of 20"),
    ],
)
def test_a_faulty_loss_is_named(ratings, loss, error, message):
    with pytest.raises(error, match=message):
        fl.fit_bpr(ratings, loss=loss, l2=0)


def test_a_changed_global_takes_effect_and_numbas_own_functions_are_taken(ratings, monkeypatch):
    assert_same_model(
        fl.fit_bpr(ratings, loss=with_gap), fl.fit_bpr(ratings, loss=numba.njit(hinge))
    )
    monkeypatch.setitem(globals(), "GAP", 3.0)
    assert fl.fit_bpr(ratings, loss=with_gap).history["loss"][0] > 2


@pytest.mark.parametrize("options", [{}, {"members": 2}, {"recipe": "paper"}], ids=str)
def test_the_file_serves_and_folds_in_without_numba(ratings, tmp_path, options):
    (model := fl.fit_bpr(ratings, loss=hinge, **options)).save(tmp_path / "model")
    code = """
import sys; sys.modules["numba"] = None
import fastlrann as fl, pandas as pd
model = fl.load("model").fold_in(pd.DataFrame({"user": ["new", "u1"], "item": [1000, 5]}))
model.save("later")"""
    python(code, cwd=tmp_path)
    later = fl.load(tmp_path / "later")
    assert_same_model(later, model.fold_in(pairs(("new", 1000), ("u1", 5))))
    assert later.settings["loss_name"] == "hinge" and later.user_factors[-1].any()


def test_it_works_in_tune_and_in_the_grid(ratings, tmp_path):
    best = fl.tune(fl.fit_bpr, ratings.liked(), loss=[hinge, squared, "log-sigmoid"], epochs=3)
    assert set(best.trials["loss"]) == {"hinge", "squared", "log-sigmoid"}

    def grid(loss, jobs):
        config = {"seeds": 1, "bpr": {"loss": [loss, "sigmoid"], "epochs": 2}}
        return run_grid(ratings, config=config, out=tmp_path, jobs=jobs)

    results = grid(lambda m: ((1 - m) ** 2, 2 * (m - 1)), 2)
    assert "<lambda>#" in results.to_csv()
    with pytest.raises(ValueError, match="other settings"):  # the same name, but another loss
        grid(lambda m: ((2 - m) ** 2, 2 * (m - 2)), 1)


@pytest.mark.parametrize("name", ["exp", "log", "log1p"])
def test_our_exp_and_log_are_numpys(name):
    sizes = np.geomspace(1e-300, 700, 3000)
    points = [*sizes, *-sizes, *np.linspace(-1, 3, 401), 0, 800, -800, np.inf, -np.inf, np.nan]
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(points)
    np.testing.assert_allclose(
        [getattr(numba_math, name)(float(x)) for x in points], expected, 1e-13
    )
