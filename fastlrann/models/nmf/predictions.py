"""What non-negative factors predict, also for the rows and columns that have no cells."""

import numpy as np

from fastlrann.data.ids import Ids
from fastlrann.models.nmf.constraints import AtLeast
from fastlrann.runtime.threads import slices

_LONGEST_EMPTY_CHAIN = 100


def dots(users: np.ndarray, items: np.ndarray, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    scores = np.empty(len(rows))
    for part in slices(len(rows), max(1, 2**17 // users.shape[1])):
        np.einsum("nk,nk->n", users[rows[part]], items[cols[part]], out=scores[part])
    return scores


def filled(factors: np.ndarray, empty: np.ndarray, order: list[AtLeast], ids: Ids) -> np.ndarray:
    """The factors with each `empty` row raised to the mean row, as far as the constraints allow."""
    if not empty.any() or empty.all():
        return factors
    factors, mean = factors.copy(), factors[~empty].mean(axis=0)
    limits = [c for c, row in zip(order, ids.rows([c.b for c in order]), strict=True) if empty[row]]
    upper, lower = ids.rows([c.a for c in limits]), ids.rows([c.b for c in limits])
    ratios = np.array([c.ratio * (1 + 1e-15) for c in limits])[:, None]  # a margin for rounding
    for _ in range(_LONGEST_EMPTY_CHAIN):  # a row that rises makes room for those below it
        wanted = np.where(empty[:, None], mean, 0)
        np.minimum.at(wanted, lower, factors[upper] / ratios)
        if not np.any(wanted > factors):
            break
        np.maximum(factors, wanted, out=factors)
    return factors


def unbiased(users: np.ndarray, items: np.ndarray) -> dict[str, np.ndarray]:
    biases = {"user_bias": np.zeros(len(users)), "item_bias": np.zeros(len(items))}
    return {"user_factors": users, "item_factors": items, **biases}
