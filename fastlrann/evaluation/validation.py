"""Cut validation data out of training data, for whatever chooses settings or weights."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from fastlrann.data.interactions import Interactions
from fastlrann.data.pairs import Pairs

LATEST_SHARE = 0.1
_FEWEST_RETURNING = 5  # users on both sides of a cut in time; with fewer, the cut is random
_ENOUGH_USERS = 1000  # with fewer, small data is cut again
_SMALL = 300_000  # events
_MOST_CUTS = 3


@dataclass(frozen=True, eq=False)
class Cut:
    """`targets` are the positives in `held` that a model of `train` could be asked to find."""

    train: Interactions
    held: Interactions
    targets: Pairs
    by_time: bool

    @property
    def users(self) -> np.ndarray:
        return np.flatnonzero(self.targets.counts()).astype(np.int32)

    def test(self) -> Interactions:
        """The held-out data of the users and the items that are asked about."""
        held, pairs = self.held, self.held.merged
        return held.select(self.targets.holds(pairs.users, pairs.items), with_dislikes=False)


def telling_times(data: Interactions) -> np.ndarray | None:
    """The times to validate over, if any. The training part of a random split is cut alike."""
    times = None if data.withheld > 0 else data.events.times
    return times if times is not None and len(times) and times.min() < times.max() else None


def validation_cuts(
    data: Interactions, exclude_seen: bool, seed: int, most_users: int, folds: int
) -> Iterator[Cut]:
    """Hold out the latest tenth where there are times, and otherwise one of random `folds`.

    A cut asks about `most_users` at most. On small data, more cuts follow while users are few.
    """
    rng, users, cuts = np.random.default_rng([seed, 5]), 0, 0
    for by_time in (True, False)[telling_times(data) is None :]:
        parts = _earlier_and_earlier(data) if by_time else _random(data, exclude_seen, folds, rng)
        for train, held in islice(parts, _MOST_CUTS):
            targets = _targets(train, held, exclude_seen, most_users, rng)
            count = int(np.count_nonzero(targets.counts()))
            if count < (_FEWEST_RETURNING if by_time else 1):
                break
            yield Cut(train, held, targets, by_time)
            users, cuts = users + count, cuts + 1
            if users >= min(_ENOUGH_USERS, most_users) or len(data.events) > _SMALL:
                break
        if cuts:
            return


def _earlier_and_earlier(data: Interactions) -> Iterator[tuple[Interactions, Interactions]]:
    while telling_times(data) is not None:
        data, held = data.split(LATEST_SHARE, by="time")
        yield data, held


def _random(
    data: Interactions, exclude_seen: bool, folds: int, rng: np.random.Generator
) -> Iterator[tuple[Interactions, Interactions]]:
    if exclude_seen or data.kind != "count":
        if len(data) >= 10:
            yield from data.folds(folds, seed=int(rng.integers(2**32)))
        return
    while True:  # hold out single purchases, so that a pair can be on both sides
        held = rng.binomial(data.values.clip(0, 2**31).round().astype(np.int64), 1 / folds)
        left = data.with_values(data.values - held.astype(data.values.dtype))
        yield left.select(left.values > 0), data.select(held > 0)


def _targets(
    train: Interactions,
    held: Interactions,
    exclude_seen: bool,
    most_users: int,
    rng: np.random.Generator,
) -> Pairs:
    known, targets = train.positives(), held.positives()
    targets = targets.where(
        (known.counts() > 0)[targets.users()] & (known.item_counts() > 0)[targets.items]
    )
    if exclude_seen:
        targets = targets.without(known)
    asked = rng.permutation(np.flatnonzero(targets.counts()))[:most_users]
    return targets.where(np.isin(targets.users(), asked))
