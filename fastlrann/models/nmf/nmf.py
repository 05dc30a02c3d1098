"""A fitted non-negative factorization."""

from dataclasses import replace
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy import sparse

from fastlrann.data.frames import is_frame
from fastlrann.data.ids import Ids
from fastlrann.data.interactions import Interactions, InteractionsLike, as_interactions
from fastlrann.data.pairs import Pairs
from fastlrann.data.seen import Seen
from fastlrann.models.factors import FactorModel
from fastlrann.models.nmf.cells import looks_long, read_cells
from fastlrann.models.nmf.constraints import AtLeast
from fastlrann.models.nmf.predictions import dots, filled, unbiased
from fastlrann.runtime.blas import serial_blas
from fastlrann.runtime.checks import flag, one_of, positive
from fastlrann.runtime.limits import require_memory
from fastlrann.runtime.threads import Crew, thread_count
from fastlrann.training.settings import Examples

if TYPE_CHECKING:
    from fastlrann.models.nmf.half_step import HalfStep


class NMF(FactorModel):
    """Scores `user_factors[u] @ item_factors[i]`, with both non-negative and in float64.

    The biases are zero. `history["loss"]` is the objective after each iteration.
    """

    kind = "nmf"
    _dtypes = (np.float64,)

    def verify(self) -> None:
        settings = self.state.settings
        positive("l2", settings["l2"], or_zero=True)
        positive("center", settings.get("center", 0), or_zero=True)
        one_of("absent", settings["absent"], ("missing", "zero"))
        flag("converged", settings["converged"])
        for ids, factors in (
            (self.seen.users, self.user_factors),
            (self.seen.items, self.item_factors),
        ):
            order = self._order(ids.side)
            upper, lower = ids.rows([c.a for c in order]), ids.rows([c.b for c in order])
            least = np.array([c.ratio for c in order])[:, None] * factors[lower]
            if factors.min() < 0 or np.any(factors[upper] < least * (1 - 1e-9)):
                raise ValueError(f"its {ids.side} factors break their constraints")

    @staticmethod
    def read(table: InteractionsLike) -> Interactions:
        if isinstance(table, Interactions) or looks_long(table):
            return as_interactions(table)
        return read_cells(table, "missing").to_interactions()

    @property
    def learns_from(self) -> Examples:
        return "values"

    def _order(self, side: str) -> list[AtLeast]:
        return [AtLeast(*entry) for entry in self.state.settings[f"{side}_order"]]

    @property
    def converged(self) -> bool:
        """Whether the fit stopped by reaching `tol`."""
        return self.state.settings["converged"]

    def score_rows(self, users: np.ndarray, items: np.ndarray, threads: int) -> np.ndarray:
        return dots(self.user_factors, self.item_factors, users, items)

    def with_empty_rows_filled(self) -> Self:
        """Give typical factors to the rows that have no cells, which a plain ridge leaves at 0."""
        if self.state.settings["center"]:
            return self
        seen, cells = self.seen, self.seen.trained
        users = filled(self.user_factors, cells.counts() == 0, self._order("user"), seen.users)
        items = filled(self.item_factors, cells.item_counts() == 0, self._order("item"), seen.items)
        return self.from_state(replace(self.state, arrays=unbiased(users, items)))

    def _padded(self, factors: np.ndarray, count: int) -> np.ndarray:
        """The factors with new rows below them, which start typical unless absent cells are 0."""
        typical = factors.mean(axis=0) * (self.state.settings["absent"] == "missing")
        return np.vstack([factors, np.tile(typical, (count - len(factors), 1))])

    def reconstruct(self) -> np.ndarray:
        """The whole approximation, users by items, in the order of `user_ids` and `item_ids`."""
        users, items = self.seen.shape
        require_memory(8 * users * items, "The whole matrix", "Use predict or recommend")
        return self.user_factors @ self.item_factors.T

    def transform(
        self, new_rows: InteractionsLike, *, absent: str | None = None, threads: int | None = None
    ) -> np.ndarray:
        """The best non-negative factors for each new row, given the item factors.

        Parameters
        ----------
        new_rows : any form that `fit_nmf` takes
            Labelled items are matched by id, and a matrix's columns are those of `reconstruct()`.
        absent : {"missing", "zero"}, optional
            By default, as in the fit.
        threads : int, optional

        Examples
        --------
        >>> fl.fit_nmf(np.eye(3), 2).transform(np.array([1.0, np.nan, 0.0])).shape
        (1, 2)
        """
        labelled = isinstance(new_rows, Interactions) or is_frame(new_rows)
        if not labelled and not sparse.issparse(new_rows):
            new_rows = np.atleast_2d(np.asanyarray(new_rows))
        cells = read_cells(new_rows, absent or self.state.settings["absent"])
        pairs, items = cells.observed, self.seen.items
        if labelled:
            items.rows(cells.items.values)
            pairs = cells.to_interactions().aligned(cells.users, items).pairs()
        elif pairs.width != len(items):
            raise ValueError(f"the rows have {pairs.width} columns, not {len(items)}")
        factors = np.zeros((len(cells.users), self.p))
        with Crew(thread_count(threads)) as crew:
            step = self._half_step(pairs, cells.absent, cells.users, [], crew)
            with serial_blas():
                step.solve(factors, self.item_factors.copy())
        if cells.absent == "missing":
            factors[pairs.counts() == 0] = self.user_factors.mean(axis=0)
        return factors

    def _half_step(
        self,
        cells: Pairs,
        absent: str,
        ids: Ids,
        order: list[AtLeast],
        crew: Crew,
        only: np.ndarray | None = None,
    ) -> "HalfStep":
        from fastlrann.models.nmf.half_step import HalfStep, Matrix, Ridge  # these load numba

        matrix = Matrix(cells, absent, flip=ids.side == "item")
        settings = self.state.settings
        ridge = Ridge(float(settings["l2"]), float(settings.get("center", 0)))
        return HalfStep(matrix, order, ids, self.p, ridge, crew, only)

    def folded(self, data: InteractionsLike, threads: int) -> Self:
        """A user in `user_order` brings all of those into the refit."""
        absent = self.state.settings["absent"]
        new = self.seen.widened(self.read(data))
        read_cells(new, absent)  # refuses negative values
        fresh = Seen.of(new, new.pairs())
        seen, free_items = self.seen.folded(fresh, self.seen.trained.item_counts() == 0)
        users = self._padded(self.user_factors, len(seen.users))
        items = self._padded(self.item_factors, len(seen.items))

        with Crew(threads) as crew:

            def half_step(ids: Ids, free: np.ndarray) -> "HalfStep":
                return self._half_step(seen.trained, absent, ids, self._order(ids.side), crew, free)

            user_step = half_step(seen.users, fresh.trained.counts() > 0)
            with serial_blas():
                user_step.solve(users, items)
                if free_items.any():
                    half_step(seen.items, free_items).solve(items, users)
                    user_step.solve(users, items)
        return self.from_state(replace(self.state, seen=seen, arrays=unbiased(users, items)))
