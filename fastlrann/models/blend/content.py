"""What an item's features say of it: factors, and links from the items that are most like it."""

import numpy as np
from scipy import sparse

from fastlrann.data.pairs import Pairs
from fastlrann.models.blend.features import Features
from fastlrann.models.blend.history import Arrays
from fastlrann.models.storage import pair_arrays
from fastlrann.runtime.dispatch import kernels
from fastlrann.runtime.threads import even_slices, parallel_map, slices

_LIKE_ITEMS = 50
_HOLDERS = 300  # of one token that are compared, so that the work grows only with the items
_RIDGE, _STEPS = 1.0, 12


def content_arrays(
    features: Features, popularity: np.ndarray, factors: np.ndarray | None, threads: int
) -> Arrays:
    arrays = pair_arrays("content", _links(features.tokens, popularity, threads))
    if factors is not None:
        arrays["content.factors"] = _predicted(features, popularity, factors, threads)
    return arrays


def _links(tokens: sparse.csr_array, popularity: np.ndarray, threads: int) -> Pairs:
    """Links to every item from the ones with positives that have the nearest tokens."""
    sources = np.argsort(-popularity, kind="stable")[: np.count_nonzero(popularity)]
    by_token = sparse.csr_array(tokens[sources].T)  # the most popular first
    holders = Pairs(by_token.indptr.astype(np.int64), by_token.indices, by_token.data, len(sources))
    places = np.arange(len(holders)) - np.repeat(holders.starts[:-1], holders.counts())
    holders = holders.where(places < _HOLDERS)
    compared, nothing = holders.to_csr(), Pairs.empty((1, 0))

    def nearest(part: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        found = tokens[part] @ compared
        starts, best = (
            found.indptr.astype(np.int64),
            np.empty((found.shape[0], _LIKE_ITEMS + 1), kernels.ENTRY),
        )
        ranker = kernels.Ranker(best, nothing.starts, nothing.items, np.zeros(len(best), np.int32))
        ranker.take(found.data, starts)
        rows, columns = np.nonzero(best["item"] >= 0)
        entries = best[rows, columns]
        return (
            sources[found.indices[starts[rows] + entries["item"]]],
            rows + part.start,
            entries["score"],
        )

    work = 50 + (tokens != 0) @ holders.counts()
    parts = parallel_map(nearest, even_slices(work, 2**20), threads)
    origins, targets, cosines = (np.concatenate(part) for part in zip(*parts, strict=True))
    values = np.where(origins == targets, 0, cosines**3)
    values /= np.bincount(targets, values)[targets] + 0.3  # so that a few weak links stay weak
    kept, shape = values > 0, (len(popularity),) * 2
    return Pairs.build(origins[kept], targets[kept], values[kept].astype(np.float32), shape)


def _predicted(
    features: Features, popularity: np.ndarray, factors: np.ndarray, threads: int
) -> np.ndarray:
    """A ridge regression from the features to the factors, by conjugate gradients."""
    described = features.tokens.sum(axis=1) > 0
    table = sparse.hstack(
        [features.tokens, features.vectors, described[:, None]], "csr", np.float32
    )
    known = np.flatnonzero(popularity)
    columns = sparse.csr_array((rows := table[known]).T)

    def solve(part: slice) -> np.ndarray:
        residual = columns @ factors[known, part]
        solution, direction = np.zeros_like(residual), residual.copy()
        size = np.einsum("fk,fk->k", residual, residual)
        for _ in range(_STEPS):
            product = columns @ (rows @ direction) + np.float32(_RIDGE) * direction
            step = size / (np.einsum("fk,fk->k", direction, product) + np.float32(1e-30))
            solution += step * direction
            residual -= step * product
            size, before = np.einsum("fk,fk->k", residual, residual), size
            direction = residual + size / (before + np.float32(1e-30)) * direction
        return table @ solution

    return np.hstack(parallel_map(solve, slices(factors.shape[1], 32), threads))
