"""Cropping by a similarity transform: a filter that keeps the crop from aliasing, and then OpenCV's bilinear warp."""

import functools
import math

import numpy as np

from .._base.nested import Array
from .geometry import Rect, Shape, Similarity
from .picture import Picture, ReduciblePicture
from .regions import visible_part

# Up to this zoom the picture is blurred where it lies. Beyond it, shrinking it first is quicker.
_MOST_BLURRED_ZOOM = 3
# The variance of the blur, in pixels of the output. With less, the tests' zone plate shows rings that it does not have.
_BLUR_VARIANCE = 0.3
# OpenCV spreads a larger output over threads of its own, which would multiply ours, and can hang in a forked worker.
_BAND_PIXELS = 1 << 16
_OPENCV_TYPES = frozenset(map(np.dtype, (np.uint8, np.uint16, np.int16, np.float32, np.float64)))


def align(picture: Picture, similarity: Similarity, size: Shape, border: str) -> Array:
    rect = visible_part(_covering(similarity, size), picture.shape)
    if isinstance(picture, ReduciblePicture):
        picture, covered = picture.reduced(similarity.zoom)
        step = covered.shape[0] // picture.shape[0]
        # Scaling keeps the pixels' outer edges in place, which lie half a pixel before their centres.
        origin = (similarity.origin - complex(covered.left - 0.5, covered.top - 0.5)) / step - complex(0.5, 0.5)
        similarity = Similarity(similarity.turn / step, origin)
        rect = _covering(similarity, size).inside(picture.shape)
    turn, origin = similarity
    zoom = similarity.zoom
    if zoom <= _MOST_BLURRED_ZOOM:
        source = picture.part(rect)
    else:
        rect = rect.rounded_up(picture.shape)
        source = picture.scaled(rect, (_shrunk_length(rect.shape[0], zoom), _shrunk_length(rect.shape[1], zoom)))
        zoom = 1
    scale_y, scale_x = source.shape[0] / rect.shape[0], source.shape[1] / rect.shape[1]
    matrix = np.array(
        [
            (turn.real * scale_x, -turn.imag * scale_x, (origin.real - rect.left + 0.5) * scale_x - 0.5),
            (turn.imag * scale_y, turn.real * scale_y, (origin.imag - rect.top + 0.5) * scale_y - 0.5),
        ]
    )
    if source.dtype in _OPENCV_TYPES:
        return _warp(source, zoom, matrix, size, border)
    result = _warp(source.astype(np.float64), zoom, matrix, size, border)
    return (result if source.dtype.kind == "f" else np.rint(result)).astype(source.dtype)


def _covering(similarity: Similarity, size: Shape) -> Rect:
    """The pixels that the crop shows, and those that the filter reaches from there."""
    turn, origin = similarity
    across, down = turn * (size[1] - 1), turn * 1j * (size[0] - 1)
    centre, reach = origin + (across + down) / 2, math.ceil(2 * max(1, similarity.zoom))
    rows, columns = (abs(across.imag) + abs(down.imag)) / 2 + reach, (abs(across.real) + abs(down.real)) / 2 + reach
    return Rect(
        math.floor(centre.imag - rows),
        math.floor(centre.real - columns),
        math.floor(centre.imag + rows) + 1,
        math.floor(centre.real + columns) + 1,
    )


def _shrunk_length(length: int, zoom: float) -> int:
    """A round number within about 3% of ``length / zoom``, for the reason that `Rect.rounded_up` gives."""
    step = max(1, (1 << int(length / zoom).bit_length()) // 32)
    return max(1, round(length / zoom / step) * step)


def _warp(pixels: Array, zoom: float, matrix: Array, size: Shape, border: str) -> Array:
    """`matrix` takes a pixel (x, y, 1) of the output to its place in `pixels`."""
    import cv2  # It takes long to import, and only aligning needs it.

    if (variance := round(_BLUR_VARIANCE * (zoom * zoom - 1), 2)) > 0:
        kernel = _blur_kernel(variance)
        pixels = cv2.sepFilter2D(pixels, -1, kernel, kernel, borderType=cv2.BORDER_REPLICATE)
    result = np.empty((*size, *pixels.shape[2:]), pixels.dtype)
    mode = cv2.BORDER_REPLICATE if border == "edge" else cv2.BORDER_CONSTANT
    band_rows = max(1, _BAND_PIXELS // size[1])
    for first in range(0, size[0], band_rows):
        if first:
            matrix[:, 2] += band_rows * matrix[:, 1]
        band = result[first : first + band_rows]
        cv2.warpAffine(pixels, matrix, (size[1], len(band)), band, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, mode)
    return result


@functools.cache
def _blur_kernel(variance: float) -> Array:
    """Nearly a Gaussian. One that is sampled at whole pixels would have too little variance where it is narrow."""
    passes = math.ceil(2 * variance)
    side = variance / passes / 2
    return functools.reduce(np.convolve, [np.array([side, 1 - 2 * side, side])] * passes)
