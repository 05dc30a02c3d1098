"""Every kind of model behind one signature, and small data to fit them on."""

import math
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import fastlrann as fl
from fastlrann.data.interactions import as_interactions
from fastlrann.models.kinds import KINDS

FIXTURES = Path(__file__).parent / "fixtures"


def in_some_order(table):
    """Data without times in an order that depends on its pairs alone, and in which they mix."""
    data = as_interactions(table)
    if data.events.times is not None:
        return data
    if data.source is not None:
        return in_some_order(data.source).judged()
    keys = data.events.users * 7919.0 + data.events.items * 104729.0
    return replace(data, events=data.events.take(np.argsort(np.sin(keys), kind="stable")))


def _small(name):
    """The kind's fit at a small size. It ignores the sizes that the kind does not have."""
    kind = KINDS[name]

    def fit(data, **options):
        if kind.settings().learns_from == "values":  # or an array's zeros would count as observed
            data = sparse.csr_array(data) if isinstance(data, np.ndarray) else data
            data = fl.Interactions.from_frame(data) if isinstance(data, pd.DataFrame) else data
        data = in_some_order(data) if name == "sequence" else data
        if name == "auto" and isinstance(data, fl.Interactions | pd.DataFrame):
            data = fl.Interactions.from_frame(data) if isinstance(data, pd.DataFrame) else data
            data = data.liked(1e-9) if data.kind == "rating" else data  # as the others read ratings
        options = {"p": 4, "epochs": 20} | QUICKER.get(name, {}) | options
        sizes = ("p", "epochs", "seed")
        return kind.fit(
            data, **{k: v for k, v in options.items() if k not in sizes or kind.takes(k)}
        )

    return fit


QUICKER = {
    "bce": {"negatives": 2},
    "mlp": {"epochs": 8, "batch_size": 64},
    "nmf": {"l2": 0.1, "epochs": 8, "absent": "zero", "tol": 0},
}
FITS = {name: _small(name) for name in KINDS}
FACTOR_KINDS = [name for name, kind in KINDS.items() if issubclass(kind.model, fl.FactorModel)]
GRADIENT_FITS = [FITS[name] for name in ("bpr", "bce", "mlp")]


def hinge(margin):
    return (1 - margin, -1.0) if margin < 1 else (0.0, 0.0)


def logistic(margin):
    return max(-margin, 0) + math.log1p(math.exp(-abs(margin))), -1 / (1 + math.exp(margin))


def squared(margin):
    return (1 - margin) ** 2, 2 * (margin - 1)


def small_ratings():
    """Text user ids and scattered item ids, so that no id equals its row."""
    frame = fl.datasets.synthetic(60, 80, 1200, seed=1).to_frame()
    frame["user"] = "u" + frame["user"].astype(str)
    frame["item"] = frame["item"] * 7 + 1000
    return fl.Interactions.from_frame(frame.sample(frac=1, random_state=0))


@cache
def shop(users=400, items=150, days=120):
    """Orders in which taste, season and habit each play a part."""
    rng = np.random.default_rng(0)
    peaks, liked = rng.uniform(0, 1.2 * days, items), np.arange(items) % 4
    rows = []
    for user in range(users):
        own = []
        for day in np.sort(rng.uniform(0, days, days // 4)):
            appeal = np.exp(2 * (liked == user % 4) - np.abs(peaks - day) / 12)
            again = own and rng.random() < 0.3
            own.append(rng.choice(own) if again else rng.choice(items, p=appeal / appeal.sum()))
            rows.append((user, own[-1], 1_700_000_000 + int(day * 86400)))
    return fl.Interactions.from_frame(pd.DataFrame(rows, columns=["user", "item", "time"]))


def pairs(*rows):
    return fl.Interactions.from_frame(
        pd.DataFrame(rows, columns=["user", "item", "rating"][: len(rows[0])])
    )


def rows(data, events=False):
    return data.to_frame(events=events).astype(object).values.tolist()


def pair_set(data):
    frame = data.to_frame()
    return set(zip(frame["user"], frame["item"], strict=True))


def positives(model):
    liked = model.seen.positives
    ids = model.user_ids[liked.users()].tolist(), model.item_ids[liked.items].tolist()
    return set(zip(*ids, strict=True))


def all_scores(model):
    users, items = np.meshgrid(model.user_ids, model.item_ids, indexing="ij")
    return model.predict(users.ravel(), items.ravel()).reshape(users.shape)


def is_personal(model):
    return np.ptp(all_scores(model), axis=0).any()


def assert_same_model(one, other):
    for name in ("user_ids", "item_ids"):
        np.testing.assert_array_equal(getattr(one, name), getattr(other, name), strict=True)
    for name, array in one.state.arrays.items():
        np.testing.assert_array_equal(array, other.state.arrays[name], strict=True)
    pd.testing.assert_frame_equal(one.recommend().to_frame(), other.recommend().to_frame())


def python(code, *arguments, timeout=300, **options):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@cache
def walks(users=300, items=60, steps=12, timed=True):
    """Each user mostly goes from an item to the seventh after it."""
    rng = np.random.default_rng(0)
    jumps = np.where(rng.random((users, steps)) < 0.8, 7, rng.integers(1, items, (users, steps)))
    jumps[:, 0] = rng.integers(0, items, users)
    frame = pd.DataFrame(
        {"user": np.arange(users).repeat(steps), "item": (jumps.cumsum(1) % items).ravel()}
    )
    times = 1_700_000_000 + (rng.integers(0, 10**6, (users, 1)) + 60 * np.arange(steps)).ravel()
    return frame.assign(time=times) if timed else frame
