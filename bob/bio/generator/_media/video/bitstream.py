"""What the first packet of an H.264 or HEVC stream says about the rest, and FFmpeg does not pass on."""

from collections.abc import Iterator

import av

_HEADER_BYTES = 4096  # Parameter sets and notes come before the picture, and are short.
_H264_SLICE, _H264_IDR_SLICE, _H264_SEI = 1, 5, 6
_HEVC_SEI = 39
_SEI_DISPLAY_ORIENTATION = 47


def starts_without_idr(first: av.Packet, codec: av.VideoCodecContext) -> bool:
    """Whether an H.264 stream starts at a picture that may mention earlier ones, as after a cut in an open GOP."""
    if codec.name != "h264":
        return False
    types = [unit[0] & 0x1F for unit in _nal_units(first, codec)]
    return _H264_SLICE in types and _H264_IDR_SLICE not in types


def states_orientation(first: av.Packet, codec: av.VideoCodecContext) -> bool:
    """Whether the stream itself says how to turn it. FFmpeg may then mark only some frames as turned."""
    if codec.name == "h264":
        notes = [unit[1:] for unit in _nal_units(first, codec) if unit[0] & 0x1F == _H264_SEI]
    elif codec.name == "hevc":
        notes = [unit[2:] for unit in _nal_units(first, codec) if unit[0] >> 1 == _HEVC_SEI]
    else:
        return False
    return any(_SEI_DISPLAY_ORIENTATION in _sei_types(note) for note in notes)


def _nal_units(packet: av.Packet, codec: av.VideoCodecContext) -> Iterator[bytes]:
    """The units near the packet's start. MP4 and Matroska put a length before each, and the others a start code."""
    data = bytes(memoryview(packet)[:_HEADER_BYTES])
    header = codec.extradata or b""
    width_at = 4 if codec.name == "h264" else 21
    if len(header) <= width_at or header[0] != 1:
        yield from filter(None, data.split(b"\0\0\1")[1:])
        return
    width = (header[width_at] & 3) + 1
    start = width
    while start < len(data):
        length = int.from_bytes(data[start - width : start], "big")
        if length:
            yield data[start : start + length]
        start += length + width


def _sei_types(unit: bytes) -> Iterator[int]:
    """Each message is a type, a length and that many bytes."""
    data = unit.replace(b"\0\0\3", b"\0\0")
    at = 0
    while at < len(data):
        message_type, at = _sei_number(data, at)
        length, at = _sei_number(data, at)
        yield message_type
        at += length


def _sei_number(data: bytes, at: int) -> tuple[int, int]:
    """A number and where it ends. It is the sum of its bytes, of which all but the last are 255."""
    end = at
    while data[end : end + 1] == b"\xff":
        end += 1
    return sum(data[at : end + 1]), end + 1
