"""Read the baskets of visitors whom a model has never seen."""

from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress

import numpy as np

from fastlrann.data.frames import is_frame
from fastlrann.data.ids import Ids, id_array
from fastlrann.data.pairs import Pairs

type Basket = Iterable[int | str] | np.ndarray
type Baskets = Basket | Mapping[int, Basket] | Mapping[str, Basket]


def read_baskets(given: Baskets, items: Ids) -> tuple[np.ndarray, Pairs]:
    """Each basket's label, and its known items. A value counts the items that came after it."""
    if type(given) is list or not isinstance(given, Mapping):
        labels, baskets = np.zeros(1, np.int64), [given]
    else:
        labels, baskets = _labels(list(given)), list(given.values())
    starts, rows = [0], []
    later: list[int] = []
    for basket in baskets:
        latest_first = dict.fromkeys(reversed(items.known_rows(_checked(basket))))
        counts = dict(zip(latest_first, range(len(latest_first)), strict=True))
        rows += (own := sorted(counts))
        later += map(counts.__getitem__, own)
        starts.append(len(rows))
    arrays = np.array(starts, np.int64), np.array(rows, np.int32), np.array(later, np.float32)
    return labels, Pairs(*arrays, len(items))


def _checked(basket: object) -> Basket:
    if isinstance(basket, list):
        return basket
    if isinstance(basket, str | bytes) or not isinstance(basket, Iterable):
        raise TypeError(
            f"a basket must be a list of item ids, not one {type(basket).__name__}; "
            f"write [{basket!r}]"
        )
    if is_frame(basket):
        raise TypeError("a basket must be a list of item ids, not a frame; pass a dict of lists")
    return basket


def _labels(keys: list[Hashable]) -> np.ndarray:
    if all(isinstance(key, str | int | np.integer) for key in keys):
        with suppress(TypeError):
            return id_array(keys, "basket")
    return np.fromiter(keys, object)
