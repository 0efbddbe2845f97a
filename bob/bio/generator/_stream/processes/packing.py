"""Records of varying shape have no rows. Their arrays lie end to end in a block, and only the rest is pickled."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._base.nested import Array, channels_first, channels_last, is_interleaved
from ..._base.rows import Rows

_ALIGNMENT = 64


class _InBlock(NamedTuple):
    """Stands in a record for an array that lies in its block."""

    offset: int
    #: As it lies in memory.
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    interleaved: bool

    def view(self, block: Array) -> Array:
        array: Array = np.ndarray(self.shape, self.dtype, block, self.offset)
        return channels_first(array) if self.interleaved else array


def _replaced(data: Any, kind: type, replace: Callable[[Any], Any]) -> Any:
    """Only plain dicts and tuples are looked into, because any other container must arrive as it is."""
    if type(data) is kind:
        return replace(data)
    if type(data) is dict:
        return {name: _replaced(part, kind, replace) for name, part in data.items()}
    if type(data) is tuple:
        return tuple(_replaced(part, kind, replace) for part in data)
    return data


class Packer:
    """In a worker, fills a block's bytes from `start` to `stop`. An array that no longer fits stays in its record."""

    def __init__(self, block: Array, start: int, stop: int) -> None:
        self._block, self._used, self._stop = block, start, stop

    def packed(self, data: Any) -> Any:
        return _replaced(data, np.ndarray, self._pack)

    def _pack(self, array: Array) -> Array | _InBlock:
        offset = self._used + -self._used % _ALIGNMENT
        if array.dtype.kind not in "biuf" or offset + array.nbytes > self._stop:
            return array
        interleaved = is_interleaved(array)
        packed = _InBlock(offset, channels_last(array).shape if interleaved else array.shape, array.dtype, interleaved)
        packed.view(self._block)[...] = array
        self._used = offset + array.nbytes
        return packed


class PackedRows(Rows):
    """In the trainer's process, gives the records of `rows` with the arrays that lie in `block`."""

    def __init__(self, rows: Rows, block: Array) -> None:
        self._rows, self._block = rows, block

    def __getitem__(self, row: int) -> Any:
        # A copy, because one record that is kept must not keep its whole block.
        return _replaced(self._rows[row], _InBlock, lambda packed: np.array(packed.view(self._block), order="K"))
