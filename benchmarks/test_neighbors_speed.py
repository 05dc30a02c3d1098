"""`fit_neighbors` beside EASE and implicit's item neighbours, and on a large catalogue."""

import json
import sys
from functools import cache, partial

import numpy as np
import pytest
import real_data
from zoo import python

import fastlrann as fl
from benchmarks import OURS
from benchmarks.peers import ndcg
from fastlrann.ranking.scorers import RowScorer

FILES = {
    "ml-latest-small": "ml-latest-small/ratings.csv",
    "anime": "anime/anime_history.dat.gz",
    "online-retail": "online-retail/orders.csv.gz",
    "amazon-beauty": "amazon-beauty/reviews.csv.gz",
}
RIDGES = (30, 100, 300, 1000)
every_set = pytest.mark.parametrize("data", FILES)
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

GROWTH = """
import json, re, sys, time, numpy as np, pandas as pd, fastlrann as fl
users, items, size, heavy = json.loads(sys.argv[1])
rng = np.random.default_rng(0)
usual = fl.datasets.synthetic(users, items, size - heavy * 20_000)
lists = [rng.permutation(items)[:20_000] for _ in range(heavy)]
owners = np.repeat(np.arange(users, users + heavy), 20_000)
extra = pd.DataFrame({"user": owners, "item": np.concatenate(lists), "rating": 5})
data = fl.concat([usual, extra])
del usual
len(data)
started = time.perf_counter()
fl.fit_neighbors(data)
elapsed, status = time.perf_counter() - started, open("/proc/self/status").read()
print([elapsed, 1024 * int(re.search(r"VmHWM:\\s+(\\d+)", status)[1])])
"""


@cache
def split(data):
    """Every pair is a positive, and a fifth of them is held out."""
    return fl.read(real_data.path_of(FILES[data]), value=False).split(0.2)


class Scores(RowScorer):
    """A peer's scores, so that `fl.evaluate` can measure them."""

    pairs = restricted = None

    def __init__(self, score, items):
        self.score, self.items = score, items

    def rows(self, users):
        return np.ascontiguousarray(self.score(users), np.float32)


def peer_ndcg(score, train, test):
    model = fl.fit_popular(train)
    model.scorer = Scores(score, train.shape[1])
    return ndcg(model, test)


def fit_contest(data):
    return f"Fitting item neighbours, {data}"


@every_set
def test_fit(timed, data):
    train, test = split(data)
    target = 5 if train.shape[1] >= 10_000 else None
    call, quality = partial(fl.fit_neighbors, train), partial(ndcg, test=test)
    timed(fit_contest(data), OURS, call, quality=quality, metric="NDCG@10", target=target)


@pytest.mark.peer
@every_set
def test_fit_in_irspack(timed, data):
    """EASE's ridge is picked on the test data, which favours it."""
    from irspack import DenseSLIMRecommender

    train, test = split(data)
    matrix = (train.to_csr() > 0).astype(np.float32)

    def fit(ridge):
        return DenseSLIMRecommender(matrix, reg=ridge).learn()

    def quality(model):
        weights = np.ascontiguousarray(model.W, np.float32)  # or each batch would copy them
        return peer_ndcg(lambda users: matrix[users] @ weights, train, test)

    best = max(RIDGES, key=lambda ridge: quality(fit(ridge)))
    timed(fit_contest(data), "irspack's EASE", partial(fit, best), rounds=1, quality=quality)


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


@pytest.mark.large
@pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read as Linux reports it")
def test_growth(timed):
    """Each size runs in a process of its own, whose peak includes the data."""

    def fit(*size):
        return json.loads(python(GROWTH, json.dumps(size)))

    tenth = min(fit(20_000, 20_000, 2 * 10**6, 2) for _ in range(3))
    whole = timed(
        "Growth", OURS, partial(fit, 200_000, 200_000, 2 * 10**7, 20), rounds=1, table="growth"
    )
    timed.notes["sizes"] = {"2 million, 20,000 items": tenth, "20 million, 200,000 items": whole}
