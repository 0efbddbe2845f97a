"""One source file's records in a segment."""

from typing import Any

from zlib_ng.zlib_ng import crc32

from .._catalog.fingerprint import NAME_BYTES
from .description import Description
from .format import CHECKSUM, VERSION, Row
from .segment import Segment, SegmentData


class DamagedEntry(Exception):
    """A record differs from its checksum."""


class Entry:
    """What this process knows about it."""

    __slots__ = ("_checked", "description", "holds_for", "is_approved", "row", "segment", "times")

    def __init__(self, segment: Segment, row: Row) -> None:
        self.segment, self.row = segment, row
        #: The digest of the latest `Fingerprint` whose records it is known to hold.
        self.holds_for = row.digest if segment.version == VERSION else None
        #: Set by `Store.is_intact`.
        self.description: Description
        #: Whether it has passed the checks of a whole entry in this process.
        self.is_approved = False
        #: Set by the `TimeStore`, once it was asked.
        self.times: dict[str, Any] | None = None
        # A byte for each record, or `True` once no record is left to check.
        self._checked: bytearray | bool = not segment.has_record_checksums

    @property
    def name(self) -> bytes:
        return self.row.digest[:NAME_BYTES]

    def skip_checks(self) -> None:
        """For an entry that this process has just written."""
        self._checked = True

    def is_checked(self, record: int) -> bool:
        checked = self._checked
        return checked is True or (checked is not False and checked[record] == 1)

    def read(self, data: SegmentData, record: int) -> memoryview:
        """A record's bytes. The first time, they are compared with their checksum, and may raise `DamagedEntry`."""
        description = self.description
        _, offset, num_bytes = description.locate(record)
        memory = data.read(self.row.start + offset, num_bytes)
        if not self.is_checked(record):
            stored = data.read(self.row.start + description.length + CHECKSUM.size * record, CHECKSUM.size)
            if stored != CHECKSUM.pack(crc32(memory)):
                raise DamagedEntry
            self._note_checked(record)
        return memory

    def _note_checked(self, record: int) -> None:
        """Threads may overwrite each other's note, which only repeats a check."""
        count, checked = self.description.size.records, self._checked
        if count == 1:
            self._checked = True
        elif checked is not True:
            checked = self._checked = checked or bytearray(count)
            checked[record] = 1
