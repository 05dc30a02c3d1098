"""Hold BLAS to one thread while ours run."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import LibController, OpenBLASController, ThreadpoolController

_lock = threading.Lock()
_holders: list[threading.Thread] = []
_usual_limits: dict[LibController, int] = {}


@cache
def _libraries(*, per_thread: bool) -> list[LibController]:
    """The libraries whose limit is each thread's own, or those where it is the process's.

    We call only NumPy's BLAS, which is loaded by now.
    """
    return [
        library
        for library in ThreadpoolController().select(user_api="blas").lib_controllers
        if per_thread
        == (library.internal_api == "mkl" or getattr(library, "threading_layer", "") == "openmp")
    ]


def _set_limits(limits: dict[LibController, int]) -> dict[LibController, int]:
    """Return the limits from before."""
    before = {library: library.num_threads for library in limits}
    for library, threads in limits.items():
        # threadpoolctl ignores all threads but the first that set a limit. So we take control from
        # any other, and let go at once.
        OpenBLASController.clear_controlling_thread(force=True)
        library.set_num_threads(threads)
        OpenBLASController.clear_controlling_thread()
    return before


def limit_this_thread() -> dict[LibController, int]:
    """Limit the libraries that each thread must limit for itself. Returns the earlier limits."""
    with _lock:
        return _set_limits(dict.fromkeys(_libraries(per_thread=True), 1))


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS to one thread: ours use the cores, and its sums vary with its thread count.

    Overlapping calls restore a limit of the whole process only when the last one ends.
    """
    own_limits = limit_this_thread()
    with _lock:
        before = _set_limits(dict.fromkeys(_libraries(per_thread=False), 1))
        if not _holders:
            _usual_limits.update(before)
        _holders.append(threading.current_thread())
    try:
        yield
    finally:
        with _lock:
            _holders.remove(threading.current_thread())
            _set_limits(own_limits if _holders else own_limits | _usual_limits)
