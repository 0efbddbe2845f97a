"""Crops that follow a face."""

import bisect
import dataclasses
import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._base.checks import one_of
from .._base.errors import Unreadable
from .._catalog.containers import Frame
from .._catalog.faces import BOX, EYES, Marks, marks_by_frame, marks_in
from .._media.geometry import Alignment, Point, Rect, Region


@dataclasses.dataclass(frozen=True)
class AnnotationCrop:
    """A ``crop`` that follows Bob's annotations: the box ``topleft`` to ``bottomright``, or the eyes.

    :param margin: Widens the box on each side, by this fraction of its height and width.
    :param eyes: ``((y, x), (y, x))``: turn and scale so that ``reye`` and ``leye`` land at these places of the
        output. ``reye`` is the subject's right eye, at the picture's left. Needs the loader's ``size``.
    :param missing: For a frame without annotations. ``"skip"`` leaves it out, and any clip that holds it.
        ``"nearest"`` uses the nearest annotated frame. ``"raise"`` is a :class:`LoadError`.
    :param per: ``"frame"``, or ``"clip"`` for one crop over a clip: the union of its boxes, or its mean eyes.
        One annotated frame is then enough. Without clips, and under ``"random"``, that crop holds over the video.
    """

    margin: float = 0.0
    eyes: tuple[Point, Point] | None = None
    missing: str = "skip"
    per: str = "frame"

    def __post_init__(self) -> None:
        one_of("missing", self.missing, ("skip", "nearest", "raise"))
        one_of("per", self.per, ("frame", "clip"))
        if not isinstance(self.margin, numbers.Real) or not -0.5 < float(self.margin) < math.inf:
            raise ValueError(f"margin={self.margin!r} is not valid. Use a fraction of the box, above -0.5.")
        object.__setattr__(self, "margin", float(self.margin))
        if self.eyes is not None:
            object.__setattr__(self, "eyes", _two_points(self.eyes))
            if self.margin:
                raise ValueError("margin has no effect with eyes. Place the eyes closer together instead.")

    @property
    def _names(self) -> tuple[str, str]:
        return BOX if self.eyes is None else EYES


def _two_points(eyes: Any) -> tuple[Point, Point]:
    try:
        marks = marks_in(dict(zip(EYES, eyes, strict=True)), EYES)
    except (Unreadable, TypeError, ValueError):
        marks = None
    if marks is None:
        raise ValueError(f"eyes={eyes!r} is not valid. Use two different places: ((y, x), (y, x)).")
    return marks[:2], marks[2:]


def region_over(crop: AnnotationCrop, marks: Sequence[Marks]) -> Region:
    """One region for one or more frames."""
    if crop.eyes is not None:
        y, x, other_y, other_x = marks[0] if len(marks) == 1 else np.mean(marks, axis=0).tolist()
        return Alignment(((y, x), (other_y, other_x)), crop.eyes)
    tops, lefts, bottoms, rights = zip(*marks, strict=True)
    top, left, bottom, right = min(tops), min(lefts), max(bottoms), max(rights)
    rows, columns = crop.margin * (bottom - top), crop.margin * (right - left)
    first_row, first_column = round(top - rows), round(left - columns)
    return Rect(
        first_row, first_column, max(first_row + 1, round(bottom + rows)), max(first_column + 1, round(right + columns))
    )


def image_region(crop: AnnotationCrop, annotations: Any) -> Region:
    marks = marks_in(annotations, crop._names)
    if marks is None:
        raise _unannotated(crop, annotations)
    return region_over(crop, [marks])


def track(crop: AnnotationCrop, annotations: Any, frames: Sequence[Frame]) -> list[Marks | None]:
    """The marks of each of `frames`, after `crop.missing` was applied."""
    known = marks_by_frame(annotations, crop._names)
    if not known:
        if marks_in(annotations, crop._names):
            raise Unreadable("it has one annotation, as an image does", "List a video's by frame number, or use a Box.")
        raise _unannotated(crop, annotations)
    if frames and isinstance(frames[0], int) and not any(isinstance(frame, int) for frame in known):
        raise Unreadable(
            f"its annotations are listed under names such as {next(iter(known))!r}",
            "List them under '0', '1', and so on.",
        )
    marks = [known.get(frame) for frame in frames]
    if crop.missing == "raise" and None in marks:
        raise Unreadable(
            f"its frame {frames[marks.index(None)]} has no annotations", "Pass missing='skip' or missing='nearest'."
        )
    if crop.missing == "nearest" and None in marks:
        if not all(isinstance(frame, int) for frame in (*frames, *known)):
            # Frames with names are as near as their places in the video.
            known = {place: found for place, found in enumerate(marks) if found} or dict(enumerate(known.values()))
            frames = range(len(frames))
        annotated = sorted(map(int, known))
        return [known[_nearest(annotated, int(frame))] for frame in frames]
    return marks


def _nearest(annotated: list[int], frame: int) -> int:
    at = bisect.bisect_left(annotated, frame)
    return min(annotated[max(0, at - 1) : at + 1], key=lambda other: abs(other - frame))


def _unannotated(crop: AnnotationCrop, annotations: Any) -> Unreadable:
    if not annotations:
        return Unreadable(
            "it has no annotations, which AnnotationCrop needs",
            "Give the database its folder of annotations, or leave the file out with on_error='skip'.",
        )
    if isinstance(annotations, Mapping):
        annotations = next((part for part in annotations.values() if isinstance(part, Mapping)), annotations)
    found = ", ".join(map(str, list(annotations)[:8])) if isinstance(annotations, Mapping) else "none"
    return Unreadable(
        f"its annotations have no usable {' and '.join(crop._names)} (found: {found})",
        "A video's are given by frame number. A box needs topleft and bottomright; eyes= needs reye and leye.",
    )
