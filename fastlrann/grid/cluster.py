"""Workers on a Dask cluster, which share no disk with this machine."""

from collections.abc import Iterator
from concurrent.futures import CancelledError
from pathlib import Path

from fastlrann.grid import workers
from fastlrann.grid.plan import Record, Run

try:
    from distributed import Client, KilledWorker, Worker, WorkerPlugin, as_completed
except ImportError as error:
    raise ImportError('--scheduler needs Dask: pip install ".[dask]"') from error


class _Parcel(WorkerPlugin):
    """The scheduler hands this to every worker, late ones too. Scattered data dies with one."""

    def __init__(self, handle: str, value: object) -> None:
        self.name, self.value = handle, value

    def setup(self, worker: Worker) -> None:
        workers.SHARED[self.name] = self.value

    def teardown(self, worker: Worker) -> None:
        workers.SHARED.pop(self.name, None)


class ClusterWorkers(workers.Workers):
    lost = KilledWorker

    def __init__(self, address: str, scratch: Path) -> None:
        super().__init__(1, scratch)
        try:
            self.client = Client(address, timeout=10)
        except OSError as error:
            raise OSError(
                f"no Dask scheduler answers at {address}; start one with `dask scheduler`"
            ) from error

    def _send(self, handle: str, value: object) -> None:
        self.client.register_plugin(_Parcel(handle, value))

    def results(self, runs: list[Run], handles: workers.Handles) -> Iterator[Record]:
        """All the runs are handed over at once, so that a worker who joins later finds some."""
        try:
            self.client.wait_for_workers(1, timeout=600)
        except TimeoutError:
            raise OSError(
                "no Dask worker joined in ten minutes; start one with `dask worker`"
            ) from None
        futures = self.client.map(workers.work, runs, handles=handles, threads=1, pure=False)
        lost = None
        try:
            for future in as_completed(futures, raise_errors=False):
                try:
                    yield future.result()
                except KilledWorker as error:  # the other runs are still worth storing
                    lost = error
                except CancelledError:
                    raise OSError("the Dask scheduler is gone. Finished runs are stored") from None
        finally:
            if self.client.status == "running":
                self.client.cancel(futures)
        if lost:
            raise lost

    def close(self) -> None:
        with self.client:
            if self.client.status == "running":
                for handle in self.handles:
                    self.client.unregister_worker_plugin(handle)
        super().close()
