"""Run the ranker over batches of users, on threads."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastlrann.data.pairs import Pairs
from fastlrann.ranking.query import Query
from fastlrann.ranking.rules import Rules
from fastlrann.ranking.scorers import Scorer, Targets, whole_bands
from fastlrann.runtime.dispatch import kernels
from fastlrann.runtime.limits import require_memory
from fastlrann.runtime.threads import parallel_map, slices

_PAIRS_AT_ONCE = 2**17
_NO_COUNTS = np.empty((0, 2), np.int64)


class Ranking(NamedTuple):
    best: np.ndarray  # users x k entries of score and item; the item is -1 past a list's end
    counts: np.ndarray  # for each target: items scored higher, and level (itself included)


def rank(
    scorer: Scorer,
    query: Query,
    k: int,
    threads: int,
    targets: Pairs | None = None,
    deep: bool = False,
) -> Ranking:
    """Find the best `k` items of each user in the query, and the ranks of any `targets`.

    `targets` has a row for each of those users, and holds only items that the query allows. Unless
    `deep`, ranks below `k` are not exact.
    """
    users, candidates = query.rows, query.candidates
    # A copy of the candidates' factors repays only if they are few, or the users many.
    if (
        isinstance(candidates, np.ndarray)
        and len(candidates) * (2 + 64 // max(1, len(users))) > scorer.items
    ):
        query, candidates = query.as_mask(), None
    if candidates is None:
        return _rank_all(scorer, query, k, threads, targets, deep)
    hidden = query.own_hidden()
    if isinstance(candidates, np.ndarray) and not len(candidates):
        candidates = Pairs.empty(hidden.shape)
    if isinstance(candidates, Pairs):
        return _rank_lists(scorer, users, k, candidates.without(hidden), threads, targets, deep)
    ranking = _rank_all(
        scorer.restricted(candidates),
        Query(query.asked, users, hidden.restricted(candidates), query.places()),
        k,
        threads,
        None if targets is None else targets.restricted(candidates),
        deep,
    )
    places = ranking.best["item"]
    ranking.best["item"] = np.where(places < 0, -1, candidates[places])
    return ranking


def rank_under(rules: Rules, scorer: Scorer, query: Query, k: int, threads: int) -> np.ndarray:
    """Each user's best entries that the rules allow."""
    query = query.as_mask()
    barred = None if query.allowed is None else np.where(query.allowed, np.float32(0), -np.inf)

    def work(part: slice, best: np.ndarray, _: Targets | None) -> None:
        scores = scorer.rows(query.rows[part])
        if isinstance(query.candidates, Pairs):
            own = query.candidates.take(np.arange(part.start, part.stop))
            kept, scores[:] = scores[own.users(), own.items], -np.inf
            scores[own.users(), own.items] = kept
        if barred is not None:
            scores += barred
        rules.fill(scores, query, part, best)

    with scorer.running():
        size = min(scorer.batch_size(), whole_bands(min(24, 6 * 2**22 // scorer.items)))
        parts = slices(len(query), size)
        return _in_batches(work, parts, min(k, scorer.items), threads, None, False).best


def score_pairs(scorer: Scorer, users: np.ndarray, items: np.ndarray, threads: int) -> np.ndarray:
    parts = slices(len(users), _PAIRS_AT_ONCE) or [slice(0)]
    with scorer.running():
        return np.concatenate(
            parallel_map(lambda p: scorer.pairs(users[p], items[p]), parts, threads)
        )


def _rank_all(
    scorer: Scorer, query: Query, k: int, threads: int, targets: Pairs | None, deep: bool
) -> Ranking:
    users, hidden, hidden_rows = query.rows, query.hidden, query.hidden_rows
    allowed = None if query.allowed is None else query.allowed.view(np.uint8)

    def work(part: slice, best: np.ndarray, wanted: Targets | None) -> None:
        ranker = kernels.Ranker(best, hidden.starts, hidden.items, hidden_rows[part], allowed)
        scorer.feed(ranker, users[part], wanted)
        ranker.finish()

    with scorer.running():
        if len(users) == 1 and targets is None:  # batches would take as long as the ranking
            work(slice(1), best := np.empty((1, min(k, scorer.items)), kernels.ENTRY), None)
            return Ranking(best, _NO_COUNTS)
        parts = slices(len(users), scorer.batch_size())
        return _in_batches(work, parts, min(k, scorer.items), threads, targets, deep)


def _rank_lists(
    scorer: Scorer,
    users: np.ndarray,
    k: int,
    lists: Pairs,
    threads: int,
    targets: Pairs | None,
    deep: bool,
) -> Ranking:
    """Score only each user's own candidates."""
    scores = score_pairs(scorer, users[lists.users()], lists.items, threads)
    target_scores = scores[:0] if targets is None else scores[lists.locate(targets)]
    nothing = Pairs.empty((1, 0))

    def work(part: slice, best: np.ndarray, wanted: Targets | None) -> None:
        starts = lists.starts[part.start : part.stop + 1]
        ranker = kernels.Ranker(best, nothing.starts, nothing.items, np.zeros_like(users[part]))
        if wanted and targets is not None:
            wanted.attach(ranker, target_scores[targets.starts[part.start] :])
        ranker.take(scores, starts)
        ranker.finish()
        found = best["item"] >= 0
        best["item"][found] = lists.items[(best["item"] + starts[:-1, None])[found]]

    k = min(k, int(lists.counts().max(initial=1)))
    return _in_batches(work, slices(len(users), 512), k, threads, targets, deep)


def _in_batches(
    work: Callable[[slice, np.ndarray, Targets | None], None],
    parts: list[slice],
    k: int,
    threads: int,
    targets: Pairs | None,
    deep: bool,
) -> Ranking:
    users = parts[-1].stop if parts else 0
    require_memory(
        32 * users * k, f"Listing {k:,} items for {users:,} users", "Ask for fewer at once"
    )
    best = np.empty((users, k), kernels.ENTRY)
    counts = np.zeros((0 if targets is None else len(targets), 2), np.int64)

    def run(part: slice) -> None:
        wanted = None
        if targets is not None:
            starts = targets.starts[part.start : part.stop + 1]
            span = slice(starts[0], starts[-1])
            wanted = Targets(starts - starts[0], targets.items[span], counts[span], deep)
        work(part, best[part], wanted)

    parallel_map(run, parts, threads)
    return Ranking(best, counts)
