"""The order that a fit learns from, and the data that has none."""

import numpy as np
from scipy import sparse

from fastlrann.data.events import Events
from fastlrann.data.interactions import Interactions, InteractionsLike, as_interactions
from fastlrann.data.seen import Seen
from fastlrann.data.trails import Trails

_NO_ORDER = "the data has no order to learn from"
_REMEDY = "give events with times, or with each user's rows in the order in which they happened"
_TELLING_STEPS = 100


def ordered_data(data: InteractionsLike) -> Interactions:
    found = as_interactions(data)
    if sparse.issparse(data) or isinstance(data, np.ndarray):
        raise ValueError(f"{_NO_ORDER}, since it is a matrix; {_REMEDY}")
    return found


def ordered_positives(seen: Seen, events: Events) -> Trails:
    liked = seen.positives_in(events)
    trails = Trails.of(liked.users, liked.items, liked.times, len(seen.users))
    if not len(steps := np.flatnonzero(trails.steps_left())):
        raise ValueError(f"{_NO_ORDER}, since no user has two events")
    if len(steps) >= _TELLING_STEPS and (liked.times is None or not np.ptp(liked.times)):
        ranks = seen.items.values.argsort().argsort()
        gaps = ranks[trails.items[steps + 1]] - ranks[trails.items[steps]]
        if gaps.min() > 0 and gaps.max() > 1:  # always one more is a series, such as episodes
            raise ValueError(f"{_NO_ORDER}, since each user's rows are sorted by item; {_REMEDY}")
    return trails
