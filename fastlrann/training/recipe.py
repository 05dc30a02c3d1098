"""The settings of a gradient fit."""

from dataclasses import asdict, dataclass, fields
from typing import Any, Self

import numpy as np

from fastlrann._checks import as_seed, one_of, positive, whole
from fastlrann._limits import MAX_NEGATIVES, MAX_P
from fastlrann.data.pairs import Pairs

RECIPES = ("default", "paper")
LOSSES = ("log-sigmoid", "sigmoid", "bce")
# Of the softmax that picks a hard negative. Always taking the highest score can flatten all scores.
TEMPERATURE = 0.3


@dataclass
class Recipe:
    """Checked on creation, whether the values come from a caller or from a saved model."""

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

    def __post_init__(self) -> None:
        one_of("recipe", self.recipe, RECIPES)
        one_of("loss", self.loss, LOSSES)
        one_of("weights", self.weights, ("none", "log", "linear"))
        self.p = whole("p", self.p, 1, MAX_P)
        self.epochs = whole("epochs", self.epochs)
        self.lr = positive("lr", self.lr)
        self.l2 = positive("l2", self.l2, or_zero=True)
        self.negatives = whole("negatives", self.negatives, int(self.pairwise), MAX_NEGATIVES)
        self.batch_size = whole("batch_size", self.batch_size, 1, 2**31 - 1)
        self.seed = as_seed(self.seed)

    @classmethod
    def filled(cls, recipe: str, defaults: dict[str, Any], **given: Any) -> Self:
        chosen = {name: value for name, value in given.items() if value is not None}
        return cls(recipe=recipe, **(defaults | chosen))

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Self:
        return cls(**{field.name: settings[field.name] for field in fields(cls)})

    def settings(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def paper(self) -> bool:
        return self.recipe == "paper"

    @property
    def pairwise(self) -> bool:
        return self.loss != "bce"

    @property
    def hard(self) -> bool:
        """Whether each negative is picked from several candidates by their scores."""
        return self.pairwise and self.negatives > 1

    def rate(self, epoch: int) -> float:
        """Constant in the paper's recipe; otherwise it falls in a line towards 0."""
        return self.lr if self.paper else self.lr * (1 - (epoch - 1) / self.epochs)


def resolve_loss(loss: str | None, recipe: str, options: tuple[str, ...]) -> str:
    """Turn "bpr", the default, into the recipe's own form of it."""
    one_of("recipe", recipe, RECIPES)
    if loss is None or one_of("loss", loss, ("bpr", *options)) == "bpr":
        return "sigmoid" if recipe == "paper" else "log-sigmoid"
    return loss


def scaled_l2(small_data_l2: float, trained: Pairs) -> float:
    """More data, and more of it for each row, needs less regularising."""
    size = max(1, len(trained))
    users, items = trained.active_shape()
    degree = max(24, size / np.sqrt(users * items))
    share = np.clip((size / 30_000) ** -0.2 * (degree / 25) ** -0.15, 0.12, 1)
    return rounded(small_data_l2 * share)


def rounded(setting: float) -> float:
    return float(f"{setting:.2g}")


def paper_settings(loss: str) -> dict[str, Any]:
    pairwise = loss != "bce"
    batch = 128 if pairwise else 256
    return {"epochs": 15, "lr": 0.003, "l2": 0.0, "negatives": int(pairwise), "batch_size": batch}
