"""The same list for everybody: what is popular, or what is trending."""

from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property

import numpy as np

from fastlrann.data.batches import Change
from fastlrann.data.clock import usual_span
from fastlrann.data.decay import check_sums, faded, pair_sums, sums_after
from fastlrann.data.interactions import Interactions, InteractionsLike, as_interactions
from fastlrann.data.removal import Removal
from fastlrann.data.seen import Seen
from fastlrann.data.times import Span, as_span
from fastlrann.evaluation.validation import telling_times
from fastlrann.io.item_tables import ItemsLike, item_table
from fastlrann.models.arrays import check_array
from fastlrann.models.base import Model
from fastlrann.ranking.baskets import Visits
from fastlrann.ranking.scorers import Scorer, shared_scores
from fastlrann.runtime.checks import positive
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

_FAINT = 2.0**-70


@dataclass(frozen=True, kw_only=True)
class PopularSettings(Settings):
    half_life: Span | None = option(None, str, "such as 7D: count recent events for more")

    def __post_init__(self) -> None:
        if self.half_life is not None:
            as_span("half_life", self.half_life, 1)

    @classmethod
    def search(cls, usual: StoredSettings, data: Interactions) -> list[Choice]:
        if (times := telling_times(data)) is None:
            return []
        span = usual_span(times)
        return crossed(half_life=multiples(span, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1))


class Popular(Model):
    """Scores each item by its positives, whoever the user is."""

    kind = "popular"

    def adopt(self, state: State) -> None:
        super().adopt(state)
        check_array("scores", state.arrays["scores"], self.item_ids.shape, (np.float64,))
        if state.settings["half_life"] is not None:
            positive("half_life_ticks", state.settings["half_life_ticks"])
            check_sums(state.arrays["sums"], [state.settings["half_life_ticks"]])

    @cached_property
    def scorer(self) -> Scorer:
        return shared_scores(self.state.arrays["scores"], len(self.user_ids))

    @cached_property
    def stranger_scorer(self) -> Scorer:
        return shared_scores(self.state.arrays["scores"], 1)

    def visit_scorer(self, visits: Visits) -> Scorer:
        return shared_scores(self.state.arrays["scores"], len(visits))

    def contributions(self, user: int, item: int) -> np.ndarray:
        return np.zeros(len(self.seen.positives.row(user)))

    def without(self, removal: Removal) -> State:
        sums = self.state.arrays.get("sums")
        sums = None if sums is None else removal.rows("repeated", sums)
        return _counted(replace(self.state, seen=removal.after), sums)

    def folded(self, change: Change, threads: int) -> State:
        state, sums = replace(self.state, seen=change.after), None
        if state.settings["half_life"] is not None:
            sums = sums_after(change, state.arrays["sums"], [state.settings["half_life_ticks"]])
        return _counted(state, sums)


def fit_popular(
    data: InteractionsLike,
    *,
    half_life: Span | None = None,
    items: ItemsLike | None = None,
    threads: int | None = None,
) -> Popular:
    """Rank items by how many users liked them, or by how many did so lately.

    Parameters
    ----------
    data : Interactions, long frame, sparse matrix or 2-D array
        A value above 0 is a positive.
    half_life : text such as "7D", timedelta or number, optional
        Count each positive event, halving its weight for each half-life between it and the latest
        event. A number is in the data's own unit of time. Without it, each user counts once.
    items : frame or file, optional
        An item table, which the model keeps for titles and rules.
    threads : int, optional
        By default, all usable cores.

    Examples
    --------
    >>> orders = pd.DataFrame({"user": [1, 2, 3], "item": ["tea", "tea", "jam"], "time": [0, 0, 9]})
    >>> fl.fit_popular(orders).recommend(4, unknown="popular").items
    array(['tea', 'jam'], dtype=object)
    >>> fl.fit_popular(orders, half_life=3).recommend(4, unknown="popular").items
    array(['jam', 'tea'], dtype=object)
    """
    settings, data = PopularSettings(half_life=half_life), as_interactions(data)
    seen = require_positives(Seen.of(data, threads=(threads := thread_count(threads))))
    table = item_table(items, seen.items)
    stored: dict[str, object] = {"half_life": None}
    sums = None
    if settings.half_life is not None:
        if data.events.times is None:
            raise ValueError("half_life needs a time column; name one with time= when reading")
        ticks = as_span("half_life", settings.half_life, data.meaning.ticks)
        given = str(half_life) if isinstance(half_life, str | timedelta | np.timedelta64) else ticks
        stored = {"half_life": given, "half_life_ticks": ticks}
        sums = pair_sums(seen, data.unjudged.events, [ticks])
    return Popular.from_state(_counted(State(seen, {}, stored), sums)).with_table(table, threads)


def _counted(state: State, sums: np.ndarray | None) -> State:
    """The state with the scores of its history. For trends, `sums` are those of repeated pairs."""
    seen, times = state.seen, None if sums is None else state.seen.records.times
    if sums is None or times is None or (now := seen.now) is None:
        return replace(state, arrays={"scores": seen.popularity.astype(float)})
    half_life = state.settings["half_life_ticks"]
    scores = faded(seen, sums, [half_life], now, by_item=True)[:, 0]
    if np.any(faint := (scores < _FAINT) & (seen.popularity > 0)):
        # These have faded past what float32 can tell apart, so only their order is kept.
        items, latest = seen.positives.items, np.full(len(scores), -np.inf)
        np.maximum.at(latest, items, times[seen.is_positive])
        then = faded(seen, sums, [half_life], latest, by_item=True)[faint, 0].clip(_FAINT)
        halvings = (now - latest[faint]) / half_life - np.log2(then) + np.log2(_FAINT)
        scores[faint] = _FAINT / (1 + halvings.clip(0, 1e15))
    arrays = {"scores": scores, "sums": sums}
    return replace(state, arrays=arrays, settings=state.settings | {"latest": now})
