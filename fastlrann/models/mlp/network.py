"""A fitted neural ranker."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from fastlrann.data.batches import Change
from fastlrann.models.arrays import LARGEST_PARAMETER, Arrays
from fastlrann.models.factors import FactorModel
from fastlrann.models.mlp.architecture import Layer, architecture, score_bound
from fastlrann.models.mlp.scoring import network_scorer
from fastlrann.models.mlp.trainer import Free, NetworkTrainer
from fastlrann.ranking.scorers import Scorer
from fastlrann.runtime.checks import read_only
from fastlrann.runtime.errors import NotFiniteError
from fastlrann.training.examples import examples_after
from fastlrann.training.loop import train
from fastlrann.training.recipe import Recipe
from fastlrann.training.settings import State
from fastlrann.training.start import starting_tables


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

    def last_place(self) -> float:
        flat, known = self.state.arrays["network"], self.item_factors.any(axis=1)
        reach = score_bound(self.architecture, flat, self.user_factors, self.item_factors)[0]
        return max(
            float(self.item_bias[known].min(initial=0)) - 2 * reach - 1, -LARGEST_PARAMETER / 2
        )

    def folded(self, change: Change, threads: int) -> State:
        recipe = replace(self._recipe, recipe="default", epochs=60, lr=0.05)
        examples, flat = examples_after(change, recipe), self.state.arrays["network"].copy()

        def fit(start: Network) -> Arrays:
            tables = starting_tables(
                change.after, recipe, start, deviations=(0.01, 0.01), width=self.p, copies=(5, 5),
                threads=1, dtype=flat.dtype,
            )  # fmt: skip
            biased = change.items & self._recipe.method.network_item_bias
            free = Free(change.users, change.items, biased, layers=False)
            parts = self.architecture, tables, flat, self.state.settings, free
            trainer = NetworkTrainer(change.after, examples, recipe, *parts)
            return train(trainer, recipe.epochs, self.from_state).state.arrays

        return self.refitted(change, fit if len(examples) else None)
