"""Where a file's samples lie, and how many it states. libsndfile and FFmpeg read a cut-off file as a shorter sound."""

import re
import struct
from typing import NamedTuple

from ..._base.errors import Unreadable
from .base import File, cut_off, no_samples, read_at

#: Most headers fit into this.
HEAD_BYTES = 512
_MOST_CHUNKS = 1024
_MOST_HEADER_BYTES = 1 << 20
# A program that writes to a pipe cannot go back to fill in the length, and leaves a large number there. Some round it
# to whole samples, or take the header off it.
_PLACEHOLDERS, _PLACEHOLDER_SPREAD = (0x7F000000, 0x7FFF0000, 0x7FFFF000, 1 << 31, 1 << 32), 256


class _Chunks(NamedTuple):
    """How a format lays out its chunks, each of which starts with a name and a length."""

    first: int
    header: struct.Struct
    alignment: int
    samples_name: bytes = b"data"
    #: The bytes of the header that the length counts too.
    counted: int = 0


_CHUNKED = {
    **dict.fromkeys((b"RIFF", b"RF64", b"BW64"), _Chunks(12, struct.Struct("<4sI"), 2)),
    b"RIFX": _Chunks(12, struct.Struct(">4sI"), 2),
    b"FORM": _Chunks(12, struct.Struct(">4sI"), 2, b"SSND"),
    b"riff": _Chunks(40, struct.Struct("<4s12xQ"), 8, counted=24),
    b"caff": _Chunks(8, struct.Struct(">4sQ"), 1),
}


class Extent(NamedTuple):
    """The bytes that hold the samples."""

    start: int
    stop: int
    #: The content of the chunk "fmt ", if one comes before them.
    format_chunk: bytes = b""


def chunked_extent(file: File, size: int, head: bytes) -> Extent:
    """For WAV, Wave64, AIFF and CAF. `head` is the start of the file."""
    at, header, alignment, samples_name, counted = _CHUNKED[head[:4]]
    format_chunk, long_length = b"", None
    for _ in range(_MOST_CHUNKS):
        if at + header.size > size:
            break
        chunk = head[at : at + 64] if at + 64 <= len(head) else read_at(file, at, 64)
        name, length = header.unpack_from(chunk)
        at += header.size
        if name == samples_name:
            # In WAV and AIFF, the whole file is a chunk too. Where that one is right, nothing has been cut off.
            file_length = 8 + header.unpack_from(head)[1]
            length = length if long_length is None else long_length
            if length == 0 and (long_length == 0 or not at < file_length <= size):
                stop = size  # The writer has filled in no length at all.
            elif file_length == size:
                stop = min(at + length - counted, size)
            else:
                stop = _stop(at, length - counted, size)
            if stop <= at:
                raise no_samples()  # FFmpeg would take the chunks that follow for samples.
            return Extent(at, stop, format_chunk)
        if name == b"fmt ":
            format_chunk = chunk[header.size :][: length - counted]
        elif name == b"ds64":  # A file of over 4 GiB has the length of its samples here.
            long_length = int.from_bytes(chunk[16:24], "little")
        at += max(0, length - counted) + -length % alignment
    raise Unreadable("it is cut off or damaged: it ends before its samples begin")


def _stop(start: int, length: int, size: int) -> int:
    """Where the samples end that are said to take `length` bytes from `start`."""
    if length >= 1 << 62 or any(abs(length - placeholder) <= _PLACEHOLDER_SPREAD for placeholder in _PLACEHOLDERS):
        return size
    if start + length > size:
        raise cut_off(size, start + length)
    # Some writers let a length of over 4 GiB wrap around.
    return size - (size - start - length) % (1 << 32)


def check_au_length(size: int, head: bytes) -> None:
    start, length = struct.unpack_from(">4xII", head.ljust(12, b"\0"))
    _stop(start, length, size)


def flac_samples(head: bytes) -> int:
    """A file that was written to a pipe states 0."""
    return int.from_bytes(head[21:26], "big") % (1 << 36)


def sphere_header(file: File, size: int, head: bytes) -> tuple[bytes, int | None]:
    """The header, and the number of samples if it states one."""
    if not head[8:16].strip().isdigit() or not 16 <= (length := int(head[8:16])) <= _MOST_HEADER_BYTES:
        raise Unreadable("its SPHERE header is damaged or cut off")
    if length > size:
        raise cut_off(size, length)
    header = read_at(file, 0, length)
    count = re.search(rb"\nsample_count\s+-\w+\s+(\d{1,20})", header)
    return header, int(count[1]) if count else None
