"""HALS on a block of rows. Rows lie along the last axis, so each loop runs over all of them."""

import numpy as np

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
    gram: np.ndarray, targets: np.ndarray, x: np.ndarray, l2: float, damping: float, sweeps: int
) -> None:
    weight, pull = np.empty(x.shape[1]), np.empty(x.shape[1])
    for _ in range(sweeps):
        for k in range(len(x)):
            aim(gram, targets, x, k, l2, damping, weight, pull)
            for row in range(len(pull)):
                x[k, row] = max(pull[row], 0) / weight[row]


@jit()
def ordered_steps(
    gram: np.ndarray, targets: np.ndarray, x: np.ndarray, l2: float, damping: float,
    first: int, end: int, order: Order, multipliers: np.ndarray,
) -> None:  # fmt: skip
    """Step n of a run of sweeps updates component n % p."""
    weight, pull = np.empty(x.shape[1]), np.empty(x.shape[1])
    for step in range(first, end):
        k = step % len(x)
        aim(gram, targets, x, k, l2, damping, weight, pull)
        project(order, weight, pull, multipliers[k], x[k])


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
