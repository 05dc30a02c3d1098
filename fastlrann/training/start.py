"""Where the factors start: at random, or at another model's, matched by id."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from fastlrann.data.pairs import Pairs
from fastlrann.data.seen import Seen
from fastlrann.ranking.protocols import HasFactors
from fastlrann.runtime.checks import whole
from fastlrann.runtime.dispatch import kernels
from fastlrann.runtime.limits import MAX_P, RAW_IDS_REMEDY, require_memory
from fastlrann.runtime.threads import parallel_map, slices
from fastlrann.training.recipe import DEFAULT_P, Recipe


@dataclass
class Table:
    """One side's parameters during a fit. Rows may be wider than p; the padding stays zero."""

    rows: np.ndarray
    bias: np.ndarray
    active: np.ndarray  # which rows occur in the examples
    inherited: np.ndarray  # which rows came from `init`

    @property
    def unknown(self) -> np.ndarray:
        """Rows that nothing was ever learnt about."""
        return ~(self.active | self.inherited)


def resolve_p(p: int | None, init: HasFactors | None) -> int:
    if init is None:
        return DEFAULT_P if p is None else whole("p", p, 1, MAX_P)
    if not isinstance(init, HasFactors):
        raise TypeError(f"init must be a fitted model with factors, not {type(init).__name__}")
    if p not in (None, width := init.user_factors.shape[1]):
        raise ValueError(f"p is {p}, but init has p={width}")
    return width


def matching_rows(seen: Seen, init: HasFactors) -> list[np.ndarray]:
    """The row in `init` of each user and of each item, or -1."""
    rows = [init.seen.users.find(seen.users.values), init.seen.items.find(seen.items.values)]
    if all(side.max() < 0 for side in rows):
        raise ValueError("init shares no user or item id with the data")
    return rows


def _normal(rng: np.random.Generator, shape: tuple[int, int], deviation: float) -> np.ndarray:
    return deviation * rng.standard_normal(shape, np.float32)


def uniform_rows(rng: np.random.Generator, shape: tuple[int, int], deviation: float) -> np.ndarray:
    """Four values from each random word. Normal draws would take a fifth of a small fit."""
    size = shape[0] * shape[1]
    steps = rng.bit_generator.random_raw(size // 4 + 1).view(np.int16)[:size]
    return steps.reshape(shape) * np.float32(deviation * 3**0.5 / 2**15)


def starting_tables(
    seen: Seen,
    recipe: Recipe,
    init: HasFactors | None,
    *,
    deviations: tuple[float, float],
    width: int,
    copies: tuple[int, int],
    threads: int,
    dtype: DTypeLike = np.float32,
    frozen: bool = False,
) -> tuple[Table, Table]:
    """For users and items: the default recipe's `deviations`, and the `copies` a fit holds."""
    (users, items), plain = seen.shape, recipe.method.plain_start
    table_bytes = (users * copies[0] + items * copies[1]) * width * np.dtype(dtype).itemsize
    require_memory(
        table_bytes + 32 * (users + items) + 12 * len(seen.trained),
        f"Fitting {users:,} users and {items:,} items at p={recipe.p}",
        f"Lower p. {RAW_IDS_REMEDY}",
    )
    tables = [
        Table(
            kernels.aligned_zeros((len(counts), width), dtype),
            kernels.aligned_zeros(len(counts), dtype),
            (counts > 0) | plain,
            np.zeros(len(counts), bool),
        )
        for counts in (seen.trained.counts(), seen.trained.item_counts())
    ]

    def scatter(task: tuple[int, slice]) -> None:
        side, part = task
        rows = np.flatnonzero(tables[side].active[part]) + part.start
        noise = np.random.default_rng([recipe.seed, side, part.start])
        draw, deviation = (_normal, 1 / recipe.p) if plain else (uniform_rows, deviations[side])
        tables[side].rows[rows, : recipe.p] = draw(noise, (len(rows), recipe.p), deviation)

    size = max(1, 2**18 // recipe.p)
    tasks = [(side, part) for side in (0, 1) for part in slices(seen.shape[side], size)]
    parallel_map(scatter, tasks, min(threads, 1 + (users + items) // (2 * size)))

    if init is not None:
        sources = (init.user_factors, init.user_bias), (init.item_factors, init.item_bias)
        for table, rows, (factors, bias) in zip(
            tables, matching_rows(seen, init), sources, strict=True
        ):
            # Zero factors mark a row that `init` knew nothing about; it starts afresh if it can.
            table.inherited = (rows >= 0) & np.asarray(factors.any(axis=1))[rows]
            copied = table.inherited | ((rows >= 0) & ~table.active)
            table.bias[copied] = bias[rows[copied]]
            copied = rows >= 0 if frozen else copied
            table.rows[copied, : recipe.p] = factors[rows[copied]]
    return tables[0], tables[1]


def continued(seen: Seen, init: HasFactors, examples: Pairs | None) -> Seen:
    """The data of a warm start, with any users and items that only `init` has.

    If there are any, the fit goes on with the `examples` of `init` too, or it would forget them.
    """
    matching_rows(seen, init)
    old = init.seen
    if (
        seen.users.extended(old.users) is seen.users
        and seen.items.extended(old.items) is seen.items
    ):
        return seen
    return seen.after(old, examples or old.nothing)
