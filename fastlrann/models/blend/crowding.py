"""Keep the few items that go with everything off most product pages."""

import numpy as np

from fastlrann.data.trails import Trails
from fastlrann.models.blend.mixture import Mixture
from fastlrann.ranking.baskets import Visits
from fastlrann.ranking.query import Query
from fastlrann.ranking.scan import rank

_PAGES, _LENGTH, _ROUNDS = 600, 10, 20
_MOST_SHARE = 0.16  # of the pages; a small catalogue is allowed more
_SMALL_CATALOGUE = 400


def crowding(mixture: Mixture) -> list[tuple[int, float]]:
    """What such items must lose in the list for a lone item, by their rows."""
    catalogue, seen = mixture.catalogue, mixture.catalogue.scene.seen
    warm = np.flatnonzero(seen.popularity).astype(np.int32)
    items = warm[np.argsort(seen.popularity[warm], kind="stable")][:: -(-len(warm) // _PAGES)]
    most = int(len(items) * max(_MOST_SHARE, _SMALL_CATALOGUE / len(warm)))
    if most >= len(items):
        return []
    pages = catalogue.visiting(Visits(seen, Trails(np.arange(len(items) + 1), items.copy())))
    rows = np.arange(len(items), dtype=np.int32)
    best = rank(mixture.scorer(pages), Query(rows, rows, pages.liked, rows), 6 * _LENGTH, 1).best
    losses = np.zeros(len(seen.items), np.float32)
    for _ in range(_ROUNDS):  # one item's loss lets others in
        scores = best["score"] - losses[best["item"]]
        leads = scores - np.sort(scores, axis=1)[:, -_LENGTH - 1, None]
        shown = np.bincount(best["item"][leads > 0])
        if shown.max(initial=0) <= 1.05 * most:
            break
        for item in np.flatnonzero(shown > most):
            losses[item] += np.sort(leads[best["item"] == item])[-most - 1]
    return [(int(item), float(losses[item])) for item in np.flatnonzero(losses)]
