"""PBM, PGM and PPM. Pillow would rescale those of more than 8 bits, so we read their values ourselves."""

import re
from typing import NamedTuple

import numpy as np

from ..._base.nested import Array
from ..limits import check_picture_size
from . import pillow
from .common import Decoded, Request, damaged

_COMMENT = rb"#[^\r\n]*+"
_NUMBER = rb"(?:\s|" + _COMMENT + rb")++(\d{1,10})"
_HEADER = re.compile(rb"P([2356])" + 3 * _NUMBER + rb"\s")


class Header(NamedTuple):
    """What a PGM or PPM file says before its pixels."""

    shape: tuple[int, int, int]
    white: int
    is_text: bool
    length: int


def read_header(encoded: bytes) -> Header | None:
    """`None` for a PBM, which has no depth, and for a malformed header."""
    match = _HEADER.match(encoded)
    if match is None:
        return None
    variant, width, height, white = map(int, match.groups())
    return Header((height, width, 3 if variant in (3, 6) else 1), white, variant in (2, 3), match.end())


def decode(encoded: bytes, request: Request) -> Decoded:
    header = read_header(encoded)
    if header is None:
        return pillow.decode(encoded, request)
    height, width, channels = header.shape
    count = height * width * channels
    is_deep = 255 < header.white <= 65535
    has_more = not header.is_text and bool(_HEADER.match(encoded, header.length + count * (2 if is_deep else 1)))
    if not (is_deep and count):
        with pillow.opened(encoded) as image:
            return Decoded(pillow.pixels_of(image), has_more=has_more)
    check_picture_size(height, width)
    pixels = _values(encoded, header, count).reshape(header.shape)
    return Decoded(pixels if channels == 3 else pixels[:, :, 0], header.white, has_more)


def _values(encoded: bytes, header: Header, count: int) -> Array:
    try:
        if not header.is_text:
            return np.frombuffer(encoded, ">u2", count, header.length).astype(np.uint16)
        words = re.sub(_COMMENT, b"", encoded[header.length :]).split()
        values = np.fromiter(map(int, words), np.int64, count)
    except (ValueError, OverflowError) as error:
        raise damaged(f"it does not hold its {count:,} values") from error
    if values.min() < 0 or values.max() > header.white:
        raise damaged(f"it has values outside 0 to {header.white}")
    return values.astype(np.uint16)
