"""`fl.fit` and `fl.tune`, beside the classic recommenders at their best."""

from functools import cache, partial

import numpy as np
import pytest
import real_data
from threadpoolctl import threadpool_limits

import fastlrann as fl
from benchmarks import OURS
from benchmarks.classics import ALS_SETTINGS, best_of_each, binary, implicit_als
from benchmarks.peers import better_threads
from benchmarks.tasks import BY_TIME, RANDOM, TASKS, task

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
IN_CI = "MovieTweetings, time"
every_task = pytest.mark.parametrize(
    "data", [pytest.param(name, marks=[pytest.mark.large] * (name != IN_CI)) for name in TASKS]
)


def fit(data):
    return fl.fit(task(data).train, exclude_seen=task(data).exclude_seen)


blend = cache(fit)


def fit_contest(data):
    return f"`fl.fit`, {data}"


@every_task
def test_fit(timed, data):
    call, quality = partial(fit, data), task(data).ndcg
    notes = {"metric": "NDCG@10", "target": 2, "task": data}
    timed(fit_contest(data), OURS, call, rounds=2, quality=quality, **notes)


@pytest.mark.peer
@every_task
def test_fit_in_classics(timed, data):
    matrix = binary(task(data).train)

    def twelve_fits():
        for settings in ALS_SETTINGS:
            implicit_als(matrix, **settings)

    timed(fit_contest(data), "implicit's ALS at 12 settings", twelve_fits, rounds=1)


@pytest.mark.peer
@pytest.mark.once
@every_task
def test_fit_in_each_classic(timed, data):
    call = partial(best_of_each, task(data))
    timed.notes["classics"] = timed(data, "classics", call, rounds=1, table="classics")


def list_contest(data):
    return f"Top 20 for every user from a blend, {data}"


@every_task
def test_lists(timed, data):
    model = blend(data)
    notes = {"metric": "NDCG@10", "target": 2, "quality": lambda _: task(data).ndcg(model)}
    timed(list_contest(data), OURS, partial(model.recommend, k=20), **notes)


@pytest.mark.peer
@every_task
def test_lists_in_implicit(timed, data):
    own, arrays = task(data), blend(data).state.arrays
    p = sum(array.shape[1] for name, array in arrays.items() if name.endswith(".users"))
    model = implicit_als(matrix := binary(own.train), factors=p or 1, alpha=8, regularization=60)
    wrapped = fl.Factorization(model.user_factors, model.item_factors, own.train)
    users, options = np.arange(matrix.shape[0]), {"filter_already_liked_items": own.exclude_seen}

    def lists(blas_threads):
        with threadpool_limits(blas_threads, "blas"):
            model.recommend(users, matrix, N=20, **options)

    call = partial(lists, better_threads(lists)[1])
    side = f"implicit's ALS at p={p}"
    timed(list_contest(data), side, call, rounds=3, quality=lambda _: own.ndcg(wrapped))


@pytest.mark.large
@pytest.mark.once
def test_the_record_on_gowalla(timed):
    train, test = real_data.gowalla_split()
    model = timed("Record", OURS, partial(fl.fit, train, effort=4), rounds=1, table="record")
    timed.notes["figures"] = dict(fl.evaluate(model, test, 20, metrics=["recall", "ndcg"]))


@pytest.mark.large
@pytest.mark.parametrize("data", [f"{n}, random" for n in RANDOM] + [f"{n}, time" for n in BY_TIME])
@pytest.mark.once
def test_tune(timed, data):
    """In hindsight, each of the trials' settings is fitted on all the training data and tested."""
    own = task(data)
    call = partial(fl.tune, fl.fit_bpr, own.train)
    best = timed(data, OURS, call, rounds=1, quality=own.ndcg, table="tuning")
    timed.notes["default"] = own.ndcg(fl.fit_bpr(own.train))
    timed.notes["hindsight"] = max(
        own.ndcg(fl.fit_bpr(own.train, row.p, l2=row.l2)) for row in best.trials.itertuples()
    )
