"""A fitted neural ranker."""

from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from fastlrann.data.interactions import InteractionsLike
from fastlrann.models.factors import FactorModel
from fastlrann.models.mlp.architecture import Layer, architecture, score_bound
from fastlrann.models.mlp.scoring import network_scorer
from fastlrann.models.mlp.trainer import Free, NetworkTrainer
from fastlrann.ranking.scorers import Scorer
from fastlrann.runtime.checks import read_only
from fastlrann.runtime.errors import NotFiniteError
from fastlrann.training.fold import plan_fold
from fastlrann.training.loop import train
from fastlrann.training.recipe import Recipe
from fastlrann.training.start import starting_tables
from fastlrann.training.state import State


class Network(FactorModel):
    """Scores a pair by passing its two embeddings, the factors, through a perceptron.

    `item_bias` is added to its output, unless the recipe has none. `user_bias` is zero.
    """

    kind = "network"
    _dtypes = (np.float32, np.float64)

    def adopt(self, state: State) -> None:
        settings = state.settings
        self._recipe = Recipe.from_settings(settings)
        self.architecture = architecture(
            self._recipe.p, settings["inputs"], settings["layers"], settings["activation"]
        )
        super().adopt(state)
        _, peak = score_bound(
            self.architecture, state.arrays["network"], self.user_factors, self.item_factors
        )
        if not peak < 1e37:
            raise NotFiniteError("the network's scores could overflow")

    def _shapes(self) -> dict[str, tuple[int, ...]]:
        if self.architecture.p != self.p:
            raise ValueError("the settings and the factors disagree about p")
        return super()._shapes() | {"network": (self.architecture.size,)}

    @property
    def layers(self) -> list[Layer]:
        """Each layer's weights (inputs x outputs) and bias, the output layer last."""
        return self.architecture.layers(read_only(self.state.arrays["network"]))

    @cached_property
    def scorer(self) -> Scorer:
        return self.scorer_of(self.user_factors)

    def scorer_of(self, users: np.ndarray) -> Scorer:
        items = self.item_factors, self.item_bias
        return network_scorer(self.architecture, self.layers, users, *items)

    def folded(self, data: InteractionsLike, threads: int) -> Self:
        recipe = replace(self._recipe, recipe="default", epochs=60, lr=0.05)
        fold = plan_fold(self.seen, ~self.has_evidence, data, recipe)
        flat = self.state.arrays["network"].copy()
        tables = starting_tables(
            fold.seen,
            recipe,
            self,
            deviations=(0.01, 0.01),
            width=self.p,
            copies=(5, 5),
            threads=1,
            dtype=flat.dtype,
        )
        biased = fold.free_items & self._recipe.method.network_item_bias
        free = Free(fold.free_users, fold.free_items, biased, layers=False)
        trainer = NetworkTrainer(
            fold.seen,
            fold.examples,
            recipe,
            self.architecture,
            tables,
            flat,
            self.state.settings,
            free,
        )
        folded = train(trainer, recipe.epochs, self.from_state)
        return self.from_state(replace(self.state, seen=fold.seen, arrays=folded.state.arrays))
