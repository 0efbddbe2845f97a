"""The memory that workers write into. A *block* has a row for each of some records, and is shaped as a batch."""

import collections
import dataclasses
import functools
from typing import Any

import numpy as np

from .._base.buffers import aligned
from .._base.nested import Array, channels_first, leaves, map_leaves
from .._base.spec import Spec

#: Where a block lies in its pool: an address for each array of the record.
BlockAddress = tuple[int, ...]


class Memory:
    """Bytes by their address. These are the process's own, which serves threads. `SharedMemory` serves processes."""

    def __init__(self) -> None:
        self._parts: list[Array] = []

    def allocate(self, length: int) -> int:
        self._parts.append(aligned(length))
        return len(self._parts) - 1

    def bytes_at(self, address: int, length: int) -> Array:
        return self._parts[address]

    def prepare(self, row: Array) -> None:
        """A large row is about to be written."""


class BlockPool:
    """Hands out parts of `memory`. A part is used again only once no array or tensor refers to it."""

    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self._free: dict[int, collections.deque[int]] = collections.defaultdict(collections.deque)

    def take(self, length: int) -> tuple[int, Array]:
        """The address, and the bytes. The part that came back last is taken first, because its pages are warm."""
        free = self._free[length]
        address = free.pop() if free else self.memory.allocate(length)
        return address, np.asarray(_Lease(self, address, self.memory.bytes_at(address, length)))

    def note_delivered(self, block: BlockAddress) -> None:
        """The consumer is about to get this block."""

    def give_back(self, address: int, length: int) -> None:
        self._free[length].append(address)

    def close(self) -> None:
        """The batches that the user still holds stay valid, and keep no other memory alive."""
        self.memory = Memory()
        self._free.clear()


class _Lease:
    """The base of every array in one part. When the last of them has gone, the part goes back."""

    def __init__(self, pool: BlockPool, address: int, content: Array) -> None:
        self._pool, self._address, self._content = pool, address, content
        self.__array_interface__ = content.__array_interface__

    def __del__(self) -> None:
        self._pool.give_back(self._address, len(self._content))


@dataclasses.dataclass(frozen=True)
class BlockLayout:
    """Each array of the record gets memory of its own, so that a small one that is kept does not keep the others."""

    specs: Any
    rows: int

    @classmethod
    def of(cls, specs: Any, rows: int) -> "BlockLayout | None":
        return cls(specs, rows) if has_rows(specs) else None

    def take(self, pool: BlockPool) -> tuple[BlockAddress, Any]:
        """A new block: its address, and its arrays."""
        addresses, parts = zip(*map(pool.take, self._lengths), strict=True)
        return addresses, self._arrays(parts)

    def arrays_at(self, address: BlockAddress, memory: Memory) -> Any:
        return self._arrays(list(map(memory.bytes_at, address, self._lengths)))

    @functools.cached_property
    def _lengths(self) -> list[int]:
        return [max(1, self.rows * spec.num_bytes) for spec in leaves(self.specs)]

    def _arrays(self, parts: Any) -> Any:
        if type(self.specs) is Spec:
            return self._array(self.specs, parts[0])
        remaining = iter(parts)
        return map_leaves(lambda spec: self._array(spec, next(remaining)), self.specs)

    def _array(self, spec: Spec, part: Array) -> Array:
        shape: Any = (self.rows, *spec.shape)
        if not spec.interleaved:
            return np.ndarray(shape, spec.dtype, part)
        return channels_first(np.ndarray((*shape[:-3], *shape[-2:], shape[-3]), spec.dtype, part))


def has_rows(specs: Any) -> bool:
    """Only numbers of a fixed shape can be given a row in advance. Other records travel as objects, and are *loose*."""
    return specs is not None and all(spec.dtype.kind in "biuf" and None not in spec.shape for spec in leaves(specs))
