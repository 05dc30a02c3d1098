"""Improve one factor while the other stands still. The same code serves users and items."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from fastlrann._limits import require_memory
from fastlrann._threads import Crew, slices
from fastlrann.data.ids import Ids
from fastlrann.data.pairs import Pairs
from fastlrann.nmf import sweeps
from fastlrann.nmf.constraints import AtLeast
from fastlrann.nmf.graph import compile_order

_BLOCK = 248  # rows solved together; not a power of two, which would collide in the cache
_SWEEPS = 8


class Matrix:
    """The cells from one side. Where none is missing, all rows share one Gram matrix."""

    def __init__(self, cells: Pairs, absent: str, flip: bool = False) -> None:
        full = len(cells) == cells.shape[0] * cells.shape[1]
        self.complete = full or absent == "zero"
        values = cells.filled_values().astype(float, copy=False)
        if full:
            dense = values.reshape(cells.shape)
            self.array: Any = dense.T if flip else dense
        else:
            self.pairs = (
                cells.with_values(values).transposed() if flip else cells.with_values(values)
            )
            self.array = self.pairs.to_csr()
        self.shape = self.array.shape

    @cached_property
    def empty_rows(self) -> np.ndarray:
        return np.empty(0, int) if self.complete else np.flatnonzero(self.pairs.counts() == 0)


class HalfStep:
    def __init__(
        self,
        matrix: Matrix,
        constraints: list[AtLeast],
        ids: Ids,
        p: int,
        l2: float,
        crew: Crew,
        only: np.ndarray | None = None,
    ) -> None:
        """`only` marks the rows to solve. If one is constrained, all constrained rows are."""
        self.matrix, self.p, self.l2, self.crew = matrix, p, l2, crew
        free = np.ones(len(ids), bool) if only is None else only.copy()
        self.tied = np.empty(0, np.int32)
        if constraints:
            tied, self.order = compile_order(constraints, ids)
            self.tied = tied if free[tied].any() else self.tied
            self.multipliers = np.zeros((p, len(self.order.graph.ratio)))
        free[self.tied] = False
        rows = np.flatnonzero(free).astype(np.int32)
        block = _BLOCK if matrix.complete else max(1, min(_BLOCK, 2**21 // p**2))
        self.blocks = [rows[part] for part in slices(len(rows), block)]
        if not matrix.complete:
            size = 8 * p * p * len(self.tied)
            require_memory(size, f"Constraining {len(self.tied):,} rows at p={p}", "Lower p")

    def improve(self, factors: np.ndarray, other: np.ndarray) -> float:
        """Update `factors` in place. Returns the objective, less the terms that lack them."""
        return self._run(factors, other, self._few_sweeps)

    def solve(self, factors: np.ndarray, other: np.ndarray) -> float:
        """As `improve`, until nothing moves."""
        return self._run(factors, other, self._until_still)

    def _few_sweeps(self, sweep: Callable[[int], None], x: np.ndarray, tied: bool) -> None:
        # A sweep of a large general graph costs as much as the rest of an iteration.
        sweep(max(1, min(_SWEEPS, 4000 // (1 + self.multipliers.shape[1]))) if tied else _SWEEPS)

    def _until_still(self, sweep: Callable[[int], None], x: np.ndarray, tied: bool) -> None:
        for _ in range(500):
            before = x.copy()
            sweep(20)
            if np.all(np.abs(x - before) <= 1e-10 * x.max(axis=0)):
                break

    def _run(self, factors: np.ndarray, other: np.ndarray, policy: Any) -> float:
        matrix, p = self.matrix, self.p
        shared = (other.T @ other)[:, :, None].copy() if matrix.complete else None
        damping = 1e-12 * float(np.vdot(other, other)) / other.size or 1.0

        def equations(rows: np.ndarray, crew: Crew) -> tuple[np.ndarray, np.ndarray]:
            gram = np.zeros((p, p, len(rows))) if shared is None else shared
            targets = np.empty((p, len(rows)))

            def fill(part: slice) -> None:
                some = rows[part]
                if shared is None:
                    cells = matrix.pairs.starts, matrix.pairs.items, matrix.pairs.values
                    sweeps.normal_equations(*cells, other, some, gram, targets, part.start)
                else:  # a run of rows is a view, where a list of them would be a copy
                    run = some[-1] - some[0] == len(some) - 1
                    targets[:, part] = (
                        matrix.array[slice(some[0], some[-1] + 1) if run else some] @ other
                    ).T

            crew.map(fill, slices(len(rows), _BLOCK))
            return gram, targets

        def update(rows: np.ndarray, tied: bool = False) -> float:
            gram, targets = equations(rows, self.crew if tied else Crew(1))
            x = np.ascontiguousarray(factors[rows].T)
            problem = gram, targets, x, self.l2, damping
            if tied:
                if not matrix.complete:  # a row without cells then takes the least that it may
                    x[:, np.isin(rows, matrix.empty_rows)] = 0
                policy(
                    lambda n: sweeps.ordered_sweeps(*problem, n, self.order, self.multipliers),
                    x,
                    True,
                )
            else:
                policy(lambda n: sweeps.free_sweeps(*problem, n), x, False)
            factors[rows] = x.T
            return float(sweeps.objective(gram, targets, x, self.l2))

        return sum(self.crew.map(update, self.blocks)) + (
            update(self.tied, True) if len(self.tied) else 0
        )
