"""The memory that the workers write batches into."""

import collections
import contextlib
import dataclasses
import functools
import mmap
import os
import sys
import tempfile
from typing import Any

import numpy as np

from ..._base.nested import Array, channels_first, leaves, map_leaves
from ..._base.spec import Spec

# TensorFlow takes an array without a copy only at this alignment.
_ALIGNMENT = 64
_FIRST_BYTES = 64 << 20
_MADV_POPULATE_READ = 22  # Python's mmap does not name it.


def _rounded_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit


@dataclasses.dataclass(frozen=True)
class BlockLayout:
    """How a *block* of `rows` records lies in memory: as one array for each part of the record, like a batch."""

    specs: Any
    rows: int
    #: Set for records of varying shape. A row is then only so many bytes, and `packing.py` fills them.
    is_packed: bool = False

    @staticmethod
    def can_hold(specs: Any) -> bool:
        """Only numbers of a fixed shape can be given their place in advance. Other records have no rows."""
        return specs is not None and all(spec.dtype.kind in "biuf" and None not in spec.shape for spec in leaves(specs))

    @functools.cached_property
    def num_bytes(self) -> int:
        return sum(self._part_bytes(spec) for spec in leaves(self.specs))

    def arrays(self, memory: Array) -> Any:
        start = 0

        def next_array(spec: Spec) -> Array:
            nonlocal start
            shape: Any = (self.rows, *spec.shape)
            if spec.interleaved:
                shape = (*shape[:-3], *shape[-2:], shape[-3])
            array: Array = np.ndarray(shape, spec.dtype, memory, start)
            start += self._part_bytes(spec)
            return channels_first(array) if spec.interleaved else array

        return map_leaves(next_array, self.specs)

    def _part_bytes(self, spec: Any) -> int:
        return _rounded_up(self.rows * spec.num_bytes, _ALIGNMENT)


class SharedFile:
    """A file in memory, mapped as far as it is needed."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.map: mmap.mmap | None = None
        self._bytes: Array = np.zeros(0, np.uint8)
        self._prepared: set[int] = set()

    def bytes_at(self, start: int, length: int) -> Array:
        if start + length > len(self._bytes):
            # Arrays that point into the old map keep it alive. The file doubles, so there are few maps.
            self.map = mmap.mmap(self.descriptor, 0)
            self._bytes = np.frombuffer(self.map, np.uint8)
        return self._bytes[start : start + length]

    def prepare(self, part: Array) -> None:
        """Map all pages of a contiguous part at once, before it is first filled. A fault for each page costs more."""
        address = part.ctypes.data
        start = address - self._bytes.ctypes.data
        # A part of an older map is left alone.
        if sys.platform == "linux" and address not in self._prepared and 0 <= start < len(self._bytes):
            self._prepared.add(address)
            assert self.map is not None
            with contextlib.suppress(OSError):  # Linux has this since version 5.14.
                self.map.madvise(_MADV_POPULATE_READ, start - start % mmap.PAGESIZE, part.nbytes)


class Arena:
    """Hands out slots of a shared file. A slot is used again only once no array or tensor refers to it.

    The file has no name. So it does not count against the size of /dev/shm, and it vanishes with the last process that
    has it, however that ends.
    """

    def __init__(self) -> None:
        if hasattr(os, "memfd_create"):
            descriptor = os.memfd_create("bob.bio.generator")
        else:
            with tempfile.TemporaryFile() as file:
                descriptor = os.dup(file.fileno())
        self.file = SharedFile(descriptor)
        self._used = self._size = 0
        self._free: dict[int, collections.deque[int]] = collections.defaultdict(collections.deque)
        self._is_closed = False
        self._pid = os.getpid()

    def take(self, length: int) -> tuple[int, Array]:
        """Where a slot starts, and its bytes."""
        length = _rounded_up(max(1, length), mmap.PAGESIZE)
        free = self._free[length]
        start = free.pop() if free else self._grow(length)
        return start, np.asarray(_Lease(self, self.file.bytes_at(start, length), start))

    def give_back(self, start: int, length: int) -> None:
        if self._is_closed:
            self._release(start, length)
        else:
            self._free[length].append(start)

    def release_free_slots(self) -> None:
        """Return their memory to the system. They can still be taken again."""
        for length, starts in list(self._free.items()):
            for start in list(starts):
                self._release(start, length)

    def close(self) -> None:
        """The slots that the user still holds stay valid."""
        self._is_closed = True
        self.release_free_slots()
        os.close(self.file.descriptor)

    def _grow(self, length: int) -> int:
        start, self._used = self._used, self._used + length
        if self._used > self._size:
            # The file takes no memory until it is written to.
            self._size = max(_FIRST_BYTES, 2 * self._used)
            os.ftruncate(self.file.descriptor, self._size)
        return start

    def _release(self, start: int, length: int) -> None:
        # A forked child that drops its copy of a batch must not empty the parent's.
        if self.file.map is not None and hasattr(mmap, "MADV_REMOVE") and self._pid == os.getpid():
            with contextlib.suppress(OSError):
                self.file.map.madvise(mmap.MADV_REMOVE, start, length)


class _Lease:
    """The base of every array in a slot. When the last of them has gone, the slot goes back."""

    def __init__(self, arena: Arena, memory: Array, start: int) -> None:
        self._arena, self._memory, self._start = arena, memory, start
        self.__array_interface__ = memory.__array_interface__

    def __del__(self) -> None:
        self._arena.give_back(self._start, len(self._memory))
