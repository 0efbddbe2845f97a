"""How long a video file must be, by the lengths that its container states.

Each `_..._end` function returns the least size that the file must have, or 0 if its format does not tell.

Each container needs its own. FFmpeg drops a last frame that is cut off, and the stated duration cannot stand in for
the lengths: it is missing in live recordings, worked out from what is left in Ogg, and too long in some intact files.
"""

import io
import struct
from collections.abc import Callable

from . import transport_stream

File = io.BufferedIOBase

_MP4_DATA_BOXES = (b"mdat", b"moof", b"moov")
_MP4_FRAGMENT_BOXES = (b"emsg", b"prft", b"sidx", b"styp")
_MATROSKA_SEGMENT = b"\x18\x53\x80\x67"
_MATROSKA_CLUSTER = b"\x1f\x43\xb6\x75"
# These name a cluster and what it holds: its time, its blocks and their groups.
_MATROSKA_DATA = (_MATROSKA_CLUSTER, b"\xe7", b"\xa3", b"\xa0")
# All that a segment or a cluster may hold.
_MATROSKA_OTHERS = "114d9b74 1549a966 1654ae6b 1c53bb6b 1941a469 1043a770 1254c367 5854 a7 ab af bf ec"
_MATROSKA_ELEMENTS = {*_MATROSKA_DATA, *map(bytes.fromhex, _MATROSKA_OTHERS.split())}
_MOST_CLUSTER_BYTES = 1 << 23
_ASF_DATA = bytes.fromhex("3626b2758e66cf11a6d900aa0062ce6c")
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_ASF_BROADCAST = 1
_MXF_KEY = b"\x06\x0e\x2b\x34"
_UNKNOWN_RIFF_LENGTH = 0xFFFFFFFF
TAIL_BYTES = 1 << 17


def read_at(file: File, at: int, length: int) -> bytes:
    """Bytes past the end of the file read as zeros."""
    file.seek(at)
    return file.read(length).ljust(length, b"\0")


def _mp4_end(file: File, size: int) -> int:
    end = indexed_end = 0
    data_boxes: tuple[bytes, ...] = _MP4_DATA_BOXES
    is_fragmented = awaits_data = False
    last_name = b""
    while end + 8 <= size:
        length, name, long_length = struct.unpack(">I4sQ", read_at(file, end, 16))
        if length == 1:
            length = max(long_length, 16)
        if name in (b"moof", b"sidx"):
            is_fragmented, data_boxes = True, _MP4_DATA_BOXES + _MP4_FRAGMENT_BOXES
        # Phones append data that is no box at all.
        if length < 8 or (end + length > size and name not in data_boxes):
            return max(end, indexed_end)
        if name == b"sidx":
            indexed_end = max(indexed_end, end + length + _indexed_bytes(file, end))
        if name in (b"moof", b"mdat"):
            awaits_data = name == b"moof"
        end, last_name = end + length, name
    # The "mfra" box follows the last fragment, so no frame is lost if the file ends inside it.
    rest = read_at(file, min(end, size), 8)
    inside_header = end < size and rest[0] == 0 and last_name != b"mfra" and rest[4:6] != b"mf"
    if is_fragmented and (awaits_data or inside_header):
        end += 8
    return max(end, indexed_end)


def _indexed_bytes(file: File, box_at: int) -> int:
    """How many bytes of fragments follow a segment index, by its own account."""
    layout = ">20xII2xH" if read_at(file, box_at + 8, 1) == b"\0" else ">20xQQ2xH"
    _, offset, count = struct.unpack(layout, read_at(file, box_at, struct.calcsize(layout)))
    references = read_at(file, box_at + struct.calcsize(layout), 12 * count)
    return offset + sum(length & 0x7FFFFFFF for (length,) in struct.iter_unpack(">I8x", references))


def _avi_end(file: File, size: int) -> int:
    end = 0
    is_live = False
    while end + end % 2 < size:
        at = end + end % 2
        name, length = struct.unpack("<4sI", read_at(file, at, 8))
        if name in (b"RIFF", b"LIST") and length == _UNKNOWN_RIFF_LENGTH:
            # A live recording does not state its length, so go through the chunks inside it.
            is_live, end = True, at + 12
        elif name == b"RIFF" or (is_live and name.rstrip(b"\0").isalnum()):
            end = at + 8 + length
        else:
            break
    return end


def _matroska_end(file: File, size: int) -> int:
    at = file.read(256).find(_MATROSKA_SEGMENT)
    if at < 0:
        return 0
    _, end, length = _ebml_element(file, at)
    if length is not None:
        return end + length
    # A live recording does not state its length, so go through the elements inside it.
    while end < size and read_at(file, end, 1)[0] >= 0x10:
        name, start, length = _ebml_element(file, end)
        holds_frames = any(known.startswith(name[: size - end]) for known in _MATROSKA_DATA)
        if start + (length or 0) > size and not holds_frames:
            return 0
        end = start + (length or 0)
    return end


def matroska_clusters(file: File, size: int) -> list[range]:
    """The bytes that each cluster of frames covers, as far as the file states its lengths."""
    at = read_at(file, 0, 256).find(_MATROSKA_SEGMENT)
    if at < 0:
        return []
    _, at, _ = _ebml_element(file, at)
    clusters = []
    while at < size and read_at(file, at, 1)[0] >= 0x10:
        name, start, length = _ebml_element(file, at)
        if length is None or start + length > size:
            break
        at = start + length
        if name == _MATROSKA_CLUSTER:
            clusters.append(range(start, at))
    return clusters


def matroska_tear(file: File, size: int) -> int | None:
    """The first place where one element does not lead to the next. FFmpeg goes on from there at the next cluster."""
    at = read_at(file, 0, 256).find(_MATROSKA_SEGMENT)
    if at < 0:
        return None
    _, at, length = _ebml_element(file, at)
    stated_end = at + (length or 0)
    while at < (size if length is None else stated_end):
        name, start, inner_length = _ebml_element(file, at)
        if name not in _MATROSKA_ELEMENTS:
            # A live recording may be followed by bytes that are none of its own.
            file.seek(at)
            return at if at < stated_end or _MATROSKA_CLUSTER in file.read(_MOST_CLUSTER_BYTES) else None
        at = start + (inner_length or 0)
        if name == _MATROSKA_CLUSTER:
            at, stated_end = start, max(stated_end, at)
    return None


def _ebml_element(file: File, at: int) -> tuple[bytes, int, int | None]:
    """An element's name, where its content starts, and its length if it states one.

    The leading zeros of the name and of the length tell how wide each is.
    """
    header = read_at(file, at, 18)
    name_width = 9 - header[0].bit_length()
    width = 9 - header[name_width].bit_length()
    all_ones = (1 << 7 * width) - 1
    length = int.from_bytes(header[name_width : name_width + width], "big") & all_ones
    return header[:name_width], at + name_width + width, None if length == all_ones or width > 8 else length


def _transport_stream_end(file: File, size: int) -> int:
    """It states no length, but consists of whole packets. A capture may start inside one, so only the end counts."""
    tail = read_at(file, max(0, size - 4096), min(size, 4096))
    shortfalls = []
    for packet in transport_stream.PACKET_SIZES:
        after_sync = 204 if packet == 204 else 188  # A packet of 192 bytes has its extra 4 in front.
        for first in range(packet):
            syncs = tail[first::packet]
            if len(syncs) > 2 and syncs.count(transport_stream.SYNC) == len(syncs):
                shortfalls.append((first + after_sync - len(tail)) % packet)
    if shortfalls:
        return size + min(shortfalls)
    return size if any(size % packet == 0 for packet in transport_stream.PACKET_SIZES) else size + -size % 188


def _program_stream_end(file: File, size: int) -> int:
    """Go through the last pack. All its parts but the pack header state their length."""
    start = max(0, size - TAIL_BYTES)
    tail = read_at(file, start, size - start)
    at = tail.rfind(b"\0\0\1\xba")
    while 0 <= at < len(tail):
        header = tail[at : at + 14].ljust(14, b"\0")
        if header[:3] != b"\0\0\1" or header[3] < 0xBA:
            break
        if header[3] == 0xBA:
            is_mpeg2 = header[4] >> 6 == 1
            at += 14 + (header[13] & 7) if is_mpeg2 else 12
        else:
            at += 6 + int.from_bytes(header[4:6], "big")
    return start + at


def _flv_end(file: File, size: int) -> int:
    head = file.read(4096)
    at = head.find(b"\x08filesize\x00") + 10
    if 10 <= at <= len(head) - 8 and 0 < (stated := struct.unpack_from(">d", head, at)[0]) < 1 << 63:
        return int(stated)
    # A live recording does not state its length, so go through its tags. Four spare bytes come before each.
    end = int.from_bytes(head[5:9], "big")
    while end + 4 < size and (header := read_at(file, end + 4, 4))[0] in (8, 9, 18):
        end += 4 + 11 + int.from_bytes(header[1:], "big")
    return end + 4 if end < size else end


def _asf_end(file: File, size: int) -> int:
    head = file.read(4096)
    header_length = int.from_bytes(head[16:24], "little")
    data = read_at(file, min(header_length, size), 24)
    if not data.startswith(_ASF_DATA):
        return 0
    length = int.from_bytes(data[16:], "little")
    at = head.find(_ASF_FILE_PROPERTIES)
    flags, packet_size = struct.unpack("<II", read_at(file, at + 88, 8)) if at >= 0 else (0, 0)
    first_packet = header_length + 50
    if (length > 50 and not flags & _ASF_BROADCAST) or not packet_size:
        return header_length + length
    # A live recording states no length, or one that is void. But its packets have one size and start with one byte.
    last_packet = size - (size - first_packet) % packet_size
    return last_packet + packet_size if read_at(file, last_packet, 1) == b"\x82" else 0


def _ivf_end(file: File, size: int) -> int:
    end = 32
    while end < size:
        end += 12 + int.from_bytes(read_at(file, end, 4), "little")
    return end


def _ogg_end(file: File, size: int) -> int:
    end = 0
    while end < size and b"OggS".startswith((header := read_at(file, end, 27 + 255))[: min(4, size - end)]):
        segments = header[26]
        end += 27 + segments + sum(header[27 : 27 + segments])
    return end


def _mxf_end(file: File, size: int) -> int:
    """The header may say where the footer is. Else go through the items, each a key, a length and a value."""
    end = 0
    while end < size and _MXF_KEY.startswith((header := read_at(file, end, 64))[: min(4, size - end)]):
        width = header[16] & 0x7F if header[16] & 0x80 else 0
        value_at = 17 + width
        is_partition = header[4:13] == b"\x02\x05\x01\x01\x0d\x01\x02\x01\x01"
        if is_partition and (footer := int.from_bytes(header[value_at + 24 : value_at + 32], "big")):
            return footer
        end += value_at + (int.from_bytes(header[17:value_at], "big") if width else header[16])
    return end


def _dv_end(file: File, size: int) -> int:
    """A frame is made of 10 or 12 sequences of 12,000 bytes."""
    head = file.read(4)
    if not head.startswith(b"\x1f\x07\x00"):
        return 0
    return size + -size % (144_000 if head[3] & 0x80 else 120_000)


def _gif_end(file: File, size: int) -> int:
    def palette_bytes(flags: int) -> int:
        return 6 << (flags & 7) if flags & 0x80 else 0

    if read_at(file, max(0, size - 2), 2) == b"\0;":
        return size
    end = 13 + palette_bytes(read_at(file, 10, 1)[0])
    while end < size and (header := read_at(file, end, 10))[0] in b"!,":
        is_picture = header.startswith(b",")
        end += 11 + palette_bytes(header[9]) if is_picture else 2
        while length := read_at(file, end, 1)[0]:
            end += 1 + length
        end += 1
    return end


def _real_media_end(file: File, size: int) -> int:
    """Muxers disagree on the length of the data, so go through as many packets as it says that it has."""
    end = 0
    while end < size and (header := read_at(file, end, 18))[:4] != b"DATA":
        end += max(8, int.from_bytes(header[4:8], "big"))
    count = int.from_bytes(read_at(file, end + 10, 4), "big")
    end += 18
    for _ in range(count):
        if end + 4 > size:
            return end + 4
        version, length = struct.unpack(">HH", read_at(file, end, 4))
        if version > 1 or length < 12:
            return 0
        end += length
    return end


DECLARED_SIZE: dict[str, Callable[[File, int], int]] = {
    "asf": _asf_end,
    "avi": _avi_end,
    "dv": _dv_end,
    "flv": _flv_end,
    "gif": _gif_end,
    "ivf": _ivf_end,
    "live_flv": _flv_end,
    "matroska": _matroska_end,
    "mov": _mp4_end,
    "mpeg": _program_stream_end,
    "mpegts": _transport_stream_end,
    "mxf": _mxf_end,
    "ogg": _ogg_end,
    "rm": _real_media_end,
}
