"""Lay examples out in blocks for the sampler."""

import numpy as np

from fastlrann.data.pairs import Pairs
from fastlrann.runtime.dispatch import kernels
from fastlrann.runtime.threads import Crew
from fastlrann.training.recipe import Recipe

_RUN = 512  # samples drawn ahead of the updates


def group_count(samples: int, users: int, items: int) -> int:
    """How many groups users and items are cut into. It follows the data, never the threads.

    More groups allow more threads, but a block needs enough samples to repay its set-up and enough
    items to draw varied negatives from. The count grows more slowly once it is enough for 64.
    """
    wanted = int(min(samples**0.7 / 210, 1.1 * samples**0.3))
    return max(1, min(wanted, users, items // 128, 256))


def make_schedule(examples: Pairs, pool: np.ndarray, groups: int, crew: Crew) -> kernels.Schedule:
    """`pool` lists the items that take part, which must include all those of the examples."""
    user_cuts = np.searchsorted(examples.starts, np.arange(groups + 1) * len(examples) // groups)
    items_stay = len(pool) > int(np.count_nonzero(examples.counts()))
    schedule = kernels.Schedule(len(examples), examples.starts[user_cuts], pool, items_stay)
    slot_of = np.zeros(examples.width, np.int32)
    slot_of[pool] = np.arange(len(pool))
    arrays = examples.starts, examples.items, examples.values, slot_of
    crew.map(lambda g: schedule.fill(*arrays, user_cuts[g], user_cuts[g + 1]), range(groups))
    return schedule


def make_sampler(
    schedule: kernels.Schedule, recipe: Recipe, thread: int = 0, threads: int = 1
) -> kernels.Sampler:
    run = recipe.batch_size * max(1, _RUN // recipe.batch_size)
    checked = recipe.method.checks_negatives
    return kernels.Sampler(
        schedule, recipe.pairwise, recipe.negatives, checked, run, thread, threads
    )


def epoch_key(recipe: Recipe, epoch: int) -> int:
    return recipe.seed << 32 | epoch & 0xFFFFFFFF
