"""The classic recommenders, each over a grid of settings that is searched on the test data."""

from itertools import product

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

import fastlrann as fl
from fastlrann.ranking.scorers import RowScorer

HALF_LIVES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1)  # as shares of the data's span
EASE_RIDGES = (30, 100, 300, 1000, 2000)
ALS_SETTINGS = [
    {"factors": p, "alpha": alpha, "regularization": l2}
    for p, alpha, l2 in product((32, 128), (2, 8, 30), (10, 60))
]


class Scores(RowScorer):
    """A peer's scores, so that `fl.evaluate` can measure them."""

    pairs = restricted = None

    def __init__(self, score, items):
        self.score, self.items = score, items

    def rows(self, users):
        return np.ascontiguousarray(self.score(users), np.float32)


def scored_by(score, train):
    model = fl.fit_popular(train)
    model.scorer = Scores(score, train.shape[1])
    return model


def binary(train):
    return (train.to_csr() > 0).astype(np.float32)


def decayed_counts(train, half_life):
    events = train.events
    times = events.times.astype(float)
    weights = np.exp2((times - times.max()) / (half_life * np.ptp(times)))
    return sparse.csr_array((weights, (events.users, events.items)), shape=train.shape)


def for_all(scores):
    return lambda users: np.tile(scores, (len(users), 1))


def popularity(task):
    yield for_all(binary(task.train).sum(axis=0).A1)


def trending(task):
    if task.train.times is not None:
        for half_life in HALF_LIVES:
            yield for_all(decayed_counts(task.train, half_life).sum(axis=0))


def buy_again(task):
    """The user's own decayed counts, and then what is trending."""
    if not task.exclude_seen:
        for half_life in (*HALF_LIVES, np.inf):
            own = decayed_counts(task.train, half_life)
            trend = own.sum(axis=0) / own.sum()
            yield lambda users, own=own, trend=trend: own[users].toarray() + 1e-2 * trend


def rp3beta(task):
    from irspack import RP3betaRecommender

    for beta, neighbors in product((0.1, 0.3, 0.5), (100, 500)):
        model = RP3betaRecommender(binary(task.train), beta=beta, top_k=neighbors).learn()
        yield model.get_score


def implicit_als(matrix, **settings):
    from implicit.cpu.als import AlternatingLeastSquares

    with threadpool_limits(1, "blas"):  # as its documentation asks
        model = AlternatingLeastSquares(random_state=0, **settings)
        model.fit(matrix, show_progress=False)
    return model


def als(task):
    for settings in ALS_SETTINGS:
        model = implicit_als(binary(task.train), **settings)
        yield lambda users, model=model: model.user_factors[users] @ model.item_factors.T


def irspack_ease(matrix, ridge):
    from irspack import DenseSLIMRecommender

    return DenseSLIMRecommender(matrix, reg=ridge).learn()


def ease_scores(model, matrix):
    weights = np.ascontiguousarray(model.W, np.float32)  # or each batch would copy them
    return lambda users: matrix[users] @ weights


def ease(task):
    matrix = binary(task.train)
    for ridge in EASE_RIDGES:
        yield ease_scores(irspack_ease(matrix, ridge), matrix)


CLASSICS = {
    "popularity": popularity,
    "trending": trending,
    "buy again": buy_again,
    "RP3beta": rp3beta,
    "ALS": als,
    "EASE": ease,
}


def best_of_each(task):
    """Each classic's best NDCG@10, for those that apply to the task."""
    found = {
        name: [task.ndcg(scored_by(score, task.train)) for score in classic(task)]
        for name, classic in CLASSICS.items()
    }
    return {name: max(figures) for name, figures in found.items() if figures}
