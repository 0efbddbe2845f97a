"""Keeps in the index folder what is unpacked from a compressed file, so that any piece of it can be read at once.

doc/formats.rst describes the format. Pieces that are missing or damaged are made again. Where the index folder cannot
take them, each process keeps its own in a temporary file.
"""

import contextlib
import errno
import functools
import hashlib
import json
import os
import secrets
import shutil
import struct
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO, Any

from zlib_ng import zlib_ng as zlib

from .._base.errors import BioGeneratorError
from .._base.locks import ProcessLock
from .column_files import Columns, remembered
from .index_folder import index_folder, open_in_index
from .parts import Source

_VERSION = 1
_MAGIC = b"BOBPIECE"
#: The magic, the version, the number of pieces, and where their table starts.
_HEADER = struct.Struct("<8sIIQ")
#: A row of the table: the piece's start, its length and its checksum.
_ROW = struct.Struct("<QQI")
_LEAST_FREE_BYTES = 1 << 30
# Threads that need the same pieces wait for one another. So few locks also bound the memory that unpacking takes.
_MAKING = [ProcessLock() for _ in range(4)]


def read_piece(source: Source, purpose: str, number: int, make: Callable[[], Iterable[bytes]]) -> bytes:
    """One of the pieces that `make` yields, which depend only on `source` and `purpose`. -1 is the last."""
    key = purpose, *(source.index_key() or [source.token])
    path = (stem := stem_of_pieces(source)) and f"{stem}-{purpose}.pieces"
    if (piece := _kept(key, path, number)) is not None:
        return piece
    with _MAKING[hash(key) % len(_MAKING)]:
        if (piece := _kept(key, path, number)) is None and path is not None:
            with contextlib.suppress(OSError):
                _write_in_index(Path(path), make())
            piece = _kept(key, path, number)
        if piece is None:
            _temporary(os.getpid()).add(key, make(), source.name)
            piece = _kept(key, None, number)
    if piece is None:
        raise BioGeneratorError(f"What was unpacked from {source.name} cannot be read back. Check the disk.")
    return piece


def stem_of_pieces(source: Source) -> str | None:
    """How the paths of its pieces start. The first call for a local file reads all of it."""
    return _stem(source, os.environ.get("BOB_GENERATOR_INDEX"))


@functools.lru_cache(4096)
def _stem(source: Source, chosen_folder: str | None) -> str | None:
    """`chosen_folder` only keeps the answers for different index folders apart."""
    if (folder := index_folder()) is None or not (key := source.index_key()):
        return None
    if source.path is not None:
        # Jobs copy their data to each node's disk. All those copies must share their pieces, or the folder would grow.
        key = remembered(["content", key], lambda: Columns({}, _content_digest(source))).facts
    user = os.getuid() if hasattr(os, "getuid") else 0  # Nobody else can read them.
    name = hashlib.blake2b(json.dumps([user, key]).encode(), digest_size=16).hexdigest()
    return str(folder / f"v{_VERSION}" / "unpacked" / name[:2] / name)


def _content_digest(source: Source) -> str:
    with source.open() as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[arg-type]


def _kept(key: tuple[Any, ...], path: str | None, number: int) -> bytes | None:
    if path is not None:
        with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
            if (piece := _read(file, 0, number)) is not None:
                return piece
    return _temporary(os.getpid()).read(key, number)


def _read(file: IO[bytes], origin: int, number: int) -> bytes | None:
    """`None` if it is damaged."""
    try:
        file.seek(origin)
        magic, version, count, table = _HEADER.unpack(file.read(_HEADER.size))
        number = count - 1 if number == -1 else number
        if (magic, version) != (_MAGIC, _VERSION) or not 0 <= number < count:
            return None
        file.seek(table + number * _ROW.size)
        start, length, checksum = _ROW.unpack(file.read(_ROW.size))
        if start + length > table:
            return None
    except (struct.error, OverflowError, ValueError):
        return None
    file.seek(start)
    piece = file.read(length)
    return piece if _checksum(piece, number) == checksum else None


def _checksum(piece: bytes, number: int) -> int:
    """It covers the number too, so that neither another piece's row nor a row of zeros passes."""
    return zlib.crc32(piece, number + 1)


def _write(file: IO[bytes], pieces: Iterable[bytes]) -> None:
    origin, table = file.tell(), bytearray()
    start = origin + file.write(bytes(_HEADER.size))
    for number, piece in enumerate(pieces):
        table += _ROW.pack(start, len(piece), _checksum(piece, number))
        start += file.write(piece)
    file.write(table)
    file.seek(origin)
    file.write(_HEADER.pack(_MAGIC, _VERSION, len(table) // _ROW.size, start))
    file.flush()


def _write_in_index(path: Path, pieces: Iterable[bytes]) -> None:
    draft = path.with_suffix(f".{secrets.token_hex(8)}.tmp")  # Other processes may be writing the same pieces.
    try:
        # They hold the data itself, which those who share the folder may have no right to see.
        with open_in_index(draft, "wb", most_permissions=0o600) as file:
            _check_room(draft.parent)
            _write(file, pieces)
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def _check_room(folder: Path | str) -> None:
    """A copy of a large set must not take the last of a disk."""
    if shutil.disk_usage(folder).free < _LEAST_FREE_BYTES:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


class _Temporary:
    """One process's pieces, in a file that vanishes with the process."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._origins: dict[tuple[Any, ...], int] = {}
        self._lock = ProcessLock()

    def read(self, key: tuple[Any, ...], number: int) -> bytes | None:
        if key not in self._origins or self._file is None:
            return None
        with self._lock:
            return _read(self._file, self._origins[key], number)

    def add(self, key: tuple[Any, ...], pieces: Iterable[bytes], name: str) -> None:
        with self._lock:
            try:
                _check_room(tempfile.gettempdir())
                # With no buffer, a fork has nothing that it could write into its parent's file.
                self._file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                origin = self._file.seek(0, os.SEEK_END)
                _write(self._file, pieces)
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                    raise
                raise BioGeneratorError(
                    f"There is no room for what is unpacked from {name}. Set BOB_GENERATOR_INDEX to a folder on a "
                    "disk that has room."
                ) from error
            self._origins[key] = origin


@functools.cache
def _temporary(process: int) -> _Temporary:
    """A fork gets its own, because it would share the position in its parent's file."""
    return _Temporary()
