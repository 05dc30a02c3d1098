"""The result of an evaluation."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fastlrann.runtime.display import as_html


@dataclass(frozen=True, eq=False, repr=False)
class Report(Mapping[str, float]):
    """Metrics by name.

    Attributes
    ----------
    per_user : DataFrame
        Each evaluated user's figures, indexed by id.
    k : int
        The length of each list.
    unknown : int
        Test pairs left out because the model lacks their user or item.
    leaked : int
        Test pairs that are also training pairs. `exclude_seen` leaves them out of the ranking.
    cold, cold_users : int, ndarray
        The number and the ids of the evaluated users who have no training pair.
    """

    _means: dict[str, float]
    per_user: pd.DataFrame
    k: int
    unknown: int
    leaked: int
    cold_users: np.ndarray

    @property
    def cold(self) -> int:
        return len(self.cold_users)

    def __getitem__(self, name: str) -> float:
        return self._means[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._means)

    def __len__(self) -> int:
        return len(self._means)

    def _repr_html_(self) -> str:
        return as_html(repr(self)[1:].partition(":")[0], pd.DataFrame([self._means]).round(4))

    def __repr__(self) -> str:
        figures = ", ".join(f"{name}={value:.4f}" for name, value in self.items())
        faults = [
            f", {n:,} {name}"
            for name in ("unknown", "leaked", "cold")
            if (n := getattr(self, name))
        ]
        return (
            f"<Report at k={self.k} over {len(self.per_user):,} users{''.join(faults)}: {figures}>"
        )
