"""What a fit produces, and what a model file holds."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastlrann.data.item_table import ItemTable
from fastlrann.data.seen import Seen

type StoredSettings = dict[str, Any]  # JSON, which each kind of model checks when it takes it in


@dataclass(frozen=True)
class State:
    """Everything that makes up a fitted model."""

    seen: Seen
    arrays: dict[str, np.ndarray]
    settings: StoredSettings
    history: list[dict[str, float]] = field(default_factory=list)
    table: ItemTable | None = None
