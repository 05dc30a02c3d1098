"""The sequence factors' weights, and the state that they make of a trail.

A trail is summed four times over, as its items' rows decayed at four rates. The state is the sum of
those under a gate for each factor, plus a network of one hidden layer over them all, scaled to
length 1. An item's score is the cosine of its row and the state, over a temperature, plus its bias.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from fastlrann.data.batches import Change
from fastlrann.data.trails import REMEMBERED, Trails
from fastlrann.models.arrays import check_array
from fastlrann.models.factors import shares_of, with_zero_rows
from fastlrann.runtime.checks import positive, whole
from fastlrann.runtime.dispatch import kernels
from fastlrann.runtime.limits import MAX_P

DECAYS = 0.0, 0.5, 0.8, 0.97
type Product = Callable[[np.ndarray, np.ndarray], np.ndarray]  # rows @ matrix.T


@cache
def decay_tables(decays: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The decays, and for each place in a trail what gives the weights of each sum length 1."""
    squares = np.array(decays) ** (2 * np.arange(REMEMBERED + 1)[:, None])
    return np.array(decays, np.float32), (squares.cumsum(axis=0) ** -0.5).astype(np.float32)


def forward(
    network: Sequence[np.ndarray], sums: np.ndarray, product: Product
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The states, what scaled each to length 1, and the hidden layer."""
    gates, inner, inner_bias, outer = network
    hidden = product(sums, inner)
    hidden += inner_bias
    np.maximum(hidden, 0, out=hidden)
    kernels.add_gated(states := product(hidden, outer), sums, gates)
    return states, kernels.normalise_rows(states), hidden


@dataclass(frozen=True, eq=False)
class SequenceFactors:
    """An item's row has length 1, or is zero if nothing is known of the item."""

    items: np.ndarray
    bias: np.ndarray
    gates: np.ndarray
    inner: np.ndarray
    inner_bias: np.ndarray
    outer: np.ndarray
    temperature: float
    decays: tuple[float, ...] = DECAYS

    def check(self, items: int) -> None:
        p, units = whole("p", self.items.shape[-1], 1, MAX_P), whole("units", self.inner_bias.size)
        width = p * whole("decays", len(self.decays))
        shapes = {"items": (items, p), "bias": (items,), "gates": (width,)}
        shapes |= {"inner": (units, width), "inner_bias": (units,), "outer": (p, units)}
        for name, shape in shapes.items():
            check_array(name, getattr(self, name), shape)
        if positive("temperature", self.temperature) < 1e-6 or not all(
            0 <= d <= 1 for d in self.decays
        ):
            raise ValueError("its temperature or its decays are out of range")

    def states(self, trails: Trails) -> np.ndarray:
        """A row for each trail, whose product with an item's is the score without the bias."""
        trails = trails.latest()
        (last := np.zeros(len(trails) + 1, np.uint8))[trails.starts] = 1
        filled = trails.starts[1:] > trails.starts[:-1]
        sums = np.empty((np.count_nonzero(filled), len(self.gates)), np.float32)
        rows = self.items.take(trails.items, axis=0)
        kernels.decayed_sums(rows, trails.starts, last[1:], *decay_tables(self.decays), sums)
        network = self.gates, self.inner, self.inner_bias, self.outer
        found = forward(network, sums, kernels.transform_rows)[0] / self.temperature
        if len(found) == len(filled):
            return found
        (states := np.zeros((len(filled), rows.shape[1]), np.float32))[filled] = found
        return states

    def shares(self, trail: Trails, history: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Split a user's product with a row among their `history`, by what is lost without each."""
        latest, shares = np.unique(trail.items), np.zeros(len(history))
        if len(latest):
            copies = trail.take(np.zeros(len(latest), int))
            without = self.states(copies.where(copies.items != latest[copies.owners()])) @ target
            total = float(self.states(trail)[0] @ target)
            shares[np.searchsorted(history, latest)] = shares_of(total, total - without)
        return shares

    def with_new_items(self, change: Change) -> Self:
        """A new item gets the mean of the rows that stand beside it in the trails."""
        count, seen = len(change.items), change.after
        items, bias = with_zero_rows(self.items, count), with_zero_rows(self.bias, count)
        if len(new := np.flatnonzero(change.items)):
            items[new], bias[new] = 0, np.median(self.bias[self.items.any(axis=1)])
            users = np.unique(seen.positives.users()[change.items[seen.positives.items]])
            steps = np.flatnonzero((trails := seen.latest_positives(users)).steps_left())
            sides, rows = (trails.items[steps], trails.items[steps + 1]), items[new]
            for own, other in (sides, sides[::-1]):
                wanted = change.items[own]
                np.add.at(rows, np.searchsorted(new, own[wanted]), items[other[wanted]])
            kernels.normalise_rows(rows)
            items[new] = rows
        return replace(self, items=items, bias=bias)
