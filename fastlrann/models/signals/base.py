"""What a signal defines, and what it is given."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple, Self, cast

import numpy as np

from fastlrann.data.batches import Change
from fastlrann.data.decay import NEVER
from fastlrann.data.events import Events
from fastlrann.data.ids import Ids
from fastlrann.data.item_table import ItemTable
from fastlrann.data.pairs import Pairs
from fastlrann.data.removal import Axis, Removal
from fastlrann.data.seen import Seen
from fastlrann.data.trails import Trails
from fastlrann.models.signals.features import Features, item_features
from fastlrann.models.signals.terms import Term

EVERY_TASK = "lists", "baskets", "visits", "next"


class Clock(NamedTuple):
    """A blend measures time in horizons. A horizon is what the latest tenth of the events took."""

    now: float
    horizon: float


@dataclass(frozen=True, eq=False)
class Scene:
    """What a signal sees of its blend. It may use the `signals` that the table has before it."""

    seen: Seen
    clock: Clock | None
    table: ItemTable | None
    exclude_seen: bool
    task: str = "lists"
    user_table: ItemTable | None = None
    threads: int = 1
    signals: dict[str, Signal] = field(default_factory=dict)

    def in_ticks(self, horizons: tuple[float, ...]) -> list[float]:
        """These half-lives in the data's unit of time. Without a clock, nothing fades."""
        return [min(NEVER, each * self.clock.horizon) if self.clock else NEVER for each in horizons]

    def signal[S: Signal](self, kind: type[S]) -> S:
        return cast(S, self.signals[kind.name])


@dataclass(frozen=True, eq=False)
class Training:
    """How a signal is to be fitted. A `rehearsal` is a fit for validation."""

    events: Events | None  # those that the history was made from
    whole: Pairs  # the positives of all the data, which the settings follow even in a rehearsal
    effort: float
    seed: int
    rehearsal: bool = False
    tick: Callable[[float], None] = lambda share: None  # is told each share of the work when done
    shared: dict[str, object] = field(default_factory=dict)  # between the rehearsals and the fit

    trails: Trails | None = None  # for task="next": all the positive events, in order
    # In a rehearsal for task="next": the validation NDCG of one term of a signal.
    judge: Callable[[Signal, str], float] | None = None

    def features(self, table: ItemTable | None, ids: Ids) -> Features | None:
        """The features of this side's table, which are made once for the whole fit."""
        if (key := f"{ids.side} features") not in self.shared:
            self.shared[key] = item_features(table, ids.values)
        return cast(Features | None, self.shared[key])

    @property
    def p(self) -> int:
        return 64 if self.effort > 0.5 else 32


@dataclass(frozen=True, eq=False)
class Signal(ABC):
    """A frozen dataclass, whose fields are all that it has learnt and all its constants.

    They are stored with the model, and may be arrays, `Pairs`, numbers or tuples of numbers.
    """

    name: ClassVar[str]
    # Each term's typical weight, without and with a clock. Thin evidence leaves a weight near it.
    priors: ClassVar[dict[str, tuple[float, float]]]
    # The sets of weights that it takes part in. "visits" are known users who are in a session.
    tasks: ClassVar[tuple[str, ...]] = ("lists", "baskets", "visits")
    solo: ClassVar[slice] = slice(1)  # the terms by which it may rank alone
    needs: ClassVar[tuple[type[Signal], ...]] = ()
    essential: ClassVar[bool] = False  # it is never dropped, and its first term breaks ties
    # It is fitted anew when the table of this side changes. It is kept even without a weight,
    # for the items or the users that have no events.
    reads_table: ClassVar[str | None] = None
    axes: ClassVar[dict[str, Axis]] = {}  # what each of its arrays has a row for
    cost: ClassVar[float] = 0  # its part of the progress bar

    @classmethod
    def applies(cls, scene: Scene, training: Training) -> bool:
        return True

    @classmethod
    @abstractmethod
    def fit(cls, scene: Scene, training: Training) -> Self: ...

    @abstractmethod
    def folded(self, scene: Scene, change: Change) -> Self:
        """The signal for the scene after this change."""

    def without(self, removal: Removal) -> Self:
        """The signal without some users and items. Any `Pairs` are links between items."""
        kept: dict[str, object] = {
            n: removal.rows(axis, getattr(self, n)) for n, axis in self.axes.items()
        }
        kept |= {n: removal.links(own) for n, own in vars(self).items() if isinstance(own, Pairs)}
        return replace(self, **kept)

    @abstractmethod
    def terms(self, scene: Scene) -> list[Term]:
        """The blend checks their arrays. Any others that a kernel reads must be checked here."""

    def for_strangers(self, scene: Scene) -> np.ndarray | None:
        """Counts to rank by for someone of whom nothing is known, if it has better ones."""
        return None

    def descriptions(self, scene: Scene) -> Pairs | None:
        """A row of length 1 for each item, if it can tell which are alike without their users."""
        return None
