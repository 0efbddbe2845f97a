"""Crops that follow a face."""

import bisect
import dataclasses
import math
import numbers
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .._base.checks import flag, one_of, optional_callable
from .._base.errors import Unreadable
from .._catalog.containers import Frame
from .._catalog.faces import (
    BOX,
    EYES,
    Marks,
    Names,
    absent_landmarks,
    by_frame,
    flaw_in,
    in_words,
    is_mistaken,
    marks_in,
    points_of,
)
from .._media.geometry import FaceRect, Point, Region, Shape, Similarity
from .._media.limits import check_coordinates
from .landmarks import checked_landmarks, landmark_names, landmark_positions

_MOST_MARGIN = 100


@dataclasses.dataclass(frozen=True)
class AnnotationCrop:
    """A ``crop`` by Bob's annotations: the box (``topleft`` with ``bottomright`` or ``size``), eyes or landmarks.

    :param margin: Widens the box on each side, by this fraction of its height and width.
    :param eyes: ``((y, x), (y, x))``: turn and scale so that ``reye`` and ``leye`` land at these places of the
        output. ``reye`` is the subject's right eye, at the picture's left. Needs the loader's ``size``.
    :param missing: For a frame without annotations. Under ``"skip"``, frames and clips are chosen among the others.
        ``"nearest"`` uses the nearest annotated frame. ``"raise"`` is a :class:`LoadError`.
    :param per: ``"frame"``, or ``"clip"`` for one crop over a clip: the union of its boxes, or its mean points.
        Without clips, and under ``"random"``, that crop holds over the video.
    :param landmarks: ``"arcface"``, or a dict from two or more annotation names to ``(y, x)`` places in the output:
        turn, scale and shift so that the points land as near to those as they can. Needs the loader's ``size``.
    :param keep_aspect: Widens the box to the proportions of the loader's ``size``, so that the face is not stretched.
    :param read_annotations: ``read_annotations(biofile)`` returns the annotations, in place of the file's own.
    :param border: What fills the crop outside the picture. ``"edge"`` repeats the edge's pixels. ``"black"`` is what
        InsightFace's models expect.
    """

    margin: float = 0.0
    eyes: tuple[Point, Point] | None = None
    missing: str = "skip"
    per: str = "frame"
    _: dataclasses.KW_ONLY
    landmarks: Any = None  # A dict is kept as sorted pairs, which can be hashed.
    keep_aspect: bool = False
    read_annotations: Callable[[Any], Any] | None = None
    border: str = "edge"

    def __post_init__(self) -> None:
        one_of("border", self.border, ("edge", "black"))
        one_of("missing", self.missing, ("skip", "nearest", "raise"))
        one_of("per", self.per, ("frame", "clip"))
        optional_callable("read_annotations", self.read_annotations, "biofile")
        if not isinstance(self.margin, numbers.Real) or not -0.5 < float(self.margin) <= _MOST_MARGIN:
            raise ValueError(
                f"margin={self.margin!r} is not valid. Use a fraction of the box, above -0.5 and up to {_MOST_MARGIN}."
            )
        object.__setattr__(self, "margin", float(self.margin))
        object.__setattr__(self, "keep_aspect", flag("keep_aspect", self.keep_aspect))
        if self.eyes is not None and self.landmarks is not None:
            raise ValueError("eyes and landmarks both say where the face goes. Give one of them.")
        if self.eyes is not None:
            object.__setattr__(self, "eyes", _two_points(self.eyes))
        if self.landmarks is not None:
            object.__setattr__(self, "landmarks", checked_landmarks(self.landmarks))
        if points := _aligns_by(self):
            if self.margin:
                raise ValueError(f"margin has no effect with {points}. Place the {points} closer together instead.")
            if self.keep_aspect:
                raise ValueError(f"keep_aspect has no effect with {points}, which never stretch a face. Leave it out.")


def names_of(crop: AnnotationCrop) -> Names:
    """The annotations that the crop reads."""
    if crop.landmarks is not None:
        return landmark_names(crop.landmarks)
    return BOX if crop.eyes is None else EYES


def border_of(crop: Any) -> str:
    """Of any loader's crop, or `None`."""
    return crop.border if isinstance(crop, AnnotationCrop) else "edge"


def _aligns_by(crop: AnnotationCrop) -> str | None:
    if crop.landmarks is not None:
        return "landmarks"
    return None if crop.eyes is None else "eyes"


def _two_points(eyes: Any) -> tuple[Point, Point]:
    try:
        marks = marks_in(dict(zip(EYES, eyes, strict=True)), EYES)
    except (Unreadable, TypeError, ValueError):
        marks = None
    if marks is None:
        raise ValueError(f"eyes={eyes!r} is not valid. Use two different places: ((y, x), (y, x)).")
    check_coordinates("eyes", marks)
    right, left = points_of(marks)
    return right, left


def check_output_size(crop: AnnotationCrop, size: Shape | None) -> None:
    if size is not None:
        return
    if points := _aligns_by(crop):
        raise ValueError(f"{points} are places in the output, so the loader needs a size=(height, width).")
    if crop.keep_aspect:
        raise ValueError("keep_aspect follows the output's proportions, so the loader needs a size=(height, width).")


def region_over(crop: AnnotationCrop, marks: Sequence[Marks], size: Shape | None) -> Region:
    """One region for one or more frames."""
    if not _aligns_by(crop):
        return _box_over(crop, marks, size)
    points = points_of(marks[0] if len(marks) == 1 else np.mean(marks, axis=0).tolist())
    if crop.eyes is not None:
        if math.dist(*points) < 1:
            right, left = (f"({y:g}, {x:g})" for y, x in points)
            raise Unreadable(
                f"its annotated eyes, {right} and {left}, are less than a pixel apart",
                "Repair its annotations, or leave the file out with on_error='skip'.",
            )
        return Similarity.fit(points, crop.eyes)
    assert size is not None
    return Similarity.fit(points, landmark_positions(crop.landmarks, size))


def _box_over(crop: AnnotationCrop, marks: Sequence[Marks], size: Shape | None) -> FaceRect:
    tops, lefts, bottoms, rights = zip(*marks, strict=True)
    top, left, bottom, right = min(tops), min(lefts), max(bottoms), max(rights)
    # These many rows and columns are added on each side.
    rows, columns = crop.margin * (bottom - top), crop.margin * (right - left)
    if crop.keep_aspect:
        assert size is not None
        height, width = bottom - top + 2 * rows, right - left + 2 * columns
        zoom = max(height / size[0], width / size[1])
        rows += (zoom * size[0] - height) / 2
        columns += (zoom * size[1] - width) / 2
    first_row, first_column = round(top - rows), round(left - columns)
    return FaceRect(
        first_row, first_column, max(first_row + 1, round(bottom + rows)), max(first_column + 1, round(right + columns))
    )


def image_marks(crop: AnnotationCrop, annotations: Any) -> Marks:
    names = names_of(crop)
    marks = marks_in(annotations, names)
    if marks is None:
        raise _unusable(names, annotations)
    return marks


def scaled_marks(crop: AnnotationCrop, marks: Marks, annotated: Shape, shape: Shape) -> Marks:
    """From a picture of the shape `annotated` to one of `shape`, which shows the same."""
    if annotated == shape:
        return marks
    if _aligns_by(crop) and not have_same_proportions(annotated, shape):
        raise Unreadable(
            f"its pictures are {shape[0]} by {shape[1]} and the annotated ones {annotated[0]} by {annotated[1]}, so "
            "aligning them would show different parts",
            "Store both in the same proportions, or crop them by the box.",
        )
    # A box counts the edges of pixels, and a point their centres.
    half = 0.5 if _aligns_by(crop) else 0
    return tuple((value + half) * shape[at % 2] / annotated[at % 2] - half for at, value in enumerate(marks))


def have_same_proportions(one: Shape, other: Shape) -> bool:
    """Sizes are whole, and often even, so they may be off by a pixel of the smaller."""
    return abs(one[0] * other[1] - one[1] * other[0]) <= max(*one, *other)


def track(crop: AnnotationCrop, annotations: Any, frames: Sequence[Frame]) -> list[Marks | None]:
    """The marks of each of `frames`, after `crop.missing` was applied."""
    names, given = names_of(crop), by_frame(annotations)
    known = {frame: marks for frame, one in given.items() if (marks := marks_in(one, names))}
    if not known:
        if marks_in(annotations, names):
            raise Unreadable("it has one annotation, as an image does", "List a video's by frame number, or use a Box.")
        raise _unusable(names, annotations)
    if frames and isinstance(frames[0], int):
        _check_frame_numbers(known, frames)
    lacking = [frame for frame in frames if frame not in known]
    if lacking and crop.missing == "raise":
        flaw = flaw_in(given.get(lacking[0]), names)
        problem = f"cannot be cropped: {flaw}" if flaw else "has no annotations"
        raise Unreadable(f"its frame {lacking[0]} {problem}", "Pass missing='skip' or missing='nearest'.")
    if lacking and crop.missing == "nearest":
        return _from_nearest(known, frames)
    if wrong := [frame for frame in dict.fromkeys(lacking) if is_mistaken(given.get(frame), names)]:
        raise Unreadable(
            f"it cannot be cropped in {len(wrong)} frame{'s' * (len(wrong) > 1)}: "
            f"in frame {wrong[0]}, {flaw_in(given[wrong[0]], names)}",
            "Repair its annotations, with null where there is no face, or pass missing='nearest'.",
        )
    return [known.get(frame) for frame in frames]


def check_fits_length(crop: AnnotationCrop, annotations: Any, count: int) -> None:
    """Refuse the annotations of a longer video. Programs disagree about a video's last frame, so one more will do."""
    given = by_frame(annotations)
    late = [frame for frame in given if isinstance(frame, int) and frame > count]
    if late := [frame for frame in late if marks_in(given[frame], names_of(crop))]:
        raise Unreadable(
            f"it has {count} frames, but annotations past its end, up to frame {max(late)}",
            "They may belong to another version of the video. If its frames are the first of those, pass strict=False.",
        )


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
        # Frames that have names in place of numbers are as near as their indices in the video.
        by_index: dict[Frame, Marks] = {index: known[frame] for index, frame in enumerate(frames) if frame in known}
        known = by_index or dict(enumerate(known.values()))
        frames = range(len(frames))
    annotated = sorted(map(int, known))
    return [known[_nearest(annotated, int(frame))] for frame in frames]


def _nearest(annotated: list[int], frame: int) -> int:
    at = bisect.bisect_left(annotated, frame)
    return min(annotated[max(0, at - 1) : at + 1], key=lambda other: abs(other - frame))


def _unusable(names: Names, annotations: Any) -> Unreadable:
    """The error for a file in whose annotations there is nothing to crop by."""
    if not annotations:
        return Unreadable(
            "it has no annotations, which AnnotationCrop needs",
            "Make them with 'bob-generator annotate', or leave out a file that shows no face with on_error='skip'. "
            "Folders and manifests read <key>.json from the folder that annotations= names.",
        )
    if flaw := flaw_in(annotations, names):
        return Unreadable(f"its {flaw}", _remedy(annotations, names))
    given = by_frame(annotations)
    if given and all(part is None and isinstance(frame, int) for frame, part in given.items()):
        return Unreadable("its annotations show no face in any frame", "Leave it out with on_error='skip'.")
    inner = {frame: part for frame, part in given.items() if isinstance(part, Mapping)}
    if any(marks_in(part, names) for part in inner.values()):
        return Unreadable(
            "its annotations are listed by frame or by face, as a video's are",
            "Give an image one dict, with the points directly in it.",
        )
    for frame, part in inner.items():
        if flaw := flaw_in(part, names):
            return Unreadable(f"none of its annotations is usable: in frame {frame}, {flaw}", _remedy(part, names))
    example = next(iter(inner.values()), annotations)
    found = [str(name) for name, value in example.items() if value is not None] if isinstance(example, Mapping) else []
    return Unreadable(
        f"its annotations have no usable {in_words(names)} (found: {', '.join(found[:8]) or 'none'})",
        "A video's are given by frame number. A box needs topleft, and bottomright or size; eyes= needs reye and leye; "
        "landmarks= needs all that it names.",
    )


def _remedy(annotation: Any, names: Names) -> str:
    if absent_landmarks(annotation, names):
        return "Name in landmarks= only points that it has, or find all five with 'bob-generator annotate'."
    return "Points are (y, x). Repair its annotations, or leave the file out with on_error='skip'."
