"""Mistakes in annotations, for `bob-generator check`."""

import contextlib
import dataclasses
from collections.abc import Mapping
from typing import Any

from .._base.errors import Unreadable
from .._catalog.containers import Frame
from .._catalog.faces import BOX, EYES, Names, by_frame, flaw_in, is_mistaken
from .._catalog.origin import Item
from .._readers.choice import reader_for
from .._readers.crops import AnnotationCrop, names_of
from .._readers.loader import Loader
from .._readers.protocol import Epoch
from .._readers.video import LoadVideo, VideoReader
from .mirrored import eye_distance, mixed_up_sides
from .plumbing import counted


def fails_by_its_annotations(item: Item, load_data: Any) -> bool:
    """Whether a file that did not load is sound, and loads once the `AnnotationCrop` is taken away."""
    if not (isinstance(load_data, Loader) and isinstance(load_data.crop, AnnotationCrop)):
        return False
    uncropped = dataclasses.replace(load_data, crop=None)
    reader = reader_for(uncropped, isinstance(load_data, LoadVideo), item.database, [item.biofile])
    try:
        with reader.open(item, Epoch()) as cursor:
            for _ in cursor.read(cursor.all_records()):
                pass
    except Exception:
        return False
    return True


def annotation_mistakes(item: Item, annotations: Any, load_data: Any) -> list[str]:
    """A line for each kind of mistake in the annotations of a file that loads."""
    frames = {frame: part for frame, part in by_frame(annotations).items() if part and isinstance(part, Mapping)}
    crop = getattr(load_data, "crop", None)
    groups: list[Names] = [BOX, EYES]
    if isinstance(crop, AnnotationCrop) and crop.landmarks is not None:
        groups = [BOX, names_of(crop)]
    mistakes = [_wrong_points(annotations, frames, names) for names in groups]
    mistakes += [_wrong_sides(annotations, frames), _past_the_end(item, frames, load_data)]
    return [f"{item} {mistake}" for mistake in mistakes if mistake]


def _wrong_points(annotations: Any, frames: dict[Frame, Any], names: Names) -> str | None:
    try:
        if is_mistaken(annotations, names):
            return f"cannot be cropped: {flaw_in(annotations, names)}"
        wrong = [frame for frame, annotation in frames.items() if is_mistaken(annotation, names)]
    except Unreadable as error:
        return f"cannot be cropped: {error}"
    if not wrong:
        return None
    flaw = flaw_in(frames[wrong[0]], names)
    return f"cannot be cropped in {counted(len(wrong), 'frame')}: in frame {wrong[0]}, {flaw}"


def _wrong_sides(annotations: Any, frames: dict[Frame, Any]) -> str | None:
    convention = "Points are (y, x), and reye is the subject's right eye, at the picture's left."
    try:
        if flaw := mixed_up_sides(annotations, 0):
            return f"has points in which {flaw}. {convention}"
        widest = max(map(eye_distance, frames.values()), default=0)
        flaws = {frame: flaw for frame, part in frames.items() if (flaw := mixed_up_sides(part, widest))}
    except Unreadable:  # These are no points at all, which `_wrong_points` reports for those that are used.
        return None
    if not flaws:
        return None
    frame, flaw = next(iter(flaws.items()))
    return f"has wrong points in {counted(len(flaws), 'frame')}: in frame {frame}, {flaw}. {convention}"


def _past_the_end(item: Item, frames: dict[Frame, Any], load_data: Any) -> str | None:
    numbers = [frame for frame in frames if isinstance(frame, int)]
    length = _video_length(item, load_data) if numbers else None
    if length is None or max(numbers) < length:
        return None
    late = sum(number >= length for number in numbers)
    return (
        f"has {counted(length, 'frame')}, numbered from 0, but annotations for {counted(late, 'frame')} past its end, "
        f"up to frame {max(numbers)}. They may count from 1, or belong to another version of the video."
    )


def _video_length(item: Item, load_data: Any) -> int | None:
    """The number of all frames, whatever the loader selects. `None` if the file is no whole video."""
    if isinstance(load_data, LoadVideo):
        loader = load_data
    elif item.origin.kind == "video":
        loader = LoadVideo()
    else:
        return None
    try:
        with contextlib.closing(VideoReader(loader, one_record_per_file=False).frames_of(item)) as video:
            # A container of selected frames has their numbers as its names, and does not know the video's length.
            return video.count() if isinstance(video.names, range) else None
    except Exception:  # A user's load_data may read videos that we cannot.
        return None
