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


def marks_in(annotation: Any, names: tuple[str, str]) -> Marks | None:
    """`None` where a detector found nothing."""
    if not isinstance(annotation, Mapping) or any(annotation.get(name) is None for name in names):
        return None
    try:
        (y, x), (other_y, other_x) = (map(float, annotation[name]) for name in names)
    except (TypeError, ValueError):
        found = {name: annotation[name] for name in names}
        raise Unreadable(f"its annotation {found} is not two (y, x) points", "Repair its annotations.") from None
    if not math.isfinite(y + x + other_y + other_x):
        return None
    is_empty = (other_y <= y or other_x <= x) if names == BOX else (y, x) == (other_y, other_x)
    if is_empty:
        return None
    marks = y, x, other_y, other_x
    if max(map(abs, marks)) < 2 and any(number % 1 for number in marks):
        raise Unreadable(f"its {' and '.join(names)} look like fractions of the picture", "Give them in pixels.")
    return marks


def marks_by_frame(annotations: Any, names: tuple[str, str]) -> dict[Frame, Marks]:
    if isinstance(annotations, list):
        annotations = dict(enumerate(annotations))
    if not isinstance(annotations, Mapping):
        return {}
    found = ((frame, marks_in(annotation, names)) for frame, annotation in annotations.items())
    return {frame_name(frame): marks for frame, marks in found if marks is not None}
