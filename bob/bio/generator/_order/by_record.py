"""Orders that can compute which record stands at any place."""

from collections.abc import Callable, Iterator

import numpy as np

from .._base.nested import Array, Ints
from .base import EpochInputs, Order
from .stretches import Concatenation
from .window import Position, Window, window_records

#: Takes places, and gives the file, the record's number in it, and its draw, for each.
Locator = Callable[[Ints], tuple[Ints, Ints, Ints]]

# Files of one record are read in the window's order and never held, so their windows need not fit in memory.
_SEQUENTIAL_WINDOW_RECORDS = 4096


class RecordOrder(Order):
    """An order of single records, whatever files they are in. A subclass overrides `permutation`.

    One whose epochs repeat some records and leave out others overrides `locator` instead.
    """

    def permutation(self, inputs: EpochInputs, total: int) -> Array:
        """Each number from 0 to `total - 1` once: the record at each place. Records are numbered file after file."""
        raise NotImplementedError(f"{type(self).__name__} must override permutation(self, inputs, total).")

    def locator(self, inputs: EpochInputs) -> Locator:
        # Where each file is one record, a record's number is its file's. That spares 24 bytes for each of millions.
        listed = None if inputs.one_record_per_file else Concatenation(np.arange(inputs.num_files), inputs.counts())
        total = inputs.num_files if listed is None else listed.total
        permutation = np.asarray(self.permutation(inputs, total))
        if not _is_permutation(permutation, total):
            raise ValueError(
                f"{type(self).__name__}.permutation must return each number from 0 to {total - 1} once, in one "
                f"flat array. It returned {permutation!r}, of shape {permutation.shape}."
            )

        def locate(places: Ints) -> tuple[Ints, Ints, Ints]:
            draws, places = np.divmod(places, total)
            records = permutation[places].astype(np.int64)
            files, numbers = (records, np.zeros_like(records)) if listed is None else listed.locate(records)
            return files, numbers, draws

        return locate

    def windows(self, inputs: EpochInputs, span: range, skip: int) -> Iterator[Window]:
        if "locator" not in inputs.memo:
            inputs.memo["locator"] = self.locator(inputs)
        step = _SEQUENTIAL_WINDOW_RECORDS
        if not inputs.one_record_per_file:
            largest_record = int(inputs.sizes(np.arange(inputs.num_files)).record_bytes.max())
            step = window_records(inputs.memory, largest_record)
        for begin in range(span.start + skip, span.stop, step):
            files, numbers, draws = inputs.memo["locator"](np.arange(begin, min(begin + step, span.stop)))
            start = Position(0, begin - span.start)
            yield Window(files, numbers, draws, sequential=inputs.one_record_per_file, start=start)


class ListedRecords(RecordOrder):
    """`shuffle=False`, where each file is one record."""

    name = False

    def permutation(self, inputs: EpochInputs, total: int) -> Array:
        return as_listed(total)


def as_listed(total: int) -> Array:
    """The numbers below `total`, in the smallest type that holds them, because there may be many millions."""
    return np.arange(total, dtype=np.min_scalar_type(total))


def _is_permutation(numbers: Array, total: int) -> bool:
    if numbers.shape != (total,) or not total:
        return numbers.shape == (total,)
    if numbers.dtype.kind not in "iu" or numbers.min() < 0 or numbers.max() >= total:
        return False
    is_there = np.zeros(total, bool)
    is_there[numbers] = True
    return bool(is_there.all())
