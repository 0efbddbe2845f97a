"""A user's `load_data` as a reader."""

import contextlib
import itertools
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .._base.errors import Unreadable
from .._base.nested import copy_arrays, num_bytes
from .._base.spec import Size
from .._base.supervision import stop_if_cancelled
from .._catalog.containers import Listed, samples_in
from .._catalog.fingerprint import annotations_stamp, item_stamp, own_stamp
from .._catalog.origin import Item
from .._media.arrays import Stored
from .protocol import Cursor, Epoch, OneRecord, Reader, Record, running_epoch

# A guess at what a suspended iterator holds: about as much as a decoder.
_ITERATOR_RECORDS = 12
_ITERATOR_BYTES = 1 << 20


class ListedCursor(Cursor):
    lends = True

    def __init__(self, samples: Listed, file: Stored | None = None) -> None:
        self._samples, self._file = samples, file
        self.count = len(samples.places)
        self._record_bytes = num_bytes(samples.data[samples.places[0]]) if self.count else 0
        self.open_bytes = self._record_bytes * (self.count if file is None else 1)

    def read(self, records: Sequence[int]) -> Iterator[Record]:
        data, places, frames = self._samples
        return ((frames[record], data[places[record]]) for record in records)

    def size(self) -> Size:
        return Size(len(self._samples.places), self._record_bytes, self.open_bytes)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()


class _IteratorCursor(Cursor):
    """Goes forward by passing over records, and back by loading again."""

    lends = True

    def __init__(self, samples: Iterator[Record], again: Callable[[], Iterator[Record]], epoch: Epoch) -> None:
        self._samples: Iterator[Record] | None = samples
        self._again, self._epoch = again, epoch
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
        samples, self._samples = self._samples, None  # one that has raised would look finished
        assert samples is not None
        with _during(self._epoch):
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
        return Size(self.count or 0, self._largest, _ITERATOR_RECORDS * self._largest + _ITERATOR_BYTES)

    def close(self) -> None:
        self._samples = None


@contextlib.contextmanager
def _during(epoch: Epoch) -> Iterator[None]:
    token = running_epoch.set(epoch)
    try:
        yield
    finally:
        running_epoch.reset(token)


class CallableReader(Reader):
    counts_cheaply = False
    thread_safe = False

    def __init__(self, load: Callable[[Any, Any], Any], single: bool) -> None:
        self._load, self.single = load, single
        self._probed = False
        # What the probe took from an iterator, in case `load` returns that same iterator again.
        self._taken: tuple[Callable[[], Any], Any] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_taken": None}

    def open(self, item: Item, epoch: Epoch) -> Cursor:
        data = self._call(item, epoch)
        if self.single:
            return OneRecord(data, lends=True)
        samples = samples_in(self._restored(data) if isinstance(data, Iterator) else data)
        if isinstance(samples, Listed):
            return ListedCursor(samples)
        return _IteratorCursor(samples, lambda: self._again(item, epoch), epoch)

    def recipe(self) -> Any:
        return None

    def stamp(self, item: Item) -> Any:
        return item_stamp(item), own_stamp(item), annotations_stamp(item)

    def _call(self, item: Item, epoch: Epoch) -> Any:
        with _during(epoch):
            data = self._load(item.database, item.biofile)
        if data is None:
            raise Unreadable("its data is None", "Make load_data return the data.")
        return data

    def _again(self, item: Item, epoch: Epoch) -> Iterator[Record]:
        samples = samples_in(self._call(item, epoch))
        return ListedCursor(samples).read(range(len(samples.places))) if isinstance(samples, Listed) else samples

    def _restored(self, iterator: Iterator[Any]) -> Iterator[Any]:
        taken = self._taken
        if taken is not None and taken[0]() is iterator:
            self._taken = None
            return itertools.chain([taken[1]], iterator)
        if self._probed:
            return iterator
        for first in iterator:
            self._probed = True
            try:
                self._taken = weakref.ref(iterator), copy_arrays(first)  # a fresh generator may hold a file open
            except TypeError:
                self._taken = (lambda: iterator), copy_arrays(first)
            return itertools.chain([first], iterator)
        return iterator
