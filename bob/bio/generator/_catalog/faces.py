"""Bob's annotations, as plain boxes and eyes."""

import math
from collections.abc import Mapping
from typing import Any

from .._base.errors import Unreadable
from .containers import Frame, frame_name

#: Two points, each (y, x): the corners of a box, or the right eye and the left.
Marks = tuple[float, float, float, float]
BOX = ("topleft", "bottomright")
EYES = ("reye", "leye")
#: The form in which Bob's VGGFace2 gives a box. The size is (height, width).
_SIZED_BOX = ("topleft", "size")


def marks_in(annotation: Any, names: tuple[str, str]) -> Marks | None:
    """The box or the eyes of one picture. `None` if they are missing, or if nothing can be cropped by them."""
    marks = _given_marks(annotation, names)
    if marks is None or _flaw(marks, names):
        return None
    if max(map(abs, marks)) < 2 and any(number % 1 for number in marks):
        raise Unreadable(f"its {' and '.join(names)} look like fractions of the picture", "Give them in pixels.")
    return marks


def flaw_in(annotation: Any, names: tuple[str, str]) -> str | None:
    """Why nothing can be cropped by this box or these eyes. `None` if they are usable, or not given at all."""
    marks = _given_marks(annotation, names)
    if marks is None or (flaw := _flaw(marks, names)) is None:
        return None
    y, x, other_y, other_x = marks
    return f"{names[0]} ({y:g}, {x:g}) and {names[1]} ({other_y:g}, {other_x:g}) {flaw}"


def is_mistaken(annotation: Any, names: tuple[str, str]) -> bool:
    """Whether the box or the eyes are wrong. An empty box or a point of NaN is not: it stands for no face."""
    marks = _given_marks(annotation, names)
    if marks is None:
        return False
    y, x, other_y, other_x = marks
    has_half_a_point = math.isnan(y) != math.isnan(x) or math.isnan(other_y) != math.isnan(other_x)
    return has_half_a_point or any(map(math.isinf, marks)) or (names == BOX and _is_reversed(marks))


def by_frame(annotations: Any) -> dict[Frame, Any]:
    """A video's annotations, from a dict by frame or from a list with an item for each frame."""
    if isinstance(annotations, list):
        return dict(enumerate(annotations))
    if isinstance(annotations, Mapping):
        return {frame_name(frame): annotation for frame, annotation in annotations.items()}
    return {}


def _given_marks(annotation: Any, names: tuple[str, str]) -> Marks | None:
    if not isinstance(annotation, Mapping):
        return None
    if names == BOX and annotation.get("bottomright") is None and _is_pair(annotation.get("size")):
        names = _SIZED_BOX
    first, second = annotation.get(names[0]), annotation.get(names[1])
    if first is None or second is None:
        return None
    try:
        (y, x), (other_y, other_x) = _point(first), _point(second)
    except (TypeError, ValueError, OverflowError):
        found = {name: annotation[name] for name in names}
        raise Unreadable(f"its annotation {found} is not two (y, x) points", "Repair its annotations.") from None
    return (y, x, y + other_y, x + other_x) if names == _SIZED_BOX else (y, x, other_y, other_x)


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


def _flaw(marks: Marks, names: tuple[str, str]) -> str | None:
    y, x, other_y, other_x = marks
    if not all(map(math.isfinite, marks)):
        return "are not finite"
    if names == EYES:
        return "are the same point" if (y, x) == (other_y, other_x) else None
    if _is_reversed(marks):
        return "make a reversed box, which ends above or left of its start"
    return "make an empty box" if y == other_y or x == other_x else None
