"""Train a network with the sampler and the Adam that matrix factorization uses."""

from typing import Any

import numpy as np

from fastlrann._dispatch import kernels
from fastlrann._threads import Crew, serial_blas, slices
from fastlrann.data.pairs import Pairs
from fastlrann.data.seen import Seen
from fastlrann.mlp.passes import Architecture, backward, forward, loss_and_slopes
from fastlrann.model import magnitude
from fastlrann.storage import Parts
from fastlrann.training.recipe import TEMPERATURE, Recipe
from fastlrann.training.sampling import epoch_key, make_sampler, make_schedule
from fastlrann.training.start import Table

# The layers' share of the learning rate in the default recipe. Fast layers grow until they cancel
# the embeddings' L2; a concatenation's cannot be slow, as they must learn the product itself.
_LAYER_RATE = {"hadamard": 0.005, "concat": 0.3}
_ONLY_ROW = np.zeros(1, np.int32)


def score_bound(
    net: Architecture, flat: np.ndarray, users: np.ndarray, items: np.ndarray
) -> tuple[float, float]:
    """Upper bounds on the size of any score, and of any number on the way to one."""
    user, item = magnitude(users), magnitude(items)
    reach = (
        np.repeat([user, item], net.p) if net.inputs == "concat" else np.full(net.p, user * item)
    )
    peak = 0.0
    with np.errstate(all="ignore"):
        for depth, (weights, bias) in enumerate(net.layers(flat)):
            if depth and net.activation in ("tanh", "sigmoid"):
                reach = np.minimum(reach, 1)
            reach = np.einsum("k,kw->w", reach, np.abs(weights)) + np.abs(bias)
            peak = np.maximum(peak, reach.max())
    return float(reach[0]), float(peak)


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
        settings: dict[str, Any],
        free: tuple[np.ndarray | bool, ...],
    ) -> None:
        """`free` says what may move: which users, items and item biases, and whether the layers."""
        self.seen, self.recipe, self.net, self.settings = seen, recipe, net, settings
        self.users, self.items = tables
        self.flat, self.flat_gradient = flat, np.zeros((1, len(flat)), flat.dtype)
        self.layers, self.gradients = net.layers(flat), net.layers(self.flat_gradient[0])
        self.schedule = make_schedule(examples, np.flatnonzero(self.items.active), 1, Crew(1))
        self.sampler = make_sampler(self.schedule, recipe)
        self.free = free
        self.noise = np.random.default_rng([recipe.seed, 3])
        decay = recipe.l2 if recipe.paper else 0.0
        if recipe.paper:
            self.items.bias[:] = 0  # the study's networks have none
        arrays = self.users.rows, self.items.rows, self.items.bias[:, None], flat[None]
        self.adams = [
            kernels.Adam(rows, None, recipe.lr, decay) if np.any(movable) else None
            for rows, movable in zip(arrays, free, strict=True)
        ]

    def epoch(self, number: int) -> float:
        adams = [adam for adam in self.adams if adam]
        for adam in adams:
            adam.lr = self.recipe.rate(number)
        if self.adams[3] and not self.recipe.paper:
            self.adams[3].lr *= _LAYER_RATE[self.net.inputs]
        sampler, loss, weight = self.sampler, 0.0, 0.0
        users, items, others = map(np.asarray, (sampler.users, sampler.items, sampler.others))
        self.schedule.begin(epoch_key(self.recipe, number), False)
        with serial_blas(), np.errstate(all="ignore"):  # the epoch loop reports a divergence
            while sampler.next_run():
                values = np.asarray(sampler.values[: sampler.size], self.flat.dtype)
                weight += float(np.abs(values).sum())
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
            others = self._hardest(users, others) if recipe.negatives > 1 else others
            users, items = np.concatenate([users, users]), np.concatenate([items, others])
        embedded, scores, hidden = self._forward(users, items)
        loss, d_scores = loss_and_slopes(recipe.loss, scores, values)
        slopes = backward(
            self.net, self.layers, embedded[0], embedded[1], hidden, d_scores, self.gradients
        )

        for side, rows in enumerate((users, items, items)):
            if adam := self.adams[side]:
                gradient, free = (*slopes, d_scores[:, None])[side], self.free[side]
                if recipe.l2 and not recipe.paper:
                    gradient += recipe.l2 / len(values) * embedded[side]
                if isinstance(free, np.ndarray):
                    gradient *= free[rows, None]
                adam.step(rows, gradient)
        if adam := self.adams[3]:
            adam.step(_ONLY_ROW, self.flat_gradient)
            adam.settle()
        return loss

    def _forward(
        self, users: np.ndarray, items: np.ndarray
    ) -> tuple[list[np.ndarray], np.ndarray, list[np.ndarray]]:
        """The pairs' embeddings and item biases, their scores, and each layer's input."""
        for adam, rows in zip(self.adams, (users, items, items), strict=False):
            if adam:
                adam.refresh(rows)
        embedded = [self.users.rows.take(users, axis=0), self.items.rows.take(items, axis=0)]
        scores, hidden = forward(self.net, self.layers, embedded[0], embedded[1])
        bias = self.items.bias.take(items)
        return [*embedded, bias[:, None]], scores + bias, hidden

    def _hardest(self, users: np.ndarray, others: np.ndarray) -> np.ndarray:
        count = self.recipe.negatives
        drawn = np.column_stack([others, self.sampler.candidates(users, count - 1)])
        drawn = np.where(drawn < 0, others[:, None], drawn)
        _, scores, _ = self._forward(np.repeat(users, count), drawn.ravel())
        scores += self.noise.gumbel(0, TEMPERATURE, len(scores))  # a draw from their softmax
        return drawn[np.arange(len(users)), scores.reshape(-1, count).argmax(axis=1)]

    def parts(self, last: bool) -> Parts:
        arrays = {
            "user_factors": self.users.rows.copy(),
            "item_factors": self.items.rows.copy(),
            "user_bias": np.zeros_like(self.users.bias),
            "item_bias": self.items.bias.copy(),
            "network": self.flat.copy(),
        }
        if (unknown := self.items.unknown).any():  # below any other item's score
            reach, _ = score_bound(self.net, self.flat, self.users.rows, self.items.rows)
            arrays["item_bias"][unknown] = self.items.bias[~unknown].min() - min(
                2 * reach + 1, 1e15
            )
        return Parts(self.seen, arrays, self.settings, [])
