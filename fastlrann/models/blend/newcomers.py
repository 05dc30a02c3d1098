"""How high a blend places the items that it knows only by their features."""

import numpy as np

from fastlrann.data.trails import Trails
from fastlrann.models.blend.catalogue import Catalogue, Weights
from fastlrann.models.blend.mixture import Mixture
from fastlrann.models.signals.terms import Context
from fastlrann.ranking.baskets import Visits
from fastlrann.ranking.query import Query
from fastlrann.ranking.scan import rank


def cold_offset(catalogue: Catalogue, weights: Weights, task: str) -> float | None:
    """The offset that gives cold items a small, fixed share of the places in users' lists.

    Nothing says whether such an item is new or unwanted, so no data could set its level.
    """
    seen, balance = catalogue.scene.seen, catalogue.balance
    if not catalogue.cold.any() or not len(known := np.flatnonzero(seen.positives.counts())):
        return None
    some = Context.known(seen, rows := known[:: 1 + len(known) // balance.cold_users])
    if task in ("baskets", "visits"):  # each user then has just chosen one of their items
        sessions = Trails(
            np.arange(len(some.lengths) + 1), some.liked.items[some.liked.starts[:-1]]
        )
        some = catalogue.visiting(Visits(seen, sessions, rows if task == "visits" else None))
    users = np.arange(some.liked.shape[0], dtype=np.int32)
    hidden = catalogue.left_out(some)
    scorer = Mixture(catalogue, weights, 0.0).scorer(some)
    warm, cold = (
        rank(
            scorer,
            Query(users, users, hidden, users, np.flatnonzero(mask).astype(np.int32)),
            balance.cold_list_length,
            1,
        ).best["score"]
        for mask in (catalogue.popularity > 0, catalogue.cold)
    )
    # The nth cold item enters a list once it passes the nth warm one from the end.
    depth = min(warm.shape[1], cold.shape[1])
    gaps = warm[:, ::-1][:, :depth] - cold[:, :depth]
    gaps = np.sort(gaps[np.isfinite(gaps)])
    places = warm.size * min(
        balance.most_cold_places, balance.cold_exposure * float(catalogue.cold.mean())
    )
    return float(gaps[min(int(places), len(gaps) - 1)]) - 1e-3 if len(gaps) else 0.0
