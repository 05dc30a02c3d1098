"""`fit_nmf`."""

from typing import Any

from fastlrann._blas import serial_blas
from fastlrann._checks import as_seed, positive, whole
from fastlrann._limits import RAW_IDS_REMEDY, require_memory
from fastlrann._threads import Crew, thread_count
from fastlrann.data.pairs import Pairs
from fastlrann.data.seen import Seen
from fastlrann.model import Model
from fastlrann.nmf.cells import read_cells
from fastlrann.nmf.constraints import constraint_list
from fastlrann.nmf.nmf import NMF
from fastlrann.nmf.start import starting_factors
from fastlrann.training.loop import Callback, Loop, validation_set
from fastlrann.training.start import resolve_p

_CELLS_PER_THREAD = 20_000


def fit_nmf(
    A: Any,
    p: int | None = None,
    *,
    item_order: Any = None,
    user_order: Any = None,
    absent: str | None = None,
    init: str | Model = "nndsvd",
    l2: float = 0.0,
    epochs: int = 200,
    tol: float = 1e-5,
    validation: Any = None,
    patience: int | None = None,
    callback: Callback | None = None,
    seed: int | None = 0,
    threads: int | None = None,
    progress: bool | None = None,
) -> NMF:
    """Factorize a non-negative matrix with missing cells, under order constraints.

    Minimises, over non-negative X and Y that meet the constraints,

        1/2 * (sum over observed cells of (A_ui - x_u . y_i)^2) + l2 / 2 * (|X|^2 + |Y|^2).

    The constraints hold after every iteration, and the objective never rises.

    Parameters
    ----------
    A : 2-D array, pivoted frame, Interactions or sparse matrix
        Users as rows. NaN is missing, and so is a pair that `Interactions` lacks.
    p : int
        The number of factors: 32, or that of `init`.
    item_order, user_order : list of AtLeast
        Any graph of constraints, by id. `descending` and `ascending` make chains.
    absent : {"missing", "zero"}
        What a cell that is not stored means. A sparse matrix must say.
    init : {"nndsvd", "random"} or fitted model
    l2 : float
        Counted once for each row. Sparse ratings overfit without it; choose it by validation.
    epochs : int
        The most iterations, each of which updates both factors.
    tol : float
        Stop once an iteration lowers the objective by less than this share of it.
    validation : held-out cells
        Their RMSE goes into `history` after each iteration.

    `patience`, `callback`, `seed`, `threads` and `progress` are those of `fit_bpr`.
    """
    from fastlrann.nmf.half_step import HalfStep, Matrix  # these load numba
    from fastlrann.nmf.trainer import AlternatingTrainer

    p = resolve_p(p, None if isinstance(init, str) else init)
    l2, threads = positive("l2", l2, or_zero=True), thread_count(threads)
    orders = [
        constraint_list([] if given is None else given, name)
        for name, given in (("user_order", user_order), ("item_order", item_order))
    ]
    cells = read_cells(A, absent)
    if not len(cells.observed):
        raise ValueError("the matrix has no observed cell")
    settings: dict[str, Any] = {
        "p": p,
        "l2": l2,
        "epochs": whole("epochs", epochs),
        "tol": positive("tol", tol, or_zero=True),
        "seed": as_seed(seed),
        "absent": cells.absent,
        "user_order": [[c.a, c.b, c.ratio] for c in orders[0]],
        "item_order": [[c.a, c.b, c.ratio] for c in orders[1]],
    }
    shape = cells.observed.shape
    require_memory(
        48 * sum(shape) * (p + 5), f"NMF of this {shape} matrix", f"Lower p. {RAW_IDS_REMEDY}"
    )
    dropped = cells.dropped or Pairs.empty(shape)
    seen = Seen(cells.users, cells.items, cells.observed, dropped, cells.ratings)
    loop = Loop(
        NMF, validation_set(NMF, seen, validation, "rmse"), patience, callback, progress, threads
    )

    with Crew(min(threads, 1 + len(cells.observed) // _CELLS_PER_THREAD)) as crew, serial_blas():
        matrices = [Matrix(cells.observed, cells.absent, flip) for flip in (False, True)]
        steps = [
            HalfStep(matrix, order, ids, p, l2, crew)
            for matrix, order, ids in zip(matrices, orders, (seen.users, seen.items), strict=True)
        ]
        factors = starting_factors(
            init, matrices[0].array, seen, matrices[0].complete, p, settings["seed"]
        )
        return loop.run(AlternatingTrainer(seen, steps, factors, settings), epochs)
