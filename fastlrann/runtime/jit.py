"""numba, as this package uses it. Import this only from modules that are themselves loaded late."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba
import scipy.linalg  # noqa: F401  (numba calls this BLAS, and `serial_blas` must find it loaded)

Function = TypeVar("Function", bound=Callable[..., object])


def jit(
    *, fastmath: set[str] | bool = False, forceinline: bool = False
) -> Callable[[Function], Function]:
    """Compile without the GIL and cache on disk: beside the source, or in the user's cache."""

    def compiled(function: Function, cache: bool) -> Function:
        decorate = numba.njit(
            cache=cache, nogil=True, error_model="numpy", fastmath=fastmath, forceinline=forceinline
        )
        return cast(Function, decorate(function))

    def decorate(function: Function) -> Function:
        try:
            return compiled(function, cache=True)
        except RuntimeError:  # numba found no folder that it may write to
            return compiled(function, cache=False)

    return decorate
