"""A segment is a data file and an index file that one writer appends to. This reads one."""

import contextlib
import mmap
import os
from collections.abc import Iterator
from pathlib import Path

from zlib_ng.zlib_ng import crc32

from .._base.descriptors import MEMORY_MAPS
from .description import Description
from .format import CHECKSUM, DATA, HEADER, INDEX, MAGIC, READABLE_VERSIONS, VERSION, Row, row_bytes
from .permissions import PRIVATE

_READ_BYTES = 1 << 20


class Segment:
    """Follows a segment as it grows, and gives access to its data."""

    def __init__(self, folder: Path, name: str) -> None:
        self.name = name
        self._data_path, self._index_path = folder / (name + DATA), folder / (name + INDEX)
        self.version = VERSION
        #: Whether some of what it once held is cut off, missing or changed.
        self.is_damaged = False
        self.modified_ns = 0
        self._rows = self._data_needed = 0
        self._widest_mode = 0o666
        self._map: memoryview | None = None
        # Rows may share a description. Before version 3, only the checksum of the first covers it.
        self._rows_by_description: dict[int, Row] = {}
        self._descriptions: dict[int, Description] = {}

    @property
    def run(self) -> str:
        """Segments with the same were filled by one stream, and so by one loader. Format 1 does not tell."""
        return "" if self.version == 1 else self.name[-16:-8]

    @property
    def has_record_checksums(self) -> bool:
        return self.version >= 3

    def has_changed(self) -> bool:
        """Whether data that was listed has gone, or was written to by something other than a writer of ours."""
        size, modified_ns = _status(self._data_path)
        if size < self._data_needed:
            return True
        return size == self._data_needed and self.modified_ns not in (0, modified_ns) and self._was_touched()

    def mode(self) -> int:
        with contextlib.suppress(OSError):
            return self._data_path.stat().st_mode & 0o666
        return PRIVATE

    def restrict_to(self, mode: int) -> None:
        """Take away the permissions that `mode` lacks. Only the files' owner can."""
        if self._widest_mode & ~mode:
            self._widest_mode &= mode
            for path in (self._index_path, self._data_path):
                with contextlib.suppress(OSError):
                    path.chmod(path.stat().st_mode & mode)

    def note(self, row: Row) -> None:
        """Count a row as read, or as written by this process."""
        self._rows, self._data_needed = self._rows + 1, row.stop
        if not self.has_record_checksums and row.start <= row.description_start:
            self._rows_by_description[row.description_start] = row

    def new_rows(self) -> Iterator[Row]:
        # In this order, a live writer cannot make any of the three look behind the one before.
        had_data = _status(self._data_path)[0] > 0
        try:
            header, rows = self._read_index()
        except PermissionError:  # Another user has stored these, from files that not all may read.
            return
        data_size, self.modified_ns = _status(self._data_path)
        magic, version, synced_rows = HEADER.unpack(header if len(header) == HEADER.size else bytes(HEADER.size))
        if magic != MAGIC or version not in READABLE_VERSIONS:
            self.is_damaged = had_data
            return
        self.version = version
        for at in range(0, len(rows) - row_bytes(version) + 1, row_bytes(version)):
            if (row := Row.unpacked(rows, at, version)) is None:
                break
            # After a power cut, a row that was not synced may have reached the disk without its data.
            if row.stop > data_size or (self._rows >= synced_rows and not self.matches_checksum(row)):
                self.is_damaged = True
                break
            self.note(row)
            yield row
        self.is_damaged |= self._rows < synced_rows

    def matches_checksum(self, row: Row) -> bool:
        checksum = 0
        with contextlib.suppress(FileNotFoundError), open(self._data_path, "rb") as data:
            data.seek(row.start)
            for at in range(row.start, row.stop, _READ_BYTES):
                checksum = crc32(data.read(min(_READ_BYTES, row.stop - at)), checksum)
            return checksum == row.checksum
        return False

    def described_as(self, row: Row, text: bytes) -> Description:
        if row.description_start not in self._descriptions:
            self._descriptions[row.description_start] = Description(text)
        return self._descriptions[row.description_start]

    def description(self, row: Row) -> Description | None:
        """`None` if it is damaged."""
        if row.description_start not in self._descriptions:
            try:
                with self.open() as data:
                    text = bytes(data.read(row.description_start, row.description_length))
                if not self._is_intact_description(row, text):
                    return None
                self.described_as(row, text)
            except (FileNotFoundError, ValueError, KeyError, TypeError, IndexError):
                return None
        description = self._descriptions[row.description_start]
        length = description.length + self.has_record_checksums * CHECKSUM.size * description.size.records
        stop = row.description_start if row.start <= row.description_start else row.stop
        return description if length == stop - row.start else None

    def mapped(self, least: int) -> memoryview | None:
        """The data in memory, at least `least` bytes of it. `None` if the process has no descriptor to spare."""
        memory = self._map
        if memory is None or len(memory) < least:
            if not MEMORY_MAPS.grant(self):
                return None
            with open(self._data_path, "rb") as file:
                if os.fstat(file.fileno()).st_size < max(1, least):
                    raise FileNotFoundError(self._data_path)
                memory = self._map = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        return memory

    def unmap(self) -> None:
        """A map that a pass still reads from closes when that pass lets go of it."""
        self._map = None
        MEMORY_MAPS.give_back(self)

    def open(self) -> "SegmentData":
        """Raises `FileNotFoundError` if the data has gone. Once it is open, it stays readable."""
        return SegmentData(self.mapped(self._data_needed) or self._data_path)

    def _is_intact_description(self, row: Row, text: bytes) -> bool:
        if row.description_checksum is not None:
            return crc32(text) == row.description_checksum
        owner = self._rows_by_description.get(row.description_start)
        return owner is not None and (owner == row or self.matches_checksum(owner))

    def _was_touched(self) -> bool:
        """A writer's last act is to write to the index. A later change to the data is someone else's."""
        return _status(self._data_path)[1] >= _status(self._index_path)[1]

    def _read_index(self) -> tuple[bytes, bytes]:
        try:
            with open(self._index_path, "rb", buffering=0) as index:
                header = index.read(HEADER.size)
                index.seek(HEADER.size + self._rows * row_bytes(self.version))
                return header, index.read()
        except FileNotFoundError:
            return b"", b""


class SegmentData:
    """An open data file: its memory map if it has one, and else the file itself."""

    def __init__(self, data: memoryview | Path) -> None:
        self._memory = data if isinstance(data, memoryview) else None
        self._file = open(data, "rb") if isinstance(data, Path) else None  # noqa: SIM115 (`close` closes it)

    def read(self, start: int, length: int) -> memoryview:
        if self._memory is not None:
            return self._memory[start : start + length]
        assert self._file is not None
        self._file.seek(start)
        return memoryview(self._file.read(length))

    def close(self) -> None:
        self._memory = None
        if self._file is not None:
            self._file.close()

    def __enter__(self) -> "SegmentData":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _status(path: Path) -> tuple[int, int]:
    """The size and the modification time, or zeros."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return 0, 0
    return status.st_size, status.st_mtime_ns
