"""Carry out runs through joblib. Data reaches each worker once."""

import atexit
import gc
import os
import secrets
import shutil
import signal
import threading
import time
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import joblib
import psutil
from joblib.externals.loky.process_executor import TerminatedWorkerError

from fastlrann.grid.plan import Record, Run
from fastlrann.grid.runs import perform

SHARED: dict[str, object] = {}  # in this process, by handle
type Handles = tuple[str, str | None]  # of the inputs, and of each fold's pretrained model


@lru_cache(maxsize=2)
def _mapped(path: str) -> object:
    return joblib.load(path, mmap_mode="r")


def work(run: Run, handles: Handles, threads: int) -> Record:
    inputs, pretrained = (h and (SHARED[h] if h in SHARED else _mapped(h)) for h in handles)
    model = pretrained[run.fold] if isinstance(pretrained, list) else None
    return perform(run, inputs, model, threads)  # type: ignore[arg-type]


def _follow_parent(pid: int) -> None:
    """Leave Ctrl-C to the parent, and end with it even if it is killed outright."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    atexit.register(gc.freeze)  # or the command would wait while each worker collects its garbage

    def watch() -> None:
        try:
            parent = psutil.Process(pid)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        finally:
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class Workers:
    """`jobs` is the whole thread budget: one thread a run, or more when there are few runs."""

    lost: type[Exception] = TerminatedWorkerError

    def __init__(self, jobs: int, scratch: Path) -> None:
        self.jobs, self.scratch = jobs, scratch
        self.handles: list[str] = []
        shutil.rmtree(scratch, ignore_errors=True)  # left by a command that was killed

    def share(self, value: object) -> str:
        handle = str(self.scratch / f"{secrets.token_hex(8)}.joblib")
        SHARED[handle] = value
        self.handles.append(handle)
        self._send(handle, value)
        return handle

    def _send(self, handle: str, value: object) -> None:
        if self.jobs > 1:
            self.scratch.mkdir(exist_ok=True)
            joblib.dump(value, handle)

    def results(self, runs: list[Run], handles: Handles) -> Iterator[Record]:
        threads = max(1, self.jobs // len(runs))
        start = {"initializer": _follow_parent, "initargs": (os.getpid(),)}
        with joblib.parallel_config("loky", inner_max_num_threads=1, **start):
            yield from dispatch(self.jobs, runs, handles, threads)

    def close(self) -> None:
        for handle in self.handles:
            SHARED.pop(handle, None)
        shutil.rmtree(self.scratch, ignore_errors=True)


def dispatch(jobs: int, runs: list[Run], *arguments: object) -> Iterator[Record]:
    parallel = joblib.Parallel(jobs, return_as="generator_unordered", batch_size=1)
    return parallel(joblib.delayed(work)(run, *arguments) for run in runs)
