"""Alternate half-steps, with extrapolation that is kept only when it lowers the objective."""

import numpy as np

from fastlrann.data.seen import Seen
from fastlrann.models.factors import FactorModel
from fastlrann.models.nmf.constraints import AtLeast
from fastlrann.models.nmf.half_step import HalfStep, Matrix, Ridge
from fastlrann.models.nmf.predictions import unbiased
from fastlrann.models.nmf.start import starting_factors
from fastlrann.runtime.threads import Crew
from fastlrann.training.state import State, StoredSettings


class AlternatingTrainer:
    """The step size adapts as in Ang and Gillis (2019)."""

    def __init__(
        self,
        seen: Seen,
        absent: str,
        orders: tuple[list[AtLeast], list[AtLeast]],
        ridge: Ridge,
        init: str | FactorModel,
        p: int,
        seed: int,
        tol: float,
        crew: Crew,
    ) -> None:
        matrices = [Matrix(seen.trained, absent, flip) for flip in (False, True)]
        self.steps = [
            HalfStep(matrix, order, ids, p, ridge, crew)
            for matrix, order, ids in zip(matrices, orders, (seen.users, seen.items), strict=True)
        ]
        complete = matrices[0].complete
        self.users, self.items = starting_factors(init, matrices[0].array, seen, complete, p, seed)
        self.seen, self.ridge, self.tol = seen, ridge, tol
        self.settings: StoredSettings = {
            "p": p, "l2": ridge.l2, "center": ridge.center, "tol": tol, "seed": seed,
            "absent": absent,
            "user_order": [[c.a, c.b, c.ratio] for c in orders[0]],
            "item_order": [[c.a, c.b, c.ratio] for c in orders[1]],
        }  # fmt: skip
        self.earlier_items: np.ndarray | None = None
        self.reach, self.reach_cap = 0.5, 1.0
        self.loss, self.converged = np.inf, False
        values = seen.trained.filled_values()
        self.constant = (float(values @ values) + ridge.l2 * ridge.center**2 * self.items.size) / 2

    def _try(self, guess: np.ndarray) -> float:
        """One iteration from a guess at the item factors. Returns the objective's fall, if any."""
        users, items = self.users.copy(), guess.copy()
        self.steps[0].improve(users, items)
        loss = self.steps[1].improve(items, users) + self.constant
        spread = users - self.ridge.center
        loss = max(loss + self.ridge.l2 / 2 * float(np.vdot(spread, spread)), 0.0)
        fall = self.loss - loss
        if not fall < 0:  # NaN passes, for the epoch loop to report
            self.earlier_items = self.items if np.isfinite(self.loss) else None
            self.users, self.items, self.loss = users, items, loss
        return fall

    def epoch(self, number: int) -> float:
        tol = self.tol
        if self.earlier_items is not None:
            fall = self._try(
                np.maximum(self.items + self.reach * (self.items - self.earlier_items), 0)
            )
            if fall >= 0:
                self.reach = min(self.reach_cap, 1.1 * self.reach)
                self.reach_cap = min(1.0, 1.02 * self.reach_cap)
                if fall <= tol * self.loss:  # only a plain iteration can show convergence
                    self.earlier_items = None
                return self.loss
            self.reach, self.reach_cap = self.reach / 1.5, self.reach
        self.converged = bool(self._try(self.items) <= tol * self.loss and tol > 0)
        return self.loss

    def state(self, last: bool) -> State:
        settings = self.settings | {"converged": self.converged}
        return State(self.seen, unbiased(self.users, self.items), settings, [])
