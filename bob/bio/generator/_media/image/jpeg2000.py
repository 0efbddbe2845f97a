"""JPEG 2000. Pillow keeps more than 8 bits only for grey without alpha, so FFmpeg reads the other deep images."""

import struct
from typing import NamedTuple

import numpy as np
from av.video.reformatter import ColorRange

from ..limits import check_picture_size
from . import ffmpeg, pillow
from .common import Decoded, Request, damaged, unsupported

_CODESTREAM_START = b"\xff\x4f\xff\x51"
# From the start of the codestream: the picture's far corner and its offset, then the first component's depth.
_SIZE_SEGMENT = struct.Struct(">8xIIII16xHB")


class Header(NamedTuple):
    """What the codestream says of the picture."""

    height: int
    width: int
    channels: int
    bits: int


def read_header(encoded: bytes) -> Header:
    start = encoded.find(_CODESTREAM_START)
    if start < 0 or start + _SIZE_SEGMENT.size > len(encoded):
        raise damaged("its header cannot be read")
    right, bottom, left, top, channels, depth = _SIZE_SEGMENT.unpack_from(encoded, start)
    return Header(bottom - top, right - left, channels, (depth & 0x7F) + 1)


def decode(encoded: bytes, request: Request) -> Decoded:
    header = read_header(encoded)
    check_picture_size(header.height, header.width)
    if header.bits > 16 or header.channels > 4:
        raise unsupported(f"a JPEG 2000 image with {header.channels} channels of {header.bits} bits", "imagecodecs")
    if header.bits <= 8:
        return pillow.decode(encoded, request)
    with pillow.opened(encoded) as image:
        by_pillow = pillow.pixels_of(image)  # Pillow finds damage that FFmpeg passes over.
    if by_pillow.dtype == np.uint16:
        # Pillow moves the values up to fill 16 bits.
        spare_bits = 16 - header.bits
        return Decoded(by_pillow >> spare_bits, 65535 / (1 << spare_bits))
    frame = ffmpeg.decode_frame("jpeg2000", encoded)
    frame.color_range = ColorRange.JPEG  # The format defines its YCC so, but FFmpeg assumes the range of video.
    pixels, white, _ = ffmpeg.pixels_of(frame)
    pixels >>= int(white).bit_length() - header.bits  # FFmpeg moves values up to fill its next wider format.
    if request.keep_depth:
        return Decoded(pixels)
    # Pillow's 8 bits are right, unless it has rounded the brightest values up to 256, which overflows to black.
    step = 1 << (header.bits - 8)
    rounded = np.minimum((pixels.astype(np.int32) + step // 2) // step, 255)
    has_overflowed = by_pillow.shape != rounded.shape or np.abs(rounded - by_pillow).max() > 32
    return Decoded(rounded.astype(np.uint8) if has_overflowed else by_pillow)
