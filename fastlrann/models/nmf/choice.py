"""Choose the ridge, or the rank and the ridge, on held-out cells."""

from dataclasses import replace
from functools import cache, partial

import numpy as np

from fastlrann.data.pairs import Pairs
from fastlrann.data.seen import Seen
from fastlrann.models.nmf.half_step import Ridge
from fastlrann.models.nmf.predictions import dots
from fastlrann.models.nmf.trainer import AlternatingTrainer, Problem
from fastlrann.runtime.display import progress_bar
from fastlrann.runtime.threads import Crew

_FOLDS = 8
_STEP, _WEAKEST, _STRONGEST = 2.0, -12, 5  # the strengths tried, as powers of the step
_RANKS = (*range(1, 21), 24, 28, 32, 40, 48, 64)
_PATIENCE = 2  # ranks that are tried past the best
_SAMPLE_CELLS, _CELLS_PER_ITEM = 200_000, 500  # more than both tell no more about the rank


class _Trials:
    """Short fits without some folds, until those hold `enough` cells, and their errors there."""

    def __init__(self, problem: Problem, crew: Crew, enough: int, epochs: int, tol: float) -> None:
        self.problem, self.crew, self.epochs, self.tol = problem, crew, epochs, tol
        count = len(problem.seen.trained)
        self.fold_of = np.random.default_rng([problem.seed, 4]).permutation(count) % _FOLDS
        self.rounds = min(count, _FOLDS, -(-enough * _FOLDS // count))

    def errors(self, p: int, ridge: Ridge) -> np.ndarray:
        """The squared error of each held-out cell."""
        seen, errors = self.problem.seen, []
        for held in (self.fold_of == fold for fold in range(self.rounds)):
            rest = Seen(seen.users, seen.items, seen.trained.where(~held), seen.nothing)
            problem = replace(self.problem, seen=rest, absent="missing", orders=([], []))
            trainer = AlternatingTrainer(problem, p, ridge, "nndsvd", self.tol, self.crew)
            for epoch in range(self.epochs):
                if not trainer.converged:
                    trainer.epoch(epoch + 1)
            test = seen.trained.where(held)
            found = dots(trainer.users, trainer.items, test.users(), test.items)
            errors.append((found - test.filled_values()) ** 2)
        return np.concatenate(errors)

    def best_power(self, p: int, power: int, stride: int = 1) -> tuple[int, np.ndarray]:
        """Walk from this strength of the ridge while the error falls."""
        ridge = partial(_ridge, self.problem, p)
        errors = cache(lambda power: self.errors(p, ridge(power)))
        step = -stride if errors(power - stride).sum() < errors(power).sum() else stride
        while _WEAKEST <= power + step <= _STRONGEST:
            if not errors(power + step).sum() < errors(power).sum():
                break
            power += step
        return power, errors(power)


def _ridge(problem: Problem, p: int, power: int) -> Ridge:
    """A ridge that pulls each prediction towards the mean cell."""
    cells = problem.seen.trained
    values = cells.filled_values().astype(float, copy=False)
    # Pure noise of this size would give a largest singular value about this large.
    noise = sum(np.sqrt(len(cells) / n) for n in cells.active_shape())
    noise *= values.std() if values.std() > 1e-9 * values.mean() else values.mean()
    tilt = replace(problem, absent="missing").tilt(p)
    return Ridge(float(0.7 * noise * _STEP**power), float(np.sqrt(values.mean() / p)), tilt)


def chosen_ridge(problem: Problem, p: int, crew: Crew) -> Ridge:
    """The default for a matrix with missing cells."""
    cells = problem.seen.trained
    if len(cells) == np.prod(cells.active_shape()):  # only whole rows and columns are missing
        return Ridge(0.0)
    return _ridge(problem, p, _Trials(problem, crew, 300, 40, 1e-3).best_power(p, 0)[0])


def chosen_rank(
    problem: Problem, l2: float | None, crew: Crew, progress: bool | None
) -> tuple[int, Ridge, list[dict[str, float]]]:
    """The lowest rank that no higher one clearly beats, its ridge, and the curve."""
    sample = _sample(problem)
    if len(cells := sample.seen.trained) < 2 * _FOLDS:
        raise ValueError(f"p='auto' needs at least {2 * _FOLDS} observed cells; give p a number")
    trials, power, found, curve = _Trials(sample, crew, 3000, 150, 1e-5), -3, {}, []
    least = 1 + max(problem.knowledge.items.fixed, default=0)
    ranks = [least, *(p for p in _RANKS if least < p <= min(cells.active_shape()))]
    with progress_bar(progress, len(ranks), "Choosing p", bar_format="{desc}{postfix}") as advance:
        for place, p in enumerate(ranks):
            if l2 is None:
                power, errors = trials.best_power(p, power, stride=2)
                ridge = _ridge(problem, p, power)
            else:
                errors = trials.errors(p, ridge := Ridge(l2))
            found[p] = errors, ridge
            curve.append({"p": p, "l2": ridge.l2, "rmse": float(np.sqrt(errors.mean()))})
            advance(1, f"{p} gives an RMSE of {curve[-1]['rmse']:.4g}")
            floor = 1e-6 * float(
                np.mean(cells.filled_values().astype(float) ** 2)
            )  # the short fits' own error
            best = next(
                q for q in found if not any(_beats(found[r][0], found[q][0], floor) for r in found)
            )
            if place - ranks.index(best) >= _PATIENCE:
                break
    return best, found[best][1], curve


def _beats(errors: np.ndarray, others: np.ndarray, floor: float) -> bool:
    """Whether these errors are lower by two standard errors, by a hundredth, and by the floor."""
    gains = others - errors
    return bool(
        gains.mean() > max(2 * gains.std() / np.sqrt(len(gains)), others.mean() / 100, floor)
    )


def _sample(problem: Problem) -> Problem:
    """Enough of the users to choose by, with each of their absent zeros as a cell."""
    seen, zeros = problem.seen, problem.absent == "zero"
    (users, items), cells = seen.shape, seen.trained
    size = users * items if zeros else len(cells)
    wanted = max(1, min(users, users * max(_SAMPLE_CELLS, _CELLS_PER_ITEM * items) // size))
    rows = np.sort(np.random.default_rng(problem.seed).permutation(users)[:wanted])
    cells = cells.take(rows)
    if zeros:
        if wanted * items > 50 * _SAMPLE_CELLS:
            raise ValueError(
                f"p='auto' cannot hold out the zeros of {items:,} items; give p a number"
            )
        columns = np.tile(np.arange(items, dtype=np.int32), wanted)
        values = cells.to_csr().toarray().ravel()
        cells = Pairs(np.arange(wanted + 1, dtype=np.int64) * items, columns, values, items)
    return replace(
        problem, seen=Seen(seen.users.take(rows), seen.items, cells, Pairs.empty(cells.shape))
    )
