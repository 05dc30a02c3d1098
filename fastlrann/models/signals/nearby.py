"""Links between items that were chosen a few steps apart, for the signals that count them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastlrann.data.pairs import Pairs, grouped, starts_of
from fastlrann.data.trails import Trails
from fastlrann.runtime.dispatch import kernels
from fastlrann.runtime.threads import even_slices, parallel_map


class Scaling(NamedTuple):
    """A count is divided by these powers of its source's and its target's, each plus `prior`."""

    source_power: float
    target_power: float
    prior: float
    most: int  # links from one item

    def of(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        padded = (counts + self.prior).astype(np.float32)
        return padded**-self.source_power, padded**-self.target_power


class Nearby:
    """The events of some trails with their `weights`, arranged by item."""

    def __init__(self, trails: Trails, weights: np.ndarray, items: int, threads: int) -> None:
        self.trails, self.weights, self.threads = trails, weights.astype(np.float32), threads
        self.counts = np.bincount(trails.items, weights, items)
        self._starts = starts_of(np.bincount(trails.items, minlength=items))
        self._places, self._owners = grouped(trails.items, np.arange(len(trails))), trails.owners()

    def links(
        self,
        ahead: Sequence[float],
        behind: Sequence[float],
        scaling: Scaling,
        counts: np.ndarray | None = None,
    ) -> Pairs:
        """Each item's strongest links. `ahead` and `behind` weigh the events, step by step."""
        by_source, by_target = scaling.of(self.counts if counts is None else counts)
        steps = np.array(ahead, np.float32), np.array(behind, np.float32)
        events = self.trails.starts, self.trails.items, self._owners, self.weights

        def strongest(part: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            best = np.empty((part.stop - part.start, scaling.most), kernels.ENTRY)
            starts = self._starts[part.start : part.stop + 1]
            kernels.nearby_items(*events, starts, self._places, *steps, by_target, best)
            (packed := best.view(np.int64)).sort(axis=1)  # by item, which is the upper half
            lengths, found = (packed >= 0).sum(axis=1), best[packed >= 0]
            return lengths, found["item"], found["score"] * by_source[part].repeat(lengths)

        work = np.diff(self._starts) * (len(ahead) + len(behind)) + 2 * scaling.most
        parts = parallel_map(strongest, even_slices(work, 2**20), self.threads)
        lengths, items, values = map(np.concatenate, zip(*parts, strict=True))
        return Pairs(starts_of(lengths), items, values, len(by_target))


def joined(
    old: Pairs,
    old_counts: np.ndarray,
    left: float,
    new: Pairs,
    counts: np.ndarray,
    scaling: Scaling,
) -> Pairs:
    """The links after a batch that brought the `new` ones. A share of the old events is `left`."""
    by_source, by_target = (
        now[: len(before)] / before
        for now, before in zip(scaling.of(counts), scaling.of(old_counts), strict=True)
    )
    scales = (by_source * np.float32(left)).repeat(old.counts()) * by_target[old.items]
    links = old.with_values(old.filled_values() * scales).enlarged(new.shape)
    values, places = new.filled_values().copy(), links.locate(new)
    values[places >= 0] += links.filled_values()[places[places >= 0]]
    links = links.union(new.with_values(values))
    crowded = links.where((links.counts() > scaling.most).repeat(links.counts()))
    return links.without(crowded.without(crowded.strongest(scaling.most)))
