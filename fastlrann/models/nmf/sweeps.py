"""HALS on a block of rows. Rows lie along the last axis, so each loop runs over all of them."""

import numpy as np

from fastlrann.models.nmf.box import Box, project_box
from fastlrann.models.nmf.projection import Order, project
from fastlrann.runtime.jit import jit

_GATHER = 256


@jit()
def normal_equations(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    other: np.ndarray,
    rows: np.ndarray,
    gram: np.ndarray,
    targets: np.ndarray,
    first: int,
) -> None:
    """Over each row's observed cells, add up y y^T and a y, from place `first` of the block on."""
    p = other.shape[1]
    gathered, product = np.empty((_GATHER, p)), np.empty((p, p))
    target = np.empty(p)
    for n in range(len(rows)):
        target[:] = 0
        for start in range(starts[rows[n]], starts[rows[n] + 1], _GATHER):
            size = min(_GATHER, starts[rows[n] + 1] - start)
            for cell in range(size):
                column, value = columns[start + cell], values[start + cell]
                for k in range(p):
                    gathered[cell, k] = other[column, k]
                    target[k] += value * gathered[cell, k]
            np.dot(gathered[:size].T, gathered[:size], product)
            for k in range(p):
                for j in range(k + 1):  # the lower triangle is all that the sweeps read
                    gram[k, j, first + n] += product[k, j]
        for k in range(p):
            targets[k, first + n] = target[k]


@jit(fastmath={"contract"})
def _condition(
    gram: np.ndarray, targets: np.ndarray, x: np.ndarray, k: int, pull: np.ndarray
) -> None:
    """Component k's target, less what the other components already explain."""
    for row in range(len(pull)):
        pull[row] = targets[k, row]
    for j in range(len(x)):
        if j == k:
            continue
        products, factor = gram[max(j, k), min(j, k)], x[j]
        if len(products) == 1:  # one Gram matrix serves all rows
            shared = products[0]
            for row in range(len(pull)):
                pull[row] -= shared * factor[row]
        else:
            for row in range(len(pull)):
                pull[row] -= products[row] * factor[row]


@jit()
def aim(
    gram: np.ndarray, targets: np.ndarray, x: np.ndarray, k: int, l2: float, damping: float,
    weight: np.ndarray, pull: np.ndarray,
) -> None:  # fmt: skip
    """Component k's objective in each row is weight * x**2 / 2 - pull * x.

    `damping` ties x faintly to its present value, which keeps every weight above zero.
    """
    _condition(gram, targets, x, k, pull)
    stride = int(gram.shape[2] > 1)
    for row in range(len(pull)):
        weight[row] = gram[k, k, row * stride] + l2 + damping
        pull[row] += damping * x[k, row]


@jit()
def free_sweeps(
    gram: np.ndarray, targets: np.ndarray, x: np.ndarray, l2: float, damping: float,
    components: np.ndarray, low: float, high: float,
) -> None:  # fmt: skip
    """Update these `components` in turn."""
    weight, pull = np.empty(x.shape[1]), np.empty(x.shape[1])
    for k in components:
        aim(gram, targets, x, k, l2, damping, weight, pull)
        for row in range(len(pull)):
            x[k, row] = min(max(pull[row] / weight[row], low), high)


@jit()
def ordered_steps(
    gram: np.ndarray, targets: np.ndarray, x: np.ndarray, l2: float, damping: float,
    components: np.ndarray, order: Order, multipliers: np.ndarray,
) -> None:  # fmt: skip
    weight, pull = np.empty(x.shape[1]), np.empty(x.shape[1])
    for k in components:
        aim(gram, targets, x, k, l2, damping, weight, pull)
        project(order, weight, pull, multipliers[k], x[k])


@jit()
def boxed_steps(
    gram: np.ndarray, targets: np.ndarray, x: np.ndarray, l2: float, damping: float,
    components: np.ndarray, order: Order, multipliers: np.ndarray, box: Box, pushes: np.ndarray,
) -> None:  # fmt: skip
    weight, pull = np.empty(x.shape[1]), np.empty(x.shape[1])
    for k in components:
        aim(gram, targets, x, k, l2, damping, weight, pull)
        # Dykstra's method crawls on very unequal weights, so a light row is tied to its value.
        least = weight.mean() / 30 if len(order.edges.ratio) else 0.0
        for row in range(len(pull)):
            extra = max(least - weight[row], 0.0)
            weight[row], pull[row] = weight[row] + extra, pull[row] + extra * x[k, row]
        project_box(order, box, weight, pull, multipliers[k], pushes[k], x[k])


@jit(fastmath={"contract"})
def share_sweeps(
    gram: np.ndarray, targets: np.ndarray, x: np.ndarray, l2: float, damping: float, sweeps: int
) -> None:
    """For rows that add up to 1: move the best amount between each two components in turn."""
    p, size = x.shape
    slopes, weights, moved = np.empty((p, size)), np.empty((p, size)), np.empty(size)
    for k in range(p):
        aim(gram, targets, x, k, l2, 0.0, weights[k], slopes[k])
        for row in range(size):
            slopes[k, row] = weights[k, row] * x[k, row] - slopes[k, row]
    for _ in range(sweeps):
        for k in range(p):
            for j in range(k):
                for row in range(size):
                    moved[row] = weights[j, row] + weights[k, row] + damping
                _subtract(moved, gram[k, j], 2.0)
                for row in range(size):
                    amount = (slopes[j, row] - slopes[k, row]) / max(moved[row], damping)
                    moved[row] = amount = min(max(amount, -x[k, row]), x[j, row])
                    x[j, row], x[k, row] = x[j, row] - amount, x[k, row] + amount
                for row in range(size):
                    slopes[j, row] -= l2 * moved[row]
                    slopes[k, row] += l2 * moved[row]
                for m in range(p):
                    _shift(slopes[m], gram[max(m, k), min(m, k)], gram[max(m, j), min(m, j)], moved)


@jit(forceinline=True)
def _subtract(values: np.ndarray, products: np.ndarray, times: float) -> None:
    stride = int(len(products) > 1)
    for row in range(len(values)):
        values[row] -= times * products[row * stride]


@jit(fastmath={"contract"}, forceinline=True)
def _shift(slopes: np.ndarray, gained: np.ndarray, lost: np.ndarray, moved: np.ndarray) -> None:
    if len(gained) == 1:  # one Gram matrix serves all rows
        shared = gained[0] - lost[0]
        for row in range(len(slopes)):
            slopes[row] += shared * moved[row]
    else:
        for row in range(len(slopes)):
            slopes[row] += (gained[row] - lost[row]) * moved[row]


@jit(fastmath={"reassoc", "contract"})
def objective(gram: np.ndarray, targets: np.ndarray, x: np.ndarray, l2: float) -> float:
    """The block's x^T (gram + l2) x / 2 - targets . x."""
    weight, pull = np.empty(x.shape[1]), np.empty(x.shape[1])
    total = 0.0
    for k in range(len(x)):
        aim(gram, targets, x, k, l2, 0.0, weight, pull)
        for row in range(len(pull)):
            total += x[k, row] * (weight[row] * x[k, row] - pull[row] - targets[k, row]) / 2
    return total
