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
from fastlrann.training.recipe import Recipe
from fastlrann.training.sampling import epoch_key, make_sampler, make_schedule
from fastlrann.training.start import Table

_ONLY_ROW = np.zeros(1, np.int32)


def score_bound(net: Architecture, flat: np.ndarray, users: np.ndarray, items: np.ndarray) -> tuple[float, float]:
    """Upper bounds on the size of any score, and of any number on the way to one."""
    user, item = magnitude(users), magnitude(items)
    reach = np.repeat([user, item], net.p) if net.inputs == "concat" else np.full(net.p, user * item)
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
        free: tuple[np.ndarray | bool, np.ndarray | bool, bool],
    ) -> None:
        """`free` says which users may move, which items, and whether the layers may."""
        self.seen, self.recipe, self.net, self.settings = seen, recipe, net, settings
        self.users, self.items = tables
        self.flat, self.flat_gradient = flat, np.zeros((1, len(flat)), flat.dtype)
        self.layers, self.gradients = net.layers(flat), net.layers(self.flat_gradient[0])
        self.schedule = make_schedule(examples, np.flatnonzero(self.items.active), 1, Crew(1))
        self.sampler = make_sampler(self.schedule, recipe)
        self.free = free
        decay = recipe.l2 if recipe.paper else 0.0
        self.adams = [
            kernels.Adam(rows, None, recipe.lr, decay) if np.any(movable) else None
            for rows, movable in zip((self.users.rows, self.items.rows, flat[None]), free, strict=True)
        ]

    def epoch(self, number: int) -> float:
        adams = [adam for adam in self.adams if adam]
        for adam in adams:
            adam.lr = self.recipe.rate(number)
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

    def step(self, users: np.ndarray, items: np.ndarray, others: np.ndarray, values: np.ndarray) -> float:
        """One Adam step on a batch. Returns its summed loss."""
        recipe = self.recipe
        if recipe.pairwise:
            others = self._hardest(users, others) if recipe.negatives > 1 else others
            users, items = np.concatenate([users, users]), np.concatenate([items, others])
        embedded = self._embed(users, items)
        scores, hidden = forward(self.net, self.layers, *embedded)
        loss, d_scores = loss_and_slopes(recipe.loss, scores, values)
        slopes = backward(self.net, self.layers, *embedded, hidden, d_scores, self.gradients)

        for side, rows in enumerate((users, items)):
            if adam := self.adams[side]:
                gradient, free = slopes[side], self.free[side]
                if recipe.l2 and not recipe.paper:
                    gradient += recipe.l2 / len(values) * embedded[side]
                if isinstance(free, np.ndarray):
                    gradient *= free[rows, None]
                adam.step(rows, gradient)
        if adam := self.adams[2]:
            adam.step(_ONLY_ROW, self.flat_gradient)
            adam.settle()
        return loss

    def _embed(self, users: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        for adam, rows in zip(self.adams, (users, items), strict=False):
            if adam:
                adam.refresh(rows)
        return self.users.rows.take(users, axis=0), self.items.rows.take(items, axis=0)

    def _hardest(self, users: np.ndarray, others: np.ndarray) -> np.ndarray:
        count = self.recipe.negatives
        drawn = np.column_stack([others, self.sampler.candidates(users, count - 1)])
        drawn = np.where(drawn < 0, others[:, None], drawn)
        scores, _ = forward(self.net, self.layers, *self._embed(np.repeat(users, count), drawn.ravel()))
        return drawn[np.arange(len(users)), scores.reshape(-1, count).argmax(axis=1)]

    def parts(self, last: bool) -> Parts:
        arrays = {
            "user_factors": self.users.rows.copy(),
            "item_factors": self.items.rows.copy(),
            "user_bias": np.zeros_like(self.users.bias),
            "item_bias": np.zeros_like(self.items.bias),
            "network": self.flat.copy(),
        }
        if (unknown := self.items.unknown).any():  # below any other item's score
            reach, _ = score_bound(self.net, self.flat, self.users.rows, self.items.rows)
            arrays["item_bias"][unknown] = -min(2 * reach + 1, 1e15)
        return Parts(self.seen, arrays, self.settings, [])
