"""Independent fits, averaged. Their factors lie side by side, which makes one factorization."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fastlrann.ranking.protocols import HasFactors
from fastlrann.training.loop import Trainer
from fastlrann.training.recipe import Recipe
from fastlrann.training.settings import State

MAX_MEMBERS = 64
_FACTORS, _BIASES = ("user_factors", "item_factors"), ("user_bias", "item_bias")


def member_recipes(recipe: Recipe, members: int) -> list[Recipe]:
    """The first keeps the seed, and the others draw theirs from it."""
    seeds = np.random.SeedSequence(recipe.seed).generate_state(members).tolist()
    return [recipe, *(replace(recipe, seed=seed) for seed in seeds[1:])]


def joined(states: Sequence[State]) -> State:
    """The state whose scores are the mean of these states' scores."""
    first, count = states[0], len(states)
    if count == 1:
        return first
    arrays = {name: np.hstack([state.arrays[name] for state in states]) for name in _FACTORS}
    for factors in arrays.values():
        factors *= np.float32(count**-0.5)
    arrays |= {name: np.mean([state.arrays[name] for state in states], axis=0) for name in _BIASES}
    settings = first.settings | {"p": count * first.settings["p"], "members": count}
    return replace(first, arrays=first.arrays | arrays, settings=settings)


def parted(model: HasFactors, count: int) -> list[State]:
    """Undo `joined`, except that each member gets the mean biases, and no settings."""
    biases = {name: getattr(model, name).astype(np.float32) for name in _BIASES}
    sides = (np.hsplit(getattr(model, name), count) for name in _FACTORS)
    scaled = ([(block * count**0.5).astype(np.float32) for block in side] for side in sides)
    return [
        State(model.seen, dict(zip(_FACTORS, own, strict=True)) | biases, {})
        for own in zip(*scaled, strict=True)
    ]


class Members:
    """Takes every member through each epoch in turn, so that the mean can be watched."""

    converged = False

    def __init__(self, trainers: Sequence[Trainer]) -> None:
        self.trainers = trainers

    def epoch(self, number: int) -> float:
        return sum(trainer.epoch(number) for trainer in self.trainers) / len(self.trainers)

    def state(self, last: bool) -> State:
        return joined([trainer.state(last) for trainer in self.trainers])
