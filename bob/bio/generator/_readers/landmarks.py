"""The option `landmarks` of a crop: which points it reads, and where in the output they belong."""

import functools
from typing import Any

from .._base.errors import Unreadable
from .._catalog.faces import FIVE_POINTS, Names, marks_in, points_of
from .._media.geometry import Point, Shape
from .._media.limits import check_coordinates

#: "arcface", or each name with its position, sorted by name.
Landmarks = str | tuple[tuple[str, Point], ...]

#: Where ArcFace has the `FIVE_POINTS` in a picture of 112 by 112.
_ARCFACE = (51.6963, 38.2946), (51.5014, 73.5318), (71.7366, 56.0252), (92.3655, 41.5493), (92.2041, 70.7299)
_ARCFACE_SIDE = 112
# The template began as one for 112 by 96, which got 8 more columns on each side. So that width still holds the face.
_ARCFACE_LEAST_WIDTH = 96


def checked_landmarks(landmarks: Any) -> Landmarks:
    if isinstance(landmarks, str) and landmarks == "arcface":
        return landmarks
    try:
        positions = dict(landmarks)
        names = tuple(sorted(positions))
        marks = marks_in(positions, names) if all(isinstance(name, str) for name in names) else None
    except (Unreadable, TypeError, ValueError):
        marks = None
    if marks is None:
        raise ValueError(
            f"landmarks={landmarks!r} is not valid. Use 'arcface', or a dict from two or more annotation names to "
            "different positions in the output, in pixels: {'reye': (y, x), 'leye': (y, x), ...}."
        )
    check_coordinates("landmarks", marks)
    return tuple(zip(names, points_of(marks), strict=True))


def landmark_names(landmarks: Landmarks) -> Names:
    return FIVE_POINTS if isinstance(landmarks, str) else tuple(name for name, _ in landmarks)


@functools.lru_cache(maxsize=16)
def landmark_positions(landmarks: Landmarks, size: Shape) -> tuple[Point, ...]:
    """In the order of `landmark_names`. ArcFace's are scaled to `size` without stretching, and centred in it."""
    if not isinstance(landmarks, str):
        return tuple(position for _, position in landmarks)
    scale = min(size[0] / _ARCFACE_SIDE, size[1] / _ARCFACE_LEAST_WIDTH)
    top, left = ((length - scale * _ARCFACE_SIDE) / 2 for length in size)
    return tuple((top + scale * y, left + scale * x) for y, x in _ARCFACE)
