"""How high a blend places the items that it knows only by their features."""

import numpy as np

from fastlrann.data.pairs import Pairs
from fastlrann.models.blend.mixture import Mixture
from fastlrann.models.blend.terms import Catalogue, Profiles, Weights
from fastlrann.ranking.query import Query
from fastlrann.ranking.scan import rank

_USERS, _LIST_LENGTH = 1000, 10
_MOST_PLACES = 0.002  # of those in all lists
_EXPOSURE = 0.25  # of a cold item, beside that of an average one


def cold_offset(
    catalogue: Catalogue, weights: Weights, profiles: Profiles, excludes_seen: bool
) -> float | None:
    """The offset that gives cold items a small, fixed share of the places in users' lists.

    Nothing says whether such an item is new or unwanted, so no data could set its level.
    """
    known = np.flatnonzero(profiles.liked.counts())
    if not catalogue.cold.any() or not len(known):
        return None
    profiles = profiles.take(known[:: 1 + len(known) // _USERS])
    users = np.arange(profiles.liked.shape[0], dtype=np.int32)
    hidden = profiles.liked if excludes_seen else Pairs.empty(profiles.liked.shape)
    scorer = Mixture(catalogue, weights, 0.0).scorer(profiles)
    warm, cold = (
        rank(
            scorer,
            Query(users, users, hidden, users, np.flatnonzero(mask).astype(np.int32)),
            _LIST_LENGTH,
            1,
        ).best["score"]
        for mask in (catalogue.popularity > 0, catalogue.cold)
    )
    # The nth cold item enters a list once it passes the nth warm one from the end.
    depth = min(warm.shape[1], cold.shape[1])
    gaps = warm[:, ::-1][:, :depth] - cold[:, :depth]
    gaps = np.sort(gaps[np.isfinite(gaps)])
    places = warm.size * min(_MOST_PLACES, _EXPOSURE * float(catalogue.cold.mean()))
    return float(gaps[min(int(places), len(gaps) - 1)]) - 1e-3 if len(gaps) else 0.0
