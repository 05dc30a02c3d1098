"""Hold BLAS to one thread while ours run."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

from threadpoolctl import ThreadpoolController


@cache
def _blas() -> ThreadpoolController:
    """We call only NumPy's BLAS, which is loaded by now."""
    return ThreadpoolController().select(user_api="blas")


@dataclass
class _Hold:
    restore: Callable[[], None]
    held: bool = True


_blas_lock = threading.Lock()
_blas_holds: list[_Hold] = []


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS to one thread: ours use the cores, and its sums vary with its thread count.

    The setting is process-wide, so overlapping calls restore it only when the last one ends.
    """
    with _blas_lock:
        hold = _Hold(_blas().limit(limits=1).restore_original_limits)
        _blas_holds.append(hold)
    try:
        yield
    finally:
        with _blas_lock:
            hold.held = False
            while _blas_holds and not _blas_holds[-1].held:
                _blas_holds.pop().restore()
