"""A grid's folder: what it was made from, and one file for each finished run."""

import errno
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import AcquireReturnProxy, BaseFileLock, FileLock, SoftFileLock, Timeout

from fastlrann.grid.plan import Grid, Record, Run
from fastlrann.io.files import PARTIAL_SUFFIX, atomic_write

FORMAT, VERSION = "fastlrann grid", 1
_MANIFEST, _LOCK, _SOFT_LOCK = "grid.json", ".lock", ".busy"


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def read(self, run: Run) -> Record | None:
        """A finished run. One whose file is damaged counts as not yet run."""
        try:
            record = json.loads(self._file(run).read_bytes())
            return record if Run(**record["run"]) == run else None
        except FileNotFoundError, ValueError, KeyError, TypeError:
            return None

    def write(self, record: Record) -> None:
        _write_json(self._file(Run(**record["run"])), {"version": VERSION, **record})

    def _file(self, run: Run) -> Path:
        return self.path / "runs" / f"{run.key}.json"


@contextmanager
def open_folder(path: Path, identity: Record) -> Iterator[Folder]:
    """Hold the folder's lock, which the system frees however this process ends."""
    path.mkdir(parents=True, exist_ok=True)
    _check(path, identity)  # before the lock file lands in someone else's folder
    with _locked(path):
        if not _check(path, identity):
            _write_json(path / _MANIFEST, {"format": FORMAT, "version": VERSION, **identity})
        (path / "runs").mkdir(exist_ok=True)
        for pattern in (f".*{PARTIAL_SUFFIX}", f"runs/.*{PARTIAL_SUFFIX}"):
            for leftover in path.glob(pattern):
                leftover.unlink()
        yield Folder(path)


def stored_grid(path: Path) -> Grid | None:
    """The settings that a folder was made with, if it is a grid's."""
    try:
        return Grid.from_json(json.loads((path / _MANIFEST).read_bytes())["settings"])
    except OSError, ValueError, KeyError, TypeError:
        return None


def _locked(path: Path) -> AcquireReturnProxy:
    lock: BaseFileLock = FileLock(path / _LOCK)
    remedy = "wait, or choose another --out"
    try:
        try:
            return lock.acquire(timeout=0)
        except OSError as error:
            if error.errno not in (errno.ENOLCK, errno.EOPNOTSUPP):
                raise
        # This file system has no locks, so a file's existence must serve as one.
        lock = SoftFileLock(path / _SOFT_LOCK)
        remedy += f". If none is, delete {lock.lock_file}"
        return lock.acquire(timeout=0)
    except Timeout:
        raise OSError(f"another command is writing to {path}; {remedy}") from None


def _check(path: Path, identity: Record) -> bool:
    """Whether the folder already holds this grid. Raises if it holds anything else."""
    if not (path / _MANIFEST).exists():
        if any(not entry.name.startswith(".") for entry in path.iterdir()):
            raise ValueError(f"{path} holds files that are not a grid's; choose another --out")
        return False
    try:
        stored = json.loads((path / _MANIFEST).read_bytes())
        ours, newer = stored["format"] == FORMAT, stored["version"] > VERSION
    except ValueError, KeyError, TypeError:
        ours = newer = False
    if not ours:
        raise ValueError(f"{path / _MANIFEST} is damaged or not a grid's; choose another --out")
    if newer:
        raise ValueError(
            f"{path} has format version {stored['version']}, newer than this fastlrann reads"
        )
    for part, wanted in identity.items():
        if stored.get(part) != wanted:
            raise ValueError(f"{path} holds a grid made from other {part}; choose another --out")
    return True


def _write_json(path: Path, content: Record) -> None:
    with atomic_write(path) as file:
        file.write(json.dumps(content).encode())
