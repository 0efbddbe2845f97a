"""Bilinear sampling along an affine map, in NumPy. For colour it takes under half the time that Pillow does."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._base.nested import Array, channels_last
from .geometry import Point, Shape

# Positions are rounded to a 64th of a pixel, so that weights are whole numbers.
_FRACTION_BITS = 6
_ONE = 1 << _FRACTION_BITS
# Red, green and blue share one 64-bit word, so that one operation does the work of three. Each has room for its 8 bits
# times two weights.
_SUM_BITS = 2 * _FRACTION_BITS
_CHANNEL_BITS = 8 + _SUM_BITS
_HALVES = sum(1 << (channel * _CHANNEL_BITS + _SUM_BITS - 1) for channel in range(3))
# The output is made in bands of rows, whose intermediate arrays fit into the processor's cache.
_BAND_PIXELS = 1 << 14


class Grid(NamedTuple):
    """The output's pixel (row, column) shows the source at ``start + row * down + column * across``, as (y, x)."""

    start: Point
    down: Point
    across: Point


def warp(pixels: Array, grid: Grid, size: Shape) -> Array:
    """`pixels` are ``(H, W)`` or ``(H, W, 3)``, of any type. Past their edge, the edge's pixels are repeated."""
    if pixels.ndim == 2:
        return _warp_plane(pixels, grid, size)
    if pixels.dtype != np.uint8:
        return channels_last(np.stack([_warp_plane(pixels[:, :, channel], grid, size) for channel in range(3)]))
    words = pixels[:, :, 2].astype(np.int64, order="C")
    for channel in (1, 0):
        words <<= _CHANNEL_BITS
        words += pixels[:, :, channel]
    planes = np.empty((3, *size), np.uint8)
    for rows, sums in _weighted_sums(words, grid, size):
        sums += _HALVES
        for plane, bits in zip(planes, (_SUM_BITS, _CHANNEL_BITS, _CHANNEL_BITS), strict=True):
            sums >>= bits
            plane[rows] = sums  # This keeps the lowest 8 bits.
    return channels_last(planes)


def _warp_plane(plane: Array, grid: Grid, size: Shape) -> Array:
    result = np.empty(size, plane.dtype)
    for rows, sums in _weighted_sums(plane.astype(np.float64, order="C"), grid, size):
        sums /= _ONE * _ONE
        result[rows] = sums if plane.dtype.kind == "f" else np.rint(sums, out=sums)
    return result


def _weighted_sums(source: Array, grid: Grid, size: Shape) -> Iterator[tuple[slice, Array]]:
    """For each band of the output, its rows, and its values times `_ONE` squared. `source` has 8 bytes a pixel."""
    height, width = source.shape
    flat = source.ravel()
    # The neighbours past the last row or column get no weight, so it does not matter which pixels stand in for them.
    neighbours = [flat[min(offset, len(flat) - 1) :] for offset in (0, 1, width, width + 1)]
    band_rows = min(size[0], max(1, _BAND_PIXELS // size[1]))
    # The allocator keeps one large block for the next call. It would hand several small ones back to the system.
    scratch = np.empty((7, band_rows, size[1]), np.int64)
    columns = np.arange(size[1])
    for first in range(0, size[0], band_rows):
        rows = np.arange(first, min(first + band_rows, size[0]))
        y, x, index, *corners = scratch[:, : len(rows)]
        _positions(grid, 0, rows, columns, height, out=y)
        _positions(grid, 1, rows, columns, width, out=x)
        np.right_shift(y, _FRACTION_BITS, out=index)
        index *= width
        index += np.right_shift(x, _FRACTION_BITS, out=corners[0])
        y &= _ONE - 1
        x &= _ONE - 1
        top_left, top_right, bottom_left, bottom_right = (
            pixels.take(index, out=corner.view(source.dtype), mode="clip")
            for pixels, corner in zip(neighbours, corners, strict=True)
        )
        top, bottom = _blend(top_left, top_right, x), _blend(bottom_left, bottom_right, x)
        yield slice(first, first + len(rows)), _blend(top, bottom, y)


def _positions(grid: Grid, axis: int, rows: Array, columns: Array, length: int, out: Array) -> None:
    """The source's y or x for each pixel of a band, times `_ONE`."""
    of_rows = np.rint((grid.start[axis] + rows * grid.down[axis]) * _ONE).astype(np.int64)
    of_columns = np.rint(columns * (grid.across[axis] * _ONE)).astype(np.int64)
    np.add(of_rows[:, None], of_columns, out=out)
    last = (length - 1) * _ONE
    extremes = out[0, 0], out[0, -1], out[-1, 0], out[-1, -1]
    if min(extremes) < 0 or max(extremes) > last:
        np.clip(out, 0, last, out=out)


def _blend(first: Array, second: Array, weight: Array) -> Array:
    """``first * (_ONE - weight) + second * weight``, in place. Both arrays are overwritten."""
    second -= first
    second *= weight
    first *= _ONE
    first += second
    return first
