"""Read the baskets of visitors whom a model has never seen."""

from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from typing import TypeAlias

import numpy as np

from fastlrann.data.frames import is_frame
from fastlrann.data.ids import Ids, id_array
from fastlrann.data.pairs import Pairs

Basket: TypeAlias = Iterable[int | str] | np.ndarray
Baskets: TypeAlias = Basket | Mapping[int, Basket] | Mapping[str, Basket]


def read_baskets(given: Baskets, items: Ids) -> tuple[np.ndarray, Pairs]:
    """Each basket's label, and its known items. A value counts the items that came after it."""
    labelled: Mapping[Hashable, object] = given if isinstance(given, Mapping) else {0: given}  # type: ignore[assignment]
    starts, rows, later = [0], [], []
    for basket in labelled.values():
        if isinstance(basket, str | bytes) or not isinstance(basket, Iterable):
            raise TypeError(
                f"a basket must be a list of item ids, not one {type(basket).__name__}; "
                f"write [{basket!r}]"
            )
        if not isinstance(basket, list) and is_frame(basket):
            raise TypeError(
                "a basket must be a list of item ids, not a frame; pass a dict of lists"
            )
        latest_first = dict.fromkeys(reversed(items.known_rows(basket)))
        order = sorted(zip(latest_first, range(len(latest_first)), strict=True))
        rows += [row for row, _ in order]
        later += [count for _, count in order]
        starts.append(len(rows))
    arrays = np.array(starts, np.int64), np.array(rows, np.int32), np.array(later, np.float32)
    labels = _labels(list(labelled)) if labelled is given else np.zeros(1, np.int64)
    return labels, Pairs(*arrays, len(items))


def _labels(keys: list[Hashable]) -> np.ndarray:
    if all(isinstance(key, str | int | np.integer) for key in keys):
        with suppress(TypeError):
            return id_array(keys, "basket")
    return np.fromiter(keys, object)
