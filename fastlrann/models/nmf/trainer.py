"""Alternate half-steps, with extrapolation that is kept only when it lowers the objective."""

from dataclasses import dataclass

import numpy as np

from fastlrann.data.seen import Seen
from fastlrann.models.factors import FactorModel
from fastlrann.models.nmf.constraints import AtLeast
from fastlrann.models.nmf.half_step import HalfStep, Matrix, Ridge, box_of, tied_rows
from fastlrann.models.nmf.limits import Knowledge
from fastlrann.models.nmf.predictions import unbiased
from fastlrann.models.nmf.start import starting_factors, within
from fastlrann.runtime.threads import Crew
from fastlrann.training.settings import State, StoredSettings


@dataclass(frozen=True)
class Problem:
    """The cells, and what is known of the factors."""

    seen: Seen
    absent: str
    orders: tuple[list[AtLeast], list[AtLeast]]
    knowledge: Knowledge
    seed: int

    def tilt(self, p: int) -> float:
        """How many times as large the constraints make the items' factors as they would be freely.

        It makes a fit the same in any unit, since the users' factors are as many times smaller.
        """
        cells, limits = self.seen.trained.filled_values(), self.knowledge.items
        mean = float(cells.sum(dtype=float)) / (
            np.prod(self.seen.shape) if self.absent == "zero" else len(cells)
        )
        known = float(np.mean([column.mean() for column in limits.fixed.values()] or 0))
        if not mean or not (limits.binding or self.knowledge.users.row_sums):
            return 1.0
        room = max(2.0, float(cells.max()) / mean)  # that an entry needs above the usual one
        if limits.sums:
            usual = 1 / self.seen.shape[1]
        elif self.knowledge.users.row_sums:
            usual = float(np.clip(mean, limits.low, limits.high))
        elif limits.high < np.inf:
            usual = known or limits.low + (limits.high - limits.low) / room
        else:
            usual = known or 10 * room * limits.low or 1.0
        return float(usual / np.sqrt(mean / p))

    def refuse_empty_box(self) -> None:
        """Refuse bounds that the order or the sum leaves no room in, before any search starts."""
        if self.knowledge.items.bounded:
            rows, order = tied_rows(self.orders[1], self.seen.items, self.knowledge.items)
            box_of(self.knowledge.items, order, self.seen.items.take(rows))


class AlternatingTrainer:
    """The step size adapts as in Ang and Gillis (2019)."""

    def __init__(
        self,
        problem: Problem,
        p: int,
        ridge: Ridge,
        init: str | FactorModel,
        tol: float,
        crew: Crew,
    ) -> None:
        seen, orders, knowledge = problem.seen, problem.orders, problem.knowledge
        matrices = [Matrix(seen.trained, problem.absent, flip) for flip in (False, True)]
        self.steps = [
            HalfStep(matrices[0], orders[0], seen.users, p, ridge, crew, knowledge.users),
            HalfStep(matrices[1], orders[1], seen.items, p, ridge, crew, knowledge.items),
        ]
        array, complete = matrices[0].array, matrices[0].complete
        start = starting_factors(init, array, seen, complete, p, problem.seed, problem.tilt(p))
        self.users, self.items = within(knowledge, *start, anew=isinstance(init, str))
        self.seen, self.ridge, self.tol, self.l1 = seen, ridge, tol, knowledge.users.l1
        self.settings: StoredSettings = {
            "p": p, "l2": ridge.l2, "center": ridge.center, "tilt": ridge.tilt, "tol": tol,
            "seed": problem.seed, "absent": problem.absent,
            "user_order": [[c.a, c.b, c.ratio] for c in orders[0]],
            "item_order": [[c.a, c.b, c.ratio] for c in orders[1]],
            **knowledge.settings(),
        }  # fmt: skip
        self.earlier_items: np.ndarray | None = None
        self.reach, self.reach_cap = 0.5, 1.0
        self.loss, self.converged = np.inf, False
        values = seen.trained.filled_values().astype(float, copy=False)
        self.constant = (float(values @ values) + ridge.l2 * ridge.center**2 * self.items.size) / 2

    def _try(self, guess: np.ndarray) -> float:
        """One iteration from a guess at the item factors. Returns the objective's fall, if any."""
        users, items = self.users.copy(), guess.copy()
        self.steps[0].improve(users, items)
        loss = self.steps[1].improve(items, users) + self.constant
        loss += self.l1 * float(users.sum()) if self.l1 else 0
        l2, center = self.ridge.on("user")
        spread = users - center
        loss = max(loss + l2 / 2 * float(np.vdot(spread, spread)), 0.0)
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
