"""Finds the places in a gzip file at which inflating can start, given the 32 KiB that came before."""

import contextlib
import io
import posixpath
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from zlib_ng import gzip_ng, zlib_ng

from .._base.errors import Unreadable
from .._base.progress import SlowProgress
from .parts import Source

#: A random read inflates half of this on average, and the points take an eighth of the inflated size.
SPACING = 256 << 10
# indexed_gzip holds all its points in memory. So it is started anew after this many inflated bytes.
_STRETCH_BYTES = 128 << 20
_CHUNK_BYTES = 1 << 20
#: The index that indexed_gzip exports has this header, which ends in the size of a window and the number of points.
_INDEX_HEADER = struct.Struct("<27sII")
#: A row follows for each point, and then the windows of those that have one.
_INDEX_ROW = struct.Struct("<QQB?")


class SeekPoint(NamedTuple):
    """The start of a block of Deflate. It lies `bits` before the byte `packed_start` of the file."""

    packed_start: int
    start: int
    bits: int
    window: bytes


def checked_size(source: Source) -> int:
    """The inflated size. This compares all with gzip's checksums, as indexed_gzip takes a cut for the end."""
    size = 0
    title = f"Checking {posixpath.basename(source.name)}"
    with source.open() as file, _inflating(file) as inflated, SlowProgress(title, source.size()) as progress:
        while chunk := inflated.read(_CHUNK_BYTES):
            size += len(chunk)
            progress.reach(file.tell())
    return size


def inflated_head(source: Source) -> bytes:
    """As much as a tar's first header."""
    with source.open() as file, _inflating(file) as inflated:
        return inflated.read(512)


@contextlib.contextmanager
def _inflating(file: io.BufferedIOBase) -> Iterator[Any]:
    try:
        with gzip_ng.open(file) as inflated:
            yield inflated
    except (EOFError, gzip_ng.BadGzipFile, zlib_ng.error) as error:  # type: ignore[misc]
        raise damaged_gzip(error) from error


def damaged_gzip(reason: object) -> Unreadable:
    return Unreadable(f"it is a gzip file that is damaged or cut off ({reason})", "Download it again.")


def seek_points(source: Source, size: int) -> Iterator[SeekPoint]:
    """In ascending order. `size` is the inflated one."""
    import indexed_gzip

    header, points, latest = b"", list[SeekPoint](), -1
    with source.open() as file, SlowProgress(f"Indexing {posixpath.basename(source.name)}", size) as progress:
        for begin in range(0, size, _STRETCH_BYTES):
            file.seek(0)
            with indexed_gzip.IndexedGzipFile(fileobj=file, spacing=SPACING, skip_crc_check=True) as finder:
                try:
                    if points:
                        # It goes on from the last point only if it has more than one.
                        finder.import_index(fileobj=io.BytesIO(_as_index(header, points[-2:])))
                    finder.seek(min(begin + _STRETCH_BYTES, size - 1))
                    finder.export_index(fileobj=(index := io.BytesIO()))
                except indexed_gzip.ZranError as error:
                    # The cause is what reading the source raised, such as a server's failure.
                    raise error.__cause__ or damaged_gzip(error) from None
            header, points = _from_index(index)
            yield from (point for point in points if point.packed_start > latest)
            latest = max(latest, points[-1].packed_start)
            progress.reach(points[-1].start)


def _from_index(index: io.BytesIO) -> tuple[bytes, list[SeekPoint]]:
    index.seek(0)
    header = index.read(_INDEX_HEADER.size)
    _, window_bytes, count = _INDEX_HEADER.unpack(header)
    rows = _INDEX_ROW.iter_unpack(index.read(count * _INDEX_ROW.size))
    return header, [SeekPoint(*row[:3], window=index.read(window_bytes if row[3] else 0)) for row in rows]  # type: ignore[misc]


def _as_index(header: bytes, points: list[SeekPoint]) -> bytes:
    rows = [_INDEX_ROW.pack(*point[:3], bool(point.window)) for point in points]
    header = _INDEX_HEADER.pack(*_INDEX_HEADER.unpack(header)[:2], len(points))
    return b"".join([header, *rows, *(point.window for point in points)])
