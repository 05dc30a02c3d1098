"""How large a job may be."""

import sys

from fastlrann.runtime.cgroups import memory_limits

MAX_IDS = 500_000_000
MAX_INTERACTIONS = 2**31 - 1
MAX_P = 4096
MAX_NEGATIVES = 1024

RAW_IDS_REMEDY = (
    "If the matrix uses raw ids as row or column numbers, most of it is empty: pass the pairs "
    "through Interactions.from_frame, which numbers only the ids that occur"
)


def check_size(users: int, items: int, interactions: int) -> None:
    if max(users, items) > MAX_IDS:
        raise ValueError(
            f"{users:,} users by {items:,} items is past the limit of {MAX_IDS:,} each, and "
            f"would not fit in memory. {RAW_IDS_REMEDY}"
        )
    if interactions > MAX_INTERACTIONS:
        raise ValueError(
            f"{interactions:,} interactions is past the limit of {MAX_INTERACTIONS:,}; use a sample"
        )


def total_memory() -> int:
    """The bytes of this machine, or fewer where its container or `ulimit` says so."""
    import psutil  # only a large job asks

    limits = [psutil.virtual_memory().total, *memory_limits()]
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        # These count what is only reserved too, such as the libraries and the threads' stacks.
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                limits.append(max(0, limit - taken))
    return min(limits)


def require_memory(size: float, job: str, remedy: str) -> None:
    """Refuse a job before the system would kill it halfway."""
    if size > 2**27 and size > (total := total_memory()):
        raise MemoryError(
            f"{job} needs about {size / 2**30:,.1f} GiB of memory, and this machine has "
            f"{total / 2**30:,.1f} GiB. {remedy}"
        )
