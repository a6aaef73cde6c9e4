"""What this process may use of its machine."""

import os
import resource
from collections.abc import Iterator

from rowdeal._numbers import ceil_div

_CGROUPS = "/sys/fs/cgroup"


def available_memory() -> int:
    """The least of what the machine, each enclosing cgroup and `ulimit -v` have left."""
    free = _statistic("/proc/meminfo", "MemAvailable:")
    limits = [
        1024 * free if free else os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
    ]
    for folder in _cgroup_folders("memory"):
        limit = _words(f"{folder}/memory.max") or _words(f"{folder}/memory.limit_in_bytes")
        if limit and limit[0].isdigit() and int(limit[0]) < 2 * limits[0]:
            # Page cache counts as used, but gives way.
            stat = f"{folder}/memory.stat"
            used = _statistic(stat, "anon") + _statistic(stat, "shmem")
            limits.append(int(limit[0]) - used - _statistic(stat, "total_rss"))
    address_space, _ = resource.getrlimit(resource.RLIMIT_AS)
    if address_space != resource.RLIM_INFINITY:
        limits.append(address_space // 2)
    return min(limits)


def usable_cpus() -> int:
    """The CPUs that this process may run on, or its cgroup's quota if that is less."""
    affinity = getattr(os, "sched_getaffinity", None)
    limits = [len(affinity(0)) if affinity else os.cpu_count() or 1]
    for folder in _cgroup_folders("cpu"):
        quota = _words(f"{folder}/cpu.max") or (
            _words(f"{folder}/cpu.cfs_quota_us") + _words(f"{folder}/cpu.cfs_period_us")
        )
        if len(quota) == 2 and quota[0].isdigit():
            limits.append(ceil_div(int(quota[0]), int(quota[1])))
    return min(limits)


def most_open_files() -> int:
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return 1 << 20 if limit == resource.RLIM_INFINITY else limit


def _cgroup_folders(controller: str) -> Iterator[str]:
    """This process's cgroup and those above it, in either version's layout."""
    for line in _words("/proc/self/cgroup"):
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            names = path.rstrip("/").split("/")
            for depth in range(len(names), 0, -1):
                yield f"{_CGROUPS}/{controllers}{'/'.join(names[:depth])}"


def _words(path: str) -> list[str]:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read()).split()
    except OSError:
        return []


def _statistic(path: str, name: str) -> int:
    words = _words(path)
    return int(words[words.index(name) + 1]) if name in words else 0
