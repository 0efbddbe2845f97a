"""Records, stacked."""

import contextlib
import dataclasses
import functools
import numbers
from collections.abc import Generator
from typing import Any

import numpy as np

from .._base.buffers import Recycler, empty
from .._base.checks import whole_number
from .._base.errors import ShapeError
from .._base.nested import Array, is_interleaved, leaves, map_leaves, num_bytes, to_arrays
from .._base.spec import Spec, describe, fits
from .._cache.gather import Mapped
from .blocks import Block, Placed
from .files import Files

# A batch_size may mean "everything". Past this, a batch grows as its records arrive.
_FIRST_BYTES = 1 << 30


@dataclasses.dataclass(frozen=True)
class Batching:
    size: int
    drop_last: bool = False
    pad: Any = None
    specs: Any = None  # what each record must fit, where a framework was promised it

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", whole_number("batch_size", self.size))
        if self.pad is not None and (isinstance(self.pad, bool) or not isinstance(self.pad, numbers.Real)):
            raise ValueError(f"pad={self.pad!r} is not valid. Give the number to pad with, such as 0.")

    def count(self, records: int) -> int:
        return records // self.size if self.drop_last else -(-records // self.size)


def batches(blocks: Generator[Block, None, None], files: Files, how: Batching) -> Generator[Placed, None, None]:
    new_batch = functools.partial(_Stack if how.pad is None else _Padded, files, how, Recycler())
    batch = new_batch()
    position = 0, 0
    with contextlib.closing(blocks):
        for block in blocks:
            begin = 0
            while begin < len(block.keys):
                end = min(len(block.keys), begin + how.size - len(batch.keys))
                batch.add(block, begin, end)
                begin, position = end, (block.start.section, block.start.offset + end)
                if len(batch.keys) == how.size:
                    yield batch.finish(), position
                    batch = new_batch()
    if batch.keys and not how.drop_last:
        yield batch.finish(), position


def as_arrays(data: Any, name: Any) -> Any:
    try:
        return to_arrays(data)
    except (TypeError, ValueError) as error:
        raise ShapeError(
            f"A record of {name} is no array ({error}). Return an array, or a dict or tuple of arrays."
        ) from error


class _Batch:
    def __init__(self, files: Files, how: Batching, recycler: Recycler) -> None:
        self._files, self._how, self._recycler = files, how, recycler
        self._labels: list[int] = []
        self.keys: list[bytes] = []
        self._specs: Any = None  # of the first record
        self._first_file = 0

    def add(self, block: Block, begin: int, end: int) -> None:
        self._add_data(block, begin, end)
        self._labels += block.labels[begin:end]
        self.keys += block.keys[begin:end]

    def finish(self) -> tuple[Any, Array, Array]:
        keys = np.empty(len(self.keys), object)
        keys[:] = self.keys
        return self._data(), np.array(self._labels, np.int64), keys

    def _add_data(self, block: Block, begin: int, end: int) -> None:
        raise NotImplementedError

    def _data(self) -> Any:
        raise NotImplementedError

    def _admit(self, data: Any, file: int) -> Any:
        """`data` as arrays, if it belongs in this batch."""
        data = as_arrays(data, self._files.item(file))
        declared = self._how.specs
        if declared is not None and not fits(declared, data):
            raise ShapeError(
                f"A record of {self._files.item(file)} is {describe(map_leaves(Spec.of, data))}, but the data set "
                f"is declared as {describe(declared)}. Give the loader a size and a color, or declare the axes that "
                "vary with shape=."
            )
        if self._specs is None:
            self._specs, self._first_file = map_leaves(Spec.of, data), file
            if self._how.pad is not None:
                self._specs = map_leaves(Spec.with_any_length, self._specs)
        elif not fits(self._specs, data):
            raise ShapeError(
                f"A record of {self._files.item(file)} is {describe(map_leaves(Spec.of, data))}, but its batch began "
                f"with {self._files.item(self._first_file)}, which is {describe(self._specs)}. Give the loader a size "
                "and a color. If only the first axis differs, pass pad=0, or multiple_samples=True for single frames."
            )
        return data


class _Stack(_Batch):
    """Each record is copied in as it arrives, in the memory order of the first."""

    _arrays: Any = None

    def _add_data(self, block: Block, begin: int, end: int) -> None:
        at = len(self.keys)
        if type(block.data) is np.ndarray and end - begin == len(block.data) == self._how.size:
            self._admit(block.data[0, ...], block.files[0])
            self._arrays = block.data  # a thread has stacked it
            return
        if isinstance(block.data, Mapped):
            self._make_room(self._admit(block.data.first, block.files[begin]), at + end - begin)
            if not at or map_leaves(Spec.of, block.data.first) == self._specs:
                block.data.copy_into([array[at:] for array in leaves(self._arrays)], begin, end)
                return
        for row, place in enumerate(range(begin, end), at):
            data, arrays = block.data[place], self._arrays
            is_plain = type(data) is type(arrays) is np.ndarray and row < len(arrays)
            if is_plain and data.shape == arrays.shape[1:] and data.dtype == arrays.dtype:
                arrays[row, ...] = data
                continue
            data = self._admit(data, block.files[place])
            self._make_room(data, row + 1)
            for array, leaf in zip(leaves(self._arrays), leaves(map_leaves(_second, self._arrays, data)), strict=True):
                array[row, ...] = leaf

    def _make_room(self, data: Any, rows: int) -> None:
        if self._arrays is None:
            rows = min(self._how.size, max(rows, _FIRST_BYTES // (num_bytes(data) + 8)))
            self._arrays = map_leaves(
                lambda spec: empty((rows, *spec.shape), spec.dtype, spec.interleaved, self._recycler), self._specs
            )
        elif len(leaves(self._arrays)[0]) < rows:
            self._arrays = map_leaves(lambda array: _grown(array, min(self._how.size, 2 * rows)), self._arrays)

    def _data(self) -> Any:
        return map_leaves(lambda array: array[: len(self.keys)], self._arrays)


def _second(_: Any, leaf: Any) -> Any:
    """With `map_leaves`, puts a dict's entries in another's order."""
    return leaf


def _grown(array: Array, rows: int) -> Array:
    grown = empty((rows, *array.shape[1:]), array.dtype, is_interleaved(array[0, ...]))
    grown[: len(array)] = array
    return grown


class _Padded(_Batch):
    def __init__(self, files: Files, how: Batching, recycler: Recycler) -> None:
        super().__init__(files, how, recycler)
        self._records: list[Any] = []

    def _add_data(self, block: Block, begin: int, end: int) -> None:
        self._records += (self._admit(block.data[place], block.files[place]) for place in range(begin, end))

    def _data(self) -> Any:
        return {"data": map_leaves(self._pad, *self._records), "length": map_leaves(_lengths, *self._records)}

    def _pad(self, *arrays: Array) -> Array:
        first, pad = arrays[0], self._how.pad
        if not first.ndim:
            return np.stack(arrays)
        if first.dtype.kind in "iu" and not (
            pad % 1 == 0 and np.iinfo(first.dtype).min <= pad <= np.iinfo(first.dtype).max
        ):
            raise ValueError(f"pad={pad!r} is not a value of {first.dtype}, the type of the data.")
        padded = empty((len(arrays), max(map(len, arrays)), *first.shape[1:]), first.dtype, is_interleaved(first))
        for row, array in zip(padded, arrays, strict=True):
            row[: len(array)], row[len(array) :] = array, b"" if first.dtype.hasobject else pad
        return padded


def _lengths(*arrays: Array) -> Array:
    return np.array([len(array) if array.ndim else 1 for array in arrays], np.int64)
