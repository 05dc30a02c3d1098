"""A weighted sum of signals."""

from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from fastlrann.data.interactions import InteractionsLike, as_interactions
from fastlrann.data.item_table import ItemTable
from fastlrann.data.pairs import Pairs
from fastlrann.data.seen import Seen
from fastlrann.models.base import Model
from fastlrann.models.blend.content import content_arrays
from fastlrann.models.blend.features import item_features
from fastlrann.models.blend.folding import folded_signals
from fastlrann.models.blend.histories import Histories
from fastlrann.models.blend.history import (
    Clock,
    carried_over,
    history_shapes,
    positive_events,
    recorded,
)
from fastlrann.models.blend.mixture import Mixture
from fastlrann.models.blend.newcomers import cold_offset
from fastlrann.models.blend.terms import FACTOR_TERMS, SIGNALS, Catalogue, Profiles, uses
from fastlrann.models.core import check_array
from fastlrann.models.links import Ridge
from fastlrann.models.neighbors import NeighborSettings
from fastlrann.ranking.scorers import Scorer, shared_scores
from fastlrann.runtime.checks import flag, number, one_of, positive, whole
from fastlrann.runtime.limits import MAX_P
from fastlrann.training.state import State

_TERMS = [term for terms in SIGNALS.values() for term in terms]


class Blend(Model):
    """Scores by a weighted sum of factors, neighbours, popularity, recency and repeats.

    `fastlrann.fit` returns one.

    Attributes
    ----------
    parts : DataFrame
        A row for each `signal`: its validation `ndcg` at 10 alone, its `weight`, and the `seconds`
        that it took. A weight is the signal's share in the spread of the scores among the leading
        items, and is 0 for a signal that was dropped.
    """

    kind = "blend"

    def adopt(self, state: State) -> None:
        super().adopt(state)
        settings, arrays, (users, items) = state.settings, state.arrays, state.seen.shape
        flag("exclude_seen", settings["exclude_seen"])
        positive("usual_count", settings["usual_count"])
        for term, weight in settings["weights"].items():
            check_array(one_of("a term", term, _TERMS), np.array(weight, float), (3,), (float,))
        self._clock = None
        if uses(settings["weights"], "trending", "recent") or settings["clock"]:
            now, horizon = settings["clock"]
            self._clock = Clock(number("now", now), positive("horizon", horizon))
        repeats = uses(settings["weights"], "repeats")
        shapes = history_shapes(state.seen.positives, self._clock is not None, repeats)
        if any(arrays[name].min(initial=0) < 0 for name in shapes):
            raise ValueError("its ages and counts must not be negative")
        needed = {side for term, side in FACTOR_TERMS.items() if term in settings["weights"]}
        for side in needed | {side for side in FACTOR_TERMS.values() if f"{side}.items" in arrays}:
            p = whole("p", arrays[f"{side}.users"].shape[-1], 1, MAX_P)
            shapes |= {f"{side}.users": (users, p), f"{side}.items": (items, p)}
            shapes |= {"bpr.bias": (items,)} if side == "bpr" else {}
            if side == "als" and "content.starts" in arrays:
                shapes["content.factors"] = items, p
        for name, shape in shapes.items():
            check_array(name, arrays[name], shape, (np.float32,))
        self._profiles = Profiles(state.seen.positives, {name: arrays[name] for name in shapes})
        self._catalogue = Catalogue(state.seen.popularity, settings["usual_count"], arrays)

    def verify(self) -> None:
        settings = self.state.settings
        neighbors, l2, dropout = Ridge(**settings["neighbors"])
        NeighborSettings(neighbors=neighbors, l2=l2)
        positive("dropout", dropout, or_zero=True)
        for name in ("alpha", "l2", "usual_length"):
            positive(name, settings["als"][name])

    def __repr__(self) -> str:
        used = [name for name in SIGNALS if uses(self.state.settings["weights"], name)]
        return f"{super().__repr__()[:-1]}, of {', '.join(used)}>"

    @property
    def parts(self) -> pd.DataFrame:
        frame = pd.DataFrame(self.state.settings["parts"])
        return frame.astype({"ndcg": float, "weight": float})

    def summary(self) -> list[pd.DataFrame]:
        return [*super().summary(), self.parts.round(3)]

    @cached_property
    def _mixture(self) -> Mixture:
        weights = self.state.settings["weights"]
        offset = cold_offset(self._catalogue, weights, self._profiles, self.excludes_seen)
        return Mixture(self._catalogue, weights, offset)

    @cached_property
    def _histories(self) -> Histories:
        return Histories(self._mixture, self._profiles, self.state.settings["als"])

    @cached_property
    def scorer(self) -> Scorer:
        return self._mixture.scorer(self._profiles)

    def basket_scorer(self, baskets: Pairs) -> Scorer:
        return self._mixture.scorer(self._histories.profiles(baskets))

    def contributions(self, user: int, item: int) -> np.ndarray:
        return self._histories.contributions(user, item)

    @cached_property
    def has_evidence(self) -> np.ndarray:
        return (self.seen.popularity > 0) | self._catalogue.cold

    def likeness_without_users(self) -> Pairs:
        return self._catalogue.content_links(cold=True).transposed()

    @cached_property
    def stranger_scorer(self) -> Scorer:
        return shared_scores(self._catalogue.for_strangers(self.state.settings["weights"]), 1)

    def folded(self, data: InteractionsLike, threads: int) -> Self:
        """If the fit chose the positives among ratings, it does the same here."""
        data, settings = as_interactions(data), self.state.settings
        has_values = data.kind == "rating" or (data.kind == "count" and "value" in data.columns)
        if settings.get("liked") is not None and has_values and len(data):
            data = data.liked(None if isinstance(settings["liked"], str) else settings["liked"])
        data = self.seen.widened(data)
        new, log = Seen.of_positives(data, threads), positive_events(data)
        seen, learning = self.seen.folded(new, self.seen.popularity == 0)
        clock, elapsed, own = self._clock, 0.0, self._profiles.arrays
        if clock and self._clock and log.events.times is not None:
            clock = clock.advanced(log.events.times)
            elapsed = (clock.now - self._clock.now) / clock.horizon
            settings = settings | {"clock": [clock.now, clock.horizon]}
        history = carried_over(own, self.seen.positives, seen.positives, clock, elapsed)
        arrays = recorded(log, seen.positives, clock, "counts" in own, history)
        free = new.trained.counts() > 0, learning
        arrays |= folded_signals(self.state, self._catalogue, seen.positives, free, threads)
        return self.from_state(replace(self.state, seen=seen, arrays=arrays, settings=settings))

    def with_table(self, table: ItemTable | None, threads: int) -> Self:
        """What the features say is worked out anew, and the weights stay."""
        model = super().with_table(table, threads)
        features, arrays = item_features(table, model.item_ids), model.state.arrays
        if features is None:
            return model
        content = content_arrays(features, model.seen.popularity, arrays.get("als.items"), threads)
        return self.from_state(replace(model.state, arrays=arrays | content))
