"""A fitted non-negative factorization."""

from dataclasses import replace
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from scipy import sparse

from fastlrann.data.batches import Change
from fastlrann.data.frames import is_frame
from fastlrann.data.ids import Ids
from fastlrann.data.interactions import Interactions, InteractionsLike, as_interactions
from fastlrann.data.meaning import Meaning
from fastlrann.data.pairs import Pairs
from fastlrann.data.removal import Removal
from fastlrann.models.factors import FactorModel
from fastlrann.models.nmf.cells import looks_long, read_cells, refuse_bad_cells
from fastlrann.models.nmf.constraints import AtLeast
from fastlrann.models.nmf.half_step import HalfStep, Matrix, Ridge
from fastlrann.models.nmf.labels import labels_of
from fastlrann.models.nmf.limits import Knowledge, Limits
from fastlrann.models.nmf.predictions import dots, filled, unbiased
from fastlrann.runtime.blas import serial_blas
from fastlrann.runtime.checks import flag, one_of, positive
from fastlrann.runtime.extras import require_extra
from fastlrann.runtime.limits import require_memory
from fastlrann.runtime.threads import Crew, thread_count
from fastlrann.training.settings import State

if TYPE_CHECKING:
    from matplotlib.figure import Figure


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
        positive("tilt", settings.get("tilt", 1))
        one_of("absent", settings["absent"], ("missing", "zero"))
        flag("converged", settings["converged"])
        for ids, factors in (
            (self.seen.users, self.user_factors),
            (self.seen.items, self.item_factors),
        ):
            order = self._order(ids.side)
            upper, lower = ids.rows([c.a for c in order]), ids.rows([c.b for c in order])
            least = np.array([c.ratio for c in order])[:, None] * factors[lower]
            limits = self._limits(ids.side)
            if limits.fault(factors) or np.any(factors[upper] < least * (1 - 1e-9)):
                raise ValueError(f"its {ids.side} factors break their constraints")

    @staticmethod
    def read(table: InteractionsLike, like: Meaning | None = None) -> Interactions:
        if isinstance(table, Interactions) or looks_long(table):
            return as_interactions(table, like)
        return read_cells(table, "missing").to_interactions()

    @property
    def unlearnt(self) -> np.ndarray:
        return self.seen.trained.item_counts() == 0

    def _limits(self, side: str) -> Limits:
        knowledge = Knowledge.from_settings(self.state.settings, self.item_factors)
        return knowledge.users if side == "user" else knowledge.items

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
        if self._limits("user").row_sums and len(known := np.flatnonzero(cells.counts())):
            users = np.where(cells.counts()[:, None], self.user_factors, users[known].mean(axis=0))
        empty = (cells.item_counts() == 0) & (not self._limits("item").binding)
        items = filled(self.item_factors, empty, self._order("item"), seen.items)
        return self.from_state(replace(self.state, arrays=unbiased(users, items)))

    def _padded(self, factors: np.ndarray, count: int) -> np.ndarray:
        """The factors with new rows below them, which start typical unless absent cells are 0."""
        typical = factors.mean(axis=0) * (self.state.settings["absent"] == "missing")
        return np.vstack([factors, np.tile(typical, (count - len(factors), 1))])

    def reconstruct(self) -> np.ndarray | pd.DataFrame:
        """The whole approximation, users by items. For a pandas frame, it is a frame too."""
        users, items = self.seen.shape
        require_memory(8 * users * items, "The whole matrix", "Use predict or recommend")
        whole = self.user_factors @ self.item_factors.T
        return pd.DataFrame(whole, *self._labels()) if "labels" in self.state.settings else whole

    def _labels(self) -> tuple[pd.Index, pd.Index]:
        users, items = self.state.settings.get("labels", (None, None))
        return labels_of(self.seen.users, users), labels_of(self.seen.items, items)

    def factor_frames(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the users' and the items' factors as frames, with a column for each component.

        Examples
        --------
        >>> table = pd.DataFrame([[1.0, 2.0], [2.0, 4.0]], ["a", "b"], [400.5, 401.0])
        >>> fl.fit_nmf(table, 1).factor_frames()[1].index.tolist()
        [400.5, 401.0]
        """
        users, items = self._labels()
        return pd.DataFrame(self.user_factors, users, copy=True), pd.DataFrame(
            self.item_factors, items, copy=True
        )

    def plot(self) -> Figure:
        """Draw each component over the items, and any curve that `p="auto"` chose by."""
        require_extra("report", "plot()")
        from fastlrann.models.nmf.plot import components_figure

        fixed = self.state.settings.get("fixed", [])
        return components_figure(self.factor_frames()[1], fixed, self.trials)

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
            By default, all usable cores.

        Examples
        --------
        >>> fl.fit_nmf(np.eye(3), 2).transform(np.array([1.0, np.nan, 0.0])).shape
        (1, 2)
        """
        labelled = isinstance(new_rows, Interactions) or is_frame(new_rows)
        if not labelled and not sparse.issparse(new_rows):
            new_rows = np.atleast_2d(np.asanyarray(new_rows))
        cells = read_cells(new_rows, absent or self.state.settings["absent"])
        pairs, users, items = cells.seen.trained, cells.seen.users, self.seen.items
        if labelled:
            items.rows(cells.seen.items.values)
            pairs = cells.to_interactions().aligned(users, items).pairs()
        elif pairs.width != len(items):
            raise ValueError(f"the rows have {pairs.width} columns, not {len(items)}")
        factors = np.zeros((len(users), self.p))
        with Crew(thread_count(threads)) as crew:
            step = self._half_step(pairs, cells.absent, users, [], crew)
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
    ) -> HalfStep:
        matrix = Matrix(cells, absent, flip=ids.side == "item")
        settings = self.state.settings
        ridge = Ridge(settings["l2"], settings.get("center", 0), settings.get("tilt", 1))
        return HalfStep(matrix, order, ids, self.p, ridge, crew, self._limits(ids.side), only)

    def without(self, removal: Removal) -> State:
        """Orders lose the constraints that name what goes, and sums are restored by scaling."""
        state, orders = super().without(removal), {}
        for ids, other in ((removal.after.users, "item"), (removal.after.items, "user")):
            kept, order = set(ids.values.tolist()), self._order(ids.side)
            orders[f"{ids.side}_order"] = [[c.a, c.b, c.ratio] for c in order if {c.a, c.b} <= kept]
            factors, limits = state.arrays[f"{ids.side}_factors"], self._limits(ids.side)
            if limits.sums and len(ids) < len(getattr(self, f"{ids.side}_ids")):
                if self._limits(other).binding or limits.fixed or limits.high < np.inf:
                    raise ValueError(
                        f"the other {ids.side}s would break the constraints; fit again"
                    )
                totals = np.where(factors.any(axis=0), factors.sum(axis=0), 1)
                factors /= totals
                state.arrays[f"{other}_factors"] *= totals
        return replace(state, settings=state.settings | orders)

    def folded(self, change: Change, threads: int) -> State:
        """A row in an order brings all of those into the refit, as a new item does under a sum."""
        seen, absent, limits = change.after, self.state.settings["absent"], self._limits("item")
        if seen.form == "values":
            cells = seen.records.pairs.with_values(seen.records.values)
            refuse_bad_cells(seen.users, seen.items, cells, returns=seen.meaning.has_returns)
        free_users, free_items = change.users.copy(), change.items.copy()
        if limits.fixed and len(seen.items) > len(self.item_ids):
            raise ValueError(
                f"item {seen.items.values.item(len(self.item_ids))!r} is new, and the fixed "
                "components have no value for it; fit again, with fixed= for all the items"
            )
        # Even without cells, a new row must be brought within the limits.
        free_users[len(self.user_ids) :] |= self._limits("user").binding
        free_items[len(self.item_ids) :] |= limits.binding
        users = self._padded(self.user_factors, len(seen.users))
        items = self._padded(self.item_factors, len(seen.items))

        with Crew(threads) as crew:

            def half_step(ids: Ids, free: np.ndarray) -> HalfStep:
                return self._half_step(seen.trained, absent, ids, self._order(ids.side), crew, free)

            user_step = half_step(seen.users, free_users)
            with serial_blas():
                user_step.solve(users, items)
                if free_items.any():
                    half_step(seen.items, free_items).solve(items, users)
                    user_step.solve(users, items)
        return replace(self.state, seen=seen, arrays=unbiased(users, items))
