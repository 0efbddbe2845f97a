"""The header of a WAV file."""

import struct

from ..._base.errors import Unreadable
from .base import cut_off
from .pcm import File, PcmLayout

_CHUNK = struct.Struct("<4sI")
_FORMAT = struct.Struct("<HHI4xH")
_EXTENSIBLE = 0xFFFE
# By the format's tag and the bytes of one value.
_CODINGS = {
    (1, 1): "<u1",
    (1, 2): "<i2",
    (1, 3): "<i3",
    (1, 4): "<i4",
    (3, 4): "<f4",
    (3, 8): "<f8",
    (6, 1): "alaw",
    (7, 1): "ulaw",
}
# A program that writes to a pipe cannot go back to fill in the length. FFmpeg, SoX and arecord leave these there.
_UNKNOWN_LENGTHS = (0xFFFFFFFF, 0x7FFFFFFF, 0x80000000)
_SOXS_UNKNOWN_LENGTH = 0x7FFFF000  # It is rounded down to whole samples.
_MOST_CHUNKS = 1024


def is_wav(head: bytes) -> bool:
    return head[8:12] == b"WAVE" and head[:4] in (b"RIFF", b"RF64", b"BW64")


def wav_layout(file: File, size: int, head: bytes) -> PcmLayout | None:
    """`head` is the start of the file. `None` if the samples are compressed."""
    at, described, long_length = 12, None, None
    for _ in range(_MOST_CHUNKS):
        if at + _CHUNK.size > size:
            raise Unreadable("it is cut off or damaged: it ends before its samples begin")
        chunk = _bytes_at(file, head, at, 40)
        name, length = _CHUNK.unpack_from(chunk)
        at += _CHUNK.size
        if name == b"data":
            break
        if name == b"fmt ":
            described = chunk[_CHUNK.size :]
        elif name == b"ds64":  # A file of over 4 GiB has the length of its samples here.
            long_length = int.from_bytes(chunk[16:24], "little")
        at += length + length % 2
    if name != b"data" or described is None:
        raise Unreadable("its header is damaged: it does not describe any samples")
    tag, channels, rate, sample_bytes = _FORMAT.unpack_from(described)
    if tag == _EXTENSIBLE:
        tag = int.from_bytes(described[24:26], "little")
    num_bytes = _stated_length(length, sample_bytes, head, at) if long_length is None else long_length or None
    width, odd_bytes = divmod(sample_bytes, channels or 1)
    if not odd_bytes and (tag, width) in _CODINGS:
        return PcmLayout(rate, channels, _CODINGS[tag, width], width, at, num_bytes)
    if num_bytes is not None and at + num_bytes > size:
        raise cut_off(size, at + num_bytes)
    return None


def _bytes_at(file: File, head: bytes, at: int, length: int) -> bytes:
    if at + length <= len(head):
        return head[at : at + length]
    file.seek(at)
    return (file.read(length) or b"").ljust(length, b"\0")


def _stated_length(length: int, sample_bytes: int, head: bytes, offset: int) -> int | None:
    if length in _UNKNOWN_LENGTHS or 0 <= _SOXS_UNKNOWN_LENGTH - length < sample_bytes:
        return None
    # Some writers leave 0 instead. Then the length of the whole file is not filled in either.
    is_unfinished = length == 0 and not offset < 8 + int.from_bytes(head[4:8], "little") < 0x7FFFFFFF
    return None if is_unfinished else length
