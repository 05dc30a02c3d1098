"""How near the main kernels come to what one core can do, on Gowalla."""

from functools import cache, partial

import numpy as np
import pytest
import real_data
from threadpoolctl import threadpool_limits

import fastlrann as fl
from benchmarks import OURS
from benchmarks.peers import seconds

EPOCHS, USERS = 20, 6000


@cache
def gowalla():
    return real_data.gowalla_split()[0]


def arithmetic_limit():
    """Operations a second in OpenBLAS's product of two large float32 matrices."""
    square = np.ones((2048, 2048), np.float32)
    with threadpool_limits(1):
        return 2 * 2048**3 / min(seconds(lambda: square @ square) for _ in range(3))


def traffic_limit(p):
    """Bytes a second, read and written, when NumPy scales an array as large as the factors."""
    factors = np.ones((sum(gowalla().shape), p), np.float32)
    scale = partial(np.multiply, factors, np.float32(1), out=factors)
    return 2 * factors.nbytes / min(seconds(scale) for _ in range(20))


def lists(k, p=64):
    model = fl.fit_bpr(gowalla(), p, epochs=10, negatives=16)
    call = partial(model.recommend, model.user_ids[:USERS], k, threads=1)
    return call, 2 * USERS * len(model.item_ids) * p, arithmetic_limit()


def exact_scores(p=64):
    scorer, users = fl.fit_bpr(gowalla(), p, epochs=1).scorer, np.arange(24, dtype=np.int32)
    work = 50 * 2 * len(users) * scorer.items * p
    return lambda: [scorer.rows(users).size for _ in range(50)], work, arithmetic_limit()


def hard_negatives(p=32, negatives=128):
    call = partial(fl.fit_bpr, gowalla(), p, epochs=5, negatives=negatives, threads=1)
    return call, 2 * 5 * len(gowalla()) * negatives * p, arithmetic_limit()


def steps(fit, rows, p):
    """Each step reads and writes this many rows."""
    call = partial(fit, gowalla(), p, epochs=EPOCHS, negatives=1, threads=1)
    return call, EPOCHS * len(gowalla()) * rows * p * 4 * 2, traffic_limit(p)


KERNELS = {
    "Exact scores, p=64": ("GFLOP/s", exact_scores),
    "Top 20 by byte products, p=64": ("GFLOP/s", partial(lists, 20)),
    "BPR with 128 candidate negatives, p=32": ("GFLOP/s", hard_negatives),
    "Plain BPR, p=32": ("GB/s", partial(steps, fl.fit_bpr, 3, 32)),
    "Plain BPR, p=256": ("GB/s", partial(steps, fl.fit_bpr, 3, 256)),
    "BCE with one negative, p=32": ("GB/s", partial(steps, fl.fit_bce, 4, 32)),
}


@pytest.mark.large
@pytest.mark.parametrize("name", KERNELS)
def test_share_of_the_limit(timed, name):
    unit, prepare = KERNELS[name]
    call, work, limit = prepare()
    timed(name, OURS, call, rounds=2, table="limits", work=work, limit=limit, unit=unit)
