"""A weighted sum of signals."""

from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from fastlrann.data.interactions import InteractionsLike, as_interactions
from fastlrann.data.seen import Seen
from fastlrann.models.base import Model, check_array
from fastlrann.models.blend.folding import folded_signals
from fastlrann.models.blend.history import (
    Clock,
    carried_over,
    history_shapes,
    positive_events,
    recorded,
)
from fastlrann.models.blend.scoring import FACTORS, SIGNALS, Catalogue, Mixture, Profiles, uses
from fastlrann.models.links import stored_links
from fastlrann.ranking.scorers import Scorer, shared_scores
from fastlrann.runtime.checks import flag, number, one_of, positive, whole
from fastlrann.runtime.limits import MAX_P
from fastlrann.runtime.threads import thread_count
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
        for name in filter(settings["weights"].__contains__, FACTORS):
            p = whole("p", arrays[f"{name}.users"].shape[-1], 1, MAX_P)
            shapes |= {f"{name}.users": (users, p), f"{name}.items": (items, p)}
            shapes |= {"bpr.bias": (items,)} if name == "bpr" else {}
        for name, shape in shapes.items():
            check_array(name, arrays[name], shape, (np.float32,))
        linked = uses(settings["weights"], "neighbors", "recent")
        own, links = {n: arrays[n] for n in shapes}, stored_links(arrays, items) if linked else None
        self._profiles = Profiles(state.seen.positives, own)
        self._catalogue = Catalogue(state.seen.popularity, settings["usual_count"], own, links)

    def __repr__(self) -> str:
        used = [name for name in SIGNALS if uses(self.state.settings["weights"], name)]
        return f"{super().__repr__()[:-1]}, of {', '.join(used)}>"

    @property
    def parts(self) -> pd.DataFrame:
        frame = pd.DataFrame(self.state.settings["parts"])
        return frame.astype({"ndcg": float, "weight": float})

    @cached_property
    def _mixture(self) -> Mixture:
        return Mixture(self._catalogue, self.state.settings["weights"])

    @cached_property
    def scorer(self) -> Scorer:
        return self._mixture.scorer(self._profiles)

    @cached_property
    def stranger_scorer(self) -> Scorer:
        return shared_scores(self._catalogue.for_strangers(self.state.settings["weights"]), 1)

    def fold_in(self, data: InteractionsLike, *, threads: int | None = None) -> Self:
        """As for every model, and popularity, trends and repeats are brought up to date too.

        If the fit chose the positives among ratings, it does the same here.
        """
        threads, data, settings = thread_count(threads), as_interactions(data), self.state.settings
        if settings.get("liked") is not None and data.kind != "label":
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
        arrays |= folded_signals(self.state, self._catalogue.links, seen, free, threads)
        return self.from_state(replace(self.state, seen=seen, arrays=arrays, settings=settings))
