"""What cropping needs of an image or a frame."""

from typing import Protocol

import numpy as np
from PIL import Image

from .._base.errors import Unreadable
from .._base.nested import Array, channels_last
from .geometry import Rect, Shape


class Picture(Protocol):
    """Pixels are ``(H, W)`` or ``(H, W, 3)``."""

    shape: Shape

    def pixels(self) -> Array: ...

    def scaled(self, rect: Rect, size: Shape) -> Array:
        """`rect`, which lies inside the picture, at `size`. Shrinking averages all that a pixel covers."""


class ArrayPicture:
    def __init__(self, pixels: Array) -> None:
        self._pixels = pixels
        self.shape = pixels.shape[0], pixels.shape[1]

    @classmethod
    def from_bob(cls, data: Array, color: str | None) -> "ArrayPicture":
        """From Bob's ``(H, W)`` or ``(3, H, W)``."""
        data = np.asarray(data)
        if not (data.ndim == 2 or (data.ndim == 3 and len(data) == 3)):
            raise Unreadable(
                f"its data has the shape {data.shape}, not a picture's (H, W) or (3, H, W)",
                "Use the loader that fits the file, or a load_data of your own.",
            )
        return cls(in_color(data if data.ndim == 2 else channels_last(data), color))

    def pixels(self) -> Array:
        return self._pixels

    def scaled(self, rect: Rect, size: Shape) -> Array:
        return through_pillow(rect.of(self._pixels), "resize", size[::-1], Image.Resampling.BILINEAR)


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
    """With a `color`, all files get one shape, and 16 bits are scaled to 8 so that they get one type too."""
    if color is None:
        return pixels
    if pixels.dtype == np.uint16:
        pixels = ((pixels.astype(np.uint32) + 128) // 257).astype(np.uint8)
    if color == "rgb":
        return pixels if pixels.ndim == 3 else np.repeat(pixels[:, :, None], 3, axis=2)
    if pixels.ndim == 2:
        return pixels
    if pixels.dtype == np.uint8:
        return through_pillow(pixels, "convert", "L")
    return (pixels @ np.array([0.299, 0.587, 0.114])).astype(pixels.dtype)
