"""`fit_als` beside implicit and irspack, on the same objective and for the same iterations."""

from functools import cache, partial

import numpy as np
import pytest
import real_data

import fastlrann as fl
from benchmarks import OURS
from benchmarks.classics import binary, implicit_als, scored_by
from benchmarks.tasks import Task, task
from fastlrann.runtime.threads import usable_cores

pytestmark = [
    pytest.mark.filterwarnings("ignore::UserWarning"),
    pytest.mark.parametrize("p", [32, 64, 128]),
    pytest.mark.parametrize("data", ["ml-latest-small", "Gowalla"]),
]


@cache
def problem(data):
    """The task with every value at 1, and our default `alpha` and `l2` for it."""
    own = Task(*real_data.gowalla_split()) if data == "Gowalla" else task(f"{data}, random")
    train = own.train.with_values(np.ones(len(own.train), np.float32))
    settings = fl.fit_als(train, 1, epochs=1).settings
    return Task(train, own.test), settings["alpha"], settings["l2"]


def contest(data, p):
    return f"ALS, {data}, p={p}, 15 iterations"


def test_fit(timed, data, p):
    own = problem(data)[0]
    call = partial(fl.fit_als, own.train, p)
    timed(contest(data, p), OURS, call, rounds=3, quality=own.ndcg, metric="NDCG@10", target=2)


@pytest.mark.peer
def test_fit_in_implicit(timed, data, p):
    own, alpha, l2 = problem(data)

    def quality(model):
        return own.ndcg(fl.Factorization(model.user_factors, model.item_factors, own.train))

    call = partial(implicit_als, binary(own.train), factors=p, alpha=1 + alpha, regularization=l2)
    timed(contest(data, p), "implicit", call, rounds=2, quality=quality)


@pytest.mark.peer
def test_fit_in_irspack(timed, data, p):
    """irspack's objective is ours divided by `alpha`."""
    from irspack import IALSRecommender

    own, alpha, l2 = problem(data)
    matrix, options = (
        binary(own.train),
        {"loss_type": "ORIGINAL", "train_epochs": 15, "n_threads": usable_cores()},
    )

    def fit():
        return IALSRecommender(matrix, p, alpha0=1 / alpha, reg=l2 / alpha, nu=0, **options).learn()

    def quality(model):
        return own.ndcg(scored_by(model.get_score, own.train))

    timed(contest(data, p), "irspack", fit, rounds=2, quality=quality)
