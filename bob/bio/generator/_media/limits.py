"""The largest picture that is decoded or produced, and the largest stored array that is read at once."""

import math
from collections.abc import Iterable

from .._base.errors import Unreadable

MOST_PIXELS = 1 << 27  # That is four times 8K.
MOST_ARRAY_BYTES = 1 << 34  # That is a minute and a half of full HD video.


def check_picture_size(height: int, width: int) -> None:
    if height * width > MOST_PIXELS:
        raise Unreadable(
            f"a picture of {height} by {width} is over the limit of {MOST_PIXELS:,} pixels",
            "Scale it down first, or check whether the file is damaged.",
        )


def check_coordinates(option: str, numbers: Iterable[float]) -> None:
    """For an option's coordinates and lengths."""
    if max(map(abs, numbers)) > MOST_PIXELS:
        raise ValueError(f"{option} has a number over the limit of {MOST_PIXELS:,} pixels.")


def check_array_size(shape: tuple[int, ...], item_bytes: int) -> None:
    if math.prod(shape) * item_bytes > MOST_ARRAY_BYTES:
        raise Unreadable(
            f"an array of the shape {shape} is over the limit of {MOST_ARRAY_BYTES >> 30} GiB for one record",
            "Read it row by row, with multiple_samples=True.",
        )
