"""Cropping by a similarity transform: a filter that keeps the crop from aliasing, and then OpenCV's bilinear warp."""

import math

import numpy as np

from .._base.nested import Array
from .blur import in_opencv
from .geometry import Rect, Shape, Similarity
from .picture import Picture, ReduciblePicture
from .regions import check_overlap

# Up to this zoom the picture is blurred where it lies. Beyond it, shrinking it first is quicker.
_MOST_BLURRED_ZOOM = 3
# OpenCV spreads a larger output over threads of its own, which would multiply ours, and can hang in a forked worker.
_BAND_PIXELS = 1 << 16


def align(picture: Picture, similarity: Similarity, size: Shape, border: str) -> Array:
    if (rect := _covering(similarity, size)) != rect.inside(picture.shape):
        check_overlap(similarity, size, picture.shape)
        rect = rect.inside(picture.shape)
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
        source = picture.blurred(rect, zoom)
    else:
        rect = rect.rounded_up(picture.shape)
        source = picture.scaled(rect, (_shrunk_length(rect.shape[0], zoom), _shrunk_length(rect.shape[1], zoom)))
    scale_y, scale_x = source.shape[0] / rect.shape[0], source.shape[1] / rect.shape[1]
    matrix = np.array(
        [
            (turn.real * scale_x, -turn.imag * scale_x, (origin.real - rect.left + 0.5) * scale_x - 0.5),
            (turn.imag * scale_y, turn.real * scale_y, (origin.imag - rect.top + 0.5) * scale_y - 0.5),
        ]
    )
    return in_opencv(source, lambda pixels: _warp(pixels, matrix, size, border))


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


def _warp(pixels: Array, matrix: Array, size: Shape, border: str) -> Array:
    """`matrix` takes a pixel (x, y, 1) of the output to its place in `pixels`."""
    import cv2  # It takes long to import, and only aligning needs it.

    result = np.empty((*size, *pixels.shape[2:]), pixels.dtype)
    mode = cv2.BORDER_REPLICATE if border == "edge" else cv2.BORDER_CONSTANT
    band_rows = max(1, _BAND_PIXELS // size[1])
    for first in range(0, size[0], band_rows):
        if first:
            matrix[:, 2] += band_rows * matrix[:, 1]
        band = result[first : first + band_rows]
        cv2.warpAffine(pixels, matrix, (size[1], len(band)), band, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, mode)
    return result
