"""Makes each record carry its place in its file, from whoever reads it to `record_to_target`.

The place travels in the `frames` column, which threads and worker processes pass on without looking at it.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from .._base.nested import Ints
from .._base.rows import Rows
from .._base.spec import Size
from .._cache.gatherer import CacheGatherer, StoredFrames
from .._catalog.origin import Item
from .._readers.protocol import Cursor, Epoch, Gatherer, Reader, RecordPlace


class PlacedFrame(NamedTuple):
    """Stands in for a record's frame number, where its reader knows more than that."""

    #: What the record's key and its random numbers are made from.
    frame: Any
    place: RecordPlace


def frame_of(entry: Any) -> Any:
    """The frame number in an entry of the `frames` column."""
    return entry.frame if type(entry) is PlacedFrame else entry


def place_of(entry: Any) -> RecordPlace:
    return entry.place if type(entry) is PlacedFrame else RecordPlace(frames=entry)


class PlacingReader(Reader):
    """Gives the records of `inner`, with a `PlacedFrame` for each frame number."""

    def __init__(self, inner: Reader) -> None:
        self._inner = inner
        self.one_record_per_file = inner.one_record_per_file
        self.counts_cheaply, self.thread_safe = inner.counts_cheaply, inner.thread_safe

    def open(self, item: Item, epoch: Epoch) -> Cursor:
        return _PlacingCursor(self._inner.open(item, epoch))

    def gatherer(self, item_of: Callable[[int], Item]) -> Gatherer | None:
        gatherer = self._inner.gatherer(item_of)
        return _PlacingGatherer(gatherer) if isinstance(gatherer, CacheGatherer) else None

    def recipe(self) -> Any:
        return self._inner.recipe()

    def varies_in_length(self, item: Item) -> bool:
        return self._inner.varies_in_length(item)

    def in_use(self) -> contextlib.AbstractContextManager[None]:
        return self._inner.in_use()


class _PlacingCursor(Cursor):
    """An open file of a `PlacingReader`."""

    def __init__(self, inner: Cursor) -> None:
        self._inner = inner
        self._follow_inner()

    def read(self, records: Sequence[int]) -> Iterator[Any]:
        # Each place is asked for after its record was read. The file's length may be unknown, and a damaged frame must
        # not take the sound ones before it along.
        for (frame, data), record in zip(self._inner.read(records), records, strict=False):
            places = self._inner.places([record])
            self._follow_inner()
            yield frame if places is None else PlacedFrame(frame, places[0]), data
        self._follow_inner()

    def size(self) -> Size:
        size = self._inner.size()
        self._follow_inner()
        return size

    def cheap_starts(self) -> Ints:
        return self._inner.cheap_starts()

    def close(self) -> None:
        self._inner.close()

    def _follow_inner(self) -> None:
        """A cursor may learn these while it reads."""
        inner = self._inner
        self.count, self.open_bytes, self.borrows_buffer = inner.count, inner.open_bytes, inner.borrows_buffer


class _PlacingGatherer:
    """Gathers from the cache once that has the places too. Until then the threads read, and so learn them."""

    def __init__(self, inner: CacheGatherer) -> None:
        self._inner = inner

    def count(self, file: int) -> int | None:
        return self._inner.count(file)

    def gather(self, files: Ints, numbers: Ints) -> tuple[Any, Rows] | None:
        gathered = self._inner.gather(files, numbers)
        if gathered is None or not self._inner.knows_places(files, gathered[0]):
            return None
        return _GatheredFrames(gathered[0]), gathered[1]


class _GatheredFrames(Sequence[PlacedFrame]):
    """The `frames` column of gathered records. An entry is made when it is asked for, as a window may be large."""

    def __init__(self, frames: StoredFrames) -> None:
        self._frames = frames

    def __len__(self) -> int:
        return len(self._frames)

    def __getitem__(self, row: Any) -> Any:
        return PlacedFrame(self._frames[row], self._frames.place(row))
