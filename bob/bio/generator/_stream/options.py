"""The keyword options of a stream, checked once."""

import dataclasses
import numbers
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from .._base.checks import flag, one_of, optional_callable, optional_number, whole_number
from .._cache.options import Cache
from .._order.choice import order_for
from .._order.shard import Shard

DEFAULT_MEMORY = 1 << 30
_MOST_THREADS = _MOST_PROCESSES = 1024
_LEAST_MEMORY = 1 << 14


@dataclasses.dataclass(frozen=True)
class Options:
    """`BioGenerator`'s docstring explains each."""

    shuffle: Any = False
    seed: int = 0
    transform: Callable[[Any, np.random.Generator], Any] | None = None
    shape: Any = None
    frame_keys: bool = False
    shard: Shard | None = None
    threads: int | None = None
    memory: int = DEFAULT_MEMORY
    on_error: str = "raise"
    cache: Any = None
    processes: Any = None
    record_to_target: Callable[[Any], Any] | None = None

    def __post_init__(self) -> None:
        order_for(self.shuffle, one_record_per_file=False)
        one_of("on_error", self.on_error, ("raise", "skip"))
        optional_callable("transform", self.transform, "data, rng")
        optional_callable("record_to_target", self.record_to_target, "record")
        if not isinstance(self.shard, Shard | None):
            raise TypeError(f"shard={self.shard!r} is not valid. Use Shard(rank, world_size).")
        memory = int(self.memory) if isinstance(self.memory, float) and self.memory % 1 == 0 else self.memory
        checked = {
            "seed": whole_number("seed", self.seed, None),
            "frame_keys": flag("frame_keys", self.frame_keys),
            "threads": None if self.threads == "auto" else optional_number("threads", self.threads),
            "processes": _checked_processes(self.processes),
            "memory": whole_number("memory", memory, unit="bytes"),
            "cache": self.cache if isinstance(self.cache, Cache | None) else Cache(self.cache),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        if (self.threads or 0) > _MOST_THREADS:
            raise ValueError(f"threads={self.threads} is over the limit of {_MOST_THREADS}.")
        if self.memory < _LEAST_MEMORY:
            raise ValueError(
                f"memory={self.memory} is in bytes, so it leaves no room to shuffle. 1 GiB is memory=2**30, and the "
                f"least is {_LEAST_MEMORY:,}."
            )


def _checked_processes(processes: Any) -> int | str | None:
    if processes is None or (isinstance(processes, str) and processes == "auto"):
        return processes
    if isinstance(processes, bool) or not isinstance(processes, numbers.Integral) or int(processes) < 0:
        raise ValueError(f"processes={processes!r} is not valid. Use a whole number, 0 for none, or 'auto'.")
    if int(processes) > _MOST_PROCESSES:
        raise ValueError(f"processes={processes} is over the limit of {_MOST_PROCESSES}.")
    return int(processes)


OPTION_NAMES = [field.name for field in dataclasses.fields(Options)]


def refuse_assignment(owner: Any, name: str) -> None:
    """For the `__setattr__` of a class that has read `name` once. A subclass's constructor may give it its own use."""
    if name not in vars(owner) and sys._getframe(2).f_code.co_name != "__init__":  # noqa: SLF001
        kind = type(owner).__name__
        raise AttributeError(f"{name} is fixed when a {kind} is made. Make a new one: {kind}(..., {name}=...).")
