"""The default ridge for a matrix with missing cells, which is chosen on held-out cells."""

from functools import cache

import numpy as np

from fastlrann.data.pairs import Pairs
from fastlrann.data.seen import Seen
from fastlrann.models.nmf.half_step import Ridge
from fastlrann.models.nmf.predictions import dots
from fastlrann.models.nmf.trainer import AlternatingTrainer
from fastlrann.runtime.threads import Crew
from fastlrann.training.settings import rounded

_FOLDS, _ENOUGH_CELLS = 8, 300  # held out in all, if the folds allow
_STEP, _WEAKEST, _STRONGEST = 2.0, -12, 5  # the strengths tried, as powers of the step
_ITERATIONS, _TOLERANCE = 40, 1e-3


def chosen_ridge(seen: Seen, p: int, seed: int, crew: Crew) -> Ridge:
    """A ridge that pulls each prediction towards the mean cell, as hard as predicts best."""
    cells, values = seen.trained, seen.trained.filled_values()
    users, items = cells.active_shape()
    if len(cells) == users * items:  # nothing is missing but whole rows and columns
        return Ridge(0.0)
    center = float(np.sqrt(values.mean() / p))
    # Pure noise of this size would give a largest singular value about this large.
    noise = (values.std() or values.mean()) * sum(np.sqrt(len(cells) / n) for n in (users, items))
    fold_of = np.random.default_rng([seed, 4]).permutation(len(cells)) % _FOLDS
    rounds = min(len(cells), _FOLDS, -(-_ENOUGH_CELLS * _FOLDS // len(cells)))

    def ridge(power: int) -> Ridge:
        return Ridge(rounded(0.7 * noise * _STEP**power), center)

    @cache
    def error(power: int) -> float:
        return sum(_error(seen, fold_of == n, ridge(power), p, seed, crew) for n in range(rounds))

    power, direction = 0, -1 if error(-1) < error(0) else 1
    while _WEAKEST <= power + direction <= _STRONGEST and error(power + direction) < error(power):
        power += direction
    return ridge(power)


def _error(seen: Seen, held: np.ndarray, ridge: Ridge, p: int, seed: int, crew: Crew) -> float:
    """The squared error on the `held` cells of a short fit to the others."""
    rest = Seen(seen.users, seen.items, seen.trained.where(~held), Pairs.empty(seen.shape))
    trainer = AlternatingTrainer(
        rest, "missing", ([], []), ridge, "nndsvd", p, seed, _TOLERANCE, crew
    )
    for epoch in range(_ITERATIONS):
        if not trainer.converged:
            trainer.epoch(epoch + 1)
    test = seen.trained.where(held)
    found = dots(trainer.users, trainer.items, test.users(), test.items)
    return float(np.sum((found - test.filled_values()) ** 2))
