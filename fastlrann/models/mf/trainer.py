"""Drive the factorization kernels through epochs."""

from dataclasses import replace
from functools import partial

import numpy as np

from fastlrann.data.pairs import Pairs
from fastlrann.data.seen import Seen
from fastlrann.models.factors import last_place
from fastlrann.models.mf import defaults
from fastlrann.ranking.protocols import HasFactors
from fastlrann.runtime.dispatch import kernels
from fastlrann.runtime.limits import require_memory
from fastlrann.runtime.threads import Crew
from fastlrann.training.recipe import Recipe
from fastlrann.training.sampling import epoch_key, group_count, make_sampler, make_schedule
from fastlrann.training.settings import State
from fastlrann.training.start import starting_tables

_WORK_PER_CALL = 2**27  # multiply-adds between two chances for Ctrl-C: tens of milliseconds
_WORK_PER_THREAD = 2**19  # an epoch's share below which waking a thread costs more than it saves
_HEAVIEST_STEP = 2


class FactorTrainer:
    converged = False

    def __init__(
        self,
        seen: Seen,
        examples: Pairs,
        recipe: Recipe,
        init: HasFactors | None,
        crew: Crew,
        free: tuple[np.ndarray, np.ndarray] | None = None,
        share: float = 1.0,
    ) -> None:
        """`free` marks the rows that may move, if not all may. For `share`, see `shrunk`."""
        self.seen, self.recipe, self.crew = seen, recipe, crew
        self.dense_adam, self.share = recipe.method.dense_adam, share
        width = kernels.padded_width(recipe.p)
        self.users, self.items = starting_tables(
            seen,
            recipe,
            init,
            deviations=defaults.START_DEVIATIONS,
            width=width,
            copies=(5, 6) if self.dense_adam else (2, 4),
            threads=crew.threads,
        )
        # Fixed items can all serve as negatives, even those that the model has no pairs for.
        pool = np.flatnonzero(~self.items.unknown if free else self.items.active)
        groups = 1
        if not self.dense_adam:
            examples = _lightened(examples)
            groups = group_count(len(examples), int(np.count_nonzero(examples.counts())), len(pool))
        self.schedule = make_schedule(examples, pool, groups, crew)
        # By slot, so that a group's rows lie together.
        self.slotted = [(_taken(self.items.rows, pool), _taken(self.items.bias, pool))]
        if not self.dense_adam:  # each deal moves all of them to the other copy
            zeros = kernels.aligned_zeros
            self.slotted.append((zeros((len(pool), width)), zeros(len(pool))))
        # Moving every item would swamp the epochs of a small fold-in.
        self.least_deal_gap = -(-len(pool) // max(1, len(examples)))

        self.adams: list[kernels.Adam] = []
        free_users, free_items = free or (None, None)
        users = self._side(self.users.rows, self.users.bias, free_users)
        copies = [self._side(rows, bias, free_items) for rows, bias in self.slotted]

        work = width * (3 + recipe.negatives // 4)
        if self.dense_adam:  # each step may sweep all rows
            work += 4 * width * sum(seen.shape) // recipe.batch_size // (1 if recipe.l2 else 8)
        self.budget = max(1, _WORK_PER_CALL // work)
        threads = max(1, min(crew.threads, groups, work * len(examples) // _WORK_PER_THREAD))
        batch = min(recipe.batch_size, len(examples) * (1 + recipe.negatives))
        require_memory(
            4 * (width + 8) * batch * threads, "A batch of this size", "Lower batch_size"
        )
        objective, temperature = defaults.objective(recipe), defaults.temperature(recipe)
        own = (recipe.own.address, recipe.own.table) if recipe.own else (0, None)
        self.learners = []
        for thread in range(threads):
            sampler = make_sampler(self.schedule, recipe, thread, threads)
            hard = kernels.HardNegatives(sampler, width, temperature) if recipe.hard else None
            learner = kernels.Learner(sampler, users, copies, batch, objective, hard, *own)
            self.learners.append(learner)
        self.helpers = [partial(learner.run, self.budget) for learner in self.learners[1:]]
        crew.on_exit = self.schedule.stop

    def _side(
        self, rows: np.ndarray, bias: np.ndarray, free: np.ndarray | None
    ) -> tuple[object, ...]:
        adam = None
        if self.dense_adam:
            self.adams.append(adam := kernels.Adam(rows, bias, self.recipe.lr, self.recipe.l2))
        return rows, bias, adam, None if free is None else free.view(np.uint8)

    def begin(self, epoch: int) -> None:
        key, shuffled = epoch_key(self.recipe, epoch), defaults.shuffles(self.recipe, epoch)
        dealt = shuffled and not self.dense_adam and (epoch - 1) % self.least_deal_gap == 0
        self.schedule.begin(key, self.recipe.rate(epoch), shuffled, dealt)

    def end(self) -> float:
        for adam in self.adams:
            adam.settle()
        return self.schedule.mean_loss()

    def epoch(self, number: int) -> float:
        self.begin(number)
        more = True
        while more:
            self.crew.assist(self.helpers)
            more = self.learners[0].run(self.budget)
        loss = self.end()
        if self.recipe.own and not np.isfinite(loss):
            self.recipe.own.blame(number)
        return loss

    def state(self, last: bool) -> State:
        pool = np.asarray(self.schedule.pool)
        self.items.rows[pool], self.items.bias[pool] = self.slotted[self.schedule.copy]
        users, items, item_bias = (
            np.array(array, order="C", copy=None if last else True)
            for array in (
                self.users.rows[:, : self.recipe.p],
                self.items.rows[:, : self.recipe.p],
                self.items.bias,
            )
        )
        unknown = self.items.unknown
        if unknown.any():
            item_bias[unknown] = last_place(users, items[~unknown], item_bias[~unknown])
        arrays = {"user_factors": users, "item_factors": items, "item_bias": item_bias}
        arrays["user_bias"] = self.users.bias.copy()
        arrays |= {"loss_table": self.recipe.own.table} if self.recipe.own else {}
        return shrunk(State(self.seen, arrays, self.recipe.settings()), self.share)


def shrunk(state: State, share: float) -> State:
    """The state whose scores are this `share` of its own, and for the rest log popularity."""
    if share == 1:
        return state
    popularity = np.log(state.seen.popularity + 0.5)
    prior = (1 - share) * (popularity - popularity[state.seen.popularity > 0].mean())
    scaled = {
        name: state.arrays[name] * np.float32(share)
        for name in ("user_factors", "user_bias", "item_bias")
    }
    scaled["item_bias"] += prior
    return replace(state, arrays=state.arrays | scaled)


def _taken(table: np.ndarray, rows: np.ndarray) -> np.ndarray:
    aligned = kernels.aligned_zeros((len(rows), *table.shape[1:]))
    return table.take(rows, axis=0, out=aligned, mode="clip")


def _lightened(examples: Pairs) -> Pairs:
    """Repeat a heavy example at a share of its weight, since one huge step would overshoot."""
    if examples.values is None or np.abs(examples.values).max() <= _HEAVIEST_STEP:
        return examples
    copies = np.ceil(np.abs(examples.values) / _HEAVIEST_STEP).astype(np.int64).clip(1)
    starts = np.concatenate([[0], np.cumsum(copies)])[examples.starts]
    shares = (examples.values / copies).astype(np.float32)
    return Pairs(
        starts, np.repeat(examples.items, copies), np.repeat(shares, copies), examples.width
    )
