"""Fit the signals that have parameters: two factorizations, and the item-to-item links."""

from collections.abc import Callable

import numpy as np

from fastlrann.data.pairs import Pairs
from fastlrann.data.seen import Seen
from fastlrann.models import links
from fastlrann.models.als import defaults as als_defaults
from fastlrann.models.als.trainer import AlsTrainer
from fastlrann.models.blend.history import Arrays
from fastlrann.models.mf.defaults import default_settings
from fastlrann.models.mf.fit import BprSettings, fit_factors
from fastlrann.models.storage import pair_arrays
from fastlrann.runtime.blas import serial_blas
from fastlrann.runtime.threads import Crew
from fastlrann.training.loop import Watch
from fastlrann.training.state import StoredSettings

type Tick = Callable[[float], None]  # is told each share of a signal's work as it gets done


def signal_settings(liked: Pairs, effort: float, seed: int) -> StoredSettings:
    """The settings of the learnt signals, which follow the data and the effort."""
    p = 64 if effort > 0.5 else 32
    usual_epochs = default_settings(True, liked, None).epochs
    members = max(1, round(effort**1.5))
    epochs = max(1, round(usual_epochs * min(effort, effort**0.5)))
    als: StoredSettings = {"p": p if liked.active_shape()[1] < 2000 else 2 * p, "seed": seed}
    als |= {"epochs": max(2, round(10 * effort**0.5)), "alpha": als_defaults.default_alpha(liked)}
    als |= {"usual_length": len(liked) / liked.active_shape()[0]}
    als["l2"] = als_defaults.default_l2(als_confidence(liked, als))
    return {
        "bpr": {"p": p, "members": members, "epochs": epochs, "seed": seed},
        "als": als,
        "neighbors": {"neighbors": 50, "l2": links.default_l2(liked) / 2, "dropout": 0.4},
    }


def als_confidence(liked: Pairs, settings: StoredSettings) -> Pairs:
    """Each of a heavy user's positives says less about their taste."""
    lengths = liked.counts()
    extra = settings["alpha"] * (lengths.clip(1) / settings["usual_length"]) ** -0.5
    return liked.with_values(np.repeat(extra.astype(np.float32), lengths))


def _bpr(seen: Seen, own: StoredSettings, threads: int, tick: Tick) -> Arrays:
    settings = BprSettings(
        p=own["p"] * own["members"], members=own["members"], epochs=own["epochs"]
    )
    model = fit_factors(seen, settings, None, Watch(tick=tick), own["seed"], threads)
    bias = np.where(seen.popularity > 0, model.item_bias, np.float32(0))
    return {"bpr.users": model.user_factors, "bpr.items": model.item_factors, "bpr.bias": bias}


def _als(seen: Seen, own: StoredSettings, threads: int, tick: Tick) -> Arrays:
    with serial_blas(), Crew(threads) as crew:
        trainer = AlsTrainer(seen, als_confidence(seen.positives, own), own, None, crew)
        for epoch in range(1, own["epochs"] + 1):
            trainer.epoch(epoch)
            tick(1 / own["epochs"])
    arrays = trainer.state(True).arrays
    return {"als.users": arrays["user_factors"], "als.items": arrays["item_factors"]}


def _neighbors(seen: Seen, own: StoredSettings, threads: int, tick: Tick) -> Arrays:
    weights = links.fit_links(seen.positives, links.Ridge(**own), threads)
    tick(1)
    return pair_arrays("weights", weights)


LEARNERS = {"neighbors": _neighbors, "als": _als, "bpr": _bpr}
