"""What the caller knows of the factors beyond their order: sums, known components and bounds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fastlrann.data.ids import Ids
from fastlrann.models.nmf.constraints import AtLeast
from fastlrann.models.nmf.labels import label_ids
from fastlrann.runtime.checks import one_of, positive, whole
from fastlrann.training.settings import StoredSettings

type Bounds = Sequence[float | None]
type Fixed = Mapping[int, ArrayLike]
SLACK = 1e-9  # by which a sum may miss 1
_LARGEST_FACTOR = 1e12


@dataclass(frozen=True, eq=False)
class Limits:
    """One side's limits. Each row adds up to 1 under `row_sums`, and each column under `sums`."""

    row_sums: bool = False
    sums: bool = False
    low: float = 0.0
    high: float = np.inf
    fixed: dict[int, np.ndarray] = field(default_factory=dict)
    l1: float = 0.0

    @property
    def bounded(self) -> bool:
        return self.sums or self.low > 0 or self.high < np.inf

    @property
    def binding(self) -> bool:
        return self.bounded or self.row_sums or bool(self.fixed)

    def fault(self, factors: np.ndarray) -> str | None:
        """The first of the limits that these columns break, if any."""
        if factors.min(initial=self.low) < self.low or factors.max(initial=0) > self.high:
            return "bounds"
        for axis, wanted in enumerate((self.sums, self.row_sums)):
            if wanted and np.abs(factors.sum(axis=axis) - 1).max(initial=0) > SLACK:
                return "sum_to_one"
        return None


@dataclass(frozen=True)
class Knowledge:
    """The limits of both sides, as `fit_nmf` takes them and as a model stores them."""

    users: Limits = field(default_factory=Limits)
    items: Limits = field(default_factory=Limits)

    @classmethod
    def of(
        cls, sum_to_one: str | None, bounds: Bounds | None, l1: float, fixed: dict[int, np.ndarray]
    ) -> Self:
        if sum_to_one is not None:
            one_of("sum_to_one", sum_to_one, ("users", "items"))
        l1, (low, high) = positive("l1", l1, or_zero=True), _checked_bounds(bounds)
        return cls(
            Limits(row_sums=sum_to_one == "users", l1=l1),
            Limits(sums=sum_to_one == "items", low=low, high=high, fixed=fixed, l1=l1),
        )

    @classmethod
    def from_settings(cls, settings: StoredSettings, items: np.ndarray) -> Self:
        last = items.shape[1] - 1
        fixed = {k: items[:, whole("fixed", k, 0, last)] for k in settings.get("fixed", [])}
        given = settings.get("sum_to_one"), settings.get("bounds"), settings.get("l1", 0)
        return cls.of(*given, fixed)

    def settings(self) -> StoredSettings:
        items = self.items
        return {
            "sum_to_one": "users" if self.users.row_sums else "items" if items.sums else None,
            "bounds": [items.low, items.high if items.high < np.inf else None],
            "fixed": sorted(items.fixed),
            "l1": items.l1,
        }

    def check(self, orders: tuple[list[AtLeast], list[AtLeast]], items: Ids, p: int) -> None:
        """Refuse what contradicts itself. `Box` refuses bounds that the order leaves no room in."""
        if self.users.row_sums and (order := [c for c in orders[0] if c.a != c.b or c.ratio > 1]):
            if any(c.ratio > 1 for c in order):
                raise ValueError(
                    "no factors satisfy both sum_to_one='users' and a user_order with a ratio "
                    "above 1, since one user's shares would add up to more than the other's"
                )
            raise ValueError(
                "sum_to_one='users' cannot be combined with user_order: one ties a user's "
                "components together and the other ties users, and the solver does only one exactly"
            )
        order = orders[1]
        upper, lower = (items.rows(ends, " in item_order") for ends in _ends(order))
        for k, column in self.items.fixed.items():
            if k >= p:
                raise ValueError(f"fixed names component {k}, but p={p} has only 0 to {p - 1}")
            if fault := self.items.fault(column[:, None]):
                raise ValueError(
                    f"fixed[{k}] contradicts {fault}: its values run from {column.min():g} to "
                    f"{column.max():g}, and add up to {column.sum():.12g}"
                )
            ratios = np.array([c.ratio for c in order])
            if len(broken := np.flatnonzero(column[upper] < ratios * column[lower] * (1 - 1e-12))):
                raise ValueError(f"fixed[{k}] contradicts {order[broken[0]]} in item_order")


def _ends(order: list[AtLeast]) -> tuple[list[int | str], list[int | str]]:
    return [c.a for c in order], [c.b for c in order]


def _checked_bounds(bounds: Bounds | None) -> tuple[float, float]:
    if bounds is None:
        return 0.0, np.inf
    if not isinstance(bounds, list | tuple | np.ndarray) or len(bounds) != 2:
        raise TypeError(f"bounds must be a pair such as (0, 1), not {bounds!r}")
    low = 0.0 if bounds[0] is None else positive("the lower of bounds", bounds[0], or_zero=True)
    high = np.inf if bounds[1] in (None, np.inf) else positive("the upper of bounds", bounds[1])
    if low > _LARGEST_FACTOR:
        raise ValueError(f"the lower of bounds must be at most {_LARGEST_FACTOR:g}, not {low:g}")
    if low > high:
        raise ValueError(f"no factors lie within bounds={tuple(bounds)}; the lower comes first")
    return low, high


def fixed_columns(fixed: Fixed | None, items: Ids) -> dict[int, np.ndarray]:
    """Each known component with a value for each item. A Series or a dict is matched by id."""
    if not isinstance(fixed, Mapping | None):
        raise TypeError("fixed must be a dict from a component's number to its values")
    columns = {}
    for key, given in (fixed or {}).items():
        name = f"fixed[{whole('each key of fixed', key, 0)}]"
        values = pd.Series(given) if isinstance(given, Mapping) else given
        column = np.array(values, float)
        if column.shape != (len(items),):
            raise ValueError(f"{name} has shape {column.shape}, and there are {len(items):,} items")
        if isinstance(values, pd.Series):
            rows = items.rows(label_ids(values.index, "item").values, f" in {name}")
            column[rows] = column.copy()
        if not np.all((column >= 0) & (column <= _LARGEST_FACTOR)):
            raise ValueError(f"{name} must hold numbers from 0 to {_LARGEST_FACTOR:g}, and no NaN")
        columns[int(key)] = column
    return columns
