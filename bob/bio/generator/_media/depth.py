"""Reducing pixels of any type to 8 bits, for the loaders' ``bits=8``."""

import functools

import numpy as np

from .._base.errors import Unreadable
from .._base.nested import Array


def to_8_bits(pixels: Array, white: float = 65535) -> Array:
    """Unsigned 16-bit values are scaled from 0 to `white`. Wider types state no range, so they must fit as they are."""
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype.kind == "b":
        return pixels.astype(np.uint8) * 255
    if pixels.dtype.kind == "u" and pixels.itemsize == 2:
        return _scaling_table(white)[pixels]
    return _rounded(pixels)


def high_bytes(pixels: Array) -> Array:
    """Reduce 16 bits as Pillow does for images with several channels, so that all of those come out alike."""
    return (pixels >> 8).astype(np.uint8)


@functools.lru_cache(maxsize=8)
def _scaling_table(white: float) -> Array:
    return np.rint(np.arange(65536) / white * 255).clip(max=255).astype(np.uint8)


def _rounded(pixels: Array) -> Array:
    remedy = "Leave bits unset to keep the values, and scale them in a transform."
    if pixels.dtype.kind not in "uif":
        raise Unreadable(f"bits=8 gives uint8, but its values are of the type {pixels.dtype}", remedy)
    low, high = pixels.min(), pixels.max()
    found = f"bits=8 gives uint8, but its {pixels.dtype.name} values run from {low:g} to {high:g}"
    if not (low >= -0.5 and high < 255.5):  # NaN fails this too.
        raise Unreadable(f"{found}, outside 0 to 255", remedy)
    if pixels.dtype.kind != "f":
        return pixels.astype(np.uint8)
    rounded = np.rint(pixels)
    # These are most likely meant as 0 to 1, perhaps with some overshoot from resampling.
    if high < 2 and not np.array_equal(rounded, pixels):
        raise Unreadable(f"{found}, and rounding them would leave a black picture", remedy)
    return rounded.astype(np.uint8)
