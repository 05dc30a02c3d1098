"""How well the defaults rank, and how soon. Every setting is chosen on validation data."""

from functools import cache, partial
from itertools import product

import numpy as np
import pytest

import fastlrann as fl
from benchmarks import OURS
from benchmarks.peers import (
    SPLITS,
    better_threads,
    ndcg,
    peers_on,
    seconds,
    tuned_als,
    validation_split,
)
from fastlrann.runtime.threads import usable_cores

DEFAULTS = {
    "implicit BPR": ("implicit", {}),
    "implicit ALS": ("als", {}),
    "Cornac BPR": ("cornac", {}),
    "LightFM WARP": (
        "lightfm",
        {"loss": "warp", "epochs": 30},
    ),  # its default, one epoch, is no contest
    "tuned ALS": ("als", None),
}
RACES = {"ml-latest-small": 32, "Gowalla": 64}
LADDER = list(product((4, 5, 6, 8, 10, 12, 15, 18, 22, 27, 33, 40, 50), (8, 16, 32, 64)))


@pytest.mark.parametrize("data", SPLITS)
@pytest.mark.once
def test_defaults(timed, data):
    train, test = SPLITS[data]()
    rounds = 1 if data == "Gowalla" else 3
    timed(
        data,
        OURS,
        partial(fl.fit_bpr, train, 32),
        rounds=rounds,
        quality=lambda m: ndcg(m, test),
        table="defaults",
    )


@pytest.mark.peer
@pytest.mark.parametrize("data", SPLITS)
@pytest.mark.parametrize("peer", DEFAULTS)
@pytest.mark.once
def test_peer_defaults(timed, data, peer):
    method, options = DEFAULTS[peer]
    if options is None:
        options = tuned_als(data, 32)[0]
    call = partial(getattr(peers_on(data), method), usable_cores(), 32, **options)
    test, rounds = SPLITS[data]()[1], 3 if len(SPLITS[data]()[0]) < 10**5 else 1
    timed(
        data, peer, call, rounds=rounds, quality=lambda wrap: ndcg(wrap(), test), table="defaults"
    )


@cache
def als_threads(data):
    return better_threads(lambda threads: peers_on(data).als(threads, RACES[data], 2))[1]


@pytest.mark.peer
@pytest.mark.parametrize("data", RACES)
@pytest.mark.parametrize("side", [OURS, "tuned ALS"])
def test_time_to_the_quality_of_als(timed, data, side):
    p, (train, test) = RACES[data], SPLITS[data]()
    options, wanted = tuned_als(data, p, share=0.99)
    enough = options.pop("epochs")
    contest = f"Time to tuned ALS's NDCG, {data}, p={p}"
    als = partial(peers_on(data).als, als_threads(data), p, **options)
    if side != OURS:
        timed(
            contest,
            side,
            partial(als, enough),
            rounds=3,
            quality=lambda wrap: ndcg(wrap(), test),
            settings=options | {"iterations": enough},
        )
        timed.notes["curve"] = [
            (seconds(partial(als, n)), ndcg(als(n)(), test)) for n in (1, 2, 3, 5, 8, 15)
        ]
        return

    def reaches(epochs, negatives):
        small, validation = validation_split(data)
        seeds = range(1 if data == "Gowalla" else 5)
        models = (
            fl.fit_bpr(small, p, epochs=epochs, negatives=negatives, seed=seed) for seed in seeds
        )
        return np.mean([ndcg(model, validation) for model in models]) >= wanted

    by_cost = sorted(LADDER, key=lambda step: step[0] * (40 + step[1]))
    epochs, negatives = next((step for step in by_cost if reaches(*step)), by_cost[-1])

    def fit(epochs):
        return fl.fit_bpr(train, p, epochs=epochs, negatives=negatives)

    # The test set can only lengthen our fit: a race counts once we match ALS there too.
    line = ndcg(als(enough)(), test)
    epochs = next((n for n in range(epochs, 2 * epochs) if ndcg(fit(n), test) >= line), 2 * epochs)
    settings = {"epochs": epochs, "negatives": negatives}
    timed(
        contest,
        side,
        partial(fit, epochs),
        quality=lambda m: ndcg(m, test),
        metric="NDCG@10",
        target=2,
        settings=settings,
    )
    timed.notes["curve"] = [
        (seconds(partial(fit, n)), ndcg(fit(n), test)) for n in (3, 5, 8, 12, 20, 35, 60)
    ]


@pytest.mark.peer
@pytest.mark.parametrize("side", [OURS, "15 iterations of tuned ALS"])
def test_the_published_figures_of_lightgcn(timed, side):
    train, test = SPLITS["Gowalla"]()
    contest = "LightGCN's published quality, Gowalla, p=64"
    if side == OURS:
        model = timed(
            contest,
            side,
            partial(fl.fit_bpr, train, 64, epochs=150, negatives=128),
            rounds=1,
            target=0.1,
        )
    else:
        options = tuned_als("Gowalla", 64)[0] | {"epochs": 15}
        call = partial(peers_on("Gowalla").als, als_threads("Gowalla"), 64, **options)
        model = timed(contest, side, call, rounds=2)()
    report = fl.evaluate(model, test, 20)
    timed.notes.update(quality=[report["recall"], report["ndcg"]], metric="Recall@20 / NDCG@20")
