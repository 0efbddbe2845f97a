"""Pixels of 16 bits. Deep grey values are measurements, such as distance or heat, so they are never scaled."""

import av
import numpy as np
from av.video.reformatter import ColorRange

from .._base.errors import Unreadable
from .._base.nested import Array
from .image.ffmpeg import pixels_of
from .picture import in_color

_WHITE = 65535
_FROM_8_BITS = 257  # It takes 255 to 65535.


def is_deep(pixel_format: av.VideoFormat) -> bool:
    return pixel_format.components[0].bits > 8


def is_gray(pixel_format: av.VideoFormat) -> bool:
    return pixel_format.name.startswith(("gray", "ya"))


def exact_bits(pixel_format: av.VideoFormat) -> int:
    """What a video has by default. The range of measurements often fills only the lowest bits, unlike a colour's."""
    if not (is_gray(pixel_format) and is_deep(pixel_format)):
        return 8
    if "f" in pixel_format.name or pixel_format.components[0].bits > 16:
        raise Unreadable(
            f"its grey values are of the type {pixel_format.name}, which 16 bits do not hold exactly",
            "To have them scaled, with floats cut to the range from 0 to 1, pass bits=16 or bits=8.",
        )
    return 16


def deep_pixels(frame: av.VideoFrame, gray: bool) -> Array:
    """A frame of more than 8 bits, as ``(H, W)`` or ``(H, W, 3)``. Colour is stretched to fill 16 bits."""
    if frame.format.components[0].bits > 16:
        frame = frame.reformat(format="gray16le" if is_gray(frame.format) else "rgb48le", threads=1)
    elif gray and not is_gray(frame.format):
        frame = frame.reformat(format="gray16le", dst_color_range=ColorRange.JPEG, threads=1)
    if is_gray(frame.format):
        frame.color_range = ColorRange.JPEG  # Recorders often tag measurements with video's limited range.
        return pixels_of(frame).pixels
    bits = frame.format.components[0].bits
    pixels = pixels_of(frame).pixels
    # Repeating the highest bits in the lowest takes white to white.
    return pixels if bits == 16 else pixels << (16 - bits) | pixels >> (2 * bits - 16)


def in_16_bits(pixels: Array, color: str | None) -> Array:
    """8-bit values are stretched to fill 16 bits. Wider ones are kept, and so must fit."""
    if pixels.dtype == np.uint8:
        return np.multiply(in_color(pixels, color), _FROM_8_BITS, dtype=np.uint16)
    return in_color(_as_uint16(pixels), color)


def _as_uint16(pixels: Array) -> Array:
    if pixels.dtype == np.uint16:
        return pixels
    remedy = "Leave bits unset to keep the values."
    if pixels.dtype.kind not in "uif":
        raise Unreadable(f"bits=16 gives uint16, but its values are of the type {pixels.dtype}", remedy)
    low, high = pixels.min(), pixels.max()
    if not (low >= 0 and high <= _WHITE and np.array_equal(np.rint(pixels), pixels)):
        raise Unreadable(
            f"bits=16 gives whole numbers from 0 to {_WHITE}, which its {pixels.dtype.name} values "
            f"from {low:g} to {high:g} are not",
            remedy,
        )
    return pixels.astype(np.uint16)
