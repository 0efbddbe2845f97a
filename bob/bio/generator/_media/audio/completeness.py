"""Whether a file that FFmpeg decodes is whole. It would silently play a cut-off or torn one as a shorter sound."""

import struct
import zlib

from ..._base.errors import Unreadable
from ..._storage.blob import Blob
from ..video.declared_size import matroska_tear
from ..video.transport_stream import survey
from .base import File, cut_off, read_at
from .id3 import tag_bytes

_OGG_PAGE = struct.Struct("<4sxBqIIIB")
_FIRST_PAGE, _LAST_PAGE = 2, 4
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
# The kilobits a second of MP3, by the number in a frame's header.
_MPEG_1_BITRATES = (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0)
_MPEG_2_BITRATES = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0)
# Likewise its sample rate, which MPEG-2 halves, and MPEG-2.5 halves again. The last number is not in use.
_MPEG_1_RATES = (44100, 48000, 32000, 48000)
_RATE_DIVISORS = (4, 1, 2, 1)


def check_none_lost(blob: Blob, format_name: str, stream_id: int, first_position: int) -> None:
    """For Matroska and MPEG-TS whose sound has a gap. A recording may have paused, or FFmpeg passed over damage."""
    if format_name == "matroska":
        with blob.open() as file:
            is_torn = matroska_tear(file, blob.size()) is not None
    else:
        found = survey(blob, stream_id, first_position)
        # The counter starts again at 0 where two segments were joined.
        is_torn = not found.is_intact or any(counter for _, counter in found.counter_breaks)
    if is_torn:
        raise Unreadable("it is damaged: bytes and time are missing from its sound")


def check_mp3_length(file: File, size: int) -> None:
    """Most encoders start with a silent frame that states the bytes of all frames."""
    start = tag_bytes(read_at(file, 0, 10))
    frame = read_at(file, start, 64)
    at = max(frame.find(b"Xing"), frame.find(b"Info"))
    if at < 0 or len(frame) < at + 16:
        return
    flags, _, num_bytes = struct.unpack_from(">III", frame, at + 4)
    # Some encoders count the tag too, so a file is cut off for certain only if it is shorter even with that.
    if flags & 3 == 3 and num_bytes > size:
        raise cut_off(size, num_bytes)


def is_mpeg_frame(packet: bytes) -> bool:
    """Whether it starts as a frame of MP3 or of raw AAC does. What follows the last frame may be a tag."""
    return packet[0] == 0xFF and (len(packet) < 2 or packet[1] >= 0xE0)


def check_last_frame(packet: bytes) -> None:
    """A frame of MP3 or of raw AAC tells its own length."""
    header = int.from_bytes(packet[:6].ljust(6, b"\0"), "big")
    is_mpeg_1, layer = header >> 35 & 1, header >> 33 & 3
    if layer == 0:  # This is AAC.
        length = header >> 5 & 0x1FFF
    elif layer == 1:  # This is MP3.
        bitrate = (_MPEG_1_BITRATES if is_mpeg_1 else _MPEG_2_BITRATES)[header >> 28 & 15]
        rate = _MPEG_1_RATES[header >> 26 & 3] // _RATE_DIVISORS[header >> 35 & 3]
        length = (144_000 if is_mpeg_1 else 72_000) * bitrate // rate + (header >> 25 & 1)
    else:
        length = 0
    if len(packet) < max(6, length):
        raise Unreadable("it is cut off inside its last frame")


def check_ogg_pages(file: File, size: int) -> bool:
    """Compare each page with its checksum. Returns whether the file is a chain: several recordings in a row."""
    at, has_samples, has_ended, is_chain = 0, False, False, False
    next_pages: dict[int, int] = {}  # For each stream that has not ended, the number that its next page must have.
    while at + _OGG_PAGE.size <= size:
        header = read_at(file, at, _OGG_PAGE.size + 255)
        signature, flags, position, stream, number, checksum, segments = _OGG_PAGE.unpack_from(header)
        if signature != b"OggS":
            break
        length = _OGG_PAGE.size + segments + sum(header[_OGG_PAGE.size :][:segments])
        if at + length > size:
            raise cut_off(size, at + length)
        if _ogg_checksum(read_at(file, at, length)) != checksum:
            raise Unreadable(f"it is damaged: the page at byte {at:,} does not match its checksum")
        # A capture of a broadcast has the two or three pages of headers, and goes on where the broadcast then was.
        if number != next_pages.get(stream, number) and has_samples:
            raise Unreadable(f"it is damaged: a page is missing before byte {at:,}")
        next_pages[stream], has_samples = number + 1, position > 0 or (has_samples and position < 0)
        is_chain |= has_ended and bool(flags & _FIRST_PAGE)
        if flags & _LAST_PAGE:
            del next_pages[stream]
            has_ended = True
        at += length
    if next_pages:
        raise Unreadable(f"it is cut off or damaged: its pages stop at byte {at:,}, before the one that ends the sound")
    return is_chain


def _ogg_checksum(page: bytes) -> int:
    """It is zlib's CRC-32, but with the bits in the other order, and with no inversion before or after."""
    without_checksum = page[:22] + bytes(4) + page[26:]
    mirrored = zlib.crc32(without_checksum.translate(_REVERSED_BITS), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return int.from_bytes(mirrored.to_bytes(4, "big").translate(_REVERSED_BITS), "little")
