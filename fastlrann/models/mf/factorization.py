"""A model whose score is a dot product plus biases."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from fastlrann.data.batches import Change
from fastlrann.data.ids import Ids
from fastlrann.data.interactions import InteractionsLike, as_interactions
from fastlrann.data.pairs import Pairs
from fastlrann.data.seen import Seen
from fastlrann.models.arrays import Arrays, check_array
from fastlrann.models.factors import FactorModel
from fastlrann.models.mf.defaults import default_settings
from fastlrann.models.mf.members import MAX_MEMBERS, joined, member_recipes, parted
from fastlrann.models.mf.trainer import FactorTrainer
from fastlrann.models.mf.wrapped import folded_arrays
from fastlrann.runtime.checks import whole
from fastlrann.runtime.dispatch import kernels
from fastlrann.runtime.threads import Crew
from fastlrann.training.examples import examples_after
from fastlrann.training.loop import train
from fastlrann.training.own_loss import OwnLoss
from fastlrann.training.recipe import Recipe
from fastlrann.training.settings import State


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
        By default, zeros.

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
            known = Seen.of(data)
        self.adopt(State(known, arrays, {}, []))

    def adopt(self, state: State) -> None:
        super().adopt(state)
        self.check_settings()

    def check_settings(self) -> None:
        shared = self.p % whole("members", self.state.settings.get("members", 1), 1, MAX_MEMBERS)
        if self._has_recipe and (self._recipe().p != self.p or shared):
            raise ValueError("the settings and the factors disagree about p")

    @property
    def _has_recipe(self) -> bool:
        return "recipe" in self.state.settings

    def _recipe(self) -> Recipe:
        settings, own = self.state.settings, None
        if (table := self.state.arrays.get("loss_table")) is not None:
            check_array("loss_table", table, (2, len(kernels.TABLE_MARGINS)), (np.float32,))
            own = OwnLoss(str(settings["loss_name"]), np.ascontiguousarray(table))
        return Recipe.from_settings(settings, own)

    def folded(self, change: Change, threads: int) -> State:
        if not self._has_recipe:
            return replace(self.state, seen=change.after, arrays=folded_arrays(self, change))
        if self.state.settings.get("members", 1) > 1:
            return self._folded_by_member(change, threads)
        recipe = self._folding_recipe(own := self._recipe())
        examples, free = examples_after(change, recipe), (change.users, change.items)

        def fit(start: Factorization) -> Arrays:
            with Crew(threads) as crew:
                trainer = FactorTrainer(change.after, examples, recipe, start, crew, free)
                arrays = train(trainer, recipe.epochs, self.from_state).state.arrays
            if recipe != own and own.pairwise and change.items.any():
                # Another optimiser would put new items on another scale than the old ones.
                estimates = folded_arrays(self, change)
                for name in ("item_factors", "item_bias"):
                    arrays[name][change.items] = estimates[name][change.items]
            return arrays

        return self.refitted(change, fit if len(examples) else None)

    def _folded_by_member(self, change: Change, threads: int) -> State:
        own, count = self._recipe(), self.state.settings["members"]
        recipes = member_recipes(replace(own, p=self.p // count), count)
        members = [
            self.from_state(State(state.seen, self.state.arrays | state.arrays, recipe.settings()))
            for state, recipe in zip(parted(self, count), recipes, strict=True)
        ]
        folded = [member.folded(change, threads) for member in members]
        state = joined(folded)
        for name in self._shapes():  # joining rounds, so unmoved rows are put back
            old, new = members[0].state.arrays[name], folded[0].arrays[name]
            stayed = np.flatnonzero((old == new[: len(old)]).reshape(len(old), -1).all(axis=1))
            state.arrays[name][stayed] = self.state.arrays[name][stayed]
        return replace(self.state, seen=state.seen, arrays=state.arrays)

    def _folding_recipe(self, own: Recipe) -> Recipe:
        """The fit's own SGD, or the default one in the place of Adam."""
        if not own.method.dense_adam:
            return own
        defaults = default_settings(own.pairwise, self.seen.trained, own.negatives, loss=own.own)
        defaults = defaults._replace(negatives=own.negatives)
        return Recipe("default", own.loss, self.p, *defaults, own.weights, own.seed, own.own)
