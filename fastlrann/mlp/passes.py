"""The network's forward and backward passes, written to be read against the maths.

With h_0 the input, hidden layer l computes h_l = f(h_{l-1} W_l + b_l), and the score is
h_L W_out + b_out. Given d = dloss/dz at a layer's output z = h W + b:

    dloss/dW = h^T d        dloss/db = the sum of d over the batch        dloss/dh = d W^T
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import expit

INPUTS = ("concat", "hadamard")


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

Layer = tuple[np.ndarray, np.ndarray]  # W, of inputs x outputs, and b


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


def forward(
    net: Architecture, layers: list[Layer], users: np.ndarray, items: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The scores of pairs of embeddings, and each layer's input."""
    hidden = [np.concatenate([users, items], axis=1) if net.inputs == "concat" else users * items]
    for weights, bias in layers[:-1]:
        z = hidden[-1] @ weights
        z += bias
        hidden.append(ACTIVATIONS[net.activation].value(z))
    weights, bias = layers[-1]
    return hidden[-1] @ weights[:, 0] + bias, hidden


def backward(
    net: Architecture,
    layers: list[Layer],
    users: np.ndarray,
    items: np.ndarray,
    hidden: list[np.ndarray],
    d_scores: np.ndarray,
    gradients: list[Layer],
) -> tuple[np.ndarray, np.ndarray]:
    """Write each layer's gradient into `gradients`, and return those of the two embeddings."""
    d = d_scores[:, None]
    ones = np.ones_like(d_scores)
    for depth in reversed(range(len(layers))):
        d_weights, d_bias = gradients[depth]
        np.dot(hidden[depth].T, d, out=d_weights)
        np.dot(ones, d, out=d_bias)
        d = np.dot(d, layers[depth][0].T)
        if depth:
            d *= ACTIVATIONS[net.activation].slope(hidden[depth])
    if net.inputs == "concat":
        return d[:, : net.p].copy(), d[:, net.p :].copy()
    return d * items, d * users


def loss_and_slopes(loss: str, scores: np.ndarray, values: np.ndarray) -> tuple[float, np.ndarray]:
    """The batch's summed loss, and the derivative of its mean by each score.

    `values` are weights, signed by label. For BPR, the scores are the positives' and then the
    negatives'.
    """
    size = len(values)
    margin = scores * np.sign(values) if loss == "bce" else scores[:size] - scores[size:]
    wrong = expit(-margin)
    if loss == "sigmoid":
        losses, slopes = wrong, wrong * (1 - wrong)
    else:
        losses, slopes = np.logaddexp(0, -margin), wrong
    slopes = slopes * values / -size
    return float(losses @ np.abs(values)), slopes if loss == "bce" else np.concatenate(
        [slopes, -slopes]
    )
