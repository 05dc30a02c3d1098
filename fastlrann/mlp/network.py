"""A fitted neural ranker."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from fastlrann._checks import read_only
from fastlrann.errors import NotFiniteError
from fastlrann.mlp.architecture import Layer, architecture, score_bound
from fastlrann.mlp.scoring import network_scorer
from fastlrann.mlp.trainer import Free, NetworkTrainer
from fastlrann.model import Model
from fastlrann.ranking.scorers import Scorer
from fastlrann.storage import Parts
from fastlrann.training.fold import plan_fold
from fastlrann.training.loop import Loop
from fastlrann.training.recipe import Recipe
from fastlrann.training.start import starting_tables

_FOLDING = {"recipe": "default", "epochs": 60, "lr": 0.05}


class Network(Model):
    """Scores a pair by passing its two embeddings, the factors, through a perceptron.

    `item_bias` is added to its output, and is zero in the paper's recipe. `user_bias` is zero.
    """

    _kind = "network"
    _dtypes = (np.float32, np.float64)

    def _adopt(self, parts: Parts) -> None:
        settings = parts.settings
        self._recipe = Recipe.from_settings(settings)
        self._net = architecture(
            self._recipe.p, settings["inputs"], settings["layers"], settings["activation"]
        )
        super()._adopt(parts)
        _, peak = score_bound(
            self._net, parts.arrays["network"], self.user_factors, self.item_factors
        )
        if not peak < 1e37:
            raise NotFiniteError("the network's scores could overflow")

    def _shapes(self) -> dict[str, tuple[int, ...]]:
        if self._net.p != self.p:
            raise ValueError("the settings and the factors disagree about p")
        return super()._shapes() | {"network": (self._net.size,)}

    @property
    def layers(self) -> list[Layer]:
        """Each layer's weights (inputs x outputs) and bias, the output layer last."""
        return self._net.layers(read_only(self._parts.arrays["network"]))

    @cached_property
    def _scorer(self) -> Scorer:
        return network_scorer(
            self._net, self.layers, self.user_factors, self.item_factors, self.item_bias
        )

    def fold_in(self, data: Any, *, threads: int | None = None) -> Self:
        recipe = replace(self._recipe, **_FOLDING)  # type: ignore[arg-type]
        fold = plan_fold(self._seen, self.item_factors, data, recipe)
        flat = self._parts.arrays["network"].copy()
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
        biased = fold.free_items & (not self._recipe.paper)
        free = Free(fold.free_users, fold.free_items, biased, layers=False)
        trainer = NetworkTrainer(
            fold.seen, fold.examples, recipe, self._net, tables, flat, self._parts.settings, free
        )
        folded = Loop(type(self), None, None, None, False, 1).run(trainer, recipe.epochs)
        return self._from_parts(replace(folded._parts, history=self._parts.history))
