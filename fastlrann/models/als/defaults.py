"""The confidences, and the settings that follow the data."""

import numpy as np

from fastlrann.data.pairs import Pairs
from fastlrann.training.settings import rounded

MOST_ALPHA, MOST_L2 = 1e6, 1e12  # far above any useful value, and within float32's reach


def extra_confidence(trained: Pairs, alpha: float) -> Pairs:
    """Each positive's confidence less 1. The logarithm keeps bulk orders from swamping the rest."""
    return trained.with_values((alpha * np.log2(1 + trained.filled_values())).astype(np.float32))


def default_alpha(trained: Pairs) -> float:
    """The sparser the data, the more a positive must weigh against all the other pairs."""
    users, items = trained.active_shape()
    usual_weight = float(np.log2(1 + trained.filled_values()).mean(dtype=float))
    return rounded(min((users * items / len(trained)) ** 0.5 / usual_weight, MOST_ALPHA))


def default_l2(liked: Pairs) -> float:
    """A ridge near the largest singular value of pure noise, which the factors then ignore."""
    users, items = liked.active_shape()
    noise = np.sqrt(len(liked) / users) + np.sqrt(len(liked) / items)
    return rounded(0.6 * (1 + liked.filled_values().mean(dtype=float)) * noise)
