"""What cropping needs of an image or a frame."""

from typing import Protocol

import numpy as np
from PIL import Image

from .._base.errors import Unreadable
from .._base.nested import Array, channels_last
from .depth import to_8_bits
from .geometry import Rect, Shape


class Picture(Protocol):
    """An image or a video frame. Its pixels are ``(H, W)`` or ``(H, W, 3)``."""

    shape: Shape

    def pixels(self) -> Array: ...

    def scaled(self, rect: Rect, size: Shape) -> Array:
        """`rect`, which lies inside the picture, at `size`. Shrinking averages all that a pixel covers."""


class ArrayPicture:
    """A picture whose pixels are already in an array."""

    def __init__(self, pixels: Array) -> None:
        self._pixels = pixels
        self.shape = pixels.shape[0], pixels.shape[1]

    @classmethod
    def from_bob(cls, data: Array, color: str | None) -> "ArrayPicture":
        """From Bob's ``(H, W)`` or ``(3, H, W)``."""
        data = np.asarray(data)
        check_picture_shape(data.shape)
        return cls(in_color(data if data.ndim == 2 else channels_last(data), color))

    def pixels(self) -> Array:
        return self._pixels

    def scaled(self, rect: Rect, size: Shape) -> Array:
        return through_pillow(rect.of(self._pixels), "resize", size[::-1], Image.Resampling.BILINEAR)


def is_picture_shape(shape: tuple[int, ...]) -> bool:
    return len(shape) == 2 or (len(shape) == 3 and shape[0] == 3)


def check_picture_shape(shape: tuple[int, ...]) -> None:
    if not is_picture_shape(shape):
        raise Unreadable(
            f"its data has the shape {shape}, not a picture's (H, W) or (3, H, W)",
            "Use the loader that fits the file, or a load_data of your own.",
        )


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


def in_color(pixels: Array, color: str | None, white: float = 65535) -> Array:
    """With a `color`, all files get one shape and 8 bits. `white` is the top of the range of 16-bit pixels."""
    if color is None:
        return pixels
    pixels = to_8_bits(pixels, white)
    if color == "rgb":
        return pixels if pixels.ndim == 3 else np.repeat(pixels[:, :, None], 3, axis=2)
    return pixels if pixels.ndim == 2 else through_pillow(pixels, "convert", "L")
