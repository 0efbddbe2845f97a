"""Keeps the listing of an archive in the index folder. doc/formats.rst describes the format.

As for all that is in that folder, a file that cannot be read or written costs time and nothing else.
"""

import contextlib
import hashlib
import json
import mmap
import os
import secrets
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from zlib_ng import zlib_ng as zlib

from .._base.nested import Array
from .._base.shared import is_spawning
from .index_folder import index_folder, open_in_index

_VERSION = 1
_MAGIC = b"BOBCOLS\n"
#: The magic, the version, the checksum of all that follows, and the length of the JSON that comes first.
_HEADER = struct.Struct("<8sIIQ")
_ALIGNMENT = 8


class Columns:
    """Named arrays of one axis, and some `facts` as JSON. Processes that map one file share its memory."""

    def __init__(self, arrays: dict[str, Array], facts: Any = None) -> None:
        self.arrays, self.facts = arrays, facts
        self._file: tuple[Path, int] | None = None

    def checksum(self) -> int:
        checksum = zlib.crc32(json.dumps([self.facts, list(self.arrays)]).encode())
        for array in self.arrays.values():
            checksum = zlib.crc32(np.ascontiguousarray(array).data, checksum)
        return checksum

    def by_reference(self) -> Any:
        """How to pickle it for a process on this machine. `None` if it is in no file, or that has gone."""
        with contextlib.suppress(OSError):
            if self._file is not None and _checksum_in(self._file[0]) == self._file[1]:
                return _mapped, self._file
        return None

    def __reduce__(self) -> Any:
        return (is_spawning() and self.by_reference()) or (Columns, (self.arrays, self.facts))


def remembered(key: Any, learn: Callable[[], Columns]) -> Columns:
    """What `learn` gives. `key` is JSON that changes whenever that may. With `None`, nothing is kept."""
    folder = index_folder()
    if folder is None or key is None:
        return learn()
    name = hashlib.blake2b(json.dumps(key).encode(), digest_size=16).hexdigest()
    path = folder / f"v{_VERSION}" / "listings" / f"{name}.columns"
    with contextlib.suppress(OSError, ValueError, struct.error):
        return _mapped(path)
    columns = learn()
    with contextlib.suppress(OSError, ValueError):
        return _mapped(path, _write(path, columns))
    return columns


def _checksum_in(path: Path) -> int | None:
    with open(path, "rb") as file:
        header = file.read(_HEADER.size)
    return _HEADER.unpack(header)[2] if len(header) == _HEADER.size else None


def _mapped(path: Path, trusted_checksum: int | None = None) -> Columns:
    """A file that this program has checked already is not read through again."""
    with open(path, "rb") as file:
        memory = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    magic, version, checksum, json_length = _HEADER.unpack_from(memory)
    body = memory[_HEADER.size :]
    if (magic, version) != (_MAGIC, _VERSION) or checksum != (trusted_checksum or zlib.crc32(body)):
        raise ValueError(f"{path} is damaged.")
    facts, layout = json.loads(bytes(body[:json_length]))
    arrays, start = {}, json_length
    for name, dtype, length in layout:
        start += -start % _ALIGNMENT
        arrays[name] = np.frombuffer(body, dtype, length, start)
        start += arrays[name].nbytes
    columns = Columns(arrays, facts)
    columns._file = path, checksum
    return columns


def _write(path: Path, columns: Columns) -> int:
    """Gives the checksum."""
    layout = [(name, array.dtype.str, len(array)) for name, array in columns.arrays.items()]
    text = json.dumps([columns.facts, layout]).encode()
    draft = path.with_suffix(f".{secrets.token_hex(8)}.tmp")  # Every rank may be writing the same listing.
    try:
        with open_in_index(draft, "wb") as file:
            file.seek(_HEADER.size)
            checksum = 0
            parts: list[Any] = [text, *map(np.ascontiguousarray, columns.arrays.values())]
            for part in parts:
                for piece in (bytes(-file.tell() % _ALIGNMENT), part):
                    file.write(piece)
                    checksum = zlib.crc32(piece, checksum)
            file.seek(0)
            file.write(_HEADER.pack(_MAGIC, _VERSION, checksum, len(text)))
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)
    return checksum
