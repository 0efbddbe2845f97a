"""Keeps between runs what is costly to learn about files. doc/formats.rst describes the format.

Nothing here is needed for a right result. So every failure to read or write counts as a row that is not there.
"""

import contextlib
import os
import secrets
import struct
import time
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import numpy as np
import platformdirs

from .._base.locks import ProcessLock

_VERSION = 1
_SUFFIX = ".rows"
_KEY_BYTES = 16
_CHECKSUM = struct.Struct("<I")
_REFRESH_SECONDS = 0.25
# Each writer makes a file of its own. Past this many, they are merged into one.
_MOST_FILES = 256


def index_folder() -> Path | None:
    """`None` if the user has turned it off. It holds the names in archives, which are often those of people."""
    chosen = os.environ.get("BOB_GENERATOR_INDEX")
    if chosen == "":
        return None
    folder = Path(os.path.expanduser(chosen or platformdirs.user_cache_path("bob.bio.generator", appauthor=False)))
    # A folder that the user has made and chosen keeps its permissions, so that a team can share it.
    with contextlib.suppress(OSError):
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if chosen is None and folder.stat().st_mode & 0o077:
            folder.chmod(0o700)
    return folder


def open_in_index(path: Path, mode: str, most_permissions: int = 0o666) -> IO[bytes]:
    """Opens a file of the index folder for writing. It is no more readable than that folder, and nor is its own."""
    root = index_folder()
    assert root is not None
    permissions = root.stat().st_mode & 0o777
    for folder in reversed(path.parents[: len(path.relative_to(root).parents) - 1]):
        folder.mkdir(permissions, exist_ok=True)
    return open(path, mode, opener=lambda name, flags: os.open(name, flags, permissions & most_permissions))


class IndexTable:
    """Maps keys of 16 bytes to `width` whole numbers. Any number of processes and machines may use it at once.

    Each writer appends to its own file, so no lock between processes is needed, not even on a network file system.
    """

    def __init__(self, name: str, width: int) -> None:
        root = index_folder()
        self._folder = None if root is None else root / f"v{_VERSION}" / name
        self._own_name = secrets.token_hex(8) + _SUFFIX
        self._values = struct.Struct(f"<{width}q")
        self._row_type = np.dtype(f"S{_KEY_BYTES + self._values.size + _CHECKSUM.size}")
        self._rows = np.zeros(0, self._row_type)  # sorted, and so by key
        self._bytes_read: dict[str, int] = {}
        self._refresh_due = 0.0
        self._lock = ProcessLock()

    def find(self, key: bytes) -> tuple[int, ...] | None:
        values = self._find_loaded(key)
        if values is None and self._folder is not None and time.monotonic() > self._refresh_due:
            with self._lock:
                self._refresh(self._folder)
            values = self._find_loaded(key)
        return values

    def add(self, key: bytes, values: Sequence[int] = ()) -> None:
        row = key + self._values.pack(*values)
        self._append(row + _CHECKSUM.pack(zlib.crc32(row)))

    def clear(self) -> None:
        """Forget everything, because a row has proved wrong."""
        with self._lock:
            self._rows = self._rows[:0]
            if self._folder is not None:
                _delete(self._folder, _names_in(self._folder))

    def _find_loaded(self, key: bytes) -> tuple[int, ...] | None:
        rows = self._rows
        for at in range(int(np.searchsorted(rows, key)), len(rows)):
            row = rows[at : at + 1].tobytes()
            if not row.startswith(key):
                break
            if row.endswith(_CHECKSUM.pack(zlib.crc32(row[: -_CHECKSUM.size]))):
                return self._values.unpack_from(row, _KEY_BYTES)
        return None

    def _append(self, rows: bytes) -> bool:
        if self._folder is None:
            return False
        try:
            with self._lock, open_in_index(self._folder / self._own_name, "ab") as file:
                file.write(rows)
        except OSError:
            return False
        return True

    def _refresh(self, folder: Path) -> None:
        """Read what other writers have added."""
        started = time.monotonic()
        if started <= self._refresh_due:
            return  # Another thread has just done it.
        names = [name for name in _names_in(folder) if name != self._own_name]
        if added := b"".join(self._new_rows(folder, name) for name in names):
            self._rows = np.unique(np.concatenate([self._rows, np.frombuffer(added, self._row_type)]))
        if len(names) > _MOST_FILES and self._append(self._rows.tobytes()):
            _delete(folder, names)
        now = time.monotonic()
        self._refresh_due = now + max(_REFRESH_SECONDS, 20 * (now - started))

    def _new_rows(self, folder: Path, name: str) -> bytes:
        start = self._bytes_read.get(name, 0)
        try:
            with open(folder / name, "rb") as file:
                file.seek(start)
                added = file.read()
        except OSError:
            return b""
        whole_rows = added[: len(added) - len(added) % self._row_type.itemsize]
        self._bytes_read[name] = start + len(whole_rows)
        return whole_rows


def _names_in(folder: Path) -> list[str]:
    try:
        return [name for name in os.listdir(folder) if name.endswith(_SUFFIX)]
    except OSError:
        return []


def _delete(folder: Path, names: list[str]) -> None:
    for name in names:
        with contextlib.suppress(OSError):
            os.unlink(folder / name)
