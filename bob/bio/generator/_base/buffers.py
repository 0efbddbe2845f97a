"""Memory for batches and frames."""

import collections
import math
import weakref
from typing import Any

import numpy as np

from .nested import Array, channels_first

# TensorFlow takes a buffer without a copy only at this alignment.
_ALIGNMENT = 64
# The allocator keeps smaller blocks by itself.
_LEAST_RECYCLED_BYTES = 1 << 18
_Blocks = collections.deque[tuple[Array, int]]  # each with its address


class Recycler:
    """Hands out memory again once no array or tensor refers to it. Fresh pages cost more than filling them does."""

    def __init__(self, most_free_blocks: int | None = None) -> None:
        self._size, self._most_free_blocks = 0, most_free_blocks
        self._free: _Blocks = collections.deque()

    def take(self, size: int) -> Array:
        if size < _LEAST_RECYCLED_BYTES:
            return aligned(size)
        free = self._free
        if size != self._size:  # one size at a time, so it never holds more than was once in use
            self._size, free = size, collections.deque(maxlen=self._most_free_blocks)
            self._free = free
        try:
            block = free.pop()
        except IndexError:
            block = None
        if block is None or len(block[0]) != size:
            block = (memory := aligned(size)), memory.ctypes.data
        return np.asarray(_Lease(block, free))


class _Lease:
    """The base of every view of a block."""

    def __init__(self, block: tuple[Array, int], free: _Blocks) -> None:
        self._block, self._free = block, weakref.ref(free)  # a batch that is kept must not keep the others
        memory, address = block
        self.__array_interface__ = {"version": 3, "shape": memory.shape, "typestr": "|u1", "data": (address, False)}

    def __del__(self) -> None:
        if (free := self._free()) is not None:
            free.append(self._block)


def aligned(size: int) -> Array:
    raw = np.empty(size + _ALIGNMENT, np.uint8)
    return raw[-raw.ctypes.data % _ALIGNMENT :][:size]


def empty(
    shape: tuple[int, ...], dtype: np.dtype[Any], interleaved: bool = False, recycler: Recycler | None = None
) -> Array:
    """An aligned array. Keeping a decoder's memory order makes each copy into it one `memcpy`."""
    if interleaved:
        return channels_first(empty((*shape[:-3], *shape[-2:], shape[-3]), dtype, recycler=recycler))
    if dtype.hasobject:
        return np.empty(shape, dtype)
    size = math.prod(shape) * dtype.itemsize
    return np.ndarray(shape, dtype, recycler.take(size) if recycler else aligned(size))
