"""NMF's constraints as a grid's file spells them."""

import numpy as np

from fastlrann.data.interactions import Interactions
from fastlrann.models.nmf.constraints import AtLeast, ascending, descending
from fastlrann.runtime.checks import whole


def read_order(entries: object, train: Interactions, side: str) -> list[AtLeast]:
    pairs = train.merged
    ids, rows = (train.user_ids, pairs.users) if side == "user" else (train.item_ids, pairs.items)
    order = []
    for given in entries if isinstance(entries, list) else [entries]:
        entry = given if isinstance(given, dict) else {}
        keys, ratio = sorted(set(entry) - {"ratio"}), entry.get("ratio", 1.0)
        if keys == ["a", "b"]:
            order.append(AtLeast(entry["a"], entry["b"], ratio))
        elif keys in (["descending"], ["ascending"]) and isinstance(entry[keys[0]], list):
            order += (descending if keys == ["descending"] else ascending)(entry[keys[0]], ratio)
        elif keys == ["most_popular"]:
            count = whole("most_popular", entry["most_popular"], 2)
            order += descending(ids[np.argsort(-np.bincount(rows), kind="stable")[:count]], ratio)
        else:
            raise ValueError(
                f"each entry of {side}_order must be {{a = .., b = ..}}, {{descending = [..]}}, "
                f"{{ascending = [..]}} or {{most_popular = ..}}, with an optional ratio, "
                f"not {given!r}"
            )
    return order
