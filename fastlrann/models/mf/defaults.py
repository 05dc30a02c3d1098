"""The default recipe. docs/models.md says how its constants were chosen."""

import numpy as np

from fastlrann.data.pairs import Pairs
from fastlrann.runtime.checks import whole
from fastlrann.training.own_loss import OwnLoss
from fastlrann.training.recipe import (
    BCE_NEGATIVES,
    TEMPERATURE,
    Defaults,
    Recipe,
    scaled_l2,
)
from fastlrann.training.settings import rounded

START_DEVIATIONS = 0.02, 0.1  # of users and items; a light user never loses the noise of a start
SHUFFLE_EVERY = 4  # epochs, where negatives are uniform


def default_settings(
    pairwise: bool,
    trained: Pairs,
    negatives: int | None,
    epochs: int | None = None,
    loss: OwnLoss | None = None,
) -> Defaults:
    """`negatives`, `epochs` and `loss` are the caller's, if given. Other settings follow them."""
    usual = _usual_settings(pairwise, trained, negatives, epochs)
    if loss is None:
        return usual
    # The usual settings suit slopes of about 1, so they scale with the loss.
    scale = loss.steepness
    return usual._replace(lr=rounded(usual.lr / scale), l2=rounded(usual.l2 * scale))


def _usual_settings(
    pairwise: bool, trained: Pairs, negatives: int | None, epochs: int | None
) -> Defaults:
    usual = round(np.clip(50 * (max(1, len(trained)) / 1e6) ** -0.25, 15, 50))
    if not pairwise:
        lr, l2, count = (0.03, 0.06, 0) if negatives == 0 else (0.08, 0.02, BCE_NEGATIVES)
    elif negatives == 1:
        lr, l2, count = 0.12, 0.03, 1
    else:
        return _hard_settings(trained, negatives, epochs, usual)
    return Defaults(usual, lr, scaled_l2(l2, trained), count, 32)


def _hard_settings(
    trained: Pairs, negatives: int | None, epochs: int | None, usual_epochs: int
) -> Defaults:
    users, items = trained.active_shape()
    count = int(np.clip(max(items / 200, np.log2(items / 25)), 2, 128))
    l2 = min(0.14, scaled_l2(0.14 * _crowding(negatives or count) ** 0.25, trained))
    # Where users far outnumber items, they overfit. More L2 cures that, but slows a small fit.
    tilt = np.clip(np.log10(users / items / 4), 0, 1)
    full = max(usual_epochs, round(min(50 + 70 * tilt, 2e7 / max(1, len(trained)))))
    # A short fit has no time to overfit, and must get further in each epoch.
    brevity = np.clip(2 * (full if epochs is None else whole("epochs", epochs)) / full, 0.2, 1)
    lr, l2 = rounded(0.1 * brevity**-0.35), rounded(l2 * (1 + 0.7 * tilt) * brevity**0.45)
    return Defaults(full, lr, l2, count, 16)


def shuffles(recipe: Recipe, epoch: int) -> bool:
    """Whether the epoch takes a new order. SGD shuffles the items too, to vary the negatives."""
    # A hard negative competes with the items next to it in the order, so those must change.
    if recipe.method.dense_adam or recipe.hard:
        return True
    return (epoch - 1) % SHUFFLE_EVERY == 0 if recipe.negatives else epoch == 1


def _crowding(negatives: int) -> float:
    """Many candidates suit a long tail, which wants a sharper pick and cheaper rare items."""
    return max(1, negatives / 32)


def objective(recipe: Recipe) -> dict[str, float]:
    """The terms that the docstrings of `fit_bpr` and `fit_bce` state."""
    l2 = 0.0 if recipe.method.dense_adam else recipe.l2  # Adam applies its own
    terms = {"logistic": recipe.loss != "sigmoid", "user_l2": l2, "bias_l2": l2}
    if recipe.method.dense_adam or not recipe.hard:
        return terms | {"offset": 0, "item_l2": l2, "other_l2": l2, "catalogue_l2": 0}
    # 1 - sigmoid is flat for a badly ranked pair, and an offset would push all pairs there.
    offset = 2.4 if recipe.loss == "log-sigmoid" else 0
    return terms | {
        "offset": offset,
        "item_l2": 0.5 * l2,
        "other_l2": 1.6 * l2,
        "catalogue_l2": 12 * l2 / _crowding(recipe.negatives),
    }


def temperature(recipe: Recipe) -> float:
    return 0.0 if recipe.method.picks_highest else TEMPERATURE / _crowding(recipe.negatives) ** 0.5
