"""exp and log as plain arithmetic, which the compiler can run on a vector of margins at once.

A call of the C library's for each margin would take as long as the rest of an SGD step.
"""

import math
from collections.abc import Callable
from types import FunctionType, ModuleType

import numba
import numpy as np

_inlined = numba.njit(error_model="numpy", fastmath={"contract"}, forceinline=True)
_ROUNDER = 1.5 * 2**52 + 1023  # adding it leaves a whole number, as an exponent, in the low bits
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(12, -1, -1))
_ATANH_SERIES = tuple(2 / n for n in range(19, 0, -2))
_ROOT_HALF_BITS = int(np.float64(0.5**0.5).view(np.int64))


@_inlined
def exp(x: float) -> float:
    shifted = np.float64(x * (1 / math.log(2)) + _ROUNDER)
    rest = x - (shifted - _ROUNDER) * _LN2_HIGH - (shifted - _ROUNDER) * _LN2_LOW
    series = 0.0
    for n in range(len(_EXP_SERIES)):
        series = series * rest + _EXP_SERIES[n]
    value = series * np.int64(shifted.view(np.int64) << 52).view(np.float64)
    return math.inf if x > 709 else 0.0 if x < -708 else value


@_inlined
def log(x: float) -> float:
    bits = np.float64(x).view(np.int64)
    power = (bits - _ROOT_HALF_BITS) >> 52
    near_one = np.int64(bits - (power << 52)).view(np.float64)
    ratio, series = (near_one - 1) / (near_one + 1), 0.0
    for n in range(len(_ATANH_SERIES)):
        series = series * ratio**2 + _ATANH_SERIES[n]
    value = np.int32(power) * math.log(2) + ratio * series
    return value if 0 < x < math.inf else -math.inf if x == 0 else x if x > 0 else math.nan


@_inlined
def log1p(x: float) -> float:
    rounded = 1.0 + x
    return log(rounded) + (x - (rounded - 1) if abs(x) < 0.5 else 0.0) / max(rounded, 0.5)


_OURS = {"exp": exp, "log": log, "log1p": log1p}


def _with_ours(module: ModuleType) -> ModuleType:
    copy = ModuleType(module.__name__)
    vars(copy).update(vars(module), **_OURS)
    return copy


_STAND_INS = {id(module): _with_ours(module) for module in (math, np)} | {
    id(getattr(module, name)): own for module in (math, np) for name, own in _OURS.items()
}


def vectorisable(function: Callable[[float], object]) -> FunctionType:
    """A copy of the function in which these stand in for those of math and NumPy."""
    assert isinstance(function, FunctionType)
    names = {name: _STAND_INS.get(id(each), each) for name, each in function.__globals__.items()}
    return FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)
