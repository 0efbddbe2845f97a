"""A segment is a data file and an index file that one writer appends to. doc/cache.rst has the format."""

import contextlib
import os
import secrets
import struct
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from .._base.nested import Array

VERSION = 1
DATA, INDEX = ".bgdata", ".bgindex"
_MAGIC = b"BOBGEN\r\n"
_HEADER = struct.Struct("<8sII")  # magic, version, rows known to be on disk
_ROW = struct.Struct("<16sQQQII")
_CHECKSUM = struct.Struct("<I")
_ROW_BYTES = _ROW.size + _CHECKSUM.size
_SYNC_SECONDS = 2.0
_READ_BYTES = 1 << 20


class Row(NamedTuple):
    digest: bytes
    start: int
    stop: int
    meta_start: int  # a file's description follows its records, unless an earlier one is the same
    meta_length: int
    checksum: int  # of the bytes from `start` to `stop`


class Writer:
    """A row is written after its data, so a killed writer leaves whole entries and an unlisted tail."""

    def __init__(self, folder: Path, recipe: str) -> None:
        self.name = f"{recipe}-{secrets.token_hex(8)}"
        folder.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            self._index = stack.enter_context(open(folder / (self.name + INDEX), "xb", buffering=0))
            _write(self._index, _HEADER.pack(_MAGIC, VERSION, 0))
            self._data = stack.enter_context(open(folder / (self.name + DATA), "xb", buffering=0))
            self._files = stack.pop_all()
        self._rows = self._start = self._stop = self._checksum = 0
        self._meta_starts: dict[bytes, int] = {}
        self._synced_at = time.monotonic()

    def append(self, piece: Array | bytes) -> None:
        _write(self._data, piece)
        self._stop += len(piece)
        self._checksum = zlib.crc32(piece, self._checksum)  # type: ignore[arg-type]

    def commit(self, digest: bytes, meta: bytes) -> Row:
        """List what was appended as one entry."""
        meta_start = self._meta_starts.get(meta, self._stop)
        if meta not in self._meta_starts:
            self.append(meta)
        row = Row(digest, self._start, self._stop, meta_start, len(meta), self._checksum)
        packed = _ROW.pack(*row)
        _write(self._index, packed + _CHECKSUM.pack(zlib.crc32(packed)))
        self._rows, self._start, self._checksum = self._rows + 1, self._stop, 0
        if len(self._meta_starts) < 64:
            self._meta_starts[meta] = meta_start
        if time.monotonic() - self._synced_at > _SYNC_SECONDS:
            self._sync()
        return row

    def abandon(self) -> None:
        """Take back what was appended since the last commit."""
        for file, end in ((self._index, _HEADER.size + self._rows * _ROW_BYTES), (self._data, self._start)):
            file.truncate(end)
            file.seek(end)
        self._stop, self._checksum = self._start, 0

    def close(self) -> None:
        # Rows that a failed sync leaves uncounted are checked against their data when they are read.
        with self._files, contextlib.suppress(OSError):
            self._sync()

    def _sync(self) -> None:
        os.fsync(self._data.fileno())
        os.fsync(self._index.fileno())
        self._index.seek(0)
        _write(self._index, _HEADER.pack(_MAGIC, VERSION, self._rows))
        self._index.seek(0, os.SEEK_END)
        self._synced_at = time.monotonic()


def _write(file: BinaryIO, piece: Array | bytes) -> None:
    rest = memoryview(piece)  # type: ignore[arg-type]
    while rest:
        rest = rest[file.write(rest) :]


class Listing:
    """Follows one segment's index as it grows."""

    def __init__(self, folder: Path, name: str) -> None:
        self.data_path, self._index_path = folder / (name + DATA), folder / (name + INDEX)
        self.damaged = False
        self._rows = self._data_needed = 0

    def has_shrunk(self) -> bool:
        return _size(self.data_path) < self._data_needed

    def note(self, row: Row) -> None:
        """Count a row that this process wrote."""
        self._rows, self._data_needed = self._rows + 1, row.stop

    def new_rows(self) -> Iterator[Row]:
        # In this order, a live writer cannot make any of the three look behind the one before.
        had_data = _size(self.data_path) > 0
        try:
            with open(self._index_path, "rb", buffering=0) as index:
                header = index.read(_HEADER.size)
                index.seek(_HEADER.size + self._rows * _ROW_BYTES)
                packed = index.read()
        except FileNotFoundError:
            header = packed = b""
        magic, version, synced = _HEADER.unpack(header if len(header) == _HEADER.size else bytes(_HEADER.size))
        if (magic, version) != (_MAGIC, VERSION):
            self.damaged = had_data
            return
        data_size = _size(self.data_path)
        for at in range(0, len(packed) - _ROW_BYTES + 1, _ROW_BYTES):
            row = Row(*_ROW.unpack_from(packed, at))
            intact = _CHECKSUM.unpack_from(packed, at + _ROW.size)[0] == zlib.crc32(packed[at : at + _ROW.size])
            # After a power cut, an unsynced row may have reached the disk without its data.
            if not intact or row.stop > data_size or (self._rows >= synced and not self._matches(row)):
                self.damaged = self.damaged or intact
                break
            self.note(row)
            yield row
        self.damaged = self.damaged or self._rows < synced

    def _matches(self, row: Row) -> bool:
        checksum = 0
        with open(self.data_path, "rb") as data:
            data.seek(row.start)
            for at in range(row.start, row.stop, _READ_BYTES):
                checksum = zlib.crc32(data.read(min(_READ_BYTES, row.stop - at)), checksum)
        return checksum == row.checksum


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
