"""The shape of a network: its inputs, layers and activation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral
from typing import NamedTuple

import numpy as np

from fastlrann.models.arrays import magnitude
from fastlrann.runtime.checks import one_of, whole
from fastlrann.runtime.limits import MAX_P

INPUTS = ("concat", "hadamard")
MAX_LAYERS = 16


class Activation(NamedTuple):
    value: Callable[[np.ndarray], np.ndarray]  # f(z)
    slope: Callable[[np.ndarray], np.ndarray]  # f'(z), as a function of h = f(z)


ACTIVATIONS = {
    "relu": Activation(lambda z: np.maximum(z, 0), lambda h: h > 0),
    "elu": Activation(
        lambda z: np.maximum(z, np.exp(np.minimum(z, 0)) - 1), lambda h: np.minimum(h, 0) + 1
    ),
    "tanh": Activation(np.tanh, lambda h: 1 - h * h),
    # Through tanh, which NumPy vectorises and which cannot overflow.
    "sigmoid": Activation(lambda z: 0.5 * np.tanh(0.5 * z) + 0.5, lambda h: h * (1 - h)),
}

type Layer = tuple[np.ndarray, np.ndarray]  # W, of inputs x outputs, and b


@dataclass(frozen=True)
class Architecture:
    p: int
    inputs: str
    widths: tuple[int, ...]
    activation: str

    @property
    def shapes(self) -> list[tuple[int, int]]:
        first = 2 * self.p if self.inputs == "concat" else self.p
        return list(pairwise([first, *self.widths, 1]))

    @property
    def size(self) -> int:
        return sum((inputs + 1) * outputs for inputs, outputs in self.shapes)

    def layers(self, flat: np.ndarray) -> list[Layer]:
        """Views of one flat vector, so that Adam moves all layers in a single sweep."""
        layers, start = [], 0
        for inputs, outputs in self.shapes:
            block = flat[start : start + (inputs + 1) * outputs].reshape(inputs + 1, outputs)
            layers.append((block[:-1], block[-1]))
            start += block.size
        return layers


def architecture(p: int, inputs: str, layers: int | Sequence[int], activation: str) -> Architecture:
    """`layers` is a count of hidden layers as wide as the input, or a list of widths."""
    one_of("inputs", inputs, INPUTS)
    if isinstance(layers, Integral):
        layers = [2 * p if inputs == "concat" else p] * whole("layers", layers, 0, MAX_LAYERS)
    elif not isinstance(layers, list | tuple | np.ndarray) or len(layers) > MAX_LAYERS:
        raise TypeError(
            f"layers must be a count or a list of up to {MAX_LAYERS} widths, not {layers!r}"
        )
    widths = tuple(whole("each width in layers", width, 1, 2 * MAX_P) for width in layers)
    return Architecture(p, inputs, widths, one_of("activation", activation, ACTIVATIONS))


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
