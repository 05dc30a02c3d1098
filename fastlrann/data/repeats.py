"""Merge the rows of a repeated pair. `pair` numbers each row's pair, from 0."""

import numpy as np

from fastlrann.data.cells import as_values

REPEATS = ("last", "first", "sum", "mean", "max", "error")


def representatives(pair: np.ndarray, times: np.ndarray | None, *, earliest: bool) -> np.ndarray:
    """Each pair's latest or earliest row: by time, and then by place."""
    eligible = np.arange(len(pair))
    extreme = np.minimum if earliest else np.maximum
    kept = np.empty(pair.max() + 1, np.intp)
    kept[pair] = eligible
    if times is not None:
        best = times[kept]
        extreme.at(best, pair, times)
        eligible = np.flatnonzero(times == best[pair])
        kept[pair[eligible]] = eligible
    extreme.at(kept, pair[eligible], eligible)
    return kept


def merged_values(pair: np.ndarray, values: np.ndarray, kept: np.ndarray, rule: str) -> np.ndarray:
    merged = values[kept]
    if rule in ("first", "last"):
        return merged
    if rule == "max":
        np.maximum.at(merged, pair, values)
        return as_values(merged)
    sums = np.bincount(pair, values)
    return as_values(sums / np.bincount(pair) if rule == "mean" else sums)
