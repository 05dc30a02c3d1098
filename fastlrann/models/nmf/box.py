"""Project one component onto its bounds and its sum, together with any order.

The problem is that of `projection.py`, with low <= x <= high, and perhaps with sum(x) = 1.
"""

from typing import NamedTuple

import numpy as np

from fastlrann.data.ids import Ids
from fastlrann.models.nmf.limits import SLACK, Limits
from fastlrann.models.nmf.projection import Edges, Order, lift, project
from fastlrann.runtime.jit import jit

_MOST_ROUNDS = 400


class Box(NamedTuple):
    """The least and the greatest values that satisfy both the bounds and the order."""

    low: np.ndarray
    high: np.ndarray
    sums: bool


def box_of(limits: Limits, order: Order, ids: Ids) -> Box:
    """The box of the rows with these ids. It refuses limits that no factors can satisfy."""
    low = np.full(len(ids), limits.low)
    high = np.full(len(ids), limits.high)
    lift(order.edges, low)
    _press(order.edges, high)
    given = f"bounds=({limits.low:g}, {limits.high:g})" + " and item_order" * bool(
        len(order.edges.ratio)
    )
    if limits.sums and not low.sum() - SLACK <= 1 <= high.sum() + SLACK:
        raise ValueError(
            f"no factors satisfy sum_to_one='items' with {given}, under which a component adds up "
            + (f"to at least {low.sum():g}" if low.sum() > 1 else f"to at most {high.sum():g}")
        )
    if np.any(low > high) or not np.isfinite(low).all():
        raise ValueError(
            f"no factors satisfy {given}: item {ids.values.item(low.argmax())!r} would need at "
            f"least {low.max():g}"
        )
    return Box(low, high, limits.sums)


@jit()
def _press(edges: Edges, x: np.ndarray) -> None:
    """Lower values until the order holds. It is the opposite of `lift`."""
    for _ in range(len(x) + 1):
        pressed = False
        for e in range(len(edges.ratio) - 1, -1, -1):
            above, below, ratio = x[edges.upper[e]], edges.lower[e], edges.ratio[e]
            if above < ratio * x[below]:
                x[below], pressed = above / ratio, True
                while above < ratio * x[below]:
                    x[below] = np.nextafter(x[below], 0.0)
        if not pressed:
            break


@jit()
def project_box(
    order: Order, box: Box, weight: np.ndarray, pull: np.ndarray, multipliers: np.ndarray,
    push: np.ndarray, x: np.ndarray,
) -> None:  # fmt: skip
    """`push` has each row's multiplier of the bounds, and last that of the sum. It carries over.

    The sum rises with its multiplier, which is bracketed and then narrowed. The result lies between
    the bracket's two solutions, so the sum is exact even where it jumps.
    """
    shift, step = push[-1], 0.0
    ends, shifts, misses = np.empty((2, len(x))), np.zeros(2), np.zeros(2)  # below 1, and above
    for attempt in range(_MOST_ROUNDS):
        _within_bounds(order, box, weight, pull + shift, multipliers, push[:-1], x)
        miss = x.sum() - 1
        if not box.sums or abs(miss) < 1e-14:
            push[-1] = shift
            return
        side = int(miss > 0)
        ends[side], shifts[side], misses[side] = x, shift, miss
        if misses[1 - side] == 0:
            step = 4 * step if step else min(abs(miss), 1.0) * weight.mean() / len(x)
            if step > 1e12 * (weight.max() + np.abs(pull).max()):  # the bounds leave no room
                return
            shift += -step if side else step
            continue
        share, width = misses[0] / (misses[0] - misses[1]), shifts[1] - shifts[0]
        push[-1] = shift = shifts[0] + width * (0.5 if attempt % 3 == 2 else share)
        if width * min(-misses[0], misses[1]) < 1e-14 * weight.mean() / len(x):
            break
    share = misses[0] / (misses[0] - misses[1])
    for n in range(len(x)):
        x[n] = max((1 - share) * ends[0, n] + share * ends[1, n], box.low[n])
    lift(order.edges, x)
    for n in range(len(x)):
        x[n] = min(x[n], box.high[n])


@jit()
def _within_bounds(
    order: Order, box: Box, weight: np.ndarray, pull: np.ndarray, multipliers: np.ndarray,
    push: np.ndarray, x: np.ndarray,
) -> None:  # fmt: skip
    """Dykstra's method, with momentum: project onto the order and onto the bounds, in turn."""
    shifted, ahead, pushed, run = np.empty(len(x)), push.copy(), np.empty(len(x)), 0
    for _ in range(_MOST_ROUNDS):
        for n in range(len(x)):
            shifted[n] = pull[n] + ahead[n]
            x[n] = shifted[n] / weight[n]
        project(order, weight, shifted, multipliers, x)
        gap, largest, progress = 0.0, 0.0, 0.0
        for n in range(len(x)):
            wanted = x[n] - ahead[n] / weight[n]
            boxed = min(max(wanted, box.low[n]), box.high[n])
            pushed[n] = weight[n] * (boxed - wanted) if boxed > 0 else 0.0
            gap, largest = max(gap, abs(boxed - x[n])), max(largest, boxed)
            progress += (boxed - x[n]) * (pushed[n] - push[n])
        if gap <= 1e-11 * largest or not len(order.edges.ratio):
            break
        run = run + 1 if progress > 0 else 0
        for n in range(len(x)):
            ahead[n], push[n] = pushed[n] + run / (run + 3) * (pushed[n] - push[n]), pushed[n]
    # This closes what is left of the gap. The least or greatest of two ordered vectors is ordered.
    for n in range(len(x)):
        x[n] = min(max(x[n], box.low[n]), box.high[n])
