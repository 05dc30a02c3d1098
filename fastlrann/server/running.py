"""Start the workers."""

import socket
import sys
import tempfile
from functools import partial
from pathlib import Path

from fastapi import FastAPI
from granian import Granian
from granian.constants import HTTPModes, Interfaces
from granian.log import LogLevels

from fastlrann.models.loading import load
from fastlrann.runtime.checks import whole
from fastlrann.runtime.threads import thread_count
from fastlrann.server.access import Access
from fastlrann.server.routes import application
from fastlrann.server.watching import Watched


def _worker(path: Path, folder: Path, access: Access) -> FastAPI:
    (watched := Watched(path, folder)).follow()
    return application(watched, access)


def run(path: Path, access: Access, port: int, workers: int | None) -> None:
    workers = thread_count(None) if workers is None else whole("--workers", workers, 1, 1024)
    about, wide = repr(load(path, mmap=True)), ":" in access.address
    # Granian's workers share their port, and would share it with another server too.
    family = socket.AF_INET6 if wide else socket.AF_INET
    socket.create_server((access.address, whole("--port", port, 1, 65535)), family=family).close()
    server = Granian(
        "fastlrann", access.address, port, interface=Interfaces.ASGINL, workers=workers,
        http=HTTPModes.http1, websockets=False, log_level=LogLevels.warning,
        respawn_failed_workers=True, workers_kill_timeout=5,
    )  # fmt: skip
    host = f"[{access.address}]" if wide else access.address
    print(f"Serving {about} at http://{host}:{port}/", file=sys.stderr)
    with tempfile.TemporaryDirectory(prefix="fastlrann-") as folder:
        server.serve(target_loader=partial(_worker, path, Path(folder), access), wrap_loader=False)
