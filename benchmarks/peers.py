"""Other libraries, each given its own input format outside the timed call."""

import time
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np
import real_data
from joblib import Memory
from threadpoolctl import threadpool_limits

import fastlrann as fl
from benchmarks.tasks import task
from fastlrann.runtime.threads import usable_cores

# A peer's search for its best settings serves both builds, and later runs.
remembered = Memory(Path(__file__).parent.parent / ".benchmarks/searches", verbose=0).cache


def positives_only(split):
    """No peer can be told of the low ratings, so they stay in every model's ranking."""
    return cache(lambda: tuple(replace(part, source=None) for part in split()))


@cache
def random_split(name):
    """Every pair is a positive, with a value of 1."""
    own = task(f"{name}, random")
    return tuple(part.with_values(np.ones(len(part), np.float32)) for part in (own.train, own.test))


SPLITS = {
    "ml-latest-small": positives_only(real_data.study_split),
    "its dense part": positives_only(real_data.dense_split),
    "MovieTweetings": positives_only(real_data.movietweetings_split),
    "Gowalla": real_data.gowalla_split,
    # No default of `fit_bpr` was chosen on these.
    **{name: partial(random_split, name) for name in ("anime", "online-retail", "amazon-beauty")},
}
BPR_EPOCHS = {"ml-latest-small": 100, "Gowalla": 20}
ALS_ITERATIONS = 8


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def better_threads(probe):
    """The time and thread count of a short `probe(threads)`, on one core or on all."""
    counts = {1, usable_cores()}
    return min((seconds(lambda n=n: probe(n)), n) for _ in range(2) for n in counts)


def ndcg(model, test, k=10):
    return fl.evaluate(model, test, k, metrics="ndcg")["ndcg"]


@cache
def validation_split(name):
    return SPLITS[name]()[0].split(0.125, seed=1)


class Peers:
    """Each method fits one library, and returns a function that wraps its factors for scoring."""

    def __init__(self, train):
        self.train, self.csr = train, train.to_csr()
        self.coo = self.csr.tocoo()
        self._cornac_data = None

    def wrap(self, users, items, user_bias=None, item_bias=None):
        return lambda: fl.Factorization(
            users, items, self.train, user_bias=user_bias, item_bias=item_bias
        )

    def implicit(self, threads, p, epochs=100, **options):
        from implicit.cpu.bpr import BayesianPersonalizedRanking

        model = BayesianPersonalizedRanking(
            p, iterations=epochs, num_threads=threads, random_state=0, **options
        )
        model.fit(self.csr, show_progress=False)
        return self.wrap(model.user_factors, model.item_factors)

    def als(self, threads, p, epochs=15, watch=None, **options):
        from implicit.cpu.als import AlternatingLeastSquares

        with threadpool_limits(1, "blas"):  # as its documentation asks
            model = AlternatingLeastSquares(
                p, iterations=epochs, num_threads=threads, random_state=0, **options
            )
            callback = watch and (
                lambda *_: watch(self.wrap(model.user_factors, model.item_factors)())
            )
            model.fit(self.csr, show_progress=False, callback=callback)
        return self.wrap(model.user_factors, model.item_factors)

    def cornac_data(self):
        from cornac.data import Dataset

        if self._cornac_data is None:
            maps = [{n: n for n in range(size)} for size in self.csr.shape]
            cells = (
                self.coo.row.astype(np.int64),
                self.coo.col.astype(np.int64),
                self.coo.data.astype(float),
            )
            self._cornac_data = Dataset(*self.csr.shape, *maps, cells)
        return self._cornac_data

    def cornac(self, threads, p, epochs=100, **options):
        from cornac.models import BPR

        model = BPR(k=p, max_iter=epochs, seed=0 if threads == 1 else None, **options)
        model.fit(self.cornac_data())
        return self.wrap(model.u_factors, model.i_factors, item_bias=model.i_biases)

    def cornac_mf(self, threads, p, epochs, **options):
        from cornac.models import MF

        model = MF(k=p, max_iter=epochs, seed=0 if threads == 1 else None, **options)
        model.fit(self.cornac_data())
        return self.wrap(model.u_factors, model.i_factors, model.u_biases, model.i_biases)

    def lightfm(self, threads, p, epochs, loss="bpr", **options):
        from lightfm import LightFM

        model = LightFM(p, loss=loss, random_state=0, **options)
        model.fit(self.coo, epochs=epochs, num_threads=threads)
        return self.wrap(
            model.user_embeddings, model.item_embeddings, model.user_biases, model.item_biases
        )


@cache
def peers_on(name):
    return Peers(SPLITS[name]()[0])


@remembered
def tuned_bpr(name, peer):
    """The rate and the penalty with the best validation NDCG, at 32 factors."""
    train, validation = validation_split(name)
    fit = partial(getattr(Peers(train), peer), usable_cores(), 32, BPR_EPOCHS[name])

    def options(rate, l2):
        penalties = {"implicit": ["regularization"], "cornac": ["lambda_reg"]}
        return {"learning_rate": rate} | dict.fromkeys(penalties.get(peer, []), l2)

    quality = cache(lambda rate, l2: ndcg(fit(**options(rate, l2))(), validation))
    rate = max((0.01, 0.02, 0.05, 0.1, 0.2), key=lambda rate: quality(rate, 0.01))
    return options(rate, max((0.001, 0.01, 0.03), key=partial(quality, rate)))


@remembered
def als_trials(name, p):
    """ALS's validation NDCG after each iteration, for each regularization and alpha tried."""
    train, validation = validation_split(name)
    peers, curves = Peers(train), {}

    def best_of(grid):
        for l2, alpha in set(grid) - set(curves):
            curve = curves[l2, alpha] = []

            def watch(model, curve=curve):
                curve.append(ndcg(model, validation))

            peers.als(usable_cores(), p, ALS_ITERATIONS, watch, regularization=l2, alpha=alpha)
        return max(curves, key=lambda settings: max(curves[settings]))

    # A first pass over a coarse grid, then the neighbours of its best.
    l2, alpha = best_of(product((4, 32, 128), (2, 8, 32)))
    best_of(product((l2 / 2, l2, l2 * 2), (alpha / 2, alpha, alpha * 2)))
    return curves


def tuned_als(name, p, share=1.0):
    """The settings that soonest reach this share of ALS's best validation NDCG, and that NDCG."""
    curves = als_trials(name, p)
    line = share * max(map(max, curves.values()))
    epochs, _, (l2, alpha) = min(
        (n, -quality, settings)
        for settings, curve in curves.items()
        for n, quality in enumerate(curve, 1)
        if quality >= line
    )
    return {"regularization": l2, "alpha": alpha, "epochs": epochs}, line
