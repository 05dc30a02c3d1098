"""What the models with factors share."""

from functools import cached_property
from typing import ClassVar

import numpy as np

from fastlrann.models.base import Model, check_array
from fastlrann.ranking.scorers import DotScorer, Scorer
from fastlrann.runtime.checks import read_only, whole
from fastlrann.runtime.limits import MAX_P
from fastlrann.training.state import State


class FactorModel(Model):
    """A model that has a row of `p` factors and a bias for each user and each item.

    Attributes
    ----------
    user_factors, item_factors, user_bias, item_bias : ndarray
        Read-only, in the order of `user_ids` and `item_ids`.
    p : int
    """

    _dtypes: ClassVar[tuple[type, ...]] = (np.float32,)

    def adopt(self, state: State) -> None:
        self.user_factors, self.item_factors, self.user_bias, self.item_bias = (
            read_only(state.arrays[name])
            for name in ("user_factors", "item_factors", "user_bias", "item_bias")
        )
        if self.user_factors.ndim != 2 or 0 in state.seen.shape:
            raise ValueError("the factors must be 2-D, with at least one user and one item")
        super().adopt(state)
        whole("p", self.p, 1, MAX_P)
        dtypes = tuple(dtype for dtype in self._dtypes if dtype == self.user_factors.dtype)
        for name, shape in self._shapes().items():
            check_array(name, state.arrays[name], shape, dtypes)

    def _shapes(self) -> dict[str, tuple[int, ...]]:
        users, items = self.seen.shape
        return {
            "user_factors": (users, self.p),
            "item_factors": (items, self.p),
            "user_bias": (users,),
            "item_bias": (items,),
        }

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, p={self.p}>"

    @property
    def p(self) -> int:
        return int(self.user_factors.shape[1])

    @cached_property
    def scorer(self) -> Scorer:
        return DotScorer(self.user_factors, self.user_bias, self.item_factors, self.item_bias)

    @cached_property
    def similarity(self) -> Scorer:
        lengths = np.sqrt(np.einsum("ik,ik->i", self.item_factors, self.item_factors, dtype=float))
        units = self.item_factors / np.where(lengths > 0, lengths, 1)[:, None]
        units, zeros = units.astype(np.float32), np.zeros(len(units))
        return DotScorer(units, zeros, units, zeros)
