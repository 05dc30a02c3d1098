"""Every ranking metric, as a function of where the test items rank.

Tied items are in random order, and each metric is its exact expectation over that order
(McSherry and Najork, 2008), so no item gains from its index.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np


class Ranks:
    """Each test item's place in its user's ranking, sorted by user and then by place."""

    def __init__(self, starts: np.ndarray, counts: np.ndarray, ranked: np.ndarray, k: int) -> None:
        """`counts` holds the items above and level with each; `ranked`, each user's list length."""
        self.k, self.ranked = k, ranked
        self.relevant = np.diff(starts)
        self.firsts = starts[:-1]
        self.user = np.repeat(np.arange(len(ranked)), self.relevant)
        keys = self.user << 32 | counts[:, 0]
        order = np.argsort(keys)
        self._keys = keys[order]
        self.higher, self.level = counts[order].T
        self.depth = min(k, int(ranked.max()))
        # How many of each tie's places are in the top k.
        self.shown = np.clip(self.depth - self.higher, 0, self.level)

    @cached_property
    def ties(self) -> tuple[np.ndarray, np.ndarray]:
        """For each test item: the user's test items above it, and level with it."""
        firsts = np.flatnonzero(np.diff(self._keys, prepend=-1))
        sizes = np.diff(firsts, append=len(self._keys))
        return np.repeat(firsts, sizes) - self.firsts[self.user], np.repeat(sizes, sizes)

    def per_user(self, amounts: np.ndarray) -> np.ndarray:
        return np.add.reduceat(amounts, self.firsts)

    def gains(self, gain: Callable[[np.ndarray], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The gain of each tie's places in the top k, and of a perfect list for each user."""
        running = np.concatenate([[0], np.cumsum(gain(np.arange(1.0, self.depth + 1)))])
        top = np.minimum(self.higher, self.depth)
        perfect = running[np.minimum(self.relevant, self.depth)]
        return running[top + self.shown] - running[top], perfect

    @cached_property
    def first_hit(self) -> tuple[np.ndarray, np.ndarray]:
        """Each user's chance of a hit in the top k, and expected reciprocal rank of the first."""
        higher, level, shown, wanted = (
            part[self.firsts] for part in (self.higher, self.level, self.shown, self.ties[1])
        )
        missed, reciprocal = np.ones(len(shown)), np.zeros(len(shown))
        for place in range(shown.max()):
            users = np.flatnonzero(shown > place)
            here = missed[users] * np.minimum(1, wanted[users] / (level[users] - place))
            reciprocal[users] += here / (higher[users] + place + 1)
            missed[users] -= here
        return 1 - missed, reciprocal


def precision(ranks: Ranks) -> np.ndarray:
    return ranks.per_user(ranks.shown / ranks.level) / ranks.k


def recall(ranks: Ranks) -> np.ndarray:
    return ranks.per_user(ranks.shown / ranks.level) / ranks.relevant


def ndcg(ranks: Ranks) -> np.ndarray:
    gains, ideal = ranks.gains(lambda place: 1 / np.log2(place + 1))
    return ranks.per_user(gains / ranks.level) / ideal


def average_precision(ranks: Ranks) -> np.ndarray:
    above, tied = ranks.ties
    # At the tie's place j, the test items so far are above + 1 + (j - 1) * density.
    density = (tied - 1) / np.maximum(ranks.level - 1, 1)
    harmonic, _ = ranks.gains(np.reciprocal)
    sums = (above + 1 - density * (ranks.higher + 1)) * harmonic + density * ranks.shown
    return ranks.per_user(sums / ranks.level) / np.minimum(ranks.relevant, ranks.depth)


def auc(ranks: Ranks) -> np.ndarray:
    above, tied = ranks.ties
    lost = ranks.per_user(ranks.higher - above + (ranks.level - tied) / 2)
    pairs = ranks.relevant * (ranks.ranked - ranks.relevant)
    return 1 - lost / np.where(pairs > 0, pairs, np.nan)


def mean_rr(ranks: Ranks) -> np.ndarray:
    return ranks.per_user(1 / (ranks.higher + (ranks.level + 1) / 2)) / ranks.relevant


AT_K: dict[str, Callable[[Ranks], np.ndarray]] = {
    "precision": precision,
    "recall": recall,
    "hit": lambda ranks: ranks.first_hit[0],
    "ndcg": ndcg,
    "map": average_precision,
    "mrr": lambda ranks: ranks.first_hit[1],
}
WHOLE_LIST: dict[str, Callable[[Ranks], np.ndarray]] = {"auc": auc, "mean_rr": mean_rr}
