"""The least and the greatest values that satisfy both a side's bounds and its order."""

import numpy as np

from fastlrann.data.ids import Ids
from fastlrann.models.nmf.graph import Order
from fastlrann.models.nmf.limits import SLACK, Limits
from fastlrann.runtime.dispatch import kernels


def box_of(limits: Limits, order: Order, ids: Ids) -> kernels.BoxProjection:
    """The box of the rows with these ids. It refuses limits that no factors can satisfy."""
    low, high = np.full(len(ids), limits.low), np.full(len(ids), limits.high)
    projection = kernels.Projection(order, len(ids))
    projection.tighten(low, high)
    given = f"bounds=({limits.low:g}, {limits.high:g})"
    given += " and item_order" if len(order.edges.ratio) else ""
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
    return kernels.BoxProjection(projection, low, high, limits.sums)
