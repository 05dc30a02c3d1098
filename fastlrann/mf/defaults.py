"""The default recipe's settings, which follow the data. docs/models.md says how they were chosen."""

from typing import Any

from fastlrann.data.pairs import Pairs

START_DEVIATION = 0.01
BIAS_L2 = 1.0
DEAL_EVERY = 1


def default_settings(loss: str, trained: Pairs, negatives: int | None) -> dict[str, Any]:
    return {"epochs": 40, "lr": 0.1, "l2": 0.03, "negatives": 8 if loss != "bce" else 0, "batch_size": 16}
