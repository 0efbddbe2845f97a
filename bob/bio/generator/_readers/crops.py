"""Crops that follow a face."""

import bisect
import dataclasses
import math
import numbers
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._base.checks import one_of
from .._base.errors import Unreadable
from .._base.notices import warn_once
from .._catalog.containers import Frame
from .._catalog.faces import BOX, EYES, Marks, by_frame, flaw_in, is_mistaken, marks_in
from .._media.geometry import Alignment, FaceRect, Point, Region, Shape


@dataclasses.dataclass(frozen=True)
class AnnotationCrop:
    """A ``crop`` by Bob's annotations: the box (``topleft`` with ``bottomright`` or ``size``), or the eyes.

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


def check_output_size(crop: AnnotationCrop, size: Shape | None) -> None:
    if size is None and crop.eyes is not None:
        raise ValueError("eyes are places in the output, so the loader needs a size=(height, width).")


def region_over(crop: AnnotationCrop, marks: Sequence[Marks], size: Shape | None) -> Region:
    """One region for one or more frames."""
    if crop.eyes is not None:
        y, x, other_y, other_x = marks[0] if len(marks) == 1 else np.mean(marks, axis=0).tolist()
        return Alignment(((y, x), (other_y, other_x)), crop.eyes)
    tops, lefts, bottoms, rights = zip(*marks, strict=True)
    top, left, bottom, right = min(tops), min(lefts), max(bottoms), max(rights)
    rows, columns = crop.margin * (bottom - top), crop.margin * (right - left)
    first_row, first_column = round(top - rows), round(left - columns)
    return FaceRect(
        first_row, first_column, max(first_row + 1, round(bottom + rows)), max(first_column + 1, round(right + columns))
    )


def image_region(crop: AnnotationCrop, annotations: Any, size: Shape | None) -> Region:
    marks = marks_in(annotations, crop._names)
    if marks is None:
        raise _unusable(crop, annotations)
    return region_over(crop, [marks], size)


def track(crop: AnnotationCrop, annotations: Any, frames: Sequence[Frame]) -> list[Marks | None]:
    """The marks of each of `frames`, after `crop.missing` was applied."""
    given = by_frame(annotations)
    known = {frame: marks for frame, one in given.items() if (marks := marks_in(one, crop._names))}
    if not known:
        if marks_in(annotations, crop._names):
            raise Unreadable("it has one annotation, as an image does", "List a video's by frame number, or use a Box.")
        raise _unusable(crop, annotations)
    if frames and isinstance(frames[0], int):
        _check_frame_numbers(known, frames)
    lacking = [frame for frame in frames if frame not in known]
    if lacking and crop.missing == "raise":
        flaw = flaw_in(given.get(lacking[0]), crop._names)
        problem = f"cannot be cropped: {flaw}" if flaw else "has no annotations"
        raise Unreadable(f"its frame {lacking[0]} {problem}", "Pass missing='skip' or missing='nearest'.")
    if any(is_mistaken(given.get(frame), crop._names) for frame in lacking):
        warn_once(
            "Some frames have a reversed box or a point that is not finite, and count as frames without annotations. "
            "'bob-generator check' lists their videos."
        )
    if lacking and crop.missing == "nearest":
        return _from_nearest(known, frames)
    return [known.get(frame) for frame in frames]


def _check_frame_numbers(known: dict[Frame, Marks], frames: Sequence[Frame]) -> None:
    """Refuse numbers that match no frame. Of '08', '09' and '10' only the last would, and two frames would be lost."""
    names = [frame for frame in known if isinstance(frame, str)]
    if len(names) < len(known):
        names = [name for name in names if re.fullmatch(r"\s*\+?[0-9]+(\.0*)?\s*", name) and name not in frames]
    if names:
        raise Unreadable(
            f"its annotations are listed under names such as {names[0]!r}", "List them under '0', '1', and so on."
        )


def _from_nearest(known: dict[Frame, Marks], frames: Sequence[Frame]) -> list[Marks | None]:
    if not all(isinstance(frame, int) for frame in (*frames, *known)):
        # Frames that have names in place of numbers are as near as their places in the video.
        by_place: dict[Frame, Marks] = {place: known[frame] for place, frame in enumerate(frames) if frame in known}
        known = by_place or dict(enumerate(known.values()))
        frames = range(len(frames))
    annotated = sorted(map(int, known))
    return [known[_nearest(annotated, int(frame))] for frame in frames]


def _nearest(annotated: list[int], frame: int) -> int:
    at = bisect.bisect_left(annotated, frame)
    return min(annotated[max(0, at - 1) : at + 1], key=lambda other: abs(other - frame))


def _unusable(crop: AnnotationCrop, annotations: Any) -> Unreadable:
    """The error for a file in whose annotations there is nothing to crop by."""
    if not annotations:
        return Unreadable(
            "it has no annotations, which AnnotationCrop needs",
            "Check that the database has annotations for this file, or leave it out with on_error='skip'. "
            "Folders and manifests read <key>.json from the folder that annotations= names.",
        )
    repair = "Points are (y, x). Repair its annotations, or leave the file out with on_error='skip'."
    if flaw := flaw_in(annotations, crop._names):
        return Unreadable(f"its {flaw}", repair)
    inner = {frame: part for frame, part in by_frame(annotations).items() if isinstance(part, Mapping)}
    if any(marks_in(part, crop._names) for part in inner.values()):
        return Unreadable(
            "its annotations are listed by frame or by face, as a video's are",
            "Give an image one dict, with the points directly in it.",
        )
    for frame, part in inner.items():
        if flaw := flaw_in(part, crop._names):
            return Unreadable(f"none of its annotations is usable: in frame {frame}, {flaw}", repair)
    example = next(iter(inner.values()), annotations)
    given = [str(name) for name, value in example.items() if value is not None] if isinstance(example, Mapping) else []
    return Unreadable(
        f"its annotations have no usable {' and '.join(crop._names)} (found: {', '.join(given[:8]) or 'none'})",
        "A video's are given by frame number. A box needs topleft, and bottomright or size; eyes= needs reye and leye.",
    )
