"""Score all items for some users, one cache-sized tile of items at a time.

A tile holds one item in each column, so every loop below runs along memory. BLAS does the matrix
products; each bias, activation and the output layer is fused into the pass that follows one.
"""

import numpy as np

from fastlrann.runtime.jit import jit

RELU, ELU, TANH, SIGMOID = range(4)
CODES = {"relu": RELU, "elu": ELU, "tanh": TANH, "sigmoid": SIGMOID}
_FAST = {"contract", "nnan", "ninf", "nsz"}  # a model's own check rules out overflow


@jit(fastmath=_FAST, forceinline=True)
def _exp(x: np.float32) -> np.float32:
    """2**n times a Taylor series on the remainder, in a form that vectorises."""
    x = min(max(x, np.float32(-80)), np.float32(80))
    rounder = np.float32(12582912 + 127)  # adding it leaves n + 127 in the low bits
    shifted = x * np.float32(1.4426950408889634) + rounder
    rest = x - (shifted - rounder) * np.float32(0.6931471805599453)
    series = rest * np.float32(1 / 720) + np.float32(1 / 120)
    series = (series * rest + np.float32(1 / 24)) * rest + np.float32(1 / 6)
    series = ((series * rest + np.float32(0.5)) * rest + np.float32(1)) * rest + np.float32(1)
    return series * np.int32(np.float32(shifted).view(np.int32) << 23).view(np.float32)


@jit(fastmath=_FAST, forceinline=True)
def _activate(z: np.float32, kind: int) -> np.float32:
    one = np.float32(1)
    if kind == RELU:
        return max(z, np.float32(0))
    if kind == ELU:
        return z if z > 0 else _exp(z) - one
    if kind == TANH:
        return one - np.float32(2) / (one + _exp(z + z))
    return one / (one + _exp(-z))


@jit(fastmath=_FAST, forceinline=True)
def _finish_as(
    z: np.ndarray, bias: np.ndarray, kind: int, target: np.ndarray, output: np.ndarray, last: bool
) -> None:
    for unit in range(z.shape[0]):
        shift = bias[unit]
        if last:
            weight = output[unit]
            for item in range(z.shape[1]):
                target[0, item] += weight * _activate(z[unit, item] + shift, kind)
        else:
            for item in range(z.shape[1]):
                target[unit, item] = _activate(z[unit, item] + shift, kind)


@jit(fastmath=_FAST)
def _finish(
    z: np.ndarray, bias: np.ndarray, kind: int, target: np.ndarray, output: np.ndarray, last: bool
) -> None:
    """Write f(z + bias) to `target`; in the `last` layer, add up its product with `output`."""
    if kind == RELU:  # a constant in each branch gives each its own vectorised loop
        _finish_as(z, bias, RELU, target, output, last)
    elif kind == ELU:
        _finish_as(z, bias, ELU, target, output, last)
    elif kind == TANH:
        _finish_as(z, bias, TANH, target, output, last)
    else:
        _finish_as(z, bias, SIGMOID, target, output, last)


@jit()
def score_tiles(
    tiles: np.ndarray,
    first_weights: np.ndarray,
    first_bias: np.ndarray,
    later: np.ndarray,
    widths: np.ndarray,
    kind: int,
    z: np.ndarray,
    h: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Add each tile's scores to `scores[user, tile, 0]`.

    `first_bias[user]` is that user's bias in the first layer. With `first_weights`, each user also
    has their own weights there; without, the tiles are already the items' share of that layer.
    `later` holds each further hidden layer's W and b, then the output weights. `z` and `h` are
    scratch.
    """
    depth = len(widths)
    output = later[len(later) - widths[-1] :]
    for tile in range(len(tiles)):
        for user in range(len(first_bias)):
            sums, bias, start = tiles[tile], first_bias[user], 0
            if len(first_weights):
                sums = z[: widths[0]]
                np.dot(first_weights[user], tiles[tile], sums)
            for layer in range(1, depth):
                inputs, outputs = widths[layer - 1], widths[layer]
                _finish(sums, bias, kind, h, output, False)
                end = start + inputs * outputs
                sums, bias = z[:outputs], later[end : end + outputs]
                np.dot(later[start:end].reshape(inputs, outputs).T, h[:inputs], sums)
                start = end + outputs
            _finish(sums, bias, kind, scores[user, tile], output, True)
