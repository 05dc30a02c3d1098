"""`fit_neighbors` beside EASE and implicit's item neighbours, and on a large catalogue."""

from functools import partial

import numpy as np
import pytest

import fastlrann as fl
from benchmarks import OURS
from benchmarks.classics import binary, ease_scores, irspack_ease, scored_by
from benchmarks.peers import ndcg, remembered
from benchmarks.tasks import RANDOM, task

RIDGES = (30, 100, 300, 1000)
every_set = pytest.mark.parametrize("data", RANDOM)
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def split(data):
    found = task(f"{data}, random")
    return found.train, found.test


def peer_ndcg(score, train, test):
    return ndcg(scored_by(score, train), test)


def fit_contest(data):
    return f"Fitting item neighbours, {data}"


@every_set
def test_fit(timed, data):
    train, test = split(data)
    target = 5 if train.shape[1] >= 10_000 else None
    call, quality = partial(fl.fit_neighbors, train), partial(ndcg, test=test)
    timed(fit_contest(data), OURS, call, quality=quality, metric="NDCG@10", target=target)


def ease_ndcg(data, model):
    train, test = split(data)
    return peer_ndcg(ease_scores(model, binary(train)), train, test)


@remembered
def best_ridge(data):
    """Picked on the test data, which favours EASE."""
    matrix = binary(split(data)[0])
    return max(RIDGES, key=lambda ridge: ease_ndcg(data, irspack_ease(matrix, ridge)))


@pytest.mark.peer
@every_set
def test_fit_in_irspack(timed, data):
    call = partial(irspack_ease, binary(split(data)[0]), best_ridge(data))
    timed(fit_contest(data), "irspack's EASE", call, rounds=1, quality=partial(ease_ndcg, data))


def list_contest(data):
    return f"Top 10 for every user from 100 neighbours, {data}"


@every_set
def test_lists(timed, data):
    train, test = split(data)
    model = fl.fit_neighbors(train)
    notes = {"metric": "NDCG@10", "target": 2}
    timed(list_contest(data), OURS, model.recommend, quality=lambda _: ndcg(model, test), **notes)


@pytest.mark.peer
@every_set
def test_lists_in_implicit(timed, data):
    from implicit.nearest_neighbours import CosineRecommender

    train, test = split(data)
    matrix, model = (train.to_csr() > 0).astype(float), CosineRecommender(K=100)
    model.fit(matrix, show_progress=False)

    def quality(_):
        return peer_ndcg(lambda users: (matrix[users] @ model.similarity).toarray(), train, test)

    call = partial(model.recommend, np.arange(train.shape[0]), matrix, N=10)
    timed(list_contest(data), "implicit", call, rounds=3, quality=quality)
