"""Find the users who are likeliest to want an item."""

import numpy as np

from fastlrann.data.decay import lately
from fastlrann.data.pairs import Pairs
from fastlrann.data.seen import Seen
from fastlrann.ranking.query import Query
from fastlrann.ranking.scan import rank
from fastlrann.ranking.scorers import Scorer, SparseScorer
from fastlrann.runtime.dispatch import kernels
from fastlrann.runtime.limits import require_memory
from fastlrann.runtime.threads import parallel_map, slices

_SHARPNESS = 0.9  # the logits that one standard deviation of a user's scores is worth
_RECENT_SHARE = 0.8  # of the positives, whose time is the half-life of a user's activity


def activity(seen: Seen) -> np.ndarray:
    """How many positives each user has had lately."""
    liked, left = seen.positives, lately(seen, _RECENT_SHARE)
    return np.bincount(liked.users(), left, liked.shape[0]).astype(np.float32)


class _Table(SparseScorer):
    def __init__(self, scores: np.ndarray) -> None:
        super().__init__(scores.shape[1])
        self._scores = scores

    def whole_rows(self, users: np.ndarray) -> np.ndarray:
        return self._scores[users]


def best_users(
    scorer: Scorer,
    seen: Seen,
    known: np.ndarray,
    items: np.ndarray,
    hidden: Pairs,
    k: int,
    threads: int,
) -> np.ndarray:
    """Each item's best users, by their activity times the item's share of their attention.

    A score orders only one user's items. The share is a softmax over the `known` items' scores.
    """
    users, width = seen.shape
    require_memory(
        4 * users * len(items),
        f"Ranking {users:,} users for {len(items):,} items",
        "Ask for fewer at once",
    )
    chances, active = np.empty((len(items), users), np.float32), activity(seen)
    sample = np.flatnonzero(known)[:: 1 + np.count_nonzero(known) // 5000]

    def work(part: slice) -> None:
        scores = scorer.rows(np.arange(part.start, part.stop, dtype=np.int32))
        some = scores.take(sample, axis=1)
        usual, scales = some.mean(axis=1, keepdims=True), some.std(axis=1, keepdims=True)
        scales = np.float32(_SHARPNESS) / np.maximum(scales, np.float32(1e-12))
        some, wanted = (
            np.exp(((own - usual) * scales).clip(-30, 30)) for own in (some, scores[:, items])
        )
        chances[:, part] = (
            wanted / some.mean(axis=1, keepdims=True) * active[part, None] / width
        ).T

    with scorer.running():
        parallel_map(
            work, slices(users, max(kernels.USERS_AT_ONCE, min(96, 2**20 // width))), threads
        )
    rows = np.arange(len(items), dtype=np.int32)
    return rank(_Table(chances), Query(rows, rows, hidden.transposed(), items), k, threads).best
