"""Writes the two files of a segment."""

import contextlib
import os
import secrets
import time
from pathlib import Path
from typing import BinaryIO

from zlib_ng.zlib_ng import crc32

from .._base.nested import Array
from .format import DATA, HEADER, INDEX, MAGIC, VERSION, Row, row_bytes

_SYNC_SECONDS = 2.0
_MOST_SHARED_DESCRIPTIONS = 64


class Writer:
    """Appends to a new segment. A row is written after its data, so a killed writer leaves only whole entries."""

    def __init__(self, folder: Path, recipe: str, run: str, mode: int) -> None:
        self.name = f"{recipe}-{run}{secrets.token_hex(4)}"
        self._folder, self.mode = folder, mode
        folder.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            self._index = stack.enter_context(_create(folder / (self.name + INDEX), mode))
            _write(self._index, HEADER.pack(MAGIC, VERSION, 0))
            self._data = stack.enter_context(_create(folder / (self.name + DATA), mode))
            self._files = stack.pop_all()
        self._rows = self._start = self._stop = self._checksum = 0
        self._description_starts: dict[bytes, int] = {}
        self._synced_at = time.monotonic()

    def is_on_disk(self) -> bool:
        """Not so if something, such as a cleaner of scratch space, has deleted its files."""
        return os.fstat(self._data.fileno()).st_nlink > 0

    def append(self, piece: Array | bytes) -> None:
        _write(self._data, piece)
        self._stop += len(piece)
        self._checksum = crc32(piece, self._checksum)  # type: ignore[arg-type]

    def commit(self, digest: bytes, description: bytes, contents: bytes) -> Row:
        """List what was appended as one entry."""
        description_start = self._description_starts.get(description, self._stop)
        if description not in self._description_starts:
            self.append(description)
        offsets = self._start, self._stop, description_start
        row = Row(digest, *offsets, len(description), self._checksum, crc32(description), contents)
        _write(self._index, row.packed())
        self._rows, self._start, self._checksum = self._rows + 1, self._stop, 0
        if len(self._description_starts) < _MOST_SHARED_DESCRIPTIONS:
            self._description_starts[description] = description_start
        if time.monotonic() - self._synced_at > _SYNC_SECONDS:
            self._sync()
        return row

    def abandon(self) -> None:
        """Take back what was appended since the last commit."""
        for file, end in ((self._index, HEADER.size + self._rows * row_bytes()), (self._data, self._start)):
            file.truncate(end)
            file.seek(end)
        self._stop, self._checksum = self._start, 0

    def close(self) -> None:
        with self._files, contextlib.suppress(OSError):
            if self._rows:
                # Rows that a failed sync leaves uncounted are checked against their data when they are read.
                self._sync()
            else:
                # All that it was given was damaged. That happens again in each epoch, and must leave no files.
                self._files.close()  # Windows deletes no file that is open.
                for suffix in (DATA, INDEX):
                    (self._folder / (self.name + suffix)).unlink()

    def _sync(self) -> None:
        os.fsync(self._data.fileno())
        os.fsync(self._index.fileno())
        self._index.seek(0)
        _write(self._index, HEADER.pack(MAGIC, VERSION, self._rows))
        self._index.seek(0, os.SEEK_END)
        self._synced_at = time.monotonic()


def _create(path: Path, mode: int) -> BinaryIO:
    return open(path, "xb", buffering=0, opener=lambda name, flags: os.open(name, flags, mode))


def _write(file: BinaryIO, piece: Array | bytes) -> None:
    rest = memoryview(piece)  # type: ignore[arg-type]
    while rest:
        rest = rest[file.write(rest) :]
