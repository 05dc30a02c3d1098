"""Workers on a Dask cluster, which share no disk with this machine."""

from collections.abc import Iterator
from pathlib import Path

import joblib

from fastlrann.grid import workers
from fastlrann.grid.plan import Record, Run

try:
    from distributed import Client, KilledWorker, Worker, WorkerPlugin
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

    def results(self, runs: list[Run], handles: tuple[str, str | None], k: int) -> Iterator[Record]:
        with joblib.parallel_config("dask", client=self.client, wait_for_workers_timeout=600):
            yield from workers.dispatch(-1, runs, handles, k, 1)

    def close(self) -> None:
        with self.client:
            if self.client.status == "running":
                for handle in self.handles:
                    self.client.unregister_worker_plugin(handle)
        super().close()
