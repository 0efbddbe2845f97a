"""This process's place among the ranks and workers, and its part of the cores."""

import contextlib
import math
import os
import re
import sys
from pathlib import Path, PurePosixPath

# Past this, threads mostly wait for Python's lock.
_MOST_AUTO_THREADS = 32
_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


def distributed_rank() -> tuple[int, int] | None:
    """The rank and world size of `torch.distributed`, if the program has started it."""
    distributed = sys.modules.get("torch.distributed")
    if distributed is None or not distributed.is_available() or not distributed.is_initialized():
        return None
    return distributed.get_rank(), distributed.get_world_size()


def environment_rank() -> tuple[int, int]:
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


def is_loader_worker() -> bool:
    data = sys.modules.get("torch.utils.data")
    return data is not None and data.get_worker_info() is not None


def auto_threads() -> int:
    return max(1, min(cores_of_rank(), _MOST_AUTO_THREADS))


def cores_of_rank() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cores = min([allowed, *_cgroup_quotas()])
    if ranks := _number_in("LOCAL_WORLD_SIZE"):  # torchrun and Accelerate
        return cores // ranks
    # A batch system may have bound each of its tasks to cores of its own, which must not be divided again.
    if (tasks := _number_in("SLURM_STEP_TASKS_PER_NODE") or _number_in("OMPI_COMM_WORLD_LOCAL_SIZE")) > 1:
        on_node = _number_in("SLURM_CPUS_ON_NODE") or os.cpu_count() or cores
        return min(cores, _number_in("SLURM_CPUS_PER_TASK") or on_node // tasks)
    return cores // _ranks_on_this_machine()


def _ranks_on_this_machine() -> int:
    """Lightning and `torch.multiprocessing.spawn` tell only the world size."""
    _, world_size = distributed_rank() or environment_rank()
    is_one_machine = os.environ.get("MASTER_ADDR", "localhost") in ("localhost", "127.0.0.1", "::1")
    if world_size == 1 or is_one_machine:
        return world_size
    # On several machines, each usually runs one rank for each of its GPUs.
    torch = sys.modules.get("torch")
    return max(1, min(world_size, torch.cuda.device_count() if torch else 1))


def _number_in(variable: str) -> int:
    """The number that a variable starts with, or 0. SLURM writes "4(x2)" for two machines of four."""
    match = re.match(r"[0-9]+", os.environ.get(variable, ""))
    return int(match[0]) if match else 0


def _cgroup_quotas() -> list[int]:
    """The CPU quotas, in cores, of this process's control groups and of all that enclose them.

    `loky.cpu_count` reads only the topmost group, and so misses a quota that systemd or a batch system has set.
    """
    quotas = []
    with contextlib.suppress(OSError):  # Only Linux has control groups.
        for line in _OWN_CGROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                group = PurePosixPath(path).relative_to("/")
                quotas += [_quota(_CGROUP_ROOT / controllers / folder) for folder in (group, *group.parents)]
    return [quota for quota in quotas if quota > 0]


def _quota(folder: Path) -> int:
    """0 or less where the group has no quota. Version 2 keeps it in one file, and version 1 in two."""
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):
            quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
            return math.ceil(quota / period)
    return 0
