"""`fit_sequence`, and the model that it returns."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from fastlrann.data.batches import Change
from fastlrann.data.interactions import Interactions, InteractionsLike
from fastlrann.data.seen import Seen
from fastlrann.data.trails import Trails
from fastlrann.evaluation.held_out import validation_set
from fastlrann.io.item_tables import ItemsLike, item_table
from fastlrann.models.arrays import restored, stored_fields
from fastlrann.models.base import Model
from fastlrann.models.factors import cosines, trust_in
from fastlrann.models.sequence.factors import SequenceFactors
from fastlrann.models.sequence.order import ordered_data, ordered_positives
from fastlrann.models.sequence.trainer import Plan, SequenceTrainer
from fastlrann.ranking.baskets import Visits
from fastlrann.ranking.scorers import LAST_PLACE, DotScorer, PackedItems, Scorer
from fastlrann.runtime.blas import serial_blas
from fastlrann.runtime.checks import as_seed, flag, positive, whole
from fastlrann.runtime.limits import MAX_P, RAW_IDS_REMEDY, require_memory
from fastlrann.runtime.threads import Crew, thread_count
from fastlrann.training.examples import require_positives
from fastlrann.training.loop import Callback, Watch, train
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
class SequenceSettings(Settings):
    p: int = option(64, int, "number of factors")
    epochs: int | None = option(None, int, "passes over the data")
    lr: float | None = option(None, float, "learning rate")
    dropout: float | None = option(None, float, "the share of the inputs that is dropped")
    exclude_seen: bool = True

    def __post_init__(self) -> None:
        whole("p", self.p, 1, MAX_P)
        whole("epochs", 1 if self.epochs is None else self.epochs)
        positive("lr", 1 if self.lr is None else self.lr)
        flag("exclude_seen", self.exclude_seen)
        if self.dropout is not None and positive("dropout", self.dropout, or_zero=True) >= 1:
            raise ValueError(f"dropout must be below 1, not {self.dropout}")

    @classmethod
    def search(cls, usual: StoredSettings, data: Interactions) -> list[Choice]:
        return crossed(dropout=[0.1, 0.25, 0.4], lr=multiples(usual["lr"], 1, 2))


class SequenceModel(Model):
    """Scores each item as the next one after a user's latest events.

    `fastlrann.fit_sequence` returns one.
    """

    kind, _unrelated = "sequence", -np.inf
    _axes: ClassVar = {"sequence.items": "item", "sequence.bias": "item"}

    def adopt(self, state: State) -> None:
        super().adopt(state)
        self._factors = restored(
            SequenceFactors, "sequence", state.arrays, state.settings["constants"]
        )
        self._factors.check(len(self.item_ids))
        if self.seen.trails is None:
            raise ValueError("it lacks its users' latest events")

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, p={self._factors.items.shape[1]}>"

    @cached_property
    def _packed(self) -> PackedItems:
        bias = np.where(self.seen.popularity > 0, self._factors.bias, LAST_PLACE)
        return PackedItems(self._factors.items, bias, self._factors.items)

    @cached_property
    def scorer(self) -> Scorer:
        return _States(self._factors, self._packed, self.seen.latest_positives)

    def visit_scorer(self, visits: Visits) -> Scorer:
        return _States(self._factors, self._packed, lambda rows: visits.take(rows).trails)

    @cached_property
    def similarity(self) -> Scorer:
        return cosines(self._factors.items, trust_in(self.seen.popularity))

    def contributions(self, user: int, item: int) -> np.ndarray:
        trail, history = self.seen.latest_positives(np.array([user])), self.seen.positives.row(user)
        return self._factors.shares(trail, history, self._factors.items[item])

    def folded(self, change: Change, threads: int) -> State:
        arrays, _ = stored_fields("sequence", self._factors.with_new_items(change))
        return replace(self.state, seen=change.after, arrays=arrays)


class _States(DotScorer):
    """Makes each user's state from their trail when it is needed."""

    def __init__(
        self, factors: SequenceFactors, items: PackedItems, trails: Callable[[np.ndarray], Trails]
    ) -> None:
        self.packed, self.items, self._factors, self._trails = (
            items,
            len(items.bias),
            factors,
            trails,
        )

    def side(self, users: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        users, places = (
            np.unique(users, return_inverse=True) if len(users) > 1 else (users, 0 * users)
        )
        states = self._factors.states(self._trails(users))
        return states, np.zeros(len(states), np.float32), places.astype(np.int32)


@dataclass
class _Epochs:
    """The trainer, as the epoch loop wants it."""

    trainer: SequenceTrainer
    seen: Seen
    settings: StoredSettings
    converged: bool = False

    def epoch(self, number: int) -> float:
        return self.trainer.epoch(number)

    def state(self, last: bool) -> State:
        arrays, constants = stored_fields("sequence", self.trainer.factors())
        return State(self.seen, arrays, self.settings | {"constants": constants})


def fit_sequence(
    data: InteractionsLike,
    p: int = 64,
    *,
    epochs: int | None = None,
    lr: float | None = None,
    dropout: float | None = None,
    exclude_seen: bool = True,
    items: ItemsLike | None = None,
    validation: InteractionsLike | None = None,
    patience: int | None = None,
    callback: Callback[SequenceModel] | None = None,
    seed: int | None = 0,
    threads: int | None = None,
    progress: bool | None = None,
) -> SequenceModel:
    """Fit factors that tell the next item from a user's latest ones. docs/next.md has the method.

    Parameters
    ----------
    data : Interactions or long frame
        A value above 0 is a positive. Without times, the rows give each user's order.
    p : int
        The number of factors.
    epochs, lr, dropout : optional
        By default they follow the data; see `model.settings`. `lr` is the peak of Adam's rate.
    exclude_seen : bool
        False makes lists that may repeat what a user has, by default.

    The other parameters are those of `fit_bpr`.

    Examples
    --------
    >>> clicks = pd.DataFrame({"user": [1, 1, 2, 2] * 50, "item": ["a", "b", "c", "d"] * 50})
    >>> fl.fit_sequence(clicks, p=8).recommend_for(["c"], k=1).items
    array(['d'], dtype=object)
    """
    SequenceSettings(p=p, epochs=epochs, lr=lr, dropout=dropout, exclude_seen=exclude_seen)
    watch, seed = Watch(validation, patience, callback, progress), as_seed(seed)
    threads, data = thread_count(threads), ordered_data(data)
    seen = require_positives(Seen.of(data, threads=threads)).with_trails(data.unjudged.events)
    trails, count = ordered_positives(seen, data.unjudged.events), len(seen.items)
    require_memory(
        24 * p * count, f"Fitting {count:,} items at p={p}", f"Lower p. {RAW_IDS_REMEDY}"
    )
    usual = Plan.usual(trails, int(p))
    dropout = float(usual.dropout if dropout is None else dropout)
    plan = replace(
        usual, epochs=int(epochs or usual.epochs), lr=float(lr or usual.lr), dropout=dropout
    )
    stored = asdict(plan) | {"exclude_seen": bool(exclude_seen), "seed": seed}
    table = item_table(items, seen.items)
    held_out = validation_set(SequenceModel, seen, watch.validation, "ndcg")
    with serial_blas(), Crew(threads) as crew:
        trainer = _Epochs(SequenceTrainer(trails, count, plan, seed, crew), seen, stored)
        model = train(trainer, plan.epochs, SequenceModel.from_state, watch, held_out, threads)
    return model.with_table(table, threads)
