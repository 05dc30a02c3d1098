"""numba, as this package uses it. Import this only from modules that are themselves loaded late."""

import hashlib
import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypeVar, cast

import numba
import scipy.linalg  # noqa: F401  (numba calls this BLAS, and `serial_blas` must find it loaded)

Function = TypeVar("Function", bound=Callable[..., object])


@cache
def _digest(folder: Path) -> str:
    """A hash of every source that a function in this folder can have compiled into it."""
    sources = [Path(__file__), *sorted(folder.glob("*.py"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


def jit(
    *, fastmath: set[str] | bool = False, forceinline: bool = False
) -> Callable[[Function], Function]:
    """Compile without the GIL and cache on disk: beside the source, or in the user's cache."""

    def compiled(function: Function, stored: bool) -> Function:
        decorate = numba.njit(
            cache=stored,
            nogil=True,
            error_model="numpy",
            fastmath=fastmath,
            forceinline=forceinline,
        )
        return cast(Function, decorate(function))

    def decorate(function: Function) -> Function:
        # numba names its cache after the function, and watches only that function's own file.
        function.__qualname__ += f"_{_digest(Path(inspect.getfile(function)).parent)}"
        try:
            return compiled(function, stored=True)
        except RuntimeError:  # numba found no folder that it may write to
            return compiled(function, stored=False)

    return decorate
