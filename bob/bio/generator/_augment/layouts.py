"""Names a record's axes, and moves a picture's channel axis."""

import re
from typing import Any

import numpy as np

from .._base.nested import Array

#: The axes of a record that is not taken apart into pictures, such as sound.
WHOLE = "whole"
#: The axes that a record may have, such as "THW" and "TCHW". N counts clips, and T frames.
Readings = tuple[str, ...]


def check_axes(axes: Any) -> None:
    if axes is not None and not (isinstance(axes, str) and re.fullmatch(f"N?T?(HW|CHW|HWC)|{WHOLE}", axes)):
        raise ValueError(
            f"axes={axes!r} is not valid. Use 'HW', 'CHW' or 'HWC' for a picture, with T in front for a clip and NT "
            f"for several; or {WHOLE!r} to give a function the record as it is."
        )


def axes_of(record: Any, readings: Readings) -> str:
    """The one of `readings` that fits the record. Without any, only the usual shapes of pictures are understood."""
    if not isinstance(record, np.ndarray) or readings == (WHOLE,):
        return WHOLE
    shape = record.shape
    fitting = [axes for axes in readings if len(axes) == len(shape)] if readings else _by_convention(shape)
    if len(fitting) == 1:
        return fitting[0]
    if readings and not fitting:
        raise ValueError(
            f"Augment expects the axes {' or '.join(readings)}, but the record has the shape {shape}. "
            "Load records of one kind, and name their axes with Augment(transforms, axes=...)."
        )
    raise ValueError(
        f"Augment cannot tell which axes of a record of shape {shape} are channels, and which are a clip's frames. "
        "Name them, as in Augment(transforms, axes='CHW'). A picture is 'HW', 'CHW' or 'HWC', a clip has T in front, "
        f"and several clips NT. With axes={WHOLE!r}, a function gets the record as it is."
    )


def _by_convention(shape: tuple[int, ...]) -> list[str]:
    if len(shape) < 3:
        return ["HW" if len(shape) == 2 else WHOLE]
    if len(shape) > 4:
        return []
    outer = "T" * (len(shape) - 3)
    return [outer + "CHW"] * (shape[-3] in (1, 3)) + [outer + "HWC"] * (shape[-1] in (1, 3, 4))


def require_picture(data: Any, layout: str, library: str) -> None:
    if not isinstance(data, np.ndarray):
        raise TypeError(
            f"{library} takes one picture, but the record is a {type(data).__name__}. Make it a dict, and name its "
            "pictures: Augment(transforms, images=[...], masks=[...])."
        )
    if layout == WHOLE:
        raise ValueError(
            f"{library} takes pictures, and this record of shape {data.shape} is none. "
            "Give Augment a function for sound and other data, or name a picture's axes with axes=."
        )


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
