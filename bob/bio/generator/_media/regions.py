"""Refusing crops that no face can have, before any memory is set aside for them."""

from .._base.errors import Unreadable
from .geometry import FaceRect, Rect, Region, Shape, Similarity
from .limits import MOST_PIXELS

#: How many times as long as the picture a face's crop may be. At that limit the whole picture fills only a few
#: pixels of a usual output.
_MOST_PICTURE_LENGTHS = 32
_LEAST_CROP_PIXELS = 3
_REMEDY = "Repair its annotations, or leave the file out with on_error='skip'."


def check_region(region: Region, picture: Shape, size: Shape | None) -> None:
    """`size` is the shape that the crop is scaled to, if it is scaled."""
    if isinstance(region, Similarity):
        assert size is not None
        _check_landmarks(region, picture, size)
    elif isinstance(region, Rect):
        _check_rect(region, picture, size)


def visible_part(rect: Rect, picture: Shape) -> Rect:
    visible = rect.inside(picture)
    if min(visible.shape) <= 0:
        raise _outside(_rect_text(rect), picture)
    return visible


def check_overlap(similarity: Similarity, size: Shape, picture: Shape) -> None:
    """Two rectangles lie apart if all corners of one lie beyond a side of the other."""
    turn, origin = similarity
    of_crop = [origin + turn * corner for corner in _corners(size)]
    of_picture = [(corner - origin) / turn for corner in _corners(picture)]
    for corners, (height, width) in ((of_crop, picture), (of_picture, size)):
        ys, xs = [corner.imag for corner in corners], [corner.real for corner in corners]
        if max(ys) <= -0.5 or max(xs) <= -0.5 or min(ys) >= height - 0.5 or min(xs) >= width - 0.5:
            centre = sum(of_crop) / 4
            raise _outside(f"around ({centre.imag:.0f}, {centre.real:.0f})", picture)


def _corners(shape: Shape) -> list[complex]:
    return [complex(x - 0.5, y - 0.5) for y in (0, shape[0]) for x in (0, shape[1])]


def _outside(where: str, picture: Shape) -> Unreadable:
    return Unreadable(
        f"the crop, {where}, lies outside the picture of {picture[0]} by {picture[1]}",
        "Check the crop or the annotations: coordinates are (y, x).",
    )


def _rect_text(rect: Rect) -> str:
    return f"rows {rect.top:.10g} to {rect.bottom:.10g} and columns {rect.left:.10g} to {rect.right:.10g}"


def _check_rect(rect: Rect, picture: Shape, size: Shape | None) -> None:
    height, width = rect.shape
    if isinstance(rect, FaceRect) and max(height, width) > _MOST_PICTURE_LENGTHS * max(picture):
        raise Unreadable(f"its annotated box, {_rect_text(rect)}, is {_too_large(picture)}", _REMEDY)
    if size is None and height * width > MOST_PIXELS:
        raise Unreadable(
            f"the crop, {_rect_text(rect)}, is over the limit of {MOST_PIXELS:,} pixels",
            "Check the crop or the annotations, or give a size=(height, width) to scale to.",
        )


def _check_landmarks(similarity: Similarity, picture: Shape, size: Shape) -> None:
    crop_length = max(size) * similarity.zoom
    if crop_length < _LEAST_CROP_PIXELS:
        raise Unreadable(
            f"its annotated points are so close together that the crop is {crop_length:.2g} pixels long", _REMEDY
        )
    if not crop_length <= _MOST_PICTURE_LENGTHS * max(picture):  # NaN fails this too.
        raise Unreadable(f"its annotated points need a crop that is {_too_large(picture)}", _REMEDY)


def _too_large(picture: Shape) -> str:
    return f"over {_MOST_PICTURE_LENGTHS} times as long as the picture of {picture[0]} by {picture[1]}"
