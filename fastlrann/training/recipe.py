"""The settings of a gradient fit: as the caller gives them, and filled in as a `Recipe`."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np

from fastlrann.data.interactions import Interactions
from fastlrann.data.pairs import Pairs
from fastlrann.runtime.checks import one_of, positive, whole
from fastlrann.runtime.limits import MAX_NEGATIVES, MAX_P
from fastlrann.training.own_loss import OwnLoss
from fastlrann.training.settings import (
    Choice,
    Examples,
    Settings,
    StoredSettings,
    crossed,
    multiples,
    option,
    rounded,
    set_checked,
)

LOSSES = ("log-sigmoid", "sigmoid", "bce")
OWN_BPR, OWN_BCE = "own", "own-bce"  # how the settings name a caller's function
DEFAULT_P = 32
BCE_NEGATIVES = 8  # labels alone teach nothing of the items that a user never met
# Of the softmax that picks a hard negative. Always taking the highest score can flatten all scores.
TEMPERATURE = 0.3


class Defaults(NamedTuple):
    epochs: int
    lr: float
    l2: float
    negatives: int
    batch_size: int


@dataclass(frozen=True)
class Method:
    """How a recipe trains, apart from the settings that a caller may override."""

    bpr_loss: str = "log-sigmoid"
    dense_adam: bool = False  # one Adam moves all parameters alike, and `l2` is its weight decay
    constant_rate: bool = False
    checks_negatives: bool = True  # so that a negative is never one of the user's positives
    picks_highest: bool = False  # of the candidate negatives, where others draw from a softmax
    plain_start: bool = False  # every row starts normal with deviation 1/p, and layers as torch's
    network_item_bias: bool = True
    fixed_defaults: Callable[[str, bool], Defaults] | None = (
        None  # of the loss, and is it a network
    )


def _published_defaults(loss: str, network: bool) -> Defaults:
    batch = 256 if loss == "bce" and not network else 128
    return Defaults(20 if network else 15, 0.003, 0.0, int(loss != "bce"), batch)


METHODS = {
    "default": Method(),
    "paper": Method(
        bpr_loss="sigmoid",
        dense_adam=True,
        constant_rate=True,
        checks_negatives=False,
        picks_highest=True,
        plain_start=True,
        network_item_bias=False,
        fixed_defaults=_published_defaults,
    ),
}


@dataclass(frozen=True)
class Recipe:
    """It is checked on creation, whether the values come from a caller or from a saved model."""

    recipe: str
    loss: str
    p: int
    epochs: int
    lr: float
    l2: float
    negatives: int
    batch_size: int
    weights: str = "none"
    seed: int = 0
    own: OwnLoss | None = None

    def __post_init__(self) -> None:
        one_of("recipe", self.recipe, METHODS)
        one_of("loss", self.loss, (OWN_BPR, OWN_BCE) if self.own else LOSSES)
        one_of("weights", self.weights, ("none", "log", "linear"))
        set_checked(
            self,
            p=whole("p", self.p, 1, MAX_P),
            epochs=whole("epochs", self.epochs),
            lr=positive("lr", self.lr),
            l2=positive("l2", self.l2, or_zero=True),
            negatives=whole("negatives", self.negatives, int(self.pairwise), MAX_NEGATIVES),
            batch_size=whole("batch_size", self.batch_size, 1, 2**31 - 1),
            seed=whole("seed", self.seed, 0, 2**32 - 1),
        )

    @classmethod
    def from_settings(cls, settings: StoredSettings, own: OwnLoss | None = None) -> Self:
        return cls(**{field.name: settings[field.name] for field in fields(cls)[:-1]}, own=own)

    def settings(self) -> StoredSettings:
        stored = {field.name: getattr(self, field.name) for field in fields(self)[:-1]}
        return stored | ({"loss_name": self.own.name} if self.own else {})

    @property
    def method(self) -> Method:
        return METHODS[self.recipe]

    @property
    def pairwise(self) -> bool:
        return self.loss not in ("bce", OWN_BCE)

    @property
    def hard(self) -> bool:
        """Whether each negative is picked from several candidates by their scores."""
        return self.pairwise and self.negatives > 1

    def rate(self, epoch: int) -> float:
        """The learning rate, which falls in a line towards 0 unless the method holds it."""
        return self.lr if self.method.constant_rate else self.lr * (1 - (epoch - 1) / self.epochs)


@dataclass(frozen=True, kw_only=True)
class GradientSettings(Settings):
    recipe: str = "default"
    p: int | None = option(None, int, "number of factors")
    epochs: int | None = option(None, int, "passes over the data")
    lr: float | None = option(None, float, "learning rate")
    l2: float | None = option(None, float, "strength of the L2 penalty")
    negatives: int | None = option(None, int, "candidate negatives for each positive")
    batch_size: int | None = None
    weights: bool | str | None = option(None, bool, "weigh by log(1 + value)")

    def __post_init__(self) -> None:
        if not isinstance(self.weights, str | bool | None):
            raise TypeError(f"weights must be true, false or 'linear', not {self.weights!r}")
        self.filled(Defaults(1, 1, 0, 1, 1), DEFAULT_P if self.p is None else self.p, 0)

    @classmethod
    def search(cls, usual: StoredSettings, data: Interactions) -> list[Choice]:
        ridges = multiples(usual["l2"], 0.4, 0.65, 1, 1.5, 2.3) if usual["l2"] else [0, 1e-6, 1e-5]
        return crossed(p=[usual["p"] * times for times in (1, 2, 4)], l2=ridges)

    @property
    def method(self) -> Method:
        return METHODS[one_of("recipe", self.recipe, METHODS)]

    @property
    def objective(self) -> str:
        """The loss, as one of LOSSES."""
        return self.method.bpr_loss

    @property
    def learns_from(self) -> Examples:
        return "labels" if self.objective == "bce" else "positives"

    @property
    def weight_rule(self) -> str:
        return self.weights if isinstance(self.weights, str) else "log" if self.weights else "none"

    def filled(self, defaults: Defaults, p: int, seed: int, own: OwnLoss | None = None) -> Recipe:
        given = {name: getattr(self, name) for name in Defaults._fields}
        chosen = defaults._replace(**{name: v for name, v in given.items() if v is not None})
        loss = self.objective if own is None else OWN_BCE if self.objective == "bce" else OWN_BPR
        return Recipe(self.recipe, loss, p, *chosen, self.weight_rule, seed, own)


def named_loss(loss: str | None, method: Method, options: tuple[str, ...]) -> str:
    """Turn "bpr", the default, into the method's own form of it."""
    if loss is None or one_of("loss", loss, ("bpr", *options)) == "bpr":
        return method.bpr_loss
    return loss


def scaled_l2(small_data_l2: float, trained: Pairs) -> float:
    """More data, and more of it for each row, needs less regularising."""
    size = max(1, len(trained))
    users, items = trained.active_shape()
    degree = max(24, size / np.sqrt(users * items))
    share = np.clip((size / 30_000) ** -0.2 * (degree / 25) ** -0.15, 0.12, 1)
    return rounded(small_data_l2 * share)
