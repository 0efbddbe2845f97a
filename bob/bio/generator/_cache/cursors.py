"""Reads an entry's records one by one."""

from collections.abc import Callable, Iterator, Sequence

from .._base.spec import Size
from .._readers.protocol import Cursor, Record, RecordTime
from .description import read_record
from .entry import Entry

#: Does for an entry what `Cursor.times` does.
TimesOf = Callable[[Sequence[int]], list[RecordTime] | None]


class StoredCursor(Cursor):
    """An entry as an open file. Raises `FileNotFoundError` if its segment has gone, and `DamagedEntry`."""

    def __init__(self, entry: Entry, times_of: TimesOf | None = None) -> None:
        self.entry, self._times_of, self._data = entry, times_of, entry.segment.open()
        self.count = entry.description.size.records

    def read(self, records: Sequence[int]) -> Iterator[Record]:
        description = self.entry.description
        for record in records:
            if record >= description.size.records:
                return
            layout, memory = description.locate(record)[0], self.entry.read(self._data, record)
            yield description.frames[record], read_record(layout, memory, 0)

    def times(self, records: Sequence[int]) -> list[RecordTime] | None:
        return None if self._times_of is None else self._times_of(records)

    def size(self) -> Size:
        return self.entry.description.size

    def close(self) -> None:
        self._data.close()
