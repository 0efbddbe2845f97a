"""A user's `load_data` as a reader."""

import contextlib
import itertools
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from .._base.errors import Unreadable
from .._base.nested import copy_arrays, num_bytes
from .._base.spec import Size
from .._base.supervision import stop_if_cancelled
from .._catalog.containers import Listed, frame_name, samples_in
from .._catalog.inputs import Inputs, annotations_input, attributes_input, file_inputs
from .._catalog.origin import Item
from .._media.arrays import ArrayFile
from .._order.estimates import planned_decoder_bytes
from .protocol import Cursor, Epoch, OneRecord, Reader, Record, RecordTime, Traits, UserCall, running_call

#: Gives the context in which the user's code runs.
_Calling = Callable[[], contextlib.AbstractContextManager[None]]


class ListedCursor(Cursor):
    """Samples in a sequence, which is in memory or in `file`."""

    borrows_buffer = True

    def __init__(self, samples: Listed, file: ArrayFile | None = None) -> None:
        self._samples, self._file = samples, file
        self.count = len(samples.rows)
        self._record_bytes = num_bytes(samples.data[samples.rows[0]]) if self.count else 0
        self.open_bytes = self._record_bytes * (self.count if file is None else 1)

    def read(self, records: Sequence[int]) -> Iterator[Record]:
        data, rows, frames = self._samples
        return ((frames[record], data[rows[record]]) for record in records)

    def size(self) -> Size:
        return Size(len(self._samples.rows), self._record_bytes, self.open_bytes)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()


class _IteratorCursor(Cursor):
    """Samples from an iterator. It goes forward by passing over records, and back by loading the file again."""

    borrows_buffer = True

    def __init__(self, samples: Iterator[Record], again: Callable[[], Iterator[Record]], calling: _Calling) -> None:
        self._samples: Iterator[Record] | None = samples
        self._again, self._calling = again, calling
        self._next = 0
        self._largest = 0

    def read(self, records: Sequence[int]) -> Iterator[Record]:
        for wanted in records:
            if self._samples is None or wanted < self._next:
                self._samples, self._next = self._again(), 0
            record = None
            while self._next <= wanted:
                if (record := self._advance()) is None:
                    return
            assert record is not None
            yield record

    def _advance(self) -> Record | None:
        stop_if_cancelled()
        # An iterator that has raised an error would look finished, so it is put back only after a success.
        samples, self._samples = self._samples, None
        assert samples is not None
        with self._calling():
            record = next(samples, None)
        self._samples = samples
        if record is None:
            self.count = self._next
        else:
            self._next += 1
            self._largest = max(self._largest, num_bytes(record[1]))
        return record

    def size(self) -> Size:
        if self.count is None:
            for _ in self.read(self.all_records(self._next)):
                pass
        return Size(self.count or 0, self._largest, planned_decoder_bytes(self._largest))

    def close(self) -> None:
        self._samples = None


class _LoadedWhole(OneRecord):
    """All that `load_data` returned, as one record. Bob's video containers tell which frames they hold."""

    def times(self, records: Sequence[int]) -> list[RecordTime] | None:
        indices = getattr(self._data, "indices", None)
        if indices is None or callable(indices) or not hasattr(self._data, "__array__"):
            return None
        return [RecordTime(np.array([frame_name(index) for index in indices])) for _ in records]


class CallableReader(Reader):
    """Calls `load_data(database, biofile)`, and makes records of what that returns."""

    def __init__(self, load: Callable[[Any, Any], Any], one_record_per_file: bool) -> None:
        self._load = load
        self.traits = Traits(one_record_per_file, counts_cheaply=False, thread_safe=False)
        self._probed = False
        # What the probe took from an iterator, in case `load` returns that same iterator again.
        self._taken: tuple[Callable[[], Any], Any] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_taken": None}

    def open(self, item: Item, epoch: Epoch) -> Cursor:
        data = self._call(item, epoch)
        if self.traits.one_record_per_file:
            return _LoadedWhole(data, borrows_buffer=True)
        samples = samples_in(self._restored(data) if isinstance(data, Iterator) else data)
        if isinstance(samples, Listed):
            return ListedCursor(samples)
        return _IteratorCursor(samples, lambda: self._again(item, epoch), lambda: self._calling(item, epoch))

    def recipe(self) -> Any:
        return None

    def inputs(self, item: Item) -> Inputs:
        return Inputs(
            (file_inputs(item).parts, attributes_input(item), annotations_input(item)), is_decoded_by_us=False
        )

    @contextlib.contextmanager
    def _calling(self, item: Item, epoch: Epoch) -> Iterator[None]:
        call = UserCall(epoch, item.draw)
        token = running_call.set(call)
        try:
            yield
        finally:
            running_call.reset(token)
            if call.drew_at_random:
                self.traits = self.traits._replace(draws_at_random=True)

    def _call(self, item: Item, epoch: Epoch) -> Any:
        with self._calling(item, epoch):
            data = self._load(item.database, item.biofile)
        if data is None:
            raise Unreadable("its data is None", "Make load_data return the data.")
        return data

    def _again(self, item: Item, epoch: Epoch) -> Iterator[Record]:
        samples = samples_in(self._call(item, epoch))
        return ListedCursor(samples).read(range(len(samples.rows))) if isinstance(samples, Listed) else samples

    def _restored(self, iterator: Iterator[Any]) -> Iterator[Any]:
        """Give back the sample that the probe took, if `load_data` has returned that very iterator again."""
        taken = self._taken
        if taken is not None and taken[0]() is iterator:
            self._taken = None
            return itertools.chain([taken[1]], iterator)
        if self._probed:
            return iterator
        for first in iterator:
            self._probed = True
            try:
                # The reference is weak, because a generator that is never used again may hold a file open.
                self._taken = weakref.ref(iterator), copy_arrays(first)
            except TypeError:
                self._taken = (lambda: iterator), copy_arrays(first)
            return itertools.chain([first], iterator)
        return iterator
