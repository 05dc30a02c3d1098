"""A model whose score is a dot product plus biases."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from fastlrann._threads import Crew, thread_count
from fastlrann.data.ids import Ids
from fastlrann.data.interactions import as_interactions
from fastlrann.data.pairs import Pairs
from fastlrann.data.seen import Seen
from fastlrann.mf.defaults import default_settings
from fastlrann.mf.trainer import FactorTrainer
from fastlrann.model import Model
from fastlrann.storage import Parts
from fastlrann.training.fold import plan_fold
from fastlrann.training.loop import Loop
from fastlrann.training.recipe import Recipe


class Factorization(Model):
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
    """

    _kind = "factorization"

    def __init__(
        self,
        user_factors: Any,
        item_factors: Any,
        seen: Any = None,
        *,
        user_bias: Any = None,
        item_bias: Any = None,
    ) -> None:
        users, items = len(user_factors), len(item_factors)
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
        self._adopt(Parts(known, arrays, {}, []))

    def _adopt(self, parts: Parts) -> None:
        super()._adopt(parts)
        if parts.settings and Recipe.from_settings(parts.settings).p != self.p:
            raise ValueError("the settings and the factors disagree about p")

    def fold_in(self, data: Any, *, threads: int | None = None) -> Self:
        recipe, threads = self._folding_recipe(), thread_count(threads)
        fold = plan_fold(self._seen, self.item_factors, data, recipe)
        with Crew(threads) as crew:
            free = fold.free_users, fold.free_items
            trainer = FactorTrainer(fold.seen, fold.examples, recipe, self, crew, free)
            folded = Loop(type(self), None, None, None, False, threads).run(trainer, recipe.epochs)
        return self._from_parts(replace(self._parts, seen=fold.seen, arrays=folded._parts.arrays))

    def _folding_recipe(self) -> Recipe:
        """The fit's own SGD, or the default one for factors that came from elsewhere."""
        settings = self._parts.settings or {"loss": "log-sigmoid", "p": self.p, "negatives": None}
        if settings.get("recipe") == "default":
            return Recipe.from_settings(settings)
        kept: dict[str, Any] = {
            name: settings.get(name) for name in ("loss", "p", "negatives", "weights", "seed")
        }
        defaults = default_settings(kept["loss"], self.p, self._seen.trained, kept["negatives"])
        return Recipe.filled("default", defaults, **kept)
