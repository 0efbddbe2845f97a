"""Whether a video file is as long as its container says. FFmpeg plays a cut-off one as a shorter video."""

import io
import struct
from collections.abc import Callable

from .._base.errors import Unreadable
from .container import Source, open_bytes, source_size

_MP4_DATA_BOXES = (b"mdat", b"moof", b"moov")
_MATROSKA_SEGMENT = b"\x18\x53\x80\x67"
_ASF_DATA = bytes.fromhex("3626b2758e66cf11a6d900aa0062ce6c")


def _mp4_end(file: io.BufferedIOBase, size: int) -> int:
    end = 0
    while end + 8 <= size:
        file.seek(end)
        length, name, long_length = struct.unpack(">I4sQ", file.read(16).ljust(16, b"\0"))
        length = long_length if length == 1 else length
        # Phones append data that is no box at all.
        if length < 8 or (end + length > size and name not in _MP4_DATA_BOXES):
            break
        end += length
    return end


def _avi_end(file: io.BufferedIOBase, size: int) -> int:
    end = 0
    while end + 8 <= size:
        file.seek(end + end % 2)
        name, length = struct.unpack("<4sI", file.read(8).ljust(8, b"\0"))
        if name != b"RIFF" or length == 0xFFFFFFFF:
            break
        end += end % 2 + 8 + length
    return end


def _matroska_end(file: io.BufferedIOBase, size: int) -> int:
    head = file.read(256)
    at = head.find(_MATROSKA_SEGMENT) + 4
    if not 4 <= at < len(head) or not head[at]:
        return 0
    width = 9 - head[at].bit_length()
    unknown = (1 << 7 * width) - 1  # a live recording
    length = int.from_bytes(head[at : at + width], "big") & unknown
    return 0 if length == unknown else at + width + length


def _transport_stream_end(file: io.BufferedIOBase, size: int) -> int:
    """It states no length, but consists of whole packets."""
    return size if any(size % packet == 0 for packet in (188, 192, 204)) else size + -size % 188


def _flv_end(file: io.BufferedIOBase, size: int) -> int:
    head = file.read(4096)
    at = head.find(b"\x08filesize\x00") + 10
    return int(struct.unpack_from(">d", head, at)[0]) if 10 <= at <= len(head) - 8 else 0


def _asf_end(file: io.BufferedIOBase, size: int) -> int:
    header_length = int.from_bytes(file.read(24)[16:], "little")
    file.seek(min(header_length, size))
    data = file.read(24)
    return header_length + int.from_bytes(data[16:], "little") if data.startswith(_ASF_DATA) else 0


_DECLARED_END: dict[str, Callable[[io.BufferedIOBase, int], int]] = {
    "mov": _mp4_end,
    "avi": _avi_end,
    "matroska": _matroska_end,
    "mpegts": _transport_stream_end,
    "flv": _flv_end,
    "asf": _asf_end,
}


def check_complete(source: Source, format_name: str) -> None:
    if format_name not in _DECLARED_END:
        return
    size = source_size(source)
    with open_bytes(source) as file:
        end = _DECLARED_END[format_name](file, size)
    if end > size:
        raise Unreadable(f"it is cut off: it has {size:,} of at least {end:,} bytes")
