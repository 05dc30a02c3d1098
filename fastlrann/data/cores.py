"""The users and items that keep enough pairs when all who have too few are taken out."""

import numpy as np

from fastlrann.data.events import Events
from fastlrann.data.pairs import Pairs
from fastlrann.runtime.dispatch import kernels


def core(
    pairs: Events, shape: tuple[int, int], min_user: int, min_item: int
) -> tuple[np.ndarray, np.ndarray]:
    """A mask of the users and one of the items that stay."""
    spare = np.concatenate(
        [
            np.bincount(pairs.users, minlength=shape[0]) - min_user,
            np.bincount(pairs.items, minlength=shape[1]) - min_item,
        ]
    )
    if max(min_user, min_item) > 1:
        by_user = Pairs.pattern(pairs.users, pairs.items, shape)
        by_item = by_user.transposed()
        starts = np.concatenate([by_user.starts, by_item.starts[1:] + len(by_user)])
        kernels.peel(starts, np.concatenate([by_user.items + shape[0], by_item.items]), spare)
    return spare[: shape[0]] >= 0, spare[shape[0] :] >= 0
