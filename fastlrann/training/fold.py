"""What a gradient model trains on when new interactions are folded in."""

from dataclasses import dataclass

import numpy as np

from fastlrann.data.interactions import InteractionsLike, as_interactions
from fastlrann.data.pairs import Pairs
from fastlrann.data.seen import Seen
from fastlrann.training.examples import examples_of, weighted
from fastlrann.training.recipe import Recipe


@dataclass(frozen=True)
class Fold:
    seen: Seen
    examples: Pairs
    free_users: np.ndarray
    free_items: np.ndarray


def plan_fold(old: Seen, unlearnt: np.ndarray, data: InteractionsLike, recipe: Recipe) -> Fold:
    data = old.widened(as_interactions(data))
    new = examples_of(
        data, "bpr" if recipe.pairwise else "bce", recipe.negatives > 0, recipe.weights
    )
    counts_add_up = recipe.weights != "none" and recipe.pairwise and data.kind == "count"
    seen, free_items = old.folded(new, unlearnt, add_values=counts_add_up)

    if not len(seen.trained):
        raise ValueError("neither the model nor the new data has any positives to learn from")
    free_users = new.trained.counts() > 0
    examples = weighted(seen.trained, recipe.weights)
    # A new item finds its level only as other users' negative, so it needs everyone's examples.
    if not (free_items.any() and recipe.negatives):
        examples = examples.where(np.repeat(free_users, examples.counts()))
    return Fold(seen, examples, free_users, free_items)
