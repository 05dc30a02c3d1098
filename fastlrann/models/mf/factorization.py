"""A model whose score is a dot product plus biases."""

from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fastlrann.data.ids import Ids
from fastlrann.data.interactions import InteractionsLike, as_interactions
from fastlrann.data.pairs import Pairs
from fastlrann.data.seen import Seen
from fastlrann.models.factors import FactorModel
from fastlrann.models.mf.defaults import default_settings
from fastlrann.models.mf.trainer import FactorTrainer
from fastlrann.runtime.threads import Crew, thread_count
from fastlrann.training.fold import plan_fold
from fastlrann.training.loop import train
from fastlrann.training.recipe import Recipe
from fastlrann.training.state import State


class Factorization(FactorModel):
    """Scores `user_factors[u] @ item_factors[i] + user_bias[u] + item_bias[i]`.

    `fit_bpr` and `fit_bce` return one. Build one yourself to rank with, evaluate or save another
    library's factors.

    Parameters
    ----------
    user_factors, item_factors : 2-D arrays
        Copied as float32.
    seen : Interactions, frame or matrix, optional
        The training data. Its ids label the rows, and its pairs are left out of recommendations.
        Without it the ids are the row numbers.
    user_bias, item_bias : 1-D arrays, optional

    Examples
    --------
    >>> fl.Factorization(np.eye(2), np.array([[1, 0], [0, 1], [1, 1]])).recommend(1, k=2).items
    array([1, 2])
    """

    kind = "factorization"

    def __init__(
        self,
        user_factors: ArrayLike,
        item_factors: ArrayLike,
        seen: InteractionsLike | None = None,
        *,
        user_bias: ArrayLike | None = None,
        item_bias: ArrayLike | None = None,
    ) -> None:
        users, items = (len(np.atleast_1d(side)) for side in (user_factors, item_factors))
        given = {
            "user_factors": user_factors,
            "item_factors": item_factors,
            "user_bias": np.zeros(users) if user_bias is None else user_bias,
            "item_bias": np.zeros(items) if item_bias is None else item_bias,
        }
        with np.errstate(over="ignore"):
            arrays = {
                n: np.asarray(a).astype(np.float32, "C", "same_kind") for n, a in given.items()
            }
        if seen is None:
            nothing = Pairs.empty((users, items))
            known = Seen(Ids.numbered(users, "user"), Ids.numbered(items, "item"), nothing, nothing)
        else:
            data = as_interactions(seen)
            known = Seen.of_positives(data)
        self.adopt(State(known, arrays, {}, []))

    def adopt(self, state: State) -> None:
        super().adopt(state)
        if state.settings and Recipe.from_settings(state.settings).p != self.p:
            raise ValueError("the settings and the factors disagree about p")

    def fold_in(self, data: InteractionsLike, *, threads: int | None = None) -> Self:
        recipe, threads = self._folding_recipe(), thread_count(threads)
        fold = plan_fold(self.seen, self.item_factors, data, recipe)
        with Crew(threads) as crew:
            free = fold.free_users, fold.free_items
            trainer = FactorTrainer(fold.seen, fold.examples, recipe, self, crew, free)
            folded = train(trainer, recipe.epochs, self.from_state)
        return self.from_state(replace(self.state, seen=fold.seen, arrays=folded.state.arrays))

    def _folding_recipe(self) -> Recipe:
        """The fit's own SGD, or the default one for factors that came from elsewhere."""
        settings = self.state.settings or {"loss": "log-sigmoid", "p": self.p, "negatives": None}
        if settings.get("recipe") == "default":
            return Recipe.from_settings(settings)
        loss, negatives = settings["loss"], settings["negatives"]
        defaults = default_settings(loss, self.p, self.seen.trained, negatives)
        defaults = defaults if negatives is None else defaults._replace(negatives=negatives)
        rest = settings.get("weights", "none"), settings.get("seed", 0)
        return Recipe("default", loss, self.p, *defaults, *rest)
