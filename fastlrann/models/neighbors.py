"""`fit_neighbors`, and the model that scores by sums of item-to-item weights."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from fastlrann.data.batches import Change
from fastlrann.data.interactions import Interactions, InteractionsLike, as_interactions
from fastlrann.data.removal import Removal
from fastlrann.data.seen import Seen
from fastlrann.io.item_tables import ItemsLike, item_table
from fastlrann.models.arrays import check_array, pair_arrays, stored_pairs
from fastlrann.models.base import Model
from fastlrann.models.links import (
    Ridge,
    default_l2,
    fit_links,
    folded_links,
    links_to,
)
from fastlrann.ranking.baskets import Visits
from fastlrann.ranking.scorers import Scorer, SumScorer
from fastlrann.runtime.threads import thread_count
from fastlrann.training.examples import require_positives
from fastlrann.training.settings import (
    Choice,
    Settings,
    State,
    StoredSettings,
    crossed,
    multiples,
    option,
)


@dataclass(frozen=True, kw_only=True)
class NeighborSettings(Settings):
    neighbors: int = option(100, int, "items that each item is predicted from (default: 100)")
    l2: float | None = option(None, float, "strength of the L2 penalty")

    def __post_init__(self) -> None:
        Ridge(self.neighbors, 1 if self.l2 is None else self.l2).check()

    @classmethod
    def search(cls, usual: StoredSettings, data: Interactions) -> list[Choice]:
        return crossed(neighbors=[50, 100, 200], l2=multiples(usual["l2"], 0.3, 1, 3, 10))


class Neighbors(Model):
    """Scores an item by the sum of the weights that lead to it from the user's positives."""

    kind = "neighbors"

    def adopt(self, state: State) -> None:
        super().adopt(state)
        NeighborSettings(neighbors=state.settings["neighbors"], l2=float(state.settings["l2"]))
        self._weights = stored_pairs(state.arrays, "weights", (len(self.item_ids),) * 2)
        check_array("weights", state.arrays["weights.values"], (len(self._weights),))

    @property
    def weights(self) -> sparse.csr_matrix:
        """A new items-by-items matrix. Entry (a, b) is what having item a adds to b's score."""
        return self._weights.to_csr().copy()

    @cached_property
    def scorer(self) -> Scorer:
        return SumScorer(self.seen.positives, self._weights, self._bias)

    def visit_scorer(self, visits: Visits) -> Scorer:
        return SumScorer(visits.liked, self._weights, self._bias)

    def contributions(self, user: int, item: int) -> np.ndarray:
        return links_to(item, self.seen.positives.row(user), self._weights)

    @cached_property
    def _bias(self) -> np.ndarray:
        # Where the weights say nothing, as for a user with no history, popular items come first.
        counts, weights = self.seen.popularity, self._weights
        bias = counts * (1e-6 / counts.max(initial=1))
        if not counts.all():  # an item with no positives ranks below any other, for every user
            losses = np.bincount(weights.items, np.minimum(weights.filled_values(), 0))
            bias[counts == 0] = losses.min(initial=0) - 1
        return bias.astype(np.float32)

    def without(self, removal: Removal) -> State:
        return replace(self.state, arrays=pair_arrays("weights", removal.links(self._weights)))

    def folded(self, change: Change, threads: int) -> State:
        ridge = Ridge(self.state.settings["neighbors"], self.state.settings["l2"])
        weights = folded_links(self._weights, change.after.positives, change.items, ridge, threads)
        return replace(self.state, seen=change.after, arrays=pair_arrays("weights", weights))


def fit_neighbors(
    data: InteractionsLike,
    neighbors: int = 100,
    *,
    l2: float | None = None,
    items: ItemsLike | None = None,
    threads: int | None = None,
) -> Neighbors:
    """Fit sparse item-to-item weights, which rank like EASE at a small part of its cost.

    Each item is predicted from its `neighbors` nearest items by a ridge regression over the users,
    in which a user with n positives weighs (n / mean n) ** -0.5. Nearness is the weighted number of
    shared users, over (the neighbour's count + 5) ** 0.65.

    Parameters
    ----------
    data : Interactions, long frame, sparse matrix or 2-D array
        Users as rows. A value above 0 is a positive.
    neighbors : int
        How many other items each item is predicted from.
    l2 : float, optional
        The ridge. By default it is 45, and more where items outnumber users.
    items : frame or file, optional
        An item table, which the model keeps for titles and rules.
    threads : int, optional
        The result has the same bits on any number of them.

    Examples
    --------
    >>> orders = pd.DataFrame({"user": [1, 1, 2, 3], "item": ["tea", "mug", "tea", "jam"]})
    >>> fl.fit_neighbors(orders).recommend(2, k=1).items
    array(['mug'], dtype=object)
    """
    settings, threads = NeighborSettings(neighbors=neighbors, l2=l2), thread_count(threads)
    seen = require_positives(Seen.of(as_interactions(data), threads=threads))
    table = item_table(items, seen.items)
    ridge = default_l2(seen.positives) if settings.l2 is None else float(settings.l2)
    weights = fit_links(seen.positives, Ridge(int(settings.neighbors), ridge), threads)
    stored = {"neighbors": int(settings.neighbors), "l2": ridge}
    model = Neighbors.from_state(State(seen, pair_arrays("weights", weights), stored))
    return model.with_table(table, threads)
