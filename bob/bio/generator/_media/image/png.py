"""PNG. Pillow reads all of it, but keeps 16 bits only for grey without alpha."""

from ..depth import high_bytes
from . import ffmpeg, pillow
from .common import Decoded, Request

_DEPTH_OFFSET, _COLOR_TYPE_OFFSET = 24, 25
_GRAY, _GRAY_ALPHA = 0, 4


def pillow_drops_depth(head: bytes) -> bool:
    return len(head) > _COLOR_TYPE_OFFSET and head[_DEPTH_OFFSET] == 16 and head[_COLOR_TYPE_OFFSET] != _GRAY


def decode(encoded: bytes, request: Request) -> Decoded:
    if not pillow_drops_depth(encoded):
        return pillow.decode(encoded, request)
    if not request.keep_depth and encoded[_COLOR_TYPE_OFFSET] != _GRAY_ALPHA:
        return pillow.decode(encoded, request)
    with pillow.opened(encoded) as image:
        image.load()  # Pillow finds damage that FFmpeg passes over, and EXIF may follow the pixels.
        pixels = ffmpeg.pixels_of(ffmpeg.decode_frame("png", encoded)).pixels
        if request.upright:
            pixels = pillow.orientation_of(image).apply(pixels)
        if not request.keep_depth:
            pixels = high_bytes(pixels)
        return Decoded(pixels, has_more=pillow.is_animated(image))
