"""This process's rank, and its part of the cores."""

import contextlib
import math
import os
import sys
from pathlib import Path

from .._order.shard import Part, Shard

# Past this, threads mostly wait for Python's lock.
_MOST_AUTO_THREADS = 32


def distributed_rank() -> tuple[int, int] | None:
    """The rank and world size of `torch.distributed`, if the program has started it."""
    distributed = sys.modules.get("torch.distributed")
    if distributed is None or not distributed.is_available() or not distributed.is_initialized():
        return None
    return distributed.get_rank(), distributed.get_world_size()


def part_of(shard: Shard | None, distributed: tuple[int, int] | None) -> Part:
    if shard is None:
        return Part()
    if shard.rank is None:
        rank, ranks = distributed or (int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1)))
        shard = Shard(rank, ranks, shard.remainder)
    assert shard.rank is not None and shard.world_size is not None
    return Part(shard.rank, shard.world_size, shard.remainder)


def auto_threads(workers: int) -> int:
    processes = workers * int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return max(1, min(_usable_cores() // processes, _MOST_AUTO_THREADS))


def _usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):  # no container, or one without a quota
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return cores
