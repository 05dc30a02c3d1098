"""`fit_nmf`."""

from dataclasses import dataclass
from typing import Literal

import pandas as pd

from fastlrann.data.interactions import Interactions, InteractionsLike
from fastlrann.evaluation.held_out import validation_set
from fastlrann.io.item_tables import ItemsLike, item_table
from fastlrann.models.factors import FactorModel
from fastlrann.models.nmf.cells import read_cells
from fastlrann.models.nmf.choice import chosen_rank, chosen_ridge
from fastlrann.models.nmf.constraints import Constraints, constraint_list
from fastlrann.models.nmf.half_step import Ridge
from fastlrann.models.nmf.labels import by_id, form_of
from fastlrann.models.nmf.limits import Bounds, Fixed, Knowledge, fixed_columns
from fastlrann.models.nmf.nmf import NMF
from fastlrann.models.nmf.trainer import AlternatingTrainer, Problem
from fastlrann.runtime.blas import serial_blas
from fastlrann.runtime.checks import as_seed, one_of, positive, whole
from fastlrann.runtime.limits import MAX_P, RAW_IDS_REMEDY, require_memory
from fastlrann.runtime.threads import Crew, thread_count
from fastlrann.training.loop import Callback, Watch, train
from fastlrann.training.settings import (
    Choice,
    Examples,
    Settings,
    StoredSettings,
    crossed,
    multiples,
    option,
)
from fastlrann.training.start import continued, resolve_p

_CELLS_PER_THREAD = 20_000
MOST_AUTO_RANK = 64


@dataclass(frozen=True, kw_only=True)
class NmfSettings(Settings):
    p: int | str | None = option(None, int, "number of factors")
    epochs: int = option(200, int, "passes over the data")
    l2: float | None = option(None, float, "strength of the L2 penalty")
    tol: float = 1e-5
    init: str = "nndsvd"
    absent: str | None = None
    sum_to_one: str | None = None
    l1: float = 0.0

    def __post_init__(self) -> None:
        whole("p", 1 if self.p in (None, "auto") else self.p, 1, MAX_P)
        Knowledge.of(self.sum_to_one, None, self.l1, {})
        whole("epochs", self.epochs)
        positive("l2", 0 if self.l2 is None else self.l2, or_zero=True)
        positive("tol", self.tol, or_zero=True)
        one_of("init", self.init, ("nndsvd", "random"))
        one_of("absent", self.absent or "zero", ("missing", "zero"))

    @classmethod
    def search(cls, usual: StoredSettings, data: Interactions) -> list[Choice]:
        return crossed(p=[4, 8, 32], l2=multiples(usual["l2"], 0.5, 1, 2))

    @property
    def learns_from(self) -> Examples:
        return "values"


def fit_nmf(
    A: InteractionsLike,
    p: int | Literal["auto"] | None = None,
    *,
    item_order: Constraints | None = None,
    user_order: Constraints | None = None,
    sum_to_one: str | None = None,
    fixed: Fixed | None = None,
    bounds: Bounds | None = None,
    l1: float = 0.0,
    absent: str | None = None,
    init: str | FactorModel = "nndsvd",
    l2: float | None = None,
    epochs: int = 200,
    tol: float = 1e-5,
    items: ItemsLike | None = None,
    validation: InteractionsLike | None = None,
    patience: int | None = None,
    callback: Callback[NMF] | None = None,
    seed: int | None = 0,
    threads: int | None = None,
    progress: bool | None = None,
) -> NMF:
    """Factorize a non-negative matrix with missing cells, under what you know of the factors.

    Minimises, over non-negative X and Y that meet the constraints,

        1/2 * (sum over observed cells of (A_ui - x_u . y_i)^2)
            + l2 / 2 * (|X|^2 + |Y|^2) + l1 * (the sum of all entries of X and Y).

    The constraints hold after every iteration, and the objective never rises. A row or
    column with no observed cell ends with typical factors.

    Parameters
    ----------
    A : 2-D array, pivoted frame, Interactions or sparse matrix
        Users as rows. NaN is missing, and so is a pair that `Interactions` lacks.
    p : int or "auto"
        The number of factors: 32, or that of `init`. "auto" chooses it, and the ridge, on held-out
        cells, and `model.trials` then holds the curve.
    item_order, user_order : list of AtLeast
        Any graph of constraints, by id. `descending` and `ascending` make chains.
    sum_to_one : {"users", "items"}
        Make each row of `user_factors` add up to 1, or each column of `item_factors`.
    fixed : dict
        From a component's number to its known column of `item_factors`.
    bounds : pair of numbers or None
        The least and the most that an entry of `item_factors` may be.
    l1 : float
        A penalty that makes the factors sparse.
    absent : {"missing", "zero"}
        What a cell that is not stored means. A sparse matrix must say.
    init : {"nndsvd", "random"} or fitted model
        Where the factors start: at a non-negative form of the SVD, at random, or at a model's.
    l2 : float
        By default 0 for a complete matrix. With missing cells, the default pulls the factors
        towards those that predict the mean cell, with a strength chosen on held-out cells.
    epochs : int
        The most iterations, each of which updates both factors.
    tol : float
        Stop once an iteration lowers the objective by less than this share of it.
    validation : held-out cells
        Their RMSE goes into `history` after each iteration.

    `items`, `patience`, `callback`, `seed`, `threads` and `progress` are those of `fit_bpr`.

    Examples
    --------
    >>> A = np.outer([1.0, 2.0], [3.0, 2.0, 1.0])
    >>> fl.fit_nmf(A, 1, item_order=fl.descending([0, 1, 2])).reconstruct().round(2)
    array([[3., 2., 1.],
           [6., 4., 2.]])
    """
    if p == "auto" and not isinstance(init, str):
        raise ValueError("p='auto' cannot start from a fitted model, whose p is given")
    start = init if isinstance(init, str) else "random"
    given = NmfSettings(p=p, epochs=epochs, l2=l2, tol=tol, init=start, absent=absent)
    watch, threads = Watch(validation, patience, callback, progress), thread_count(threads)
    cells, seed = read_cells(A, absent), as_seed(seed)
    if not len((seen := cells.seen).trained):
        raise ValueError("the matrix has no observed cell")
    if isinstance(init, FactorModel):
        seen = continued(seen, init, init.seen.trained if isinstance(init, NMF) else None)
    orders = (
        by_id(constraint_list([] if user_order is None else user_order, "user_order"), seen.users),
        by_id(constraint_list([] if item_order is None else item_order, "item_order"), seen.items),
    )
    knowledge = Knowledge.of(sum_to_one, bounds, l1, fixed_columns(fixed, seen.items))
    rank = MOST_AUTO_RANK if p == "auto" else resolve_p(p, None if isinstance(init, str) else init)
    knowledge.check(orders, seen.items, rank)
    require_memory(
        48 * sum(seen.shape) * (rank + 5),
        f"NMF of this {seen.shape} matrix",
        f"Lower p. {RAW_IDS_REMEDY}",
    )
    table = item_table(items, seen.items)
    if table is not None and knowledge.items.fixed:
        seen.items.rows(
            table.ids.values, "; it is in the item table, and fixed has no value for it"
        )
    held_out = validation_set(NMF, seen, validation, "rmse")
    problem = Problem(seen, cells.absent, orders, knowledge, seed)
    problem.refuse_empty_box()
    notes: StoredSettings = {"epochs": int(given.epochs)}
    if isinstance(A, pd.DataFrame):
        notes["labels"] = [form_of(A.index), form_of(A.columns)]
    with Crew(min(threads, 1 + len(seen.trained) // _CELLS_PER_THREAD)) as crew, serial_blas():
        ridge = Ridge(float(given.l2 or 0))
        if p == "auto":
            rank, ridge, notes["trials"] = chosen_rank(problem, l2 and float(l2), crew, progress)
        elif given.l2 is None and cells.absent == "missing":
            ridge = chosen_ridge(problem, rank, crew)
        trainer = AlternatingTrainer(problem, rank, ridge, init, float(given.tol), crew)
        trainer.settings |= notes
        model = train(trainer, given.epochs, NMF.from_state, watch, held_out, threads)
    model = model.with_empty_rows_filled() if cells.absent == "missing" else model
    return model.with_table(table, threads)
