"""Tells from an array's shape what it holds, and moves its channel axis."""

from typing import Any

import numpy as np

from .._base.nested import Array


def layout_of(shape: tuple[int, ...]) -> str | None:
    """The axes of a picture: "HW", "CHW" or "HWC". It is None if no picture has this shape."""
    if len(shape) == 2:
        return "HW"
    if len(shape) == 3 and shape[0] in (1, 3):
        return "CHW"
    if len(shape) == 3 and shape[2] in (1, 3, 4):
        return "HWC"
    return None


def is_clip(data: Any, is_gray: bool) -> bool:
    if not isinstance(data, np.ndarray):
        return False
    if data.ndim == 3:
        return is_gray or layout_of(data.shape) is None
    return data.ndim == 4


def require_picture(data: Any, library: str) -> str:
    """Return the layout of `data`, or raise if it is not a picture."""
    if not isinstance(data, np.ndarray):
        raise TypeError(
            f"{library} takes one picture, but the record is a {type(data).__name__}. Pick the picture in a function: "
            "transform=lambda data, rng: {**data, 'image': augment(data['image'], rng)}."
        )
    layout = layout_of(data.shape)
    if layout is None:
        raise ValueError(
            f"{library} takes pictures, but got an array of shape {data.shape}. "
            "Load records of shape (H, W), (3, H, W) or (H, W, 3), or clips of those."
        )
    return layout


def interleaved(picture: Array, layout: str) -> Array:
    """`picture` as a contiguous, writable (H, W, C) or (H, W) array. What decoders give needs no copy.

    Libraries pick their code by the memory layout and may round differently, so they always get this one.
    """
    pixels = picture.transpose(1, 2, 0) if layout == "CHW" else picture
    flags = pixels.flags
    if flags.c_contiguous and flags.writeable:
        return pixels
    if layout == "CHW":
        # Copying plane by plane is several times faster than copying the transposed view.
        result = np.empty(pixels.shape, pixels.dtype)
        for channel, plane in enumerate(picture):
            result[:, :, channel] = plane
        return result
    return np.array(pixels, order="C")


def in_layout(pixels: Array, layout: str) -> Array:
    """A view of an (H, W, C) or (H, W) result in the record's layout. A grey record that got colour becomes CHW."""
    if pixels.ndim != 3 or layout == "HWC":
        return pixels
    if layout == "HW" and pixels.shape[2] == 1:
        return pixels[:, :, 0]
    return pixels.transpose(2, 0, 1)
