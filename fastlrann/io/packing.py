"""Store a column of numbers exactly in as few bytes as it needs, such as four for a time."""

import numpy as np
from numpy.typing import DTypeLike

from fastlrann.data.values import narrowed

type Rule = list[int] | None  # a number is (base + step * code) / divisor; None is no packing
_DIVISORS = (1, 2, 1000, 10**6)


def packed(column: np.ndarray) -> tuple[np.ndarray, Rule]:
    """A row of bytes for each number. Code 0 stands for -inf."""
    finite = column[column > -np.inf].astype(float)
    for divisor in _DIVISORS if len(finite) and np.abs(finite).max() < 2**62 else ():
        whole = np.round(finite * divisor)
        if np.abs(whole).max() < 2**62 and np.array_equal(whole / divisor, finite):
            steps = whole.astype(np.int64) - (low := int(whole.min()))
            step = int(np.gcd.reduce(steps[:: 1 + len(steps) // 1000])) or 1
            step = 1 if step > 1 and np.any(steps % step) else step
            codes = np.zeros(len(column), "<u8")
            codes[column > -np.inf] = steps // step + 1
            if (width := (int(codes.max()).bit_length() + 7) // 8) < column.itemsize:
                rows = codes.view(np.uint8).reshape(-1, 8)[:, :width]
                return np.ascontiguousarray(rows), [low - step, step, divisor]
    return np.ascontiguousarray(column), None


def check_packed(name: str, stored: np.ndarray, rule: Rule, count: int) -> None:
    if rule is None:
        fits = stored.ndim == 1 and stored.dtype.kind in "bif" and bool((stored < np.inf).all())
    else:
        fits = stored.ndim == 2 and stored.dtype == np.uint8 and 0 < stored.shape[1] <= 8
        fits = fits and [type(part) for part in rule] == [int] * 3 and rule[2] in _DIVISORS
    if not fits or len(stored) != count:
        raise ValueError(f"its {name} do not fit its ids")


def unpacked(stored: np.ndarray, rule: Rule, dtype: DTypeLike | None = float) -> np.ndarray:
    """Without a `dtype`, the numbers are float32 where that loses nothing."""
    if rule is not None:
        width = stored.shape[1]
        size = 1 << (width - 1).bit_length()
        padded = stored if size == width else np.pad(stored, [(0, 0), (0, size - width)])
        codes = np.ascontiguousarray(padded).view(f"<u{size}")[:, 0]
        if width == 1:
            return _numbers(np.arange(256), rule, dtype).take(codes)
        return _numbers(codes, rule, dtype)
    return stored if dtype is None else stored.astype(dtype, copy=False)


def _numbers(codes: np.ndarray, rule: list[int], dtype: DTypeLike | None) -> np.ndarray:
    base, step, divisor = rule
    whole = np.multiply(codes, step, dtype=np.int64, casting="unsafe")
    stored = np.add(whole, base, out=whole) / divisor
    if dtype in (None, float):
        stored[codes == 0] = -np.inf
    return narrowed(stored) if dtype is None else stored.astype(dtype, copy=False)
