"""Refusing crops that no face can have, before any memory is set aside for them."""

import math

from .._base.errors import Unreadable
from .geometry import Alignment, FaceRect, Rect, Region, Shape, Similarity
from .limits import MOST_PIXELS

#: How many times as long as the picture a face's crop may be. At that limit the whole picture fills only a few
#: pixels of a usual output.
_MOST_PICTURE_LENGTHS = 32
_LEAST_CROP_PIXELS = 3
_REMEDY = "Repair its annotations, or leave the file out with on_error='skip'."


def check_region(region: Region, picture: Shape, size: Shape | None) -> None:
    """`size` is the shape that the crop is scaled to, if it is scaled."""
    if isinstance(region, Alignment):
        assert size is not None
        _check_eyes(region, picture, size)
    elif isinstance(region, Similarity):
        assert size is not None
        _check_landmarks(region, picture, size)
    elif isinstance(region, Rect):
        _check_rect(region, picture, size)


def rect_text(rect: Rect) -> str:
    return f"rows {rect.top:.10g} to {rect.bottom:.10g} and columns {rect.left:.10g} to {rect.right:.10g}"


def _check_rect(rect: Rect, picture: Shape, size: Shape | None) -> None:
    height, width = rect.shape
    if isinstance(rect, FaceRect) and max(height, width) > _MOST_PICTURE_LENGTHS * max(picture):
        raise Unreadable(f"its annotated box, {rect_text(rect)}, is {_too_large(picture)}", _REMEDY)
    if size is None and height * width > MOST_PIXELS:
        raise Unreadable(
            f"the crop, {rect_text(rect)}, is over the limit of {MOST_PIXELS:,} pixels",
            "Check the crop or the annotations, or give a size=(height, width) to scale to.",
        )


def _check_eyes(alignment: Alignment, picture: Shape, size: Shape) -> None:
    distance = math.dist(*alignment.eyes)
    crop_length = max(size) * distance / math.dist(*alignment.targets)
    if distance < 1:
        problem = "are less than a pixel apart"
    elif crop_length > _MOST_PICTURE_LENGTHS * max(picture):
        problem = f"need a crop that is {_too_large(picture)}"
    else:
        return
    right, left = (f"({y:g}, {x:g})" for y, x in alignment.eyes)
    raise Unreadable(f"its annotated eyes, {right} and {left}, {problem}", _REMEDY)


def _check_landmarks(similarity: Similarity, picture: Shape, size: Shape) -> None:
    crop_length = max(size) * similarity.zoom
    if crop_length < _LEAST_CROP_PIXELS:
        raise Unreadable(f"its landmarks are so close together that the crop is {crop_length:.2g} pixels long", _REMEDY)
    if not crop_length <= _MOST_PICTURE_LENGTHS * max(picture):  # NaN fails this too.
        raise Unreadable(f"its landmarks need a crop that is {_too_large(picture)}", _REMEDY)


def _too_large(picture: Shape) -> str:
    return f"over {_MOST_PICTURE_LENGTHS} times as long as the picture of {picture[0]} by {picture[1]}"
