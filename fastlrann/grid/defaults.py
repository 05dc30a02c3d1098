"""The comparison that runs when nothing is configured."""

import numpy as np

from fastlrann.data.clock import usual_span
from fastlrann.data.interactions import Interactions
from fastlrann.evaluation.validation import LATEST_SHARE, telling_times
from fastlrann.grid.plan import Record
from fastlrann.training.recipe import BCE_NEGATIVES
from fastlrann.training.settings import multiples

_FEWEST_RETURNING = 20  # users after a cut in time
_SMALL_EVENTS, _NETWORK_CELLS = 500_000, 10**8


def default_config(data: Interactions) -> Record:
    """Every kind near its defaults, and over time if there are times and users who return."""
    small = len(data.events) <= _SMALL_EVENTS
    config: Record = {
        "seeds": 3 if small else 1,
        "auto": {},
        "als": {"p": [32, 128] if small else 64},
        "neighbors": {},
        "bpr": {"p": 64},
        "bce": {"negatives": BCE_NEGATIVES, "epochs": 20, "seeds": 1},
    }
    if data.kind == "count" or data.values.min(initial=0) >= 0:
        absent = "missing" if data.kind == "rating" else "zero"
        config["nmf"] = {"p": 16, "epochs": 30, "seeds": 1, "absent": absent}
    if np.prod(data.shape) <= _NETWORK_CELLS:  # a network scores every cell after every epoch
        config["mlp"] = {"p": 16, "epochs": 5, "seeds": 1}
    if (times := telling_times(data)) is not None:
        later = times >= np.quantile(times, 1 - LATEST_SHARE)
        returning = np.intersect1d(data.events.users[later], data.events.users[~later])
        if len(returning) >= _FEWEST_RETURNING:
            half_lives = multiples(usual_span(times), 0.003, 0.01, 0.03, 0.1)
            config |= {"split": "time", "popular": {"name": "Trending", "half_life": half_lives}}
            config |= {"sequence": {"seeds": 1}} if small else {}
    return config
