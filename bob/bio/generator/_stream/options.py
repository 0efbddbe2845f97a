"""The keyword options of a stream, checked once."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from .._base.checks import one_of, optional_callable, optional_number, whole_number
from .._cache.reader import Cache
from .._order.balanced import Balanced
from .._order.order import MODES, Mode
from .._order.shard import Shard

DEFAULT_MEMORY = 1 << 30
_MOST_THREADS = 1024


@dataclasses.dataclass(frozen=True)
class Options:
    shuffle: Mode
    seed: int
    transform: Callable[[Any, np.random.Generator], Any] | None
    shape: Any
    frame_keys: bool
    shard: Shard | None
    threads: int | None
    memory: int
    on_error: str
    cache: Any

    def __post_init__(self) -> None:
        if not isinstance(self.shuffle, Balanced):
            one_of("shuffle", self.shuffle, (*MODES, Balanced()))
        one_of("frame_keys", self.frame_keys, (False, True))
        one_of("on_error", self.on_error, ("raise", "skip"))
        optional_callable("transform", self.transform, "data, rng")
        if not isinstance(self.shard, Shard | None):
            raise TypeError(f"shard={self.shard!r} is not valid. Use Shard(rank, world_size).")
        memory = int(self.memory) if isinstance(self.memory, float) and self.memory % 1 == 0 else self.memory
        settled = {
            "seed": whole_number("seed", self.seed, None),
            "threads": None if self.threads == "auto" else optional_number("threads", self.threads),
            "memory": whole_number("memory", memory, unit="bytes"),
            "cache": self.cache if isinstance(self.cache, Cache | None) else Cache(self.cache),
        }
        for name, value in settled.items():
            object.__setattr__(self, name, value)
        if (self.threads or 0) > _MOST_THREADS:
            raise ValueError(f"threads={self.threads} is over the limit of {_MOST_THREADS}.")


OPTION_NAMES = [field.name for field in dataclasses.fields(Options)]
