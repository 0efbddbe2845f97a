"""Reads any range of a gzip file, by inflating from the seek point before it.

indexed_gzip finds the points, but its reader would hold them all in each process's memory, and serve one thread at a
time. Here a read takes only its own point from the index folder.
"""

import functools
import itertools
import struct
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
from zlib_ng import zlib_ng as zlib

from .._base.errors import Unreadable
from .._base.nested import Ints
from .parts import ReadAt, Source
from .pieces import read_piece
from .seek_points import SPACING, SeekPoint, checked_size, damaged_gzip, seek_points

# Raise this when the same file gives other pieces.
_REVISION = 1
#: A piece is a span: its start and stop in the file, its inflated start, and its point's bits. The window follows.
_SPAN = struct.Struct("<QQQB")
# A thread holds its span in memory. Usual programs start a block, and so allow a point, at least every 16 MiB.
_MOST_SPAN_BYTES = 64 << 20
# Blocks of Deflate that hold nothing, and their lengths in bits. The first has the fixed codes. The second has codes
# of its own, for the sake of an odd length.
_EVEN_BLOCK, _EVEN_BITS = 0b010, 10
_ODD_BLOCK, _ODD_BITS = 4 | 15 << 13 | 1 << 23 | 1 << 68 | 0xFF << 74 | 0xD7 << 82, 93

_this_thread = threading.local()


class GzipSource(Source):
    """What a gzip file holds. It has the name and the stamp of that file."""

    def __init__(self, packed: Source) -> None:
        self._packed, self.name, self.path = packed, packed.name, packed.path

    def read(self, start: int, length: int) -> bytes:
        return self._inflated(self._packed.read, start, length)

    def reader(self, start: int, length: int) -> ReadAt:
        if length <= 4 * SPACING:
            return super().reader(start, length)
        read_packed = self._packed.reader(0, self._packed.size())  # On a server, this reads ahead.
        return lambda at, count: self._inflated(read_packed, start + at, count)

    def size(self) -> int:
        return _bounds(self._packed).item(-1)

    def stamp(self) -> tuple[Any, ...]:
        return self._packed.stamp()

    def index_key(self) -> Any:
        return self._packed.index_key()

    def _inflated(self, read_packed: ReadAt, start: int, length: int) -> bytes:
        self._packed.size()  # This raises if the file has changed since it was listed.
        bounds, parts, stop = _bounds(self._packed), [], start + length
        if stop > bounds.item(-1):
            raise Unreadable(f"{self.name} is cut off", "Download it again.")
        while start < stop:
            number = int(bounds.searchsorted(start, "right")) - 1
            # The thread goes on in its latest span, so that a pass in the archive's order inflates each byte once.
            span = getattr(_this_thread, "span", None)
            if span is None or span.packed is not self._packed or span.number != number:
                span = _Span(self._packed, number, read_packed)
            _this_thread.span = None  # After an error, it is in no state to go on.
            parts.append(span.read(start, min(stop, bounds.item(number + 1))))
            _this_thread.span = span
            start += len(parts[-1])
        return b"".join(parts)


class _Span:
    """The bytes from one seek point to the next, inflated as far as they were needed."""

    def __init__(self, packed: Source, number: int, read_packed: ReadAt) -> None:
        self.packed, self.number = packed, number
        piece = _piece(packed, number)
        packed_start, packed_stop, self._start, bits = _SPAN.unpack_from(piece)
        at, parts = packed_start - bool(bits), []
        while at < packed_stop:
            parts.append(read_packed(at, packed_stop - at))
            at += len(parts[-1])
        self._input = _from_bit(b"".join(parts), bits)
        self._inflater = zlib.decompressobj(-zlib.MAX_WBITS, zdict=piece[_SPAN.size :])
        self._output = bytearray()

    def read(self, start: int, stop: int) -> bytes:
        if (missing := stop - self._start - len(self._output)) > 0:
            try:
                self._output += self._inflater.decompress(self._input, missing)
            except zlib.error as error:  # type: ignore[misc]
                raise damaged_gzip(error) from error
            self._input = self._inflater.unconsumed_tail
        if start < self._start or self._start + len(self._output) < stop:
            raise damaged_gzip("it does not fit its seek points")
        return bytes(memoryview(self._output)[start - self._start : stop - self._start])


def _from_bit(packed: bytes, bits: int) -> bytes:
    """Python's zlib starts only at a whole byte. So empty blocks stand in for all but the first byte's last `bits`."""
    if not bits:
        return packed
    filler, length = (_ODD_BLOCK, _ODD_BITS) if bits % 2 else (0, 0)
    while (length + bits) % 8:
        filler, length = filler | _EVEN_BLOCK << length, length + _EVEN_BITS
    filler |= packed[0] >> (8 - bits) << length
    return filler.to_bytes((length + bits) // 8, "little") + memoryview(packed)[1:]


@functools.lru_cache(4096)
def _bounds(packed: Source) -> Ints:
    """Where each span starts in the inflated bytes, and then their size."""
    return np.frombuffer(_piece(packed, -1), "<i8")


def _piece(packed: Source, number: int) -> bytes:
    return read_piece(packed, f"gzip{_REVISION}", number, lambda: _pieces(packed))


def _pieces(packed: Source) -> Iterator[bytes]:
    """Each span, and then their bounds. Where gzip files were joined, each one starts a span."""
    size, bounds = checked_size(packed), []
    end = SeekPoint(packed.size(), size, 0, b"")
    for point, following in itertools.pairwise(itertools.chain(seek_points(packed, size), [end])):
        if max(following.start - point.start, following.packed_start - point.packed_start) > _MOST_SPAN_BYTES:
            raise Unreadable(
                f"it is a gzip file with no seek point in over {_MOST_SPAN_BYTES >> 20} MiB",
                "Decompress it once with 'gzip -d', and give the .tar. That need not be unpacked.",
            )
        if point.start < following.start:
            bounds.append(point.start)
            yield _SPAN.pack(point.packed_start, following.packed_start, point.start, point.bits) + point.window
    yield np.array([*bounds, size], "<i8").tobytes()
