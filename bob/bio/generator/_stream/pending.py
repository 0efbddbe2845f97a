"""Some consecutive records of a pass, from when their blocks are taken until the consumer has them."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from .._base.nested import Ints, leaves, leaves_like, map_leaves
from .._base.rows import Rows
from .._order.window import Window
from .blocks import BlockAddress, BlockLayout, BlockPool
from .records import Records
from .writing import Destination, TaskResult


def cut_points(length: int, before: int, step: int) -> list[int]:
    """Cuts `length` records wherever the pass, which had `before` records until then, reaches a multiple of `step`."""
    return [0, *range(-before % step or step, length, step), length]


class PendingWindow:
    """The records of `window`, which has `before` records before it in its pass.

    They are cut into blocks where batches end, so that a batch is a part of one block and leaves without a copy.
    """

    def __init__(self, window: Window, before: int, block_rows: int, layout: BlockLayout | None, pool: BlockPool):
        self.window, self.before, self._pool = window, before, pool
        self.bounds = cut_points(len(window), before, block_rows)
        self._has_rows, self._first_row = layout is not None, before % block_rows
        taken = [((), None) if layout is None else layout.take(pool) for _ in self.bounds[1:]]
        self.addresses: list[BlockAddress] = [address for address, _ in taken]
        self._arrays: list[Any] = [arrays for _, arrays in taken]
        #: What the tasks have given, by a record's index in the window.
        self.result = TaskResult([None] * len(window), [b""] * len(window))
        self._tasks: list[tuple[Callable[[], TaskResult], range | list[int]]] = []

    def destination(self, indices: range | Ints, is_untransformed: bool = False) -> Destination | None:
        if not self._has_rows:
            return None
        first = self._first_row
        rows = range(indices.start + first, indices.stop + first) if isinstance(indices, range) else indices + first
        return Destination(self.addresses, rows if isinstance(rows, range) else rows.tolist(), is_untransformed)

    def expect(self, wait: Callable[[], TaskResult], indices: range | list[int]) -> None:
        """`wait` gives the result of the task that has the records at `indices`."""
        self._tasks.append((wait, indices))

    def wait(self) -> TaskResult:
        """A window that ends early has only one task. Its result is then shorter than the window."""
        whole = self.result
        for wait, indices in self._tasks:
            part = wait()
            if isinstance(indices, range):
                whole.frames[indices.start : indices.stop] = part.frames
                whole.keys[indices.start : indices.stop] = part.keys
            else:
                for index, frame, key in zip(indices, part.frames, part.keys, strict=True):
                    whole.frames[index], whole.keys[index] = frame, key
            for name in ("times", "loose", "load_errors", "transform_errors"):
                for at, value in getattr(part, name).items():
                    getattr(whole, name)[indices[at]] = value
            for at in part.load_errors:
                whole.loose[indices[at]] = None
            whole.loose_bytes += part.loose_bytes
            whole.miscounted |= part.miscounted
            whole.is_cut_short, whole.has_file_ended = part.is_cut_short, part.has_file_ended
        self._tasks.clear()
        return whole

    def indices_of(self, block: int) -> range:
        return range(self.bounds[block], min(self.bounds[block + 1], len(self.result.frames)))

    def first_row_of(self, block: int) -> int:
        return 0 if block else self._first_row

    def release(self, block: int) -> Any:
        """Let go of a block's arrays."""
        arrays, self._arrays[block] = self._arrays[block], None
        return arrays

    def records_of_block(self, block: int, batch_rows: int, is_transformed: bool) -> Iterator[Records]:
        """One `Records` for each batch, or part of a batch."""
        whole, arrays, in_block = self.result, self.release(block), self.indices_of(block)
        if not in_block:
            return
        self._pool.note_delivered(self.addresses[block])
        for begin, end in itertools.pairwise(cut_points(len(in_block), self.before + in_block.start, batch_rows)):
            indices = in_block[begin:end]
            rows = slice(self.first_row_of(block) + begin, self.first_row_of(block) + end)
            part = None if arrays is None else map_leaves(lambda array: array[rows], arrays)  # noqa: B023
            data = BlockRows(part, within(whole.loose, indices), within(whole.transform_errors, indices))
            records = Records(whole.frames[indices.start : indices.stop], data, within(whole.load_errors, indices))
            if whole.times:
                records.times = [whole.times.get(index) for index in indices]  # type: ignore[misc]
            records.keys, records.is_transformed = whole.keys[indices.start : indices.stop], is_transformed
            yield records.of_window(self.window, indices.start)


def within(by_index: dict[int, Any], indices: Sequence[int]) -> dict[int, Any]:
    """Take the entries at `indices` out of `by_index`, numbered from their start."""
    if not by_index:
        return {}
    return {at: by_index.pop(index) for at, index in enumerate(indices) if index in by_index}


class BlockRows(Rows):
    """`arrays` has a row for each record, except those in `loose` and those whose transform raised `errors`."""

    def __init__(self, arrays: Any, loose: dict[int, Any], errors: dict[int, Exception]) -> None:
        self._arrays, self._loose, self._errors = arrays, loose, errors

    def __getitem__(self, row: int) -> Any:
        if row in self._errors:
            raise self._errors[row]
        if row in self._loose:
            return self._loose[row]
        # A copy, because one record that is kept must not keep its whole block.
        return map_leaves(lambda array: np.array(array[row], order="K"), self._arrays)

    def as_batch(self) -> Any:
        return None if self._loose or self._errors else self._arrays

    def example(self) -> Any:
        return None if self._loose or self._errors else map_leaves(lambda array: array[0, ...], self._arrays)

    def copy_into(self, batch: Any, at: int, rows: range) -> None:
        for source, target in zip(leaves(self._arrays), leaves_like(self._arrays, batch), strict=True):
            target[at : at + len(rows)] = source[rows.start : rows.stop]
