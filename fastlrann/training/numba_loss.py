"""Compile a function of the margin into one that the SGD kernel can call."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numba
import numpy as np
from numba import types
from numba.core.errors import NumbaError, UnsupportedBytecodeError

from fastlrann.runtime.dispatch import kernels
from fastlrann.training.numba_math import vectorisable

_CHUNK = kernels.LOSS_CHUNK
_FAILURES = NumbaError, UnsupportedBytecodeError, TypeError
_FLOATS = types.CPointer(types.float32)


@dataclass(frozen=True)
class Compiled:
    """`address` is that of a C function with the form of `LossFunction` in losses.pxi."""

    address: int
    _owner: object  # of the machine code
    _fill: Callable[[np.ndarray, np.ndarray], None]

    def values(self, margins: np.ndarray) -> np.ndarray:
        """A row of losses and a row of slopes, in float64."""
        self._fill(margins.astype(float), found := np.empty((2, len(margins))))
        return found


def compiled(function: Callable[[float], tuple[float, float]]) -> Compiled:
    with suppress(*_FAILURES):  # our exp and log take only single numbers
        return _compiled(vectorisable(function))
    try:
        return _compiled(function)
    except _FAILURES as error:
        lines = [line for line in str(error).splitlines() if not line.startswith("Failed in")]
        raise TypeError(
            f"numba cannot compile the loss {function.__name__}, which must take one number, "
            f"return the loss and its slope, and use only math and NumPy: {lines[0]}"
        ) from error


def _compiled(function: Callable[[float], tuple[float, float]]) -> Compiled:
    # Under NumPy's error model a division by zero is no exception, which C could not pass on.
    scalar = numba.njit(function, error_model="numpy", forceinline=True)

    @numba.njit("void(float64[::1], float64[:, ::1])")
    def fill(margins: np.ndarray, found: np.ndarray) -> None:
        for n in range(len(margins)):
            found[0, n], found[1, n] = scalar(margins[n])

    @numba.cfunc(types.void(_FLOATS, types.intp, _FLOATS))
    def on_chunk(chunk: np.ndarray, count: int, table: np.ndarray) -> None:
        for s in range(min(count, _CHUNK)):  # a fixed count is unrolled, and not vectorised
            chunk[_CHUNK + s], chunk[2 * _CHUNK + s] = scalar(np.float64(chunk[s]))

    return Compiled(on_chunk.address or 0, on_chunk, fill)
