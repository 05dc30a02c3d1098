"""Starting factors for NMF."""

import numpy as np

from fastlrann.data.matrices import Matrix
from fastlrann.data.seen import Seen
from fastlrann.models.factors import FactorModel
from fastlrann.models.nmf.limits import Knowledge
from fastlrann.runtime.checks import one_of
from fastlrann.training.start import matching_rows


def starting_factors(
    init: str | FactorModel,
    array: Matrix,
    seen: Seen,
    complete: bool,
    p: int,
    seed: int,
    tilt: float,
) -> list[np.ndarray]:
    """`array` holds the cells, with zeros where they are missing."""
    rng = np.random.default_rng(seed)
    observed = seen.shape[0] * seen.shape[1] if complete else len(seen.trained)
    typical = np.sqrt(seen.trained.filled_values().sum(dtype=float) / observed / p)
    sizes = 1 / tilt, tilt
    factors = [
        2 * typical * size * rng.random((n, p)) for n, size in zip(seen.shape, sizes, strict=True)
    ]
    if isinstance(init, FactorModel):
        sources = init.user_factors, init.item_factors
        for side, rows, source in zip(factors, matching_rows(seen, init), sources, strict=True):
            side[rows >= 0] = np.maximum(source[rows[rows >= 0]], 0)
    elif one_of("init", init, ("nndsvd", "random")) == "nndsvd":
        gain = np.sqrt(seen.shape[0] * seen.shape[1] / observed)
        for side, size, leading in zip(factors, sizes, _nndsvd(array, p, rng), strict=True):
            side *= 0.01  # a little noise everywhere, so that no component starts dead
            side[:, : leading.shape[1]] += gain * size * leading
    if not complete:
        factors[0][seen.trained.counts() == 0] = 0
        factors[1][seen.trained.item_counts() == 0] = 0
    return factors


def within(
    knowledge: Knowledge, users: np.ndarray, items: np.ndarray, *, anew: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Bring a start near the limits. Unless it is made `anew`, each component keeps its place."""
    limits = knowledge.items
    if knowledge.users.row_sums:
        if anew:  # mixtures lie between their components, so the most extreme rows are near those
            items = items @ users[_extreme_rows(users, items)].T
        users = np.full(users.shape, 1 / users.shape[1])
    elif limits.bounded:
        sizes = items.sum(axis=0) if limits.sums else (items.max(axis=0) / limits.high).clip(1)
        sizes = np.where(sizes > 0, sizes, 1)
        users, items = users * sizes, items / sizes
    free = list(range(items.shape[1]))
    for k, column in limits.fixed.items():
        lengths = np.linalg.norm(items[:, free], axis=0) + 1e-300
        like = free[int(np.argmax(column @ items[:, free] / lengths))] if anew else k
        items[:, like], users[:, [like, k]] = items[:, k], users[:, [k, like]]
        if not knowledge.users.row_sums and anew:
            users[:, k] *= lengths[free.index(like)] / (np.linalg.norm(column) or np.inf)
        items[:, k] = column
        free.remove(k)
    return users, items.clip(limits.low, limits.high)


def _extreme_rows(users: np.ndarray, items: np.ndarray) -> list[int]:
    """The successive projection algorithm (Gillis and Vavasis, 2014), on users @ items.T."""
    rest, chosen = users @ np.linalg.qr(items).R.T, []
    for _ in range(users.shape[1]):
        squares = np.einsum("uk,uk->u", rest, rest)
        chosen.append(row := int(squares.argmax()))
        rest = rest - np.outer(rest @ rest[row], rest[row] / (squares[row] + 1e-300))
    return chosen


def _nndsvd(array: Matrix, p: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The larger one-signed part of each singular pair (Boutsidis and Gallopoulos, 2008)."""
    sketch = rng.standard_normal((array.shape[1], min(p + 5, *array.shape)))
    for _ in range(2):  # a randomised SVD, which needs only products with the array
        basis = np.linalg.qr(array @ sketch)[0]
        sketch = array.T @ basis
    right, strengths, rotation = np.linalg.svd(sketch, full_matrices=False)
    left, right = (basis @ rotation.T)[:, :p], right[:, :p]

    def lengths(vectors: np.ndarray) -> np.ndarray:
        return np.linalg.norm(np.maximum(vectors, 0), axis=0)

    sign = np.where(lengths(left) * lengths(right) >= lengths(-left) * lengths(-right), 1, -1)
    left, right = np.maximum(left * sign, 0), np.maximum(right * sign, 0)
    balance = np.sqrt((lengths(right) + 1e-30) / (lengths(left) + 1e-30))
    return left * np.sqrt(strengths[:p]) * balance, right * np.sqrt(strengths[:p]) / balance
