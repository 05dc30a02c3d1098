"""Fold new users and items into the learnt signals of a blend."""

import numpy as np

from fastlrann.data.pairs import Pairs
from fastlrann.models.als.folding import folded_rows
from fastlrann.models.blend.history import Arrays
from fastlrann.models.blend.learning import als_confidence
from fastlrann.models.blend.terms import Catalogue
from fastlrann.models.estimator import RowEstimator
from fastlrann.models.factors import with_zero_rows
from fastlrann.models.links import Ridge, folded_links
from fastlrann.models.storage import pair_arrays
from fastlrann.runtime.blas import serial_blas
from fastlrann.runtime.threads import Crew
from fastlrann.training.state import State

type Free = tuple[np.ndarray, np.ndarray]  # masks of the users and the items to fit anew


def folded_signals(
    old: State, catalogue: Catalogue, liked: Pairs, free: Free, threads: int
) -> Arrays:
    """The signals' arrays for the users and the items of `liked`."""
    arrays, settings = old.arrays, old.settings
    new: Arrays = {}
    if "weights.starts" in arrays:
        ridge = Ridge(**settings["neighbors"])
        new |= pair_arrays("weights", folded_links(catalogue.links, liked, free[1], ridge, threads))
    if "content.starts" in arrays:
        new |= pair_arrays("content", catalogue.content.enlarged((liked.width,) * 2))
    if "content.factors" in arrays:
        new["content.factors"] = with_zero_rows(arrays["content.factors"], liked.width)
    if "als" in catalogue.sides:
        own, rows = settings["als"], (arrays["als.users"], arrays["als.items"])
        with serial_blas(), Crew(threads) as crew:
            rows = folded_rows(rows, als_confidence(liked, own), free, own["l2"], crew, rounds=1)
        new |= {"als.users": rows[0], "als.items": rows[1]}
    if "bpr" in catalogue.sides:
        new |= _folded_bpr(arrays, old.seen.positives, liked, free)
    return new


def _folded_bpr(arrays: Arrays, before: Pairs, liked: Pairs, free: Free) -> Arrays:
    """Estimates, since SGD would need a pass over all the data to find a new item's level."""
    users = with_zero_rows(arrays["bpr.users"], liked.shape[0])
    items, bias = (with_zero_rows(arrays[name], liked.width) for name in ("bpr.items", "bpr.bias"))
    free_users, free_items = map(np.flatnonzero, free)
    estimator = RowEstimator(arrays["bpr.users"], arrays["bpr.items"], before)
    own = liked.take(free_users)
    # A known user keeps their own factors, and moves by what the new positives change.
    earlier = before.enlarged(liked.shape).take(free_users)
    users[free_users] += estimator.estimate(own, items) - estimator.estimate(earlier, items)
    if len(free_items):
        # As one more column, the bias gets the mean of the items that are as popular.
        wider = np.pad(users, [(0, 0), (0, 1)])
        rows = np.column_stack([arrays["bpr.items"], arrays["bpr.bias"]])
        estimator = RowEstimator(rows, wider[: before.shape[0]], before.transposed())
        found = estimator.estimate(liked.restricted(free_items).transposed(), wider)
        items[free_items], bias[free_items] = found[:, :-1], found[:, -1]
    return {"bpr.users": users, "bpr.items": items, "bpr.bias": bias}
