"""Reads an entry's records one by one."""

from collections.abc import Callable, Iterator, Sequence

from .._base.spec import Size
from .._readers.protocol import Cursor, Record, RecordPlace
from .description import read_record
from .store import Entry

#: Does for an entry what `Cursor.places` does.
Placer = Callable[[Sequence[int]], list[RecordPlace] | None]


class StoredCursor(Cursor):
    """An entry as an open file. Raises `FileNotFoundError` if its segment has gone."""

    def __init__(self, entry: Entry, placer: Placer | None = None) -> None:
        self._entry, self._placer, self._data = entry, placer, entry.segment.open()
        self.count = entry.description.size.records

    def read(self, records: Sequence[int]) -> Iterator[Record]:
        description = self._entry.description
        for record in records:
            if record >= description.size.records:
                return
            layout, offset, num_bytes = description.locate(record)
            memory = self._data.read(self._entry.row.start + offset, num_bytes)
            yield description.frames[record], read_record(layout, memory, 0)

    def places(self, records: Sequence[int]) -> list[RecordPlace] | None:
        return None if self._placer is None else self._placer(records)

    def size(self) -> Size:
        return self._entry.description.size

    def close(self) -> None:
        self._data.close()
