"""A fitted neural ranker."""

from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np

from fastlrann._checks import one_of, read_only, whole
from fastlrann._limits import MAX_P
from fastlrann.errors import NotFiniteError
from fastlrann.mlp.passes import ACTIVATIONS, INPUTS, Architecture, Layer
from fastlrann.mlp.scoring import network_scorer
from fastlrann.mlp.trainer import Free, NetworkTrainer, score_bound
from fastlrann.model import Model
from fastlrann.ranking.scorers import Scorer
from fastlrann.storage import Parts
from fastlrann.training.fold import plan_fold
from fastlrann.training.loop import Loop
from fastlrann.training.recipe import Recipe
from fastlrann.training.start import starting_tables

MAX_LAYERS = 16
_FOLDING = {"recipe": "default", "epochs": 60, "lr": 0.05}


def architecture(p: int, inputs: str, layers: Any, activation: str) -> Architecture:
    """`layers` is a count of hidden layers as wide as the input, or a list of widths."""
    one_of("inputs", inputs, INPUTS)
    if isinstance(layers, Integral):
        layers = [2 * p if inputs == "concat" else p] * whole("layers", layers, 0, MAX_LAYERS)
    elif not isinstance(layers, list | tuple | np.ndarray) or len(layers) > MAX_LAYERS:
        raise TypeError(
            f"layers must be a count or a list of up to {MAX_LAYERS} widths, not {layers!r}"
        )
    widths = tuple(whole("each width in layers", width, 1, 2 * MAX_P) for width in layers)
    return Architecture(p, inputs, widths, one_of("activation", activation, ACTIVATIONS))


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
            deviation=0.01,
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
