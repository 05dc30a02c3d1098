"""A weighted sum of signals."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Self

import numpy as np
import pandas as pd

from fastlrann.data.batches import Change
from fastlrann.data.item_table import ItemTable
from fastlrann.data.pairs import Pairs
from fastlrann.data.removal import Removal
from fastlrann.evaluation.next_events import TASKS
from fastlrann.models.arrays import Arrays, check_array, restored, stored_fields
from fastlrann.models.base import Model
from fastlrann.models.blend.catalogue import SIGNALS, Balance, Catalogue, has_weight
from fastlrann.models.blend.crowding import crowding
from fastlrann.models.blend.mixture import Mixture
from fastlrann.models.blend.newcomers import cold_offset
from fastlrann.models.blend.reranking import Reranked, Reranker, Shortlists
from fastlrann.models.signals.base import Clock, Scene, Training
from fastlrann.models.signals.terms import Context
from fastlrann.ranking.baskets import Visits
from fastlrann.ranking.scorers import Scorer, shared_scores
from fastlrann.runtime.checks import flag, number, one_of, positive
from fastlrann.runtime.errors import NewerFormatError
from fastlrann.training.settings import State, StoredSettings

WEIGHTS_OF = {
    "lists": "weights",
    "next": "weights",
    "baskets": "basket_weights",
    "visits": "visit_weights",
}


def state_of(scene: Scene, settings: StoredSettings, earlier: Arrays | None = None) -> State:
    """The state of a blend of the scene's signals. Of `earlier` arrays, it keeps the network's."""
    arrays = {name: a for name, a in (earlier or {}).items() if name.startswith("reranker.")}
    constants = {}
    for name, signal in scene.signals.items():
        own, constants[name] = stored_fields(name, signal)
        arrays |= own
    more = {"signals": constants, "clock": scene.clock and list(scene.clock)}
    return State(scene.seen, arrays, settings | more, [], scene.table, scene.user_table)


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

    kind, _has_vectors, _reads_users = "blend", False, True

    def adopt(self, state: State) -> None:
        super().adopt(state)
        settings, clock = state.settings, None
        if unknown := settings["signals"].keys() - {kind.name for kind in SIGNALS}:
            raise NewerFormatError(f"a signal, {min(unknown)!r}, that this one lacks")
        if settings["clock"]:
            now, horizon = settings["clock"]
            clock = Clock(number("now", now), positive("horizon", horizon))
        signals = {
            kind.name: restored(kind, kind.name, state.arrays, settings["signals"][kind.name])
            for kind in SIGNALS
            if kind.name in settings["signals"]
        }
        terms = [term for signal in signals.values() for term in signal.priors]
        for key in settings.keys() & WEIGHTS_OF.values() | {"weights"}:
            for term, weight in settings[key].items():
                check_array(one_of("a term", term, terms), np.array(weight, float), (3,), (float,))
        task = one_of("task", settings.get("task", "lists"), TASKS)
        if (task == "next") != (state.seen.trails is not None):
            raise ValueError("its task does not fit its history")
        self._reranker, self._longest_basket = (
            None,
            positive("size", settings.get("longest_basket", 1)),
        )
        if "reranker" in settings:
            self._reranker = restored(Reranker, "reranker", state.arrays, settings["reranker"])
            self._reranker.check(len(settings["reranked_terms"]))
        exclude_seen = flag("exclude_seen", settings["exclude_seen"])
        self._scene = Scene(
            state.seen, clock, state.table, exclude_seen, task, state.user_table, signals=signals
        )
        self._catalogue = Catalogue(self._scene, restored(Balance, "", {}, settings["balance"]))

    def __repr__(self) -> str:
        weights = self.state.settings["weights"]
        used = [name for name, signal in self._scene.signals.items() if has_weight(signal, weights)]
        return f"{super().__repr__()[:-1]}, of {', '.join(used)}>"

    @property
    def parts(self) -> pd.DataFrame:
        frame = pd.DataFrame(self.state.settings["parts"])
        return frame.astype({"ndcg": float, "weight": float})

    def summary(self) -> list[pd.DataFrame]:
        return [*super().summary(), self.parts.round(3)]

    def _mixed(self, task: str) -> Mixture:
        weights = self.state.settings[WEIGHTS_OF[task]]
        mixture = Mixture(
            self._catalogue, weights, offset := cold_offset(self._catalogue, weights, task)
        )
        if task == "baskets" and (losses := crowding(mixture)):
            return Mixture(self._catalogue, weights, offset, losses)
        return mixture

    @cached_property
    def _mixture(self) -> Mixture:
        return self._mixed(self._scene.task)

    @cached_property
    def _for_baskets(self) -> Mixture:
        return self._mixed("baskets") if "basket_weights" in self.state.settings else self._mixture

    @cached_property
    def _for_visits(self) -> Mixture:
        return self._mixed("visits") if "visit_weights" in self.state.settings else self._mixture

    @cached_property
    def _shortlists(self) -> Shortlists:
        terms = self.state.settings.get("reranked_terms", [])
        return Shortlists(self._mixture, terms, (self._reranker or Reranker).leading)

    @cached_property
    def scorer(self) -> Scorer:
        if self._scene.task == "next":
            return Reranked(self._shortlists, self._reranker, partial(Context.known, self.seen))
        return self._mixture.scorer(Context.known(self.seen))

    def visit_scorer(self, visits: Visits) -> Scorer:
        visiting = self._catalogue.visiting
        if self._scene.task == "next":
            return Reranked(
                self._shortlists, self._reranker, lambda own: visiting(visits.take(own))
            )
        if visits.rows is not None:
            return self._for_visits.scorer(visiting(visits))
        short = visits.sessions.starts[1] <= self._longest_basket  # as the first is, so are all
        return (self._for_baskets if short else self._mixture).scorer(visiting(visits))

    def contributions(self, user: int, item: int) -> np.ndarray:
        return self._mixture.contributions(Context.known(self.seen, np.array([user])), item)

    @cached_property
    def has_evidence(self) -> np.ndarray:
        return (self.seen.popularity > 0) | self._catalogue.cold

    @property
    def unlearnt(self) -> np.ndarray:
        return self.seen.popularity == 0

    @property
    def predicts_from(self) -> float | None:
        return self._scene.clock.now if self._scene.clock else None

    def descriptions(self) -> Pairs | None:
        found = (signal.descriptions(self._scene) for signal in self._scene.signals.values())
        return next((rows for rows in found if rows is not None), None)

    @cached_property
    def stranger_scorer(self) -> Scorer:
        return shared_scores(self._catalogue.for_strangers(self.state.settings["weights"]), 1)

    def folded(self, change: Change, threads: int) -> State:
        clock, seen = self._scene.clock, change.after
        clock = clock and Clock(clock.now if seen.now is None else seen.now, clock.horizon)
        scene = replace(self._scene, seen=seen, clock=clock, threads=threads, signals={})
        for name, signal in self._scene.signals.items():
            scene.signals[name] = signal.folded(scene, change)
        return state_of(scene, self.state.settings, self.state.arrays)

    def without(self, removal: Removal) -> State:
        signals = {name: signal.without(removal) for name, signal in self._scene.signals.items()}
        return state_of(
            replace(self._scene, signals=signals), self.state.settings, self.state.arrays
        )

    def with_table(self, table: ItemTable | None, threads: int) -> Self:
        """The signals that read the table are fitted anew, and their constants and weights stay."""
        if table is None:
            return self
        model, settings = super().with_table(table, threads), self.state.settings
        scene = replace(model._scene, threads=threads, signals=dict(model._scene.signals))  # noqa: SLF001
        training = Training(None, scene.seen.positives, settings["effort"], settings["seed"])
        for kind in SIGNALS:
            if (
                kind.reads_table == table.ids.side
                and scene.task in kind.tasks
                and kind.applies(scene, training)
            ):
                scene.signals[kind.name] = kind.fit(scene, training)
        state = state_of(scene, settings, self.state.arrays)
        state.settings["signals"] |= settings["signals"]
        return self.from_state(state)
