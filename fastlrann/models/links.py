"""Sparse item-to-item weights, or links: each item is regressed on the items nearest to it."""

import threading
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastlrann.data.pairs import Pairs, starts_of
from fastlrann.runtime.checks import positive, whole
from fastlrann.runtime.dispatch import kernels
from fastlrann.runtime.limits import RAW_IDS_REMEDY, require_memory
from fastlrann.runtime.threads import Crew, even_slices, slices
from fastlrann.training.settings import rounded

_MOST_NEIGHBORS = 2048
_LONGEST_HISTORY = 1024  # a longer one is dealt into several, since its cost grows as its square
_TRIANGLE_BYTES = 2**31  # of regressions that are held at once
_WORK_PER_TASK = 2**24  # steps between two chances for Ctrl-C


class Ridge(NamedTuple):
    """Each item's regression. `dropout` adds to a neighbour's penalty in step with its count."""

    neighbors: int
    l2: float
    dropout: float = 0.0

    def check(self) -> None:
        whole("neighbors", self.neighbors, 1, _MOST_NEIGHBORS)
        positive("l2", self.l2)
        positive("dropout", self.dropout, or_zero=True)


def links_to(item: int, sources: np.ndarray, links: Pairs) -> np.ndarray:
    """The link from each source to the item, or 0."""
    own, values = links.take(sources), np.zeros(len(sources))
    values[own.users()[own.items == item]] = own.filled_values()[own.items == item]
    return values


def folded_links(
    links: Pairs, liked: Pairs, learning: np.ndarray, ridge: Ridge, threads: int
) -> Pairs:
    """The links with those to and from the `learning` items fitted anew."""
    links = links.enlarged((liked.width,) * 2)
    if not learning.any():
        return links
    into = fit_links(liked, ridge, threads, learning)
    # The links out follow from those in, as the inverse of a Gram matrix is symmetric.
    sources, targets, values = into.users(), into.items, into.filled_values()
    old, sizes = ~learning[sources], liked.item_counts() + ridge.l2
    outward = (values * sizes[sources] / sizes[targets])[old].astype(np.float32)
    kept = links.where(~(learning[links.users()] | learning[links.items]))
    return Pairs.build(
        np.concatenate([kept.users(), sources, targets[old]]),
        np.concatenate([kept.items, targets, sources[old]]),
        np.concatenate([kept.filled_values(), values, outward]),
        links.shape,
    )


def default_l2(liked: Pairs) -> float:
    """Few users give few equations for many weights, which then need a stronger ridge."""
    users, items = liked.active_shape()
    return rounded(45 * float(np.clip(items / users, 1, 50)) ** 0.5)


def fit_links(liked: Pairs, ridge: Ridge, threads: int, only: np.ndarray | None = None) -> Pairs:
    """Find each item's nearest, gather their co-occurrences into a triangle, and solve it.

    `only` marks the items that get links, if not all do.
    """
    counts = liked.item_counts()
    by_rank = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].astype(np.int32)
    size, k = len(by_rank), max(1, min(ridge.neighbors, len(by_rank) - 1))
    triangle, diagonal = k * (k + 1) // 2, np.cumsum(np.arange(1, k + 1)) - 1
    targets = np.arange(size, dtype=np.int32)[slice(None) if only is None else only[by_rank]]
    at_once = min(len(targets), _TRIANGLE_BYTES // (4 * triangle))
    require_memory(
        4 * triangle * at_once + 32 * (len(liked) + size * k) + 8 * threads * (size + k * k),
        f"Finding {k:,} neighbors for each of {size:,} items",
        f"Lower neighbors. {RAW_IDS_REMEDY}",
    )
    rows = _GramRows(liked, by_rank, threads)
    nearest = np.empty((len(targets), k), np.int32)
    weights = np.empty((len(targets), k), np.float32)
    triangles = np.zeros((at_once, triangle), np.float32)

    def find(part: slice) -> None:
        rows.kernel.nearest(targets[part], nearest[part], weights[part], *rows.scratch())

    def solve(batch: slice) -> None:
        own, solved = nearest[batch], weights[batch]
        places = np.arange(own.size, dtype=np.int32).reshape(own.shape)
        uses = _listed(own, places, size).transposed()  # where each item stands among these lists
        arrays = uses.starts, uses.filled_values(), own, triangles

        def gather(part: slice) -> None:
            rows.kernel.gather(part.start, part.stop, *arrays, *rows.scratch())

        def regress(part: slice) -> None:
            triangles[part, diagonal] *= 1 + ridge.dropout
            kernels.regress(own[part], triangles[part], solved[part], ridge.l2)

        crew.map(
            gather, even_slices(rows.work * (uses.counts() > 0) + k * uses.counts(), _WORK_PER_TASK)
        )
        crew.map(regress, slices(len(own), max(1, min(256, 8 * _WORK_PER_TASK // k**3))))

    with Crew(threads) as crew:
        crew.map(find, even_slices(rows.work[targets] + 100 * k, _WORK_PER_TASK))
        for batch in slices(len(targets), max(1, at_once)):
            solve(batch)
    triangles.resize(0, refcheck=False)  # to make room for the result
    place_of = np.full(liked.width, -1)
    place_of[by_rank[targets]] = np.arange(len(targets))
    by_target = _listed(nearest, weights, size).take(place_of)
    return replace(by_target, items=by_rank[by_target.items], width=liked.width).transposed()


def _listed(nearest: np.ndarray, values: np.ndarray, size: int) -> Pairs:
    found = nearest >= 0
    return Pairs(starts_of(found.sum(axis=1)), nearest[found], values[found], size)


class _GramRows:
    """The weighted co-occurrences of the items in `by_rank`, which the kernel makes row by row."""

    def __init__(self, liked: Pairs, by_rank: np.ndarray, threads: int) -> None:
        lengths, size = liked.counts(), len(by_rank)
        rank_of = np.full(liked.width, -1, np.int32)
        rank_of[by_rank] = np.arange(size)
        # A long history is dealt like cards into several hands, each of which counts as a user.
        hands = -(-lengths // _LONGEST_HISTORY)
        owners = np.repeat(starts_of(hands)[:-1].astype(np.int32), lengths)
        for user in np.flatnonzero(hands > 1):
            owners[liked.starts[user] : liked.starts[user + 1]] += (
                np.arange(lengths[user]) % hands[user]
            )
        items_of = Pairs.pattern(owners, rank_of[liked.items], (int(hands.sum()), size), threads)
        users_of = items_of.transposed()
        weights = (np.repeat(lengths, hands) / lengths[lengths > 0].mean()) ** -0.5
        scales = (users_of.counts() + 5.0) ** -0.65
        self.work = users_of.counts() * float(np.sum(items_of.counts() ** 2) / len(liked))
        self.kernel = kernels.Cooccurrences(
            items_of.starts, items_of.items, users_of.starts, users_of.items,
            weights.astype(np.float32), scales.astype(np.float32), self.work.astype(np.float32),
        )  # fmt: skip
        self._local = threading.local()

    def scratch(self) -> tuple[np.ndarray, np.ndarray]:
        """This thread's row of zeros, and room to list its entries."""
        if not hasattr(self._local, "arrays"):
            size = len(self.work) + 32
            self._local.arrays = np.zeros(size, np.float32), np.empty(size, np.int32)
        return self._local.arrays
