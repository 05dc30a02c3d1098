"""What an item's features say of it: factors, and links from the items that are most like it."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self, cast

import numpy as np
from scipy import sparse

from fastlrann.data.batches import Change
from fastlrann.data.pairs import Pairs
from fastlrann.models.factors import with_zero_rows
from fastlrann.models.signals.als import Als
from fastlrann.models.signals.base import EVERY_TASK, Scene, Signal, Training
from fastlrann.models.signals.features import Features, item_features
from fastlrann.models.signals.terms import Dot, Linked, Term
from fastlrann.runtime.dispatch import kernels
from fastlrann.runtime.threads import even_slices, parallel_map, slices

_LIKE_ITEMS = 50
_HOLDERS = 300  # of one token that are compared, so that the work grows only with the items
_RIDGE, _STEPS = 1.0, 12


@dataclass(frozen=True, eq=False)
class Content(Signal):
    name, solo, needs, reads_table = "content", slice(2), (Als,), "item"
    tasks = EVERY_TASK
    axes: ClassVar = {"factors": "item"}
    priors: ClassVar = {
        "content_factors": (0.7, 0.7),
        "content_links": (0.5, 0.5),
        "strongest_content_links": (0.5, 0.5),
    }

    links: Pairs
    factors: np.ndarray  # in the space of ALS; they have no columns if the blend has dropped that
    knee: float = 1 / 16
    # No cold item has events to learn from, so their terms have fixed weights.
    cold_weights: tuple[float, ...] = (5.0, 2.0, 1.0)

    @classmethod
    def applies(cls, scene: Scene, training: Training) -> bool:
        return training.features(scene.table, scene.seen.items) is not None

    @classmethod
    def fit(cls, scene: Scene, training: Training) -> Self:
        features, popularity = (
            cast(Features, training.features(scene.table, scene.seen.items)),
            scene.seen.popularity,
        )
        factors = np.empty((len(popularity), 0), np.float32)
        if Als.name in scene.signals:
            factors = _predicted(features, popularity, scene.signal(Als).items, scene.threads)
        return cls(_links(features.tokens, popularity, scene.threads), factors)

    def folded(self, scene: Scene, change: Change) -> Self:
        count = len(scene.seen.items)
        links = self.links.enlarged((count, count))
        return replace(self, links=links, factors=with_zero_rows(self.factors, count))

    def terms(self, scene: Scene) -> list[Term]:
        names, (cold_factors, *cold_links) = tuple(self.priors), self.cold_weights
        links = Linked((names[1], names[2]), self.links, self.knee, cold_weights=tuple(cold_links))
        if not self.factors.size:
            return [links]
        users = scene.signal(Als).user_factors
        return [Dot(names[0], users, self.factors, cold_weight=cold_factors), links]

    def descriptions(self, scene: Scene) -> Pairs | None:
        features = item_features(scene.table, scene.seen.items.values)
        return None if features is None else Pairs.from_csr(features.tokens)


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
