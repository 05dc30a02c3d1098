"""Growth with the data, and what more cores could give."""

import heapq
import tracemalloc
from functools import cache, lru_cache, partial

import numpy as np
import pytest
import real_data

import fastlrann as fl
from benchmarks import OURS
from benchmarks.peers import Peers, ndcg, seconds
from fastlrann.models.mf.defaults import default_settings
from fastlrann.models.mf.trainer import FactorTrainer
from fastlrann.runtime.threads import Crew, usable_cores

SIZES = {2: (20_000, 10_000), 20: (200_000, 50_000), 100: (1_000_000, 200_000)}
EPOCHS, SERVED = 5, 10_000
large = partial(pytest.param, marks=pytest.mark.large)
every_size = pytest.mark.parametrize(
    "millions",
    [2, large(20), pytest.param(100, marks=[pytest.mark.large, pytest.mark.once])],
    scope="module",
)


@lru_cache(maxsize=1)
def synthetic(millions):
    """Training data, and a test set of the first users' last interactions."""
    data = fl.datasets.synthetic(*SIZES[millions], millions * 10**6)
    test = np.zeros(len(data), bool)
    test[: np.searchsorted(data.merged.users, SERVED)] = (
        np.random.default_rng(0).random(np.searchsorted(data.merged.users, SERVED)) < 0.1
    )
    return data.select(~test), data.select(test)


def contest(millions):
    return f"Plain BPR, {millions} million synthetic interactions, p=32, {EPOCHS} epochs"


@every_size
def test_fit(timed, millions):
    train, test = synthetic(millions)

    fit = partial(fl.fit_bpr, train, 32, negatives=1, epochs=EPOCHS)

    model = timed(
        contest(millions),
        OURS,
        fit,
        rounds=3 if millions == 2 else 1,
        quality=lambda m: ndcg(m, test),
        metric="NDCG@10",
        target=4,
    )
    tracemalloc.start()
    fit()
    spare = (
        tracemalloc.get_traced_memory()[1] - model.user_factors.nbytes - model.item_factors.nbytes
    )
    tracemalloc.stop()
    timed.notes["scale"] = {
        "millions": millions,
        "bytes": spare / len(train),
        "evaluate": seconds(partial(fl.evaluate, model, test)),
        "recommend": seconds(partial(model.recommend, range(SERVED))),
    }


@cache
def best_options():
    """implicit's best rate, on a validation part of the smallest size."""
    train, validation = fl.datasets.synthetic(*SIZES[2], 2 * 10**6, seed=1).split(0.05)
    fit = partial(Peers(train).implicit, usable_cores(), 32, EPOCHS)
    rates = [{"learning_rate": rate} for rate in (0.005, 0.01, 0.02, 0.05)]
    return max(rates, key=lambda options: ndcg(fit(**options)(), validation))


@pytest.mark.peer
@pytest.mark.parametrize("millions", [2, large(20)], scope="module")
def test_fit_in_implicit(timed, millions):
    train, test = synthetic(millions)
    call = partial(Peers(train).implicit, usable_cores(), 32, EPOCHS, **best_options())
    timed(contest(millions), "implicit", call, rounds=1, quality=lambda wrap: ndcg(wrap(), test))


@pytest.mark.once
@pytest.mark.parametrize("data", ["synthetic", "Gowalla"])
def test_growth_of_the_default_fit(timed, data):
    """A tenth of Gowalla is its first users, with the places that they visit most."""
    if data == "Gowalla":
        whole = real_data.gowalla_split()[0]
        tenth = whole.filter(users=whole.user_ids[: whole.shape[0] // 10])
        busiest = np.argsort(-tenth.to_csr().getnnz(axis=0))[: whole.shape[1] // 10]
        sets = tenth.filter(items=tenth.item_ids[busiest]), whole
    else:
        sets = [fl.datasets.synthetic(2000 * n, 1000 * n, 10**5 * n) for n in (1, 10)]
    (small, _), (train, test) = (own.split(0.1) for own in sets)
    settings, fit = fl.fit_bpr(small).settings, partial(fl.fit_bpr, train)
    fewer = partial(fit, negatives=settings["negatives"])
    notes = {"small": min(seconds(partial(fl.fit_bpr, small)) for _ in range(3))}
    notes |= {"fewer": seconds(fewer), "fewer_quality": ndcg(fewer(), test)}
    model = timed(
        data, OURS, fit, rounds=2, quality=partial(ndcg, test=test), table="tenfold", **notes
    )
    timed.notes["negatives"] = settings["negatives"], model.settings["negatives"]
    timed.notes["pairs"] = len(small), len(train)


def makespan(costs, threads):
    """Replay the block schedule: a free thread takes the earliest block whose groups are ready."""
    groups = len(costs)
    rounds, item_rounds, ready = [0] * groups, [0] * groups, [(0, g) for g in range(groups)]
    running, now = [], 0.0
    while ready or running:
        while ready and len(running) < threads:
            turn, g = heapq.heappop(ready)
            heapq.heappush(running, (now + costs[g][(g + turn) % groups], g))
        now, g = heapq.heappop(running)
        item_rounds[(g + rounds[g]) % groups] += 1
        rounds[g] += 1
        busy = {g for _, g in running} | {g for _, g in ready}
        for waiting in {g, (g - 1) % groups} - busy:
            if (
                rounds[waiting] < groups
                and item_rounds[(waiting + rounds[waiting]) % groups] == rounds[waiting]
            ):
                heapq.heappush(ready, (rounds[waiting], waiting))
    return now


@pytest.mark.parametrize("data", ["Gowalla", large("100 million")])
@pytest.mark.once
def test_estimated_speed_up(timed, monkeypatch, data):
    """Time a default epoch on one thread, and spread its blocks over imagined cores."""
    train = real_data.gowalla_split()[0] if data == "Gowalla" else synthetic(100)[0]
    epochs = default_settings(True, train.positives(), None).epochs
    epoch, seen = FactorTrainer.epoch, {}

    def watched(trainer, number):
        seen["epoch"] = seconds(lambda: seen.update(loss=epoch(trainer, number)))
        seen["blocks"] = np.diff(trainer.schedule.edges) + 16  # a block's set-up, in samples
        seen["between"] = seconds(lambda: (trainer.begin(number), trainer.end()))
        return seen["loss"]

    def mapped(crew, function, tasks):
        results = []
        shared.append((seconds(lambda: results.extend(map(function, tasks))), len(tasks)))
        return results

    fit, shared = partial(fl.fit_bpr, train, 32, threads=1, epochs=1), []
    monkeypatch.setattr(Crew, "map", mapped)  # the parts of the set-up that threads would share
    monkeypatch.setattr(FactorTrainer, "epoch", watched)
    whole = timed(data, OURS, partial(seconds, fit), rounds=1, table="threads")
    set_up = whole - seen["epoch"] - sum(time for time, _ in shared)
    work = seen["epoch"] - seen["between"]

    def total(threads):
        share = makespan(seen["blocks"].tolist(), threads) / seen["blocks"].sum()
        starting = 100e-6 * sum(min(threads, tasks) - 1 for _, tasks in shared)
        preparing = set_up + sum(time * -(-tasks // threads) / tasks for time, tasks in shared)
        return share, starting + preparing + epochs * (seen["between"] + work * share)

    timed.notes.update(groups=len(seen["blocks"]), set_up=set_up, one_thread=total(1)[1])
    timed.notes["speed_ups"] = {n: (1 / total(n)[0], total(1)[1] / total(n)[1]) for n in (16, 64)}
