"""Validation for baskets: some items of a held-out order are given, and the rest are wanted."""

import numpy as np

from fastlrann.data.pairs import Pairs
from fastlrann.data.trails import Trails
from fastlrann.evaluation.validation import Cut
from fastlrann.models.blend.catalogue import Catalogue
from fastlrann.models.blend.weighing import Trial
from fastlrann.ranking.baskets import Visits

# Without and with whole orders to learn from. A longer basket is more like a user's history.
LONGEST_BASKET = 10, 100
_ALONE = 0.3  # of the baskets hold one item, as a product page does; others are of every size


def basket_trials(
    catalogue: Catalogue, cut: Cut, most: int, rng: np.random.Generator
) -> dict[str, Trial]:
    """The trial for "baskets" and, if whole orders were held out, that for their "visits"."""
    scene, seen = catalogue.scene, catalogue.scene.seen
    orders = cut.by_time and cut.held.events.sessions is not None
    given, targets, users = (_later_orders if orders else _parts_of_users)(cut, most, rng)
    warm = seen.popularity > 0
    given = given.where(warm[given.items])
    visits = {"baskets": Visits(seen, given)}
    if orders:
        visits["visits"] = Visits(seen, given, users)
    trials = {}
    for task, own in visits.items():
        hidden = own.liked if scene.exclude_seen else own.baskets.with_values(None)
        wanted = targets.where(warm[targets.items]).without(hidden)
        useful = (wanted.counts() > 0) & (given.counts() > 0)
        if own.rows is not None:
            useful &= seen.positives.counts()[own.rows] > 0
        if len(rows := np.flatnonzero(useful)):
            context = catalogue.visiting(own.take(rows))
            trials[task] = Trial(
                catalogue, context, hidden.take(rows), wanted.take(rows), scene.threads
            )
    return trials


def _sizes(most: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    powers = ((rng.random(len(most)) - _ALONE) / (1 - _ALONE)).clip(0)
    return np.minimum(most, (most + 1.0) ** powers).astype(np.int64)


def _some(trails: Trails, sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A mask of so many random events of each row."""
    order, mask = (
        np.lexsort((rng.random(len(trails)), trails.owners())),
        np.empty(len(trails), bool),
    )
    mask[order] = trails.steps_left() < sizes.repeat(trails.counts())
    return mask


def _later_orders(
    cut: Cut, most: int, rng: np.random.Generator
) -> tuple[Trails, Pairs, np.ndarray]:
    events = cut.held.events
    assert events.visits is not None
    orders = Trails.of(events.visits, events.items, events.times, events.visits.max() + 1)
    (users := np.empty(len(orders.starts) - 1, np.int32))[events.visits] = events.users
    several = np.flatnonzero(orders.counts() > 1)
    # Where orders are few, each is asked about a few times.
    orders = orders.take(
        rows := rng.permutation(np.tile(several, 3 if len(several) < most else 1))[:most]
    )
    given = _some(orders, _sizes((orders.counts() // 2).clip(0, LONGEST_BASKET[True]), rng), rng)
    rest = orders.where(~given)
    targets = Pairs.pattern(rest.owners(), rest.items, (len(rows), cut.targets.width))
    return orders.where(given), targets, users[rows]


def _parts_of_users(
    cut: Cut, most: int, rng: np.random.Generator
) -> tuple[Trails, Pairs, np.ndarray]:
    """Without later orders, a user's training items stand for a basket: the latest, or any."""
    users, events = rng.permutation(cut.users)[:most], cut.train.events
    (rows := np.full(len(cut.train.users), -1, np.int32))[users] = np.arange(len(users))
    events = events.take(rows[events.users] >= 0)
    trails = Trails.of(rows[events.users], events.items, events.times, len(users))
    sizes = _sizes(trails.counts().clip(0, LONGEST_BASKET[False]), rng)
    if cut.by_time:
        return (
            trails.where(trails.steps_left() < sizes.repeat(trails.counts())),
            cut.targets.take(users),
            users,
        )
    return trails.where(_some(trails, sizes, rng)), cut.targets.take(users), users
