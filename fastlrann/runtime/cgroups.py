"""The limits that Linux sets on this process: those of its control group and of all above it."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

MEMBERSHIPS, MOUNT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def memory_limits() -> list[int]:
    """In bytes."""
    return [
        int(word)
        for folder in _folders("memory")
        for word in _words(folder / "memory.max") + _words(folder / "memory.limit_in_bytes")
        if word.isdigit()
    ]


def core_limits() -> list[int]:
    """The CPU quotas, rounded up to whole cores."""
    limits = []
    for folder in _folders("cpu"):
        older = _words(folder / "cpu.cfs_quota_us") + _words(folder / "cpu.cfs_period_us")
        words = _words(folder / "cpu.max") or older
        if len(words) == 2 and all(word.isdigit() and int(word) for word in words):
            limits.append(-(-int(words[0]) // int(words[1])))
    return limits


def _folders(controller: str) -> Iterator[Path]:
    """Version 2 has one tree. Version 1 has one for each controller, in a folder of its name."""
    yield from (MOUNT, MOUNT / controller)
    with suppress(OSError):
        for line in MEMBERSHIPS.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                tree, group = MOUNT / controller if controllers else MOUNT, PurePosixPath(name[1:])
                yield from (
                    tree / part for part in (group, *group.parents) if ".." not in part.parts
                )


def _words(path: Path) -> list[str]:
    with suppress(OSError):
        return path.read_text().split()
    return []
