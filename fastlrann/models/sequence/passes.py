"""The loss of the sequence factors on some stretches of trails, and its gradients."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastlrann.models.sequence.factors import DECAYS, decay_tables, forward
from fastlrann.runtime.dispatch import kernels


class Stretches(NamedTuple):
    """Runs of items. Where one is `asking`, the item after it is to be found."""

    starts: np.ndarray
    items: np.ndarray
    asking: np.ndarray


class Negatives(NamedTuple):
    """The items that a batch shares: their rows over the temperature, and what is added to them."""

    items: np.ndarray
    rows: np.ndarray
    offsets: np.ndarray
    temperature: float


class Slopes(NamedTuple):
    """The summed loss, and the slopes by the stretches' rows and by the targets' biases."""

    loss: float
    rows: np.ndarray
    targets: np.ndarray
    biases: np.ndarray


def _product(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return rows @ matrix.T


def passes(
    network: Sequence[np.ndarray],
    table: np.ndarray,
    offsets: np.ndarray,
    stretches: Stretches,
    negatives: Negatives,
    kept: np.ndarray,
    weight: float,
    gradients: Sequence[np.ndarray],
) -> Slopes:
    """Go forwards and back, with each target's loss times `weight`.

    `offsets` are added to the targets' scores, and dropout multiplies the inputs by `kept`. It
    writes into `gradients`: the network's, and then those of the negatives' rows and offsets.
    """
    gates, inner, _, outer = network
    by_gates, by_inner, by_inner_bias, by_outer, by_negatives, by_offsets = gradients
    runs = stretches.starts, stretches.asking.view(np.uint8), *decay_tables(DECAYS)
    places = np.flatnonzero(stretches.asking) + 1
    targets, units = stretches.items[places], table.take(stretches.items, axis=0)
    unit_scales = kernels.normalise_rows(units)
    kernels.decayed_sums(units * kept, *runs, sums := np.empty((len(places), len(gates)), "f"))
    states, state_scales, hidden = forward(network, sums, _product)
    wanted = units.take(places, axis=0)
    own = np.vecdot(states, wanted) / negatives.temperature + offsets
    scores = states @ negatives.rows.T

    by_gates[:] = by_offsets[:] = 0
    loss = kernels.softmax_slopes(
        scores, negatives.offsets, negatives.items, own, targets, weight, by_offsets
    )
    by_cosine = own[:, None] / negatives.temperature
    np.matmul(scores.T, states, out=by_negatives)
    by_states = scores @ negatives.rows
    by_states += by_cosine * wanted
    kernels.normalise_slopes(by_states, states, state_scales)
    np.matmul(by_states.T, hidden, out=by_outer)
    by_hidden = by_states @ outer
    by_hidden *= hidden > 0
    np.matmul(by_hidden.T, sums, out=by_inner)
    by_hidden.sum(axis=0, out=by_inner_bias)
    kernels.gated_slopes(by_states, sums, gates, by_sums := by_hidden @ inner, by_gates)
    kernels.spread_sums(by_units := np.zeros_like(units), *runs, by_sums)
    by_units *= kept
    by_units[places] += by_cosine * states
    kernels.normalise_slopes(by_units, units, unit_scales)
    return Slopes(loss, by_units, targets, own)
