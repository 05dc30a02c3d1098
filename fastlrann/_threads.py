"""Plain threads over calls that release the GIL. They need no OpenMP and survive a fork."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import Any, Self

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from fastlrann._checks import whole


@cache
def usable_cores() -> int:
    """Cores after affinity and a container's CPU quota."""
    return int(cpu_count())


def thread_count(threads: int | None) -> int:
    if threads is not None:
        return whole("threads", threads)
    share = os.environ.get("OMP_NUM_THREADS", "")  # how joblib and Dask budget their workers
    return min(usable_cores(), int(share)) if share.isdigit() and int(share) else usable_cores()


class Crew:
    """The calling thread and `threads - 1` helpers, which end with the `with` block."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._helpers = ThreadPoolExecutor(threads - 1, "fastlrann") if threads > 1 else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._helpers:
            self._helpers.shutdown()

    def repeat(
        self, steps: Sequence[Callable[[], bool]], abort: Callable[[], None] = lambda: None
    ) -> None:
        """Call each step on its own thread until it returns False.

        Steps must be short, since Ctrl-C and errors take effect between them. `abort` wakes any
        step that waits for another.
        """
        failed = False

        def work(step: Callable[[], bool]) -> None:
            nonlocal failed
            try:
                while not failed and step():
                    pass
            except BaseException:
                failed = True
                abort()
                raise

        futures: list[Future[None]] = []
        try:
            if self._helpers:
                futures.extend(self._helpers.submit(work, step) for step in steps[1:])
            work(steps[0])
            for future in futures:
                future.result()
        except BaseException:
            failed = True
            abort()
            wait(futures)
            raise

    def map(self, function: Callable[[Any], Any], tasks: Sequence[Any]) -> list[Any]:
        results: list[Any] = [None] * len(tasks)
        numbers = iter(range(len(tasks)))

        def step() -> bool:
            number = next(numbers, None)
            if number is not None:
                results[number] = function(tasks[number])
            return number is not None

        self.repeat([step] * max(1, min(self.threads, len(tasks))))
        return results


def parallel_map(function: Callable[[Any], Any], tasks: Sequence[Any], threads: int) -> list[Any]:
    if len(tasks) == 1:
        return [function(tasks[0])]
    with Crew(threads) as crew:
        return crew.map(function, tasks)


def slices(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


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
