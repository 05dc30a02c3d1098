"""Score a network fast, by doing once what the first layer would repeat for every pair."""

import numpy as np

from fastlrann.models.factors import with_zero_rows
from fastlrann.models.mlp.architecture import Architecture, Layer
from fastlrann.models.mlp.passes import forward
from fastlrann.ranking.scorers import DotScorer, RowScorer, Scorer, as_float32
from fastlrann.runtime.dispatch import kernels
from fastlrann.runtime.threads import slices

_FLOATS_AT_ONCE = 2**18


def network_scorer(
    net: Architecture,
    layers: list[Layer],
    users: np.ndarray,
    items: np.ndarray,
    item_bias: np.ndarray,
) -> Scorer:
    if net.widths:
        return _DeepScorer(net, layers, users, items, item_bias)
    # With no hidden layer, the network is a factorization.
    weights, bias = layers[0][0][:, 0], layers[0][1]
    if net.inputs == "hadamard":
        return DotScorer.of(users * weights, np.repeat(bias, len(users)), items, item_bias)
    user_share = np.einsum("uk,k->u", users, weights[: net.p]) + bias
    item_share = np.einsum("ik,k->i", items, weights[net.p :]) + item_bias
    return DotScorer.of(
        np.zeros((len(users), 1)), user_share, np.zeros((len(items), 1)), item_share
    )


class _DeepScorer(RowScorer):
    """For a concatenation, [u, i] W = u W_top + i W_bottom. For a product, (u * i) W = i (u W)."""

    def __init__(
        self,
        net: Architecture,
        layers: list[Layer],
        users: np.ndarray,
        items: np.ndarray,
        item_bias: np.ndarray,
    ) -> None:
        self._net, self.items = net, len(items)
        self._layers = [(as_float32(weights), as_float32(bias)) for weights, bias in layers]
        self._users, self._items, self._item_bias = map(as_float32, (users, items, item_bias))
        first, *later = _padded(self._layers)
        packed = [_packed(*layer) for layer in later[:-1]]
        self._first, self._offsets = first, self._item_bias + later[-1][1]
        self._kernel = kernels.Layers(
            np.concatenate([*packed, later[-1][0][:, 0]]),
            np.array([len(weights) for weights, _ in later], np.int64),
            kernels.ACTIVATION_CODES[net.activation],
            net.inputs == "hadamard",
        )

    def pairs(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        scores = self._item_bias[items]
        for part in slices(len(users), max(1, _FLOATS_AT_ONCE // max(self._net.widths))):
            pair = self._users[users[part]], self._items[items[part]]
            scores[part] += forward(self._net, self._layers, *pair)[0]
        return scores

    def restricted(self, subset: np.ndarray) -> Scorer:
        items, bias = self._items[subset], self._item_bias[subset]
        return _DeepScorer(self._net, self._layers, self._users, items, bias)

    def batch_size(self) -> int:
        work = self.items * self._net.size
        return max(1, min(super().batch_size(), 2**33 // work, 2**22 // self._layers[0][0].size))

    def rows(self, users: np.ndarray) -> np.ndarray:
        net, (weights, bias), factors = self._net, self._first, self._users[users]
        if net.inputs == "concat":
            firsts = np.einsum("uk,kw->uw", factors, weights[: net.p]) + bias
        else:
            firsts = _packed(weights * factors[:, :, None], bias)
        columns = kernels.NETWORK_COLUMNS
        scores = np.empty((len(users), self.items + -self.items % columns), np.float32)
        step = columns * max(1, _FLOATS_AT_ONCE // (columns * max(net.p, net.widths[0])))
        for part in slices(self.items, step):
            self._kernel.score(self._strips(part), firsts, scores, part.start)
        return scores[:, : self.items] + self._offsets

    def _strips(self, part: slice) -> np.ndarray:
        """These items in strips of columns, made as needed so that memory stays bounded."""
        net, items, width = self._net, self._items[part], kernels.NETWORK_COLUMNS
        padded = with_zero_rows(items, len(items) + -len(items) % width)
        columns = padded.reshape(-1, width, net.p).transpose(0, 2, 1)
        if net.inputs == "concat":
            weights = self._first[0][net.p :].T
            strips = kernels.aligned_zeros((len(columns), len(weights), width))
            return np.matmul(weights, columns, out=strips)
        strips = kernels.aligned_zeros(columns.shape)
        strips[:] = columns
        return strips


def _padded(layers: list[Layer]) -> list[Layer]:
    """The layers with idle units added, until the kernel's groups of units fill each one."""
    added = [-len(bias) % kernels.NETWORK_UNITS for _, bias in layers[:-1]]
    return [
        (np.pad(weights, ((0, inputs), (0, outputs))), np.pad(bias, (0, outputs)))
        for (weights, bias), inputs, outputs in zip(layers, [0, *added], [*added, 0], strict=True)
    ]


def _packed(weights: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """The biases, and then the weights of each group of units. Any leading axis stays."""
    *stack, inputs, outputs = weights.shape
    groups = weights.reshape(*stack, inputs, -1, kernels.NETWORK_UNITS).swapaxes(-2, -3)
    return np.hstack([np.broadcast_to(bias, (*stack, outputs)), groups.reshape(*stack, -1)])
