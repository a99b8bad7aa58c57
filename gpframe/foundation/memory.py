"""Refuse work that cannot fit, before anything is allocated."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

ALWAYS_FITS = 2**27  # bytes; below this the operating system is not asked
MEMBERSHIP, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# For cgroups v2 and v1: the limit, the usage, and the part of the usage that is cached files.
CGROUP_FILES = {
    "": ("memory.max", "memory.current", "{}_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_{}_file"),
}


def free_bytes() -> int:
    """What the machine has free, or less under a container's or a batch scheduler's limit."""
    import psutil

    free = [psutil.virtual_memory().available, *_free_in_cgroups()]
    if sys.platform == "linux":  # some schedulers limit the address space, as `ulimit -v` does
        process = psutil.Process()
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            free.append(limit - process.memory_info().vms)
    return max(0, int(min(free)))


def _free_in_cgroups() -> Iterator[int]:
    """The room under the limit of this process's control group, and of each one above it."""
    lines = MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else []
    for _, controller, path in (line.split(":", 2) for line in lines):
        if controller not in CGROUP_FILES:
            continue
        limit, usage, cached = CGROUP_FILES[controller]
        group = Path(path.lstrip("/"))
        for folder in (CGROUPS / controller / one for one in (group, *group.parents)):
            with suppress(OSError, ValueError):  # it is hidden, or its limit is "max"
                room = int((folder / limit).read_text()) - int((folder / usage).read_text())
                with suppress(OSError):
                    words = (folder / "memory.stat").read_text().split()
                    sizes = dict(zip(words[::2], map(int, words[1::2]), strict=True))
                    room += sum(sizes.get(cached.format(k), 0) for k in ("active", "inactive"))
                yield room


def how_many_fit(numbers: float) -> int:
    """How many tasks of `numbers` float64 values may run at once: at least one."""
    if 8 * numbers <= ALWAYS_FITS / 8:
        return sys.maxsize
    return max(1, int(free_bytes() / (8 * numbers)))


def require_memory(numbers: float, what: str, cure: str, free: int | None = None) -> None:
    """Raise MemoryError unless `numbers` float64 values fit in the memory that is free."""
    needed = 8 * numbers
    if needed <= ALWAYS_FITS and free is None:
        return
    free = free_bytes() if free is None else free
    if needed > free:
        raise MemoryError(
            f"{what} needs {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is free. {cure}"
        )
