"""Hold BLAS to one thread while ours run."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


@cache
def _blas(with_scipy: bool) -> ThreadpoolController:
    """SciPy brings its own BLAS, so the search is repeated once that is loaded."""
    return ThreadpoolController().select(user_api="blas")


_blas_lock = threading.Lock()
_blas_holds: list[Any] = []


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS to one thread: ours use the cores, and its sums vary with its thread count.

    The setting is process-wide, so overlapping calls restore it only when the last one ends.
    """
    with _blas_lock:
        hold = [_blas("scipy.linalg" in sys.modules).limit(limits=1), True]
        _blas_holds.append(hold)
    try:
        yield
    finally:
        with _blas_lock:
            hold[1] = False
            while _blas_holds and not _blas_holds[-1][1]:
                _blas_holds.pop()[0].restore_original_limits()
