"""Train a network with the sampler and the Adam that matrix factorization uses."""

from typing import NamedTuple

import numpy as np

from fastlrann.data.pairs import Pairs
from fastlrann.data.seen import Seen
from fastlrann.models.mlp.architecture import Architecture, score_bound
from fastlrann.models.mlp.passes import backward, forward, loss_and_slopes
from fastlrann.runtime.blas import serial_blas
from fastlrann.runtime.dispatch import kernels
from fastlrann.runtime.threads import Crew, slices
from fastlrann.training.recipe import TEMPERATURE, Recipe
from fastlrann.training.sampling import epoch_key, make_sampler, make_schedule
from fastlrann.training.settings import State, StoredSettings
from fastlrann.training.start import Table

# The layers' share of the learning rate in the default recipe. Fast layers grow until they cancel
# the embeddings' L2; a concatenation's cannot be slow, as they must learn the product itself.
_LAYER_RATE = {"hadamard": 0.005, "concat": 0.3}
_ONLY_ROW = np.zeros(1, np.int32)


class Free(NamedTuple):
    """What may move: all of it, none, or the marked rows."""

    users: np.ndarray | bool
    items: np.ndarray | bool
    item_bias: np.ndarray | bool
    layers: bool


class _Lookup:
    """A table that a batch reads rows of, with its Adam unless it is fixed."""

    def __init__(self, table: np.ndarray, free: np.ndarray | bool, recipe: Recipe) -> None:
        self.table, self.free = table, free
        self.adam = _adam(table, recipe) if np.any(free) else None

    def read(self, rows: np.ndarray) -> np.ndarray:
        if self.adam:
            self.adam.refresh(rows)
        return self.table.take(rows, axis=0)

    def step(self, rows: np.ndarray, gradient: np.ndarray, l2: float) -> None:
        if self.adam:
            if l2:
                gradient += l2 * self.table.take(rows, axis=0)
            if isinstance(self.free, np.ndarray):
                gradient *= self.free[rows, None]
            self.adam.step(rows, gradient)


def _adam(table: np.ndarray, recipe: Recipe) -> kernels.Adam:
    return kernels.Adam(table, None, recipe.lr, recipe.l2 if recipe.method.dense_adam else 0.0)


class NetworkTrainer:
    converged = False

    def __init__(
        self,
        seen: Seen,
        examples: Pairs,
        recipe: Recipe,
        net: Architecture,
        tables: tuple[Table, Table],
        flat: np.ndarray,
        settings: StoredSettings,
        free: Free,
    ) -> None:
        self.seen, self.recipe, self.net, self.settings = seen, recipe, net, settings
        self.users, self.items = tables
        self.flat, self.flat_gradient = flat, np.zeros((1, len(flat)), flat.dtype)
        self.layers, self.gradients = net.layers(flat), net.layers(self.flat_gradient[0])
        self.pool = np.flatnonzero(self.items.active).astype(np.int32)
        self.schedule = make_schedule(examples, self.pool, 1, Crew(1))
        self.sampler = make_sampler(self.schedule, recipe)
        self.noise = np.random.default_rng([recipe.seed, 3])
        if not recipe.method.network_item_bias:
            self.items.bias[:] = 0
        self.user_rows = _Lookup(self.users.rows, free.users, recipe)
        self.item_rows = _Lookup(self.items.rows, free.items, recipe)
        self.item_bias = _Lookup(self.items.bias[:, None], free.item_bias, recipe)
        self.layer_adam = _adam(flat[None], recipe) if free.layers else None

    def epoch(self, number: int) -> float:
        rate = self.recipe.rate(number)
        adams = [t.adam for t in (self.user_rows, self.item_rows, self.item_bias) if t.adam]
        for adam in adams:
            adam.lr = rate
        if self.layer_adam:
            share = 1 if self.recipe.method.dense_adam else _LAYER_RATE[self.net.inputs]
            self.layer_adam.lr = rate * share
        sampler, loss, weight = self.sampler, 0.0, 0.0
        users = np.asarray(sampler.users)
        self.schedule.begin(epoch_key(self.recipe, number), rate, shuffled=True, dealt=False)
        with serial_blas(), np.errstate(all="ignore"):  # the epoch loop reports a divergence
            while sampler.next_run():
                values = np.asarray(sampler.values[: sampler.size], self.flat.dtype)
                weight += float(np.abs(values).sum())
                items, others = self.pool.take(sampler.items), self.pool.take(sampler.others)
                for part in slices(sampler.size, self.recipe.batch_size):
                    loss += self.step(users[part], items[part], others[part], values[part])
        for adam in adams:
            adam.settle()
        return loss / weight if weight else 0.0

    def step(
        self, users: np.ndarray, items: np.ndarray, others: np.ndarray, values: np.ndarray
    ) -> float:
        """One Adam step on a batch. Returns its summed loss."""
        recipe = self.recipe
        if recipe.pairwise:
            others = self._hardest(users, others) if recipe.hard else others
            users, items = np.concatenate([users, users]), np.concatenate([items, others])
        x, y = self.user_rows.read(users), self.item_rows.read(items)
        scores, hidden = forward(self.net, self.layers, x, y)
        scores += self.item_bias.read(items)[:, 0]
        loss, d_scores = loss_and_slopes(recipe.loss, scores, values)
        d_x, d_y = backward(self.net, self.layers, x, y, hidden, d_scores, self.gradients)

        l2 = 0.0 if recipe.method.dense_adam else recipe.l2 / len(values)
        self.user_rows.step(users, d_x, l2)
        self.item_rows.step(items, d_y, l2)
        self.item_bias.step(items, d_scores[:, None], l2)
        if self.layer_adam:
            self.layer_adam.step(_ONLY_ROW, self.flat_gradient)
            self.layer_adam.settle()
        return loss

    def _hardest(self, users: np.ndarray, others: np.ndarray) -> np.ndarray:
        count = self.recipe.negatives
        slots = self.sampler.candidates(users, count - 1)
        drawn = np.column_stack([others, np.where(slots < 0, others[:, None], self.pool[slots])])
        x, y = self.user_rows.read(np.repeat(users, count)), self.item_rows.read(drawn.ravel())
        scores = forward(self.net, self.layers, x, y)[0] + self.item_bias.read(drawn.ravel())[:, 0]
        scores += self.noise.gumbel(0, TEMPERATURE, len(scores))  # a draw from their softmax
        return drawn[np.arange(len(users)), scores.reshape(-1, count).argmax(axis=1)]

    def state(self, last: bool) -> State:
        arrays = {
            "user_factors": self.users.rows.copy(),
            "item_factors": self.items.rows.copy(),
            "user_bias": np.zeros_like(self.users.bias),
            "item_bias": self.items.bias.copy(),
            "network": self.flat.copy(),
        }
        if (unknown := self.items.unknown).any():  # below any other item's score
            reach, _ = score_bound(self.net, self.flat, self.users.rows, self.items.rows)
            gap = min(2 * reach + 1, 1e15)
            arrays["item_bias"][unknown] = self.items.bias[~unknown].min() - gap
        return State(self.seen, arrays, self.settings, [])
