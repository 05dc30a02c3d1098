"""Improve one factor while the other stands still. The same code serves users and items."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastlrann.data.ids import Ids
from fastlrann.data.pairs import Pairs
from fastlrann.models.nmf.constraints import AtLeast
from fastlrann.models.nmf.graph import Order, compile_order
from fastlrann.models.nmf.limits import SLACK, Limits
from fastlrann.runtime.dispatch import kernels
from fastlrann.runtime.limits import require_memory
from fastlrann.runtime.threads import Crew, slices

_BLOCK = 248  # rows solved together; not a power of two, which would collide in the cache
_SWEEPS = 8
_MOST_ROUNDS = 1250


class Ridge(NamedTuple):
    """The penalty l2 / 2 * (x - center) ** 2 on every factor, once both sides are of one size.

    Constraints may make the items' factors `tilt` times as large as that, and the users' as small.
    """

    l2: float
    center: float = 0.0
    tilt: float = 1.0

    def on(self, side: str) -> tuple[float, float]:
        """The strength and the center for one side's own factors."""
        size = self.tilt if side == "item" else 1 / self.tilt
        return self.l2 / size**2, self.center * size


class Matrix:
    """The cells from one side. Where none is missing, all rows share one Gram matrix."""

    def __init__(self, cells: Pairs, absent: str, flip: bool = False) -> None:
        full = len(cells) == cells.shape[0] * cells.shape[1]
        self.complete = full or absent == "zero"
        values = cells.filled_values().astype(float, copy=False)
        if full:
            dense = values.reshape(cells.shape)
            self.array: np.ndarray | sparse.csr_matrix = dense.T if flip else dense
        else:
            self.pairs = (
                cells.with_values(values).transposed() if flip else cells.with_values(values)
            )
            self.array = self.pairs.to_csr()
        self.shape = self.array.shape


def tied_rows(constraints: list[AtLeast], ids: Ids, limits: Limits) -> tuple[np.ndarray, Order]:
    """The rows that must be solved together, with those of the order first."""
    rows, order = compile_order(constraints, ids)
    if limits.sums:  # which ties every row to every other
        rows = np.append(rows, np.setdiff1d(np.arange(len(ids)), rows)).astype(np.int32)
    return rows, order


class HalfStep:
    def __init__(
        self,
        matrix: Matrix,
        constraints: list[AtLeast],
        ids: Ids,
        p: int,
        ridge: Ridge,
        crew: Crew,
        limits: Limits | None = None,
        only: np.ndarray | None = None,
    ) -> None:
        """`only` marks the rows to solve. If one is constrained, all constrained rows are."""
        self.matrix, self.p, (self.l2, self.center), self.crew = matrix, p, ridge.on(ids.side), crew
        free = np.ones(len(ids), bool) if only is None else only.copy()
        self.tied = np.empty(0, np.int32)
        self.limits = limits = limits or Limits()
        self.moving = np.setdiff1d(np.arange(p), list(limits.fixed)).astype(np.int64)
        if constraints or limits.sums:
            tied, order = tied_rows(constraints, ids, limits)
            if limits.bounded:
                self.box = box_of(limits, order, ids.take(tied))
                self.pushes = np.zeros((p, len(tied) + 1))
            else:
                self.order = kernels.Projection(order, len(tied))
            self.tied = tied if free[tied].any() else self.tied
            self.multipliers = np.zeros((p, len(order.graph.ratio) + 1))
        free[self.tied] = False
        rows = np.flatnonzero(free).astype(np.int32)
        block = _BLOCK if matrix.complete else max(1, min(_BLOCK, 2**21 // p**2))
        self.blocks = [rows[part] for part in slices(len(rows), block)]
        self.empty_places = np.empty(0, np.intp)
        if not matrix.complete:
            self.empty_places = np.flatnonzero(matrix.pairs.counts()[self.tied] == 0)
            size = 8 * p * p * len(self.tied)
            require_memory(size, f"Constraining {len(self.tied):,} rows at p={p}", "Lower p")

    def improve(self, factors: np.ndarray, other: np.ndarray) -> float:
        """Update `factors` in place. Returns the objective, less the terms that lack them."""
        return self._run(factors, other, until_still=False)

    def solve(self, factors: np.ndarray, other: np.ndarray) -> float:
        """As `improve`, until nothing moves."""
        return self._run(factors, other, until_still=True)

    def _run(self, factors: np.ndarray, other: np.ndarray, until_still: bool) -> float:
        other = np.ascontiguousarray(other)
        shared = (other.T @ other)[:, :, None].copy() if self.matrix.complete else None
        damping = 1e-12 * float(np.vdot(other, other)) / other.size or 1.0

        steps = np.tile(self.moving, _SWEEPS)

        def update(rows: np.ndarray) -> float:
            tied = rows is self.tied
            gram, targets = self._equations(rows, other, shared, self.crew if tied else Crew(1))
            targets += self.l2 * self.center - self.limits.l1
            x = np.ascontiguousarray(factors[rows].T)
            if tied:  # a row without cells then takes the least that it may
                x[np.ix_(self.moving, self.empty_places)] = 0
            if self.limits.row_sums:
                x[:, ~x.any(axis=0)] = 1
                x /= x.sum(axis=0)
            problem = kernels.Sweeps(gram, targets, x, self.l2, damping)
            for _ in range(_MOST_ROUNDS if until_still else 1):
                before = x.copy() if until_still else x
                if tied:
                    self._ordered_sweeps(problem)
                elif self.limits.row_sums:
                    problem.share_sweeps(max(1, min(_SWEEPS, 24 // self.p)))
                else:
                    problem.free_steps(steps, self.limits.low, self.limits.high)
                if until_still and np.all(np.abs(x - before) <= 1e-11 * x.max(axis=0)):
                    break
            factors[rows] = x.T
            return problem.objective()

        total = sum(self.crew.map(update, self.blocks))
        return total + update(self.tied) if len(self.tied) else total

    def _equations(
        self, rows: np.ndarray, other: np.ndarray, shared: np.ndarray | None, crew: Crew
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows' Gram matrices and targets."""
        matrix = self.matrix
        gram = np.zeros((self.p, self.p, len(rows))) if shared is None else shared
        targets = np.empty((self.p, len(rows)))

        def fill(part: slice) -> None:
            some = rows[part]
            if shared is None:
                cells = matrix.pairs.starts, matrix.pairs.items, matrix.pairs.filled_values()
                kernels.normal_equations(*cells, other, some, gram, targets, part.start)
            elif np.all(some[1:] - some[:-1] == 1):  # a view, where a list would make a copy
                targets[:, part] = (matrix.array[some[0] : some[-1] + 1] @ other).T
            else:
                targets[:, part] = (matrix.array[some] @ other).T

        crew.map(fill, slices(len(rows), _BLOCK))
        return gram, targets

    def _ordered_sweeps(self, problem: kernels.Sweeps) -> None:
        # One sweep of a large general graph costs as much as the rest of an iteration.
        count = max(1, min(_SWEEPS, 4000 // self.multipliers.shape[1]))
        steps = np.tile(self.moving, count)
        between_interrupts = max(1, (500 if self.limits.bounded else 20_000) // len(self.tied))
        for part in slices(len(steps), between_interrupts):
            if self.limits.bounded:
                problem.boxed_steps(steps[part], self.box, self.multipliers, self.pushes)
            else:
                problem.ordered_steps(steps[part], self.order, self.multipliers)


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
