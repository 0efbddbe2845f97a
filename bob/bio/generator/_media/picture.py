"""What cropping needs of an image or a frame."""

import math
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from PIL import Image

from .._base.errors import Unreadable
from .._base.nested import Array, channels_last
from .blur import blurred
from .geometry import Orientation, Rect, Shape

_CHANNELS = 1, 3
_LUMA_WEIGHTS = 0.299, 0.587, 0.114  # These are BT.601's, which Pillow uses at 8 bits.
# libjpeg reduces by averaging squares of pixels, which alone would alias. This much is left to our own filter.
_LEAST_ZOOM_AFTER_REDUCING = 1.5


class Picture(Protocol):
    """An image or a video frame. Its pixels are ``(H, W)`` or ``(H, W, 3)``."""

    shape: Shape

    def pixels(self) -> Array: ...

    def blurred(self, rect: Rect, zoom: float) -> Array:
        """`rect`, which lies inside the picture, for sampling at steps of `zoom`. It may be a view."""

    def scaled(self, rect: Rect, size: Shape) -> Array:
        """`rect`, which lies inside the picture, at `size`. Shrinking averages all that a pixel covers."""


class ArrayPicture:
    """A picture whose pixels are already in an array."""

    def __init__(self, pixels: Array) -> None:
        self._pixels = pixels
        self.shape = pixels.shape[0], pixels.shape[1]

    def pixels(self) -> Array:
        return self._pixels

    def blurred(self, rect: Rect, zoom: float) -> Array:
        return blurred(rect.of(self._pixels), zoom, zoom)

    def scaled(self, rect: Rect, size: Shape) -> Array:
        return through_pillow(rect.of(self._pixels), "resize", size[::-1], Image.Resampling.BILINEAR)


class ReduciblePicture:
    """A JPEG. It is decoded only once it is known how much it will be shrunk, because a reduced size costs less.

    `decode(step)` gives the upright pixels at `step` times less than `shape`, or at full size if it cannot.
    """

    def __init__(self, shape: Shape, orientation: Orientation, decode: Callable[[int], Array]) -> None:
        self.shape, self._orientation, self.decode = shape, orientation, decode
        self._decoded: dict[int, ArrayPicture] = {}

    def pixels(self) -> Array:
        return self._at(1).pixels()

    def blurred(self, rect: Rect, zoom: float) -> Array:
        return self._at(1).blurred(rect, zoom)

    def scaled(self, rect: Rect, size: Shape) -> Array:
        reduced, covered = self.reduced(min(rect.shape[0] / size[0], rect.shape[1] / size[1]))
        step = covered.shape[0] // reduced.shape[0]
        top, bottom = (rect.top - covered.top) / step, (rect.bottom - covered.top) / step
        left, right = (rect.left - covered.left) / step, (rect.right - covered.left) / step
        whole = Rect(int(top), int(left), math.ceil(bottom), math.ceil(right))
        box = left - whole.left, top - whole.top, right - whole.left, bottom - whole.top
        return through_pillow(whole.of(reduced.pixels()), "resize", size[::-1], Image.Resampling.BILINEAR, box)

    def reduced(self, zoom: float) -> tuple[ArrayPicture, Rect]:
        """The smallest picture that will do for shrinking by `zoom`, and the rectangle of this one that it covers."""
        step = next((step for step in (8, 4, 2) if zoom >= step * _LEAST_ZOOM_AFTER_REDUCING), 1)
        reduced = self._at(step)
        if reduced.shape == self.shape:
            return reduced, Rect(0, 0, *self.shape)
        # The last row and column that are stored may reach past the picture.
        height, width = reduced.shape[0] * step, reduced.shape[1] * step
        top = self.shape[0] - height if self._orientation.flip_rows else 0
        left = self.shape[1] - width if self._orientation.flip_columns else 0
        return reduced, Rect(top, left, top + height, left + width)

    def _at(self, step: int) -> ArrayPicture:
        if step not in self._decoded:
            self._decoded[step] = ArrayPicture(self.decode(step))
        return self._decoded[step]


def is_picture_shape(shape: tuple[int, ...]) -> bool:
    return len(shape) == 2 or (len(shape) == 3 and (shape[0] in _CHANNELS or shape[2] in _CHANNELS))


def picture_size(shape: tuple[int, ...]) -> Shape:
    """The height and the width of an array that `is_picture_shape`."""
    return (shape[-2], shape[-1]) if shape[0] in _CHANNELS else (shape[0], shape[1])


def check_picture_shape(shape: tuple[int, ...]) -> None:
    if not is_picture_shape(shape):
        raise Unreadable(
            f"its data has the shape {shape}, not a picture's (H, W), (C, H, W) or (H, W, C) with 1 or 3 channels",
            "Use the loader that fits the file, or a load_data of your own.",
        )
    if len(shape) == 3 and shape[0] in _CHANNELS and shape[2] in _CHANNELS:
        raise Unreadable(
            f"its picture has the shape {shape}, whose channels could be the first axis or the last",
            "Read it with a load_data of your own.",
        )


def pixels_in(data: Any) -> Array:
    """A view of a picture's array as ``(H, W)`` or ``(H, W, 3)``."""
    data = np.asarray(data)
    check_picture_shape(data.shape)
    if data.ndim == 2:
        return data
    pixels = channels_last(data) if len(data) in _CHANNELS else data
    return pixels[:, :, 0] if pixels.shape[2] == 1 else pixels


def packed(pixels: Array) -> Array:
    """Contiguous and writable: torch refuses negative strides and read-only memory."""
    if pixels.ndim == 2 or pixels.strides[1:] == (pixels.shape[2] * pixels.itemsize, pixels.itemsize):
        return pixels if pixels.flags.c_contiguous and pixels.flags.writeable else pixels.copy()
    # NumPy copies planes, or a turned or flipped picture, several times faster by plane than by pixel.
    result = np.empty(pixels.shape, pixels.dtype)
    for channel in range(pixels.shape[2]):
        result[:, :, channel] = pixels[:, :, channel]
    return result


def through_pillow(pixels: Array, method: str, *arguments: object) -> Array:
    """Resample pixels of any depth. Past 8 bits, Pillow takes only single planes of floats."""
    if pixels.dtype == np.uint8:
        return np.array(getattr(Image.fromarray(packed(pixels)), method)(*arguments))
    if pixels.ndim == 3:
        return np.stack([through_pillow(plane, method, *arguments) for plane in np.moveaxis(pixels, 2, 0)], axis=2)
    result = np.array(getattr(Image.fromarray(np.ascontiguousarray(pixels, np.float32)), method)(*arguments))
    return (result if pixels.dtype.kind == "f" else np.rint(result)).astype(pixels.dtype)


def in_color(pixels: Array, color: str | None) -> Array:
    """With the channels of `color`, and the same type."""
    if color == "rgb" and pixels.ndim == 2:
        return np.repeat(pixels[:, :, None], 3, axis=2)
    if color != "gray" or pixels.ndim == 2:
        return pixels
    if pixels.dtype == np.uint8:
        return through_pillow(pixels, "convert", "L")
    luma = pixels @ np.array(_LUMA_WEIGHTS)
    return (luma if pixels.dtype.kind == "f" else np.rint(luma)).astype(pixels.dtype)
