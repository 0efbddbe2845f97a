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
        """For each place, the record that stands there. Records are numbered file after file, as those are listed."""
        return np.arange(total, dtype=np.min_scalar_type(total))

    def locator(self, inputs: EpochInputs) -> Locator:
        listed = Concatenation(np.arange(inputs.num_files), inputs.counts())
        permutation = np.asarray(self.permutation(inputs, listed.total))

        def locate(places: Ints) -> tuple[Ints, Ints, Ints]:
            draws, places = np.divmod(places, listed.total)
            files, numbers = listed.locate(permutation[places].astype(np.int64))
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
