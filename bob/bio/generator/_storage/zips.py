"""The members of a zip. Python's zipfile lists them. They are read by their place, so no worker needs that list."""

import bisect
import functools
import struct
import zipfile
from collections.abc import Callable
from typing import Any, NamedTuple

from zlib_ng import zlib_ng as zlib

from .._base.columns import Texts, narrowed
from .._base.errors import Unreadable
from .._base.locks import ProcessLock
from .column_files import Columns
from .parts import Part, ReadAt, Source, check_whole_size
from .zip_names import member_names

#: A compressed member is inflated from its start, however little of it is wanted.
MOST_INFLATED_BYTES = 16 << 30

# Of the header before each member's data: the signature, and the lengths of the name and of the extra field.
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_SIGNATURE = b"PK\x03\x04"
_LONGEST_HEADER = _LOCAL_HEADER.size + 2 * 0xFFFF
_ENCRYPTED = 0x1
_BLOCK_BYTES = 1 << 18
# A saved state of the inflater takes about 40 kB.
_BLOCKS_BETWEEN_STATES = 16
_REPACK = "Unpack it, or pack it again with 'zip -r -0'."


def list_zip(source: Source) -> Columns:
    try:
        with source.open() as file, zipfile.ZipFile(file) as archive:
            infos, directory_start = archive.infolist(), archive.start_dir
    except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError, OSError) as error:
        raise Unreadable(
            f"it is a zip that is damaged, cut off, or one part of several ({error})",
            "Download it again. Join the parts of a split zip with 'zip -s 0'.",
        ) from error
    # A member's header has a length of its own, so each is taken to reach up to the next.
    starts = sorted({directory_start, *(info.header_offset for info in infos)})
    if starts[0] < 0 or starts[-1] != directory_start:
        raise Unreadable("it is a zip that is damaged, or the last part of several", "Download or join it again.")
    named = [(info, name) for info, name in zip(infos, member_names(infos), strict=True) if not name.endswith("/")]
    files = [info for info, _ in named]
    for info in files:
        _check_readable(info)
    numbers = {
        "starts": [info.header_offset for info in files],
        "lengths": [starts[bisect.bisect(starts, info.header_offset)] - info.header_offset for info in files],
        "packed_sizes": [info.compress_size for info in files],
        "sizes": [info.file_size for info in files],
        "checksums": [info.CRC for info in files],
        "methods": [info.compress_type for info in files],
    }
    names = Texts.of([name for _, name in named])
    return Columns(names.as_arrays("names") | {name: narrowed(values) for name, values in numbers.items()})


def _check_readable(info: zipfile.ZipInfo) -> None:
    if info.flag_bits & _ENCRYPTED:
        raise Unreadable(f"its member {info.filename} is encrypted", "Unpack it with its password first.")
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        method = {9: "Deflate64", 12: "bzip2", 14: "LZMA", 93: "Zstandard"}.get(info.compress_type, "a rare method")
        raise Unreadable(f"its member {info.filename} is compressed with {method}, and only Deflate is read", _REPACK)


class Packing(NamedTuple):
    """What a zip's directory says of a member."""

    packed_size: int
    size: int
    checksum: int
    method: int


class ZipMember(Part):
    """A file in a zip. The part is its header and its packed data."""

    length: int

    def __init__(self, source: Source, name: str, start: int, length: int, packing: Packing) -> None:
        super().__init__(source, name, start, length)
        self._packing = packing

    def size(self) -> int:
        return self._packing.size

    def read(self, check_start: Callable[[bytes], Any] | None = None) -> bytes:
        packed_size, size, checksum, method = self._packing
        check_whole_size(max(size, packed_size))
        stored = self.source.read(self.start, min(self.length, _LONGEST_HEADER + packed_size))
        data_start = self._data_start(stored)
        content = stored[data_start : data_start + packed_size]
        if method == zipfile.ZIP_DEFLATED:
            content = _inflate(zlib.decompressobj(-zlib.MAX_WBITS), content, size + 1)
        if len(content) != size or zlib.crc32(content) != checksum:
            raise _damaged("it does not match its checksum")
        return content

    @functools.cached_property
    def _reader(self) -> ReadAt:
        packing = self._packing
        if packing.method == zipfile.ZIP_DEFLATED and packing.size > MOST_INFLATED_BYTES:
            limit = f"the limit of {MOST_INFLATED_BYTES >> 30} GiB"
            raise Unreadable(f"it would inflate to {packing.size:,} bytes, which is over {limit}", _REPACK)
        read_stored = self.source.reader(self.start, self.length)
        data_start = self._data_start(read_stored(0, min(self.length, _LOCAL_HEADER.size)))

        def read_packed(at: int, count: int) -> bytes:
            count = min(count, packing.packed_size - at)
            return read_stored(data_start + at, count) if count > 0 else b""

        return read_packed if packing.method == zipfile.ZIP_STORED else _Inflated(read_packed, packing).read_at

    def _data_start(self, header: bytes) -> int:
        if len(header) < _LOCAL_HEADER.size or not header.startswith(_SIGNATURE):
            raise _damaged("its header is missing")
        _, name_length, extra_length = _LOCAL_HEADER.unpack_from(header)
        start = _LOCAL_HEADER.size + name_length + extra_length
        if start + self._packing.packed_size > self.length:
            raise _damaged("it runs into the next member")
        return start


def _damaged(how: str) -> Unreadable:
    return Unreadable(f"it is damaged in its zip: {how}", "Download the zip again, or pass on_error='skip'.")


def _inflate(inflater: Any, packed: bytes, most: int) -> bytes:
    try:
        return inflater.decompress(packed, most)
    except zlib.error as error:  # type: ignore[misc]
        raise _damaged(str(error)) from error


class _State(NamedTuple):
    """An inflater at the start of a block."""

    block: int
    inflater: Any
    packed_read: int
    checksum: int


class _Inflated:
    """Seeks in deflated data by going on from saved states, so that a long video need not be held in memory."""

    def __init__(self, read_packed: ReadAt, packing: Packing) -> None:
        self._read_packed, self._packing = read_packed, packing
        self._next = _State(0, zlib.decompressobj(-zlib.MAX_WBITS), 0, 0)
        self._saved = [self._next]
        self._last_block = b""
        self._lock = ProcessLock()

    def read_at(self, at: int, count: int) -> bytes:
        block, within = divmod(at, _BLOCK_BYTES)
        with self._lock:
            if block != self._next.block - 1:
                saved = self._saved[min(block // _BLOCKS_BETWEEN_STATES, len(self._saved) - 1)]
                state = self._next if saved.block <= self._next.block <= block else saved
                while state.block <= block:
                    content, state = self._block_at(state)
                    if state.block == len(self._saved) * _BLOCKS_BETWEEN_STATES:
                        self._saved.append(state)
                self._last_block, self._next = content, state
            return self._last_block[within : within + count]

    def _block_at(self, state: _State) -> tuple[bytes, _State]:
        inflater, packed_read = state.inflater.copy(), state.packed_read
        left = self._packing.size - state.block * _BLOCK_BYTES
        wanted, content = min(_BLOCK_BYTES, left), b""
        while len(content) < wanted:
            packed = self._read_packed(packed_read, _BLOCK_BYTES // 4)
            more = _inflate(inflater, packed, wanted - len(content))
            if not more and (inflater.eof or not packed):
                raise _damaged("its data ends early")
            content += more
            packed_read += len(packed) - len(inflater.unconsumed_tail)
        checksum = zlib.crc32(content, state.checksum)
        if left <= _BLOCK_BYTES and checksum != self._packing.checksum:
            raise _damaged("it does not match its checksum")
        return content, _State(state.block + 1, inflater, packed_read, checksum)
