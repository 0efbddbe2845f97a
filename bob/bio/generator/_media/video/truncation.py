"""Whether a video file is cut off. FFmpeg would play it as a shorter video."""

import contextlib
import io
from collections.abc import Callable
from typing import Any

import av

from ..._base.errors import Unreadable
from ..._storage.blob import Blob
from ..container import open_container, packets
from .declared_size import DECLARED_SIZE, TAIL_BYTES, File, read_at

_NUT_INDEX = bytes.fromhex("4e58dd672f23e64e")
_NUT_HEADER = bytes.fromhex("4e4d7a561f5f04ad")


def check_complete(blob: Blob, format_name: str) -> None:
    """Raise `Unreadable` if the file is shorter than its container says."""
    if format_name not in DECLARED_SIZE:
        return
    size = blob.size()
    with blob.open() as file:
        end = DECLARED_SIZE[format_name](file, size)
    if end > size:
        raise Unreadable(f"it is cut off: it has {size:,} of at least {end:,} bytes")


def check_last_packet(blob: Blob, format_name: str, packets_end: int) -> None:
    """Raise `Unreadable` if a format that states no lengths ends inside a frame. The packets end at `packets_end`."""
    if format_name not in CHECKED_BY_PACKETS:
        return
    with blob.open() as file:
        is_cut = CHECKED_BY_PACKETS[format_name](file, blob.size(), packets_end)
    if is_cut:
        raise Unreadable("it is cut off inside a frame")


def _y4m_is_cut(file: File, size: int, packets_end: int) -> bool:
    return packets_end < size and b"FRAME".startswith(read_at(file, packets_end, min(5, size - packets_end)))


def _mjpeg_is_cut(file: File, size: int, packets_end: int) -> bool:
    """The last image must reach its end marker."""
    tail = read_at(file, max(0, size - TAIL_BYTES), min(size, TAIL_BYTES))
    return tail.rfind(b"\xff\xd9") <= tail.rfind(b"\xff\xd8")


def _nut_is_cut(file: File, size: int, packets_end: int) -> bool:
    # A packet may look a few bytes longer than it is stored, as NUT leaves out the start that packets have in common.
    after_packets = read_at(file, max(0, packets_end - 8), 256)
    if _NUT_INDEX in after_packets or _NUT_HEADER in after_packets:
        return False
    if packets_end < size:
        return True
    # The index is optional, and FFmpeg silently shortens a packet that is cut off. Given more bytes, that one grows.
    file.seek(0)
    with contextlib.suppress(av.FFmpegError), open_container(_Padded(file, size), "nut") as container:
        for packet in packets(container):
            if (packet.pos or 0) < size and (packet.pos or 0) + packet.size > packets_end:
                return True
    return False


class _Padded(io.RawIOBase):
    """A file with a few zeros after its end."""

    def __init__(self, file: File, size: int) -> None:
        self._file, self._size, self._at = file, size + 16, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        length = min(len(buffer), self._size - self._at)
        buffer[:length] = read_at(self._file, self._at, length)
        self._at += length
        return length


CHECKED_BY_PACKETS: dict[str, Callable[[File, int, int], bool]] = {
    "mjpeg": _mjpeg_is_cut,
    "nut": _nut_is_cut,
    "yuv4mpegpipe": _y4m_is_cut,
}
