"""numba, as this package uses it. Import this only from modules that are themselves loaded late."""

from collections.abc import Callable
from typing import Any

import numba
import scipy.linalg  # noqa: F401  (numba calls this BLAS, and `serial_blas` must find it loaded)


def jit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Compile without the GIL and cache on disk: beside the source, or in the user's cache."""

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(cache=True, nogil=True, error_model="numpy", **options)(function)
        except RuntimeError:  # numba found no folder that it may write to
            return numba.njit(nogil=True, error_model="numpy", **options)(function)

    return decorate
