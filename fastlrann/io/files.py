"""Write files so that a crash leaves the old one or the new one."""

import os
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import IO

if sys.platform != "win32":
    import fcntl

type PathLike = str | os.PathLike[str]
PARTIAL_SUFFIX = ".partial"
_SLOTS_SWEPT = 8
_ABANDONED_AFTER = 3600  # seconds without a write, where no lock can tell


@contextmanager
def atomic_write(path: PathLike) -> Iterator[IO[bytes]]:
    """Write beside the target under the name `.TARGET.N.partial`, and then rename."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    if target.exists() and not target.is_file():
        raise OSError(f"cannot write {path}: it is not an ordinary file")
    for slot in range(_SLOTS_SWEPT):
        _remove_if_abandoned(_partial(target, slot))
    partial, file = _new_partial(target)
    with file:
        try:
            if target.exists():
                _copy_access(target.stat(), partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
            _close_on_windows(file)
            partial.replace(target)
        except BaseException:
            _close_on_windows(file)
            if file.closed or _is_at(file, partial):
                partial.unlink(missing_ok=True)
            raise


def _partial(target: Path, slot: int) -> Path:
    name = os.fsencode(target.name)[:200].decode(errors="ignore")  # a name may have 255 bytes
    return target.with_name(f".{name}.{slot}{PARTIAL_SUFFIX}")


def _new_partial(target: Path) -> tuple[Path, IO[bytes]]:
    """The first free name, open and locked for as long as this process writes to it."""
    slots = count()
    while True:
        with suppress(FileExistsError):
            file = (partial := _partial(target, next(slots))).open("xb")
            # Another writer may have taken the file for a leftover before it was locked.
            if _lock(file) is not False and _is_at(file, partial):
                return partial, file
            file.close()


def _remove_if_abandoned(partial: Path) -> None:
    with suppress(OSError):
        if not stat.S_ISREG((status := partial.lstat()).st_mode):
            return
        with partial.open("r+b") as file:
            locked = _lock(file)
            idle = time.time() - status.st_mtime > _ABANDONED_AFTER
            if (idle if locked is None else locked) and _is_at(file, partial):
                _close_on_windows(file)
                partial.unlink()


def _lock(file: IO[bytes]) -> bool | None:
    """Whether the lock was free, or None if the file system has no locks."""
    if sys.platform == "win32":
        return None
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return False if isinstance(error, BlockingIOError) else None
    return True


def _is_at(file: IO[bytes], path: Path) -> bool:
    with suppress(FileNotFoundError):
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    return False


def _close_on_windows(file: IO[bytes]) -> None:
    """Windows cannot move an open file. Elsewhere it stays open, since closing frees its lock."""
    if sys.platform == "win32":
        file.close()


def _copy_access(old: os.stat_result, path: Path) -> None:
    if sys.platform != "win32":
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):  # each needs its own permission
                os.chown(path, owner, group)
    path.chmod(old.st_mode)
