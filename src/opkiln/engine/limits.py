"""How many cores and how much memory this process may really use, inside a container too."""

import math
import os
from pathlib import Path

MEMORY_PER_JOB = 1 << 30  # what a kernel compile is taken to need, until it has been measured


def cores(root: Path = Path("/")) -> int:
    quotas = [line.split() for line in _cgroup_values(root, "", "cpu.max")]
    periods = _cgroup_values(root, "cpu", "cpu.cfs_period_us")
    quotas += map(list, zip(_cgroup_values(root, "cpu", "cpu.cfs_quota_us"), periods, strict=False))
    shares = [math.ceil(int(quota) / int(period)) for quota, period in quotas if quota.isdigit()]
    return min([os.process_cpu_count() or 1, *shares])


def memory(root: Path = Path("/")) -> int:
    limits = _cgroup_values(root, "", "memory.max") + _cgroup_values(root, "memory", "memory.limit_in_bytes")
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([installed, *(int(limit) for limit in limits if limit.isdigit())])


def default_jobs(root: Path = Path("/")) -> int:
    return max(1, min(cores(root), memory(root) // MEMORY_PER_JOB))


def default_memory() -> int:
    """For all jobs together. The rest is left to the system and to the build itself."""
    return memory() * 4 // 5


def _cgroup_values(root: Path, controller: str, name: str) -> list[str]:
    """One file of our control group and of each group above it. Version 2 has the controller ""."""
    membership = root / "proc/self/cgroup"
    values = []
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controller in controllers.split(","):
            below = Path(group.lstrip("/"))
            paths = (root / "sys/fs/cgroup" / controller / folder / name for folder in (below, *below.parents))
            values += [path.read_text().strip() for path in paths if path.exists()]
    return values
