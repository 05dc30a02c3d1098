"""Alternate between the items and the users."""

import numpy as np

from fastlrann.data.pairs import Pairs
from fastlrann.data.seen import Seen
from fastlrann.models.als.solver import Basis, Side, exact_steps, padded
from fastlrann.models.factors import last_place
from fastlrann.ranking.protocols import HasFactors
from fastlrann.runtime.limits import RAW_IDS_REMEDY, require_memory
from fastlrann.runtime.threads import Crew
from fastlrann.training.settings import State, StoredSettings
from fastlrann.training.start import matching_rows, uniform_rows


def als_arrays(users: np.ndarray, items: np.ndarray) -> dict[str, np.ndarray]:
    item_bias = np.zeros(len(items), np.float32)
    unknown = ~items.any(axis=1)
    if unknown.any():
        item_bias[unknown] = last_place(users, items, item_bias)
    arrays = {"user_factors": users, "item_factors": items, "item_bias": item_bias}
    return arrays | {"user_bias": np.zeros(len(users), np.float32)}


class AlsTrainer:
    converged = False

    def __init__(
        self,
        seen: Seen,
        liked: Pairs,
        settings: StoredSettings,
        init: HasFactors | None,
        crew: Crew,
    ) -> None:
        """The values of `liked` are the confidences less 1."""
        self.seen, self.settings, self.p, self.l2 = seen, settings, settings["p"], settings["l2"]
        (users, items), p = seen.shape, self.p
        require_memory(
            8 * (users + items) * (p + 20) + 20 * len(liked) + 1100 * p * p,
            f"Fitting {users:,} users and {items:,} items at p={p}",
            f"Lower p. {RAW_IDS_REMEDY}",
        )
        start = uniform_rows(np.random.default_rng(settings["seed"]), (users, p), 0.1)
        start[liked.counts() == 0] = 0
        item_start = start[:0]
        if init is not None:
            user_rows, item_rows = matching_rows(seen, init)
            known = (user_rows >= 0) & init.user_factors[user_rows].any(axis=1)
            start[known] = init.user_factors[user_rows[known]]
            item_start = init.item_factors[item_rows] * (item_rows >= 0)[:, None]
        self.users = Side(liked, padded(start, users), crew)
        self.items = Side(liked.transposed(), padded(item_start, items), crew)
        self.users.gram = (self.users.rows.T @ self.users.rows).astype(float)

    def epoch(self, number: int) -> float:
        # Early rows will move again, so one step serves them. The last users are solved exactly.
        left = self.settings["epochs"] - number
        steps = 2 if left < 3 else 1
        self._half_step(self.items, self.users, steps)
        self._half_step(self.users, self.items, steps if left else exact_steps(self.p))
        penalty = self.l2 * float(np.trace(self.items.gram))
        return (self.users.loss + penalty) / len(self.users.liked)

    def _half_step(self, side: Side, other: Side, steps: int) -> None:
        basis = Basis(other.gram[: self.p, : self.p], len(other.gram), self.l2)
        other.rotate(basis)
        side.solve(other.rows, basis, steps)

    def state(self, last: bool) -> State:
        users, items = (
            np.array(side.rows[:, : self.p], order="C", copy=None if last else True)
            for side in (self.users, self.items)
        )
        return State(self.seen, als_arrays(users, items), self.settings)
