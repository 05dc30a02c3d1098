"""Every kind of model behind one signature, and small data to fit them on."""

import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

import fastlrann as fl


def _nmf(data, **options):
    if isinstance(data, np.ndarray):  # NMF alone would take an array's zeros as observed
        data = sparse.csr_array(data)
    if isinstance(data, pd.DataFrame):
        data = fl.Interactions.from_frame(data)
    return fl.fit_nmf(
        data, **{"p": 4, "l2": 0.1, "epochs": 8, "absent": "zero", "tol": 0} | options
    )


FITS = {
    "bpr": partial(fl.fit_bpr, p=4, epochs=20),
    "bce": partial(fl.fit_bce, p=4, epochs=20, negatives=2),
    "mlp": partial(fl.fit_mlp, p=4, epochs=8, batch_size=64),
    "nmf": _nmf,
}
GRADIENT_FITS = [FITS[name] for name in ("bpr", "bce", "mlp")]


def small_ratings():
    """Text user ids and scattered item ids, so that no id equals its row."""
    frame = fl.datasets.synthetic(60, 80, 1200, seed=1).to_frame()
    frame["user"] = "u" + frame["user"].astype(str)
    frame["item"] = frame["item"] * 7 + 1000
    return fl.Interactions.from_frame(frame.sample(frac=1, random_state=0))


def pairs(*rows):
    return fl.Interactions.from_frame(
        pd.DataFrame(rows, columns=["user", "item", "rating"][: len(rows[0])])
    )


def rows(data, events=False):
    return data.to_frame(events=events).astype(object).values.tolist()


def pair_set(data):
    frame = data.to_frame()
    return set(zip(frame["user"], frame["item"], strict=True))


def all_scores(model):
    users, items = np.meshgrid(model.user_ids, model.item_ids, indexing="ij")
    return model.predict(users.ravel(), items.ravel()).reshape(users.shape)


def assert_same_model(one, other):
    for name in ("user_ids", "item_ids", "user_factors", "item_factors", "user_bias", "item_bias"):
        np.testing.assert_array_equal(getattr(one, name), getattr(other, name), strict=True)
    pd.testing.assert_frame_equal(one.recommend().to_frame(), other.recommend().to_frame())


def python(code, *arguments, **options):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout
