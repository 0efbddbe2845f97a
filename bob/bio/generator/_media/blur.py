"""The filter that keeps a picture from aliasing when it is sampled at wider steps than its pixels."""

import functools
import math
from collections.abc import Callable

import numpy as np

from .._base.nested import Array

# In pixels of the result. With less, the tests' zone plate shows rings that it does not have.
_VARIANCE = 0.3
_OPENCV_TYPES = frozenset(map(np.dtype, (np.uint8, np.uint16, np.int16, np.float32, np.float64)))


def blurred(pixels: Array, zoom_y: float, zoom_x: float, out: Array | None = None) -> Array:
    """For samples that lie so many pixels apart. `out` may be `pixels`."""
    import cv2  # It takes long to import, and only aligning needs it.

    if max(zoom_y, zoom_x) <= 1:
        return pixels
    across, down = _kernel(round(zoom_x, 2)), _kernel(round(zoom_y, 2))
    # Unlike GaussianBlur, this starts none of OpenCV's threads.
    return in_opencv(pixels, lambda some: cv2.sepFilter2D(some, -1, across, down, out, borderType=cv2.BORDER_REPLICATE))


def in_opencv(pixels: Array, function: Callable[[Array], Array]) -> Array:
    """Apply `function`, by way of floats if OpenCV lacks the type."""
    if pixels.dtype in _OPENCV_TYPES:
        return function(pixels)
    result = function(pixels.astype(np.float64))
    return (result if pixels.dtype.kind == "f" else np.rint(result)).astype(pixels.dtype)


@functools.cache
def _kernel(zoom: float) -> Array:
    """Nearly a Gaussian. One that is sampled at whole pixels would have too little variance where it is narrow."""
    variance = _VARIANCE * max(0, zoom * zoom - 1)
    passes = max(1, math.ceil(2 * variance))
    side = variance / passes / 2
    return functools.reduce(np.convolve, [np.array([side, 1 - 2 * side, side])] * passes)
