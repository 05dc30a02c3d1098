"""Fold new users and items into the learnt signals of a blend."""

import numpy as np

from fastlrann.data.pairs import Pairs
from fastlrann.data.seen import Seen
from fastlrann.models.als.folding import folded_rows
from fastlrann.models.blend.history import Arrays
from fastlrann.models.blend.learning import als_confidence
from fastlrann.models.links import Ridge, folded_links
from fastlrann.models.mf.factorization import Factorization
from fastlrann.models.mf.wrapped import folded_arrays
from fastlrann.models.storage import pair_arrays
from fastlrann.runtime.blas import serial_blas
from fastlrann.runtime.threads import Crew
from fastlrann.training.state import State


def folded_signals(
    old: State, links: Pairs | None, seen: Seen, free: tuple[np.ndarray, np.ndarray], threads: int
) -> Arrays:
    """The signals' arrays for the ids in `seen`, with the `free` users and items fitted anew."""
    arrays, settings, liked = old.arrays, old.settings, seen.positives
    new: Arrays = {}
    if links is not None:
        links = folded_links(links, liked, free[1], Ridge(**settings["neighbors"]), threads)
        new |= pair_arrays("weights", links)
    with serial_blas(), Crew(threads) as crew:
        if "als" in settings["weights"]:
            own, rows = settings["als"], (arrays["als.users"], arrays["als.items"])
            rows = folded_rows(rows, als_confidence(liked, own), free, own["l2"], crew, rounds=1)
            new |= {"als.users": rows[0], "als.items": rows[1]}
        if "bpr" in settings["weights"]:
            names = {
                "user_factors": "bpr.users",
                "item_factors": "bpr.items",
                "item_bias": "bpr.bias",
            }
            given = {name: arrays[stored] for name, stored in names.items()}
            given["user_bias"] = np.zeros(len(old.seen.users), np.float32)
            found = folded_arrays(Factorization.from_state(State(old.seen, given, {})), seen, *free)
            found["item_bias"][seen.popularity == 0] = 0
            new |= {stored: found[name] for name, stored in names.items()}
    return new
