"""The same list for everybody: what is popular, or what is trending."""

from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from typing import Self

import numpy as np

from fastlrann.data.interactions import Interactions, InteractionsLike, as_interactions
from fastlrann.data.pairs import Pairs
from fastlrann.data.seen import Seen
from fastlrann.data.times import Span, as_span
from fastlrann.evaluation.validation import telling_times
from fastlrann.io.item_tables import ItemsLike, item_table
from fastlrann.models.base import Model
from fastlrann.models.core import check_array
from fastlrann.ranking.scorers import Scorer, shared_scores
from fastlrann.runtime.checks import number, positive
from fastlrann.runtime.threads import thread_count
from fastlrann.training.examples import require_positives
from fastlrann.training.settings import Choice, Settings, crossed, multiples, option
from fastlrann.training.state import State, StoredSettings


@dataclass(frozen=True, kw_only=True)
class PopularSettings(Settings):
    half_life: Span | None = option(None, str, "such as 7D: count recent events for more")

    def __post_init__(self) -> None:
        if self.half_life is not None:
            as_span("half_life", self.half_life, np.empty(0))

    @classmethod
    def search(cls, usual: StoredSettings, data: Interactions) -> list[Choice]:
        if (times := telling_times(data)) is None:
            return []
        span = float(np.ptp(times))
        return crossed(half_life=multiples(span, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1))


class Popular(Model):
    """Scores each item by its positives, whoever the user is."""

    kind = "popular"

    def adopt(self, state: State) -> None:
        super().adopt(state)
        check_array("scores", state.arrays["scores"], self.item_ids.shape, (np.float64,))
        if state.settings["half_life"] is not None:
            positive("half_life_ticks", state.settings["half_life_ticks"])
            number("latest", state.settings["latest"])

    @cached_property
    def scorer(self) -> Scorer:
        return shared_scores(self.state.arrays["scores"], len(self.user_ids))

    @cached_property
    def stranger_scorer(self) -> Scorer:
        return self.scorer

    def basket_scorer(self, baskets: Pairs) -> Scorer:
        return shared_scores(self.state.arrays["scores"], baskets.shape[0])

    def folded(self, data: InteractionsLike, threads: int) -> Self:
        new = self.seen.widened(as_interactions(data))
        seen = self.seen.updated(Seen.of_positives(new, threads))
        return self.from_state(_counted(replace(self.state, seen=seen), new))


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
    seen = require_positives(Seen.of_positives(data, threads := thread_count(threads)))
    table = item_table(items, seen.items)
    stored: dict[str, object] = {"half_life": None}
    if settings.half_life is not None:
        if (times := data.events.times) is None:
            raise ValueError("half_life needs a time column; name one with time= when reading")
        ticks = as_span("half_life", settings.half_life, times)
        given = str(half_life) if isinstance(half_life, str | timedelta | np.timedelta64) else ticks
        stored = {"half_life": given, "half_life_ticks": ticks, "latest": float(times.max())}
    model = Popular.from_state(_counted(State(seen, {"scores": np.empty(0)}, stored), data))
    return model.with_table(table, threads)


def _counted(state: State, new: Interactions) -> State:
    """The state with these events added to its scores. Events with no time count as the latest."""
    settings, events = state.settings, new.events
    if settings["half_life"] is None:
        return replace(state, arrays={"scores": state.seen.popularity.astype(float)})
    ticks, before = settings["half_life_ticks"], settings["latest"]
    times = np.full(len(events), before) if events.times is None else events.times.astype(float)
    latest = float(times.max(initial=before))
    weights = np.exp2((times - latest) / ticks) * (events.values > 0)
    scores = np.bincount(events.items, weights, len(new.items)).astype(float)
    earlier = state.arrays["scores"]
    scores[: len(earlier)] += earlier * np.exp2((before - latest) / ticks)
    return replace(state, arrays={"scores": scores}, settings=settings | {"latest": latest})
