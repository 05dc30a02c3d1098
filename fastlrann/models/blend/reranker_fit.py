"""Teach the reranking network on held-out next events."""

import numpy as np

from fastlrann.models.blend.reranking import Reranker
from fastlrann.models.mlp.architecture import Architecture, Layer
from fastlrann.models.mlp.passes import backward, forward
from fastlrann.runtime.threads import Crew, slices
from fastlrann.training.parameters import Parameters, rising_and_falling

FEWEST_LISTS = 500  # that hold their target; fewer could only teach noise
_UNITS, _LR, _EPOCHS = 32, 0.01, 6
_PIECE, _PIECES = 32, 2  # lists; a batch is cut alike on any number of threads
_HELD_BACK = 8  # one list in so many judges the network


def learnt_reranker(
    inputs: np.ndarray, scores: np.ndarray, targets: np.ndarray, seed: int, crew: Crew
) -> Reranker | None:
    """The network, unless it does not help. Each list has inputs, scores and its target's place."""
    if len(targets) < FEWEST_LISTS:
        return None
    rng, width = np.random.default_rng([seed, 13]), inputs.shape[-1]
    sample = inputs[:: 1 + len(inputs) // 1000].reshape(-1, width)
    means, scales = sample.mean(axis=0), 1 / (sample.std(axis=0) + np.float32(0.05))
    inputs -= means
    inputs *= scales
    shape = Architecture(0, "concat", (_UNITS,), "relu")  # all inputs count as the item's
    first = rng.standard_normal((width, _UNITS)) * width**-0.5
    weights = Parameters([first, np.zeros(_UNITS), np.zeros((_UNITS, 1)), np.zeros(1)])

    def layers(arrays: list[np.ndarray]) -> list[Layer]:
        return [(arrays[0], arrays[1]), (arrays[2], arrays[3])]

    def shares(lists: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        rows = inputs[lists].reshape(-1, width)
        moves, hidden = forward(shape, layers(weights.arrays), rows[:, :0], rows)
        found = scores[lists] + moves.reshape(len(lists), -1)
        found = np.exp((found - found.max(axis=1, keepdims=True)).clip(-30))
        return found / found.sum(axis=1, keepdims=True), hidden

    def gradient(lists: np.ndarray) -> np.ndarray:
        (slopes, hidden), flat = shares(lists), np.empty_like(weights.flat)
        slopes[np.arange(len(lists)), targets[lists]] -= 1
        rows, out = hidden[0], layers(weights.views(flat))
        backward(shape, layers(weights.arrays), rows, rows, hidden, slopes.ravel(), out)
        return flat

    def loss(lists: np.ndarray) -> float:
        return -float(np.log(shares(lists)[0][np.arange(len(lists)), targets[lists]]).mean())

    judged, taught = np.split(rng.permutation(len(targets)), [len(targets) // _HELD_BACK])
    order = np.concatenate([rng.permutation(taught) for _ in range(_EPOCHS)])
    before, batches = loss(judged), slices(len(order), _PIECE * _PIECES)
    for step, batch in enumerate(batches):
        pieces = [order[batch][piece] for piece in slices(batch.stop - batch.start, _PIECE)]
        total = np.sum(crew.map(gradient, pieces), axis=0)
        weights.step(total, _LR * rising_and_falling(step, len(batches)))
    if not loss(judged) < before:
        return None
    inner, inner_bias, outer, _ = weights.arrays
    inner = np.ascontiguousarray(inner.T * scales)
    return Reranker(inner, inner_bias - inner @ means, outer.T.copy(), scores.shape[1])
