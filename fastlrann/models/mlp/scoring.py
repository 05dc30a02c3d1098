"""Score a network fast, by doing once what the first layer would repeat for every pair."""

import numpy as np

from fastlrann.models.mlp.architecture import Architecture, Layer
from fastlrann.models.mlp.passes import forward
from fastlrann.ranking.scorers import DotScorer, RowScorer, Scorer, as_float32
from fastlrann.runtime.dispatch import kernels
from fastlrann.runtime.threads import slices

_TILE = 128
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
        from fastlrann.models.mlp import fused

        self._fused, self._net, self.items = fused, net, len(items)
        self._layers = [(as_float32(weights), as_float32(bias)) for weights, bias in layers]
        self._users, self._items, self._item_bias = map(as_float32, (users, items, item_bias))
        self._widths = np.array(net.widths, np.int64)
        later = [part.ravel() for layer in self._layers[1:] for part in layer]
        self._later = np.concatenate(later[:-1])
        self._offsets = self._item_bias + later[-1]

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
        net, (weights, bias), factors = self._net, self._layers[0], self._users[users]
        if net.inputs == "concat":
            own_weights = np.empty((0, 0, 0), np.float32)
            own_bias = np.einsum("uk,kw->uw", factors, weights[: net.p]) + bias
        else:
            own_weights = np.ascontiguousarray(weights.T * factors[:, None, :])
            own_bias = np.tile(bias, (len(users), 1))
        z, h = kernels.aligned_zeros((2, max(net.widths), _TILE))
        scores = np.empty((len(users), self.items), np.float32)
        step = _TILE * max(1, _FLOATS_AT_ONCE // (_TILE * max(net.p, net.widths[0])))
        for part in slices(self.items, step):
            tiles = self._tiles(part)
            sums = kernels.aligned_zeros((len(users), len(tiles), 1, _TILE))
            kind = self._fused.CODES[net.activation]
            self._fused.score_tiles(
                tiles, own_weights, own_bias, self._later, self._widths, kind, z, h, sums
            )
            found = sums.reshape(len(users), -1)[:, : part.stop - part.start]
            np.add(found, self._offsets[part], out=scores[:, part])
        return scores

    def _tiles(self, part: slice) -> np.ndarray:
        """These items in tiles of columns, made as needed so that memory stays bounded."""
        net, items = self._net, self._items[part]
        padded = np.pad(items, ((0, -len(items) % _TILE), (0, 0)))
        columns = padded.reshape(-1, _TILE, net.p).transpose(0, 2, 1)
        height = net.widths[0] if net.inputs == "concat" else net.p
        tiles = kernels.aligned_zeros((len(columns), height, _TILE))
        if net.inputs == "concat":
            return np.matmul(self._layers[0][0][net.p :].T, columns, out=tiles)
        tiles[:] = columns
        return tiles
