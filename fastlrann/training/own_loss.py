"""A caller's loss function: compiled by numba for a fit, and kept as a table for `fold_in`."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np

from fastlrann.runtime.dispatch import kernels
from fastlrann.runtime.errors import DivergenceError
from fastlrann.runtime.extras import require_extra

if TYPE_CHECKING:
    from fastlrann.training.numba_loss import Compiled

type LossFunction = Callable[[float], tuple[float, float]]

# Off the round numbers, where a loss is likely to have a kink.
_PROBES = np.sinh(np.linspace(-3.4, 3.4, 401) + 1e-3 / np.pi)
_NUDGE = 1e-6
_compiled: WeakKeyDictionary[LossFunction, Compiled] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class OwnLoss:
    """`table` has the losses and the slopes at fixed margins. A model keeps it, and not `code`."""

    name: str
    table: np.ndarray
    code: Compiled | None = None

    @property
    def address(self) -> int:
        return self.code.address if self.code else 0

    @property
    def steepness(self) -> float:
        """The steepest slope at margins up to 1 from 0. It is about 1 for the built-in losses."""
        return float(np.abs(self.table[1, np.abs(kernels.TABLE_MARGINS) <= 1]).max())

    def blame(self, epoch: int) -> None:
        """After a fit has overflowed, name the function if it fails at a margin of a fair size."""
        margins = np.outer(np.geomspace(16, 500, 200), [-1, 1]).ravel()
        if self.code and (fault := _not_finite(margins, self.code.values(margins))):
            raise DivergenceError(
                f"training diverged by epoch {epoch}, and the loss {self.name} {fault}; "
                "mend that, or lower lr"
            )


def compiled_loss(given: LossFunction) -> OwnLoss:
    """Compile the function, unless that has been done, and check it."""
    require_extra("numba", "A loss of your own")
    from fastlrann.training.numba_loss import compiled

    function = getattr(given, "py_func", given)  # which numba's own decorators keep
    if not inspect.isfunction(function):
        raise TypeError(f"loss must be a name or a plain function of the margin, not {given!r}")
    code = _compiled.get(function)
    if code is None or _is_stale(code, function):
        code = _compiled[function] = compiled(function)
    table = code.values(kernels.TABLE_MARGINS)
    if fault := _not_finite(kernels.TABLE_MARGINS, table) or _wrong_slope(code):
        raise ValueError(f"the loss {function.__name__} {fault}")
    own = OwnLoss(function.__name__, table.astype(np.float32), code)
    if not own.steepness:
        raise ValueError(f"the loss {own.name} is flat around a margin of 0, where a fit starts")
    return own


def _is_stale(code: Compiled, function: LossFunction) -> bool:
    """numba takes global variables for constants, and the caller may have changed one since."""
    margins = _PROBES[::8]
    frozen = code.values(margins).T
    with np.errstate(all="ignore"):
        for place, margin in enumerate(margins.tolist()):
            with suppress(ArithmeticError, ValueError):  # compiled code gives infinity or NaN here
                frozen[place] = function(margin)
    return not np.allclose(frozen.T, code.values(margins), 1e-9, 1e-12, equal_nan=True)


def _not_finite(margins: np.ndarray, values: np.ndarray) -> str | None:
    bad = np.flatnonzero(~(np.abs(values) < 1e16).all(axis=0))
    if not len(bad):
        return None
    at = bad[np.abs(margins[bad]).argmin()]
    return (
        f"gives ({values[0, at]:g}, {values[1, at]:g}) at a margin of {margins[at]:g}, "
        "where two finite numbers are needed"
    )


def _wrong_slope(code: Compiled) -> str | None:
    losses, slopes = code.values(_PROBES)
    rises = (code.values(_PROBES + _NUDGE)[0] - code.values(_PROBES - _NUDGE)[0]) / (2 * _NUDGE)
    leeway = 1e-3 * np.maximum(np.abs(slopes), np.abs(rises)) + 1e-7 * (1 + np.abs(losses))
    wrong = np.flatnonzero(~(np.abs(slopes - rises) <= leeway))
    if not len(wrong):
        return None
    at = wrong[np.abs(_PROBES[wrong]).argmin()]
    return (
        f"returns a slope of {slopes[at]:.4g} at a margin of {_PROBES[at]:.4g}, but its loss has "
        f"a slope of {rises[at]:.4g} there"
    )
