"""Reducing pixels of any type to 8 bits, as the loaders' ``color`` option promises."""

import functools

import numpy as np

from .._base.errors import Unreadable
from .._base.nested import Array
from .._base.notices import warn_once


def to_8_bits(pixels: Array, white: float = 65535) -> Array:
    """Unsigned 16-bit values are scaled from 0 to `white`. Wider types state no range, so they must fit as they are."""
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype.kind == "b":
        return pixels.astype(np.uint8) * 255
    if pixels.dtype.kind == "u" and pixels.itemsize == 2:
        if pixels.ndim == 2:
            warn_of_lost_depth()
        return _scaling_table(white)[pixels]
    return _rounded(pixels)


def high_bytes(pixels: Array) -> Array:
    """Reduce 16 bits as Pillow does for images with several channels, so that all of those come out alike."""
    if pixels.ndim == 2:
        warn_of_lost_depth()
    return (pixels >> 8).astype(np.uint8)


def warn_of_lost_depth() -> None:
    """Deep grey data is often depth or infrared. It may use a small part of its range, and then lose nearly all."""
    warn_once(
        "color= reduces grey pictures of more than 8 bits to 8. Leave color unset to keep their exact values. "
        "LoadVideo keeps them only with bits=16."
    )


@functools.lru_cache(maxsize=8)
def _scaling_table(white: float) -> Array:
    return np.rint(np.arange(65536) / white * 255).clip(max=255).astype(np.uint8)


def _rounded(pixels: Array) -> Array:
    remedy = "Leave color unset to keep the values, and scale them in a transform."
    if pixels.dtype.kind not in "uif":
        raise Unreadable(f"color= gives 8 bits, but its values are of the type {pixels.dtype}", remedy)
    low, high = pixels.min(), pixels.max()
    found = f"color= gives 8 bits, but its {pixels.dtype.name} values run from {low:g} to {high:g}"
    if not (low >= -0.5 and high < 255.5):  # NaN fails this too.
        raise Unreadable(f"{found}, outside 0 to 255", remedy)
    if pixels.dtype.kind != "f":
        return pixels.astype(np.uint8)
    rounded = np.rint(pixels)
    if not np.array_equal(rounded, pixels):
        # These are most likely meant as 0 to 1, perhaps with some overshoot from resampling.
        if high < 2:
            raise Unreadable(f"{found}, and rounding them would leave a black picture", remedy)
        if pixels.ndim == 2:
            warn_of_lost_depth()
    return rounded.astype(np.uint8)
