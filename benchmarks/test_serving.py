"""Reading, recommending and evaluating."""

from functools import cache, partial

import numpy as np
import pytest
import real_data
from threadpoolctl import threadpool_limits

import fastlrann as fl
from benchmarks import OURS
from benchmarks.peers import better_threads

ALL, ONE = "Top 20 for every Gowalla user, p=64", "Top 20 for each of 1,000 Gowalla users in turn"
SLICED = "The same, with implicit's training rows sliced out beforehand"
EVALUATE = "Metrics with exact AUC, Gowalla, p=64"


@cache
def gowalla():
    """Factors without biases, which every side can take, and the data as matrices."""
    train, test = real_data.gowalla_split()
    model = fl.fit_bpr(train, 64, epochs=10, negatives=16)
    users, items = np.array(model.user_factors), np.array(model.item_factors)
    return users, items, train.to_csr(), test.aligned(train.users, train.items).to_csr()


def recall(items):
    test = gowalla()[3]
    hits = test[np.arange(len(items) // 20)[:, None], items.reshape(-1, 20)].sum(axis=1).A1
    return np.mean(hits / test.getnnz(axis=1)[: len(hits)])


def test_recommend_all(timed):
    model = fl.Factorization(*gowalla()[:3])
    timed(
        ALL,
        OURS,
        partial(model.recommend, k=20),
        quality=lambda top: recall(top.items),
        metric="Recall@20",
        target=4,
    )


@pytest.mark.parametrize("contest", [ONE, SLICED])
def test_recommend_one(timed, contest):
    model = fl.Factorization(*gowalla()[:3])

    def serve():
        return np.concatenate([model.recommend(user, 20).items for user in range(1000)])

    timed(contest, OURS, serve, quality=recall, metric="Recall@20", target=2)


@pytest.mark.peer
@pytest.mark.parametrize("contest", [ALL, ONE, SLICED])
def test_recommend_in_implicit(timed, contest):
    from implicit.cpu.als import AlternatingLeastSquares

    users, items, train, _ = gowalla()
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(64)
    model.user_factors, model.item_factors = users, items
    rows = [train[user] for user in range(1000)] if contest == SLICED else train

    def serve(count):
        if contest == ALL:
            return model.recommend(np.arange(count), train[:count], N=20)[0].ravel()
        return np.concatenate([model.recommend(user, rows[user], N=20)[0] for user in range(count)])

    def on(threads, count):
        model.num_threads = threads
        with threadpool_limits(threads, "blas"):
            return serve(count)

    _, threads = better_threads(partial(on, count=1000))
    timed(
        contest,
        "implicit",
        partial(on, threads, len(users) if contest == ALL else 1000),
        rounds=3,
        quality=recall,
    )


def test_evaluate(timed):
    users, items, train, test = gowalla()
    metrics = ["precision", "recall", "hit", "ndcg", "map", "mrr", "auc"]

    def call():
        return fl.evaluate(fl.Factorization(users, items, train), test, 20, metrics=metrics)

    timed(
        EVALUATE,
        OURS,
        call,
        rounds=3,
        quality=lambda report: report["auc"],
        metric="AUC",
        target=20,
    )


@pytest.mark.peer
def test_evaluate_in_recometrics(timed):
    from recometrics import calc_reco_metrics

    users, items, train, test = gowalla()
    wanted = dict.fromkeys(
        ["precision", "recall", "hit", "ndcg", "average_precision", "rr", "roc_auc"], True
    )

    def call(threads, count=None):
        part = slice(count)
        return calc_reco_metrics(
            train[part],
            test[part],
            users[part],
            items,
            k=20,
            nthreads=threads,
            break_ties_with_noise=False,
            **wanted,
        )

    _, threads = better_threads(partial(call, count=200))
    timed(
        EVALUATE,
        "recometrics",
        partial(call, threads),
        rounds=1,
        quality=lambda frame: frame.filter(like="AUC").mean().iloc[0],
    )
