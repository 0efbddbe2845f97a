"""Bob's annotations, as plain boxes, eyes and landmarks."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from .._base.errors import Unreadable
from .containers import Frame, frame_name

#: The y and the x of each of some points, in one row: the corners of a box, the two eyes, or landmarks.
Marks = tuple[float, ...]
#: What the annotations call those points.
Names = tuple[str, ...]
#: The points of one face, and whatever else is known of it, by name.
Annotation = dict[str, Any]
BOX = ("topleft", "bottomright")
EYES = ("reye", "leye")
#: As Bob's MTCNN names them. Right and left are the subject's.
FIVE_POINTS = ("reye", "leye", "nose", "mouthright", "mouthleft")
#: The form in which Bob's VGGFace2 gives a box. The size is (height, width).
_SIZED_BOX = ("topleft", "size")


def marks_in(annotation: Any, names: Names) -> Marks | None:
    """The named points of one picture. `None` if one is missing, or if nothing can be cropped by them."""
    marks = _given_marks(annotation, names)
    if marks is None or _flaw(marks, names):
        return None
    if max(map(abs, marks)) < 2 and any(number % 1 for number in marks):
        raise Unreadable(f"its {in_words(names)} look like fractions of the picture", "Give them in pixels.")
    return marks


def extent_of(annotation: Annotation) -> Marks | None:
    """The face's box, or else the box around all its points. `None` if it has no point."""
    if box := marks_in(annotation, BOX):
        return box
    points = [point for value in annotation.values() for point in _points_in(value)]
    if not points:
        return None
    ys, xs = zip(*points, strict=True)
    return min(ys), min(xs), max(ys), max(xs)


def _points_in(value: Any) -> list[list[float]]:
    """`value` is plain JSON: a point, a list of points, or anything else."""
    if not isinstance(value, list):
        return []
    if len(value) == 2 and all(type(number) in (int, float) and math.isfinite(number) for number in value):
        return [value]
    return [point for part in value for point in _points_in(part)]


def points_of(marks: Marks) -> list[tuple[float, float]]:
    return list(zip(marks[::2], marks[1::2], strict=True))


def flaw_in(annotation: Any, names: Names) -> str | None:
    """Why nothing can be cropped by these points. `None` if they are usable, or not given at all."""
    if absent := absent_landmarks(annotation, names):
        return f"landmark {absent[0]} is missing" if len(absent) == 1 else f"landmarks {in_words(absent)} are missing"
    marks = _given_marks(annotation, names)
    if marks is None or (flaw := _flaw(marks, names)) is None:
        return None
    points = [f"{name} ({y:g}, {x:g})" for name, (y, x) in zip(names, points_of(marks), strict=True)]
    return f"{in_words(points)} {flaw}"


def absent_landmarks(annotation: Any, names: Names) -> list[str]:
    """The landmarks that an annotation lacks although it has others. Half a box, or one eye, stands for no face."""
    if names in (BOX, EYES) or not isinstance(annotation, Mapping):
        return []
    absent = [name for name in names if annotation.get(name) is None]
    return absent if len(absent) < len(names) else []


def is_mistaken(annotation: Any, names: Names) -> bool:
    """Whether the points are wrong. An empty box or points of NaN are not: they stand for no face."""
    marks = _given_marks(annotation, names)
    if marks is None:
        return bool(absent_landmarks(annotation, names))
    if any(map(math.isinf, marks)) or any(math.isnan(y) != math.isnan(x) for y, x in points_of(marks)):
        return True
    if names in (BOX, EYES):
        return names == BOX and _is_reversed(marks)
    return any(map(math.isnan, marks)) and not all(map(math.isnan, marks))


def by_frame(annotations: Any) -> dict[Frame, Any]:
    """A video's annotations, from a dict by frame or from a list with an item for each frame."""
    if isinstance(annotations, list):
        return dict(enumerate(annotations))
    if isinstance(annotations, Mapping):
        return {frame_name(frame): annotation for frame, annotation in annotations.items()}
    return {}


def in_words(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}"


def _given_marks(annotation: Any, names: Names) -> Marks | None:
    if not isinstance(annotation, Mapping):
        return None
    if names == BOX and annotation.get("bottomright") is None and _is_pair(annotation.get("size")):
        names = _SIZED_BOX
    values = [annotation.get(name) for name in names]
    if any(value is None for value in values):
        return None
    marks: Marks = ()
    for name, value in zip(names, values, strict=True):
        try:
            marks += _point(value)
        except (TypeError, ValueError, OverflowError):
            raise Unreadable(
                f"its annotated {name}, {value!r}, is not two numbers (y, x)", "Repair its annotations."
            ) from None
    if names is _SIZED_BOX:
        top, left, height, width = marks
        return top, left, top + height, left + width
    return marks


def _is_pair(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str) and len(value) == 2


def _point(value: Any) -> tuple[float, float]:
    if isinstance(value, str):
        raise TypeError("The text '12' would pass for the point (1, 2).")
    y, x = value
    return float(y), float(x)


def _is_reversed(box: Marks) -> bool:
    top, left, bottom, right = box
    return bottom < top or right < left


def _flaw(marks: Marks, names: Names) -> str | None:
    if not all(map(math.isfinite, marks)):
        return "are not finite"
    if names != BOX:
        return "are the same point" if marks == marks[:2] * len(names) else None
    if _is_reversed(marks):
        return "make a reversed box, which ends above or left of its start"
    top, left, bottom, right = marks
    return "make an empty box" if top == bottom or left == right else None
