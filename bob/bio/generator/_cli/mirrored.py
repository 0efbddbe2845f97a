"""Tells the points of a face whose right and left were mixed up."""

from typing import Any

from .._catalog.faces import BOX, EYES, Names, marks_in, points_of

_MOUTH = ("mouthright", "mouthleft")
# In profile, a pair of points nearly meets, and noise decides their order. So a pair counts only from these widths.
# From the front, the eyes lie 0.85 of their height above the mouth apart, and 0.45 of the box's width.
_LEAST_SHARE_OF_HEIGHT = 0.3
_LEAST_SHARE_OF_BOX = 0.2
_LEAST_SHARE_OF_WIDEST = 0.4
_LEAST_PIXELS = 5


def eye_distance(annotation: Any) -> float:
    eyes = _pair(annotation, EYES)
    return 0.0 if eyes is None else abs(eyes[1] - eyes[0])


def mixed_up_sides(annotation: Any, widest_eyes: float) -> str | None:
    """What is wrong, if anything. `widest_eyes` is the largest `eye_distance` in the same video."""
    eyes, mouth = _pair(annotation, EYES), _pair(annotation, _MOUTH)
    if eyes is None:
        return None
    middle, across = (eyes[0] + eyes[1]) / 2, eyes[1] - eyes[0]
    if mouth is not None and (down := (mouth[0] + mouth[1]) / 2 - middle):
        # However a face is turned in the picture, its left lies a quarter turn from the way down to its mouth.
        for names, (right, left) in ((EYES, eyes), (_MOUTH, mouth)):
            if ((left - right) / down).imag > _LEAST_SHARE_OF_HEIGHT:
                return f"{names[0]} and {names[1]} are swapped or mirrored"
        return None
    box = marks_in(annotation, BOX)
    least = _LEAST_SHARE_OF_BOX * (box[3] - box[1]) if box else _LEAST_SHARE_OF_WIDEST * widest_eyes
    # Two points cannot show a face's sides, so only a turn of over 135 degrees is taken for a mistake.
    if -across.real <= max(abs(across.imag), least, _LEAST_PIXELS):
        return None
    with_nose = marks_in(annotation, (*EYES, "nose"))
    if with_nose and ((complex(with_nose[5], with_nose[4]) - middle) / across).imag > 0:
        return None  # The face is upside down.
    return "reye and leye are swapped or mirrored, or else the face is upside down"


def _pair(annotation: Any, names: Names) -> list[complex] | None:
    """Each point as x + iy, so that a quotient gives the turn from one direction to another."""
    marks = marks_in(annotation, names)
    return None if marks is None else [complex(x, y) for y, x in points_of(marks)]
