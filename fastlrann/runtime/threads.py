"""Plain threads over calls that release the GIL. They need no OpenMP and survive a fork."""

import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from itertools import pairwise
from typing import Self

import numpy as np

from fastlrann.runtime.blas import limit_this_thread
from fastlrann.runtime.cgroups import core_limits
from fastlrann.runtime.checks import whole

type Step = Callable[[], bool]


@cache
def usable_cores() -> int:
    """Cores after affinity and a container's CPU quota."""
    return min([os.process_cpu_count() or 1, *core_limits()])


def thread_count(threads: int | None) -> int:
    if threads is not None:
        return whole("threads", threads)
    share = os.environ.get("OMP_NUM_THREADS", "")  # how joblib and Dask budget their workers
    return min(usable_cores(), int(share)) if share.isdigit() and int(share) else usable_cores()


class Crew:
    """The calling thread and `threads - 1` helpers, which end with the `with` block."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._helpers = None
        if threads > 1:
            self._helpers = ThreadPoolExecutor(threads - 1, "fastlrann", limit_this_thread)
        self._assisting: dict[Step, Future[None]] = {}
        self.on_exit: Callable[[], None] = lambda: None  # makes assisting steps return False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.on_exit()
        if self._helpers:
            self._helpers.shutdown()

    def assist(self, steps: Sequence[Step]) -> None:
        """See that a helper is repeating each step until it returns False, and do not wait.

        An error that ended a helper is raised here.
        """

        def repeat(step: Step) -> None:
            while step():
                pass

        for step in steps:
            earlier = self._assisting.get(step)
            if self._helpers and (earlier is None or earlier.done()):
                if earlier:
                    earlier.result()
                self._assisting[step] = self._helpers.submit(repeat, step)

    def map[Task, Result](
        self, function: Callable[[Task], Result], tasks: Sequence[Task]
    ) -> list[Result]:
        """Tasks must be short, since Ctrl-C and errors take effect between them."""
        results: dict[int, Result] = {}
        # A deque hands out each entry once even without the GIL, which an iterator does not.
        waiting: deque[int | None] = deque([*range(len(tasks)), *[None] * self.threads])
        failed = False

        def work() -> None:
            nonlocal failed
            try:
                while not failed and (number := waiting.popleft()) is not None:
                    results[number] = function(tasks[number])
            except BaseException:
                failed = True
                raise

        futures: list[Future[None]] = []
        try:
            if self._helpers:
                helping = min(self.threads, len(tasks)) - 1
                futures.extend(self._helpers.submit(work) for _ in range(helping))
            work()
            for future in futures:
                future.result()
        except BaseException:
            failed = True
            wait(futures)
            raise
        return [results[number] for number in range(len(tasks))]


def parallel_map[Task, Result](
    function: Callable[[Task], Result], tasks: Sequence[Task], threads: int
) -> list[Result]:
    if len(tasks) == 1:
        return [function(tasks[0])]
    with Crew(threads) as crew:
        return crew.map(function, tasks)


def slices(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def even_slices(work: np.ndarray, size: float) -> list[slice]:
    """Ranges of rows that hold about `size` of this work each."""
    firsts = np.flatnonzero(np.diff(np.cumsum(work) // size, prepend=-1)).tolist()
    return [slice(*span) for span in pairwise([*firsts, len(work)])]
