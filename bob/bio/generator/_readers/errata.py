"""Tells which entries of a cache of format 1 may be wrong, and must be built again."""

from collections.abc import Mapping
from typing import Any

from .._base.errors import Unreadable
from .._base.kinds import kind_of
from .._catalog.annotations import annotations_of
from .._catalog.faces import BOX, EYES, by_frame, marks_in
from .._catalog.origin import Item
from .._media import image_errata, video_errata
from .._media.image import check_jpeg_file
from .._storage.blob import Blob, FileBlob
from .crops import AnnotationCrop
from .protocol import Epoch, Reader

# A crop is refused only from 32 times the picture's length on, and hardly a picture is under 16 pixels long.
_SURELY_SANE_PIXELS = 512


def file_was_misread(blob: Blob, as_video: bool, color: str | None, upright: bool) -> bool:
    is_array = blob.path is not None and kind_of(blob.path) == "array"
    if as_video and not is_array:
        return video_errata.was_misread(blob)
    return image_errata.was_misread(blob, color, upright)


def own_jpeg_was_misread(item: Item) -> bool:
    """For a file that its own class loads, which may have filled up a damaged JPEG."""
    try:
        if item.origin.path is not None and item.origin.kind == "image":
            check_jpeg_file(FileBlob(item.origin.path))
    except Unreadable:
        return True
    return False


def crop_was_wrong(reader: Reader, item: Item, crop: AnnotationCrop) -> bool:
    """Such a cache may lack frames whose box has a `size`, and may hold crops by annotations that are now refused."""
    try:
        annotations = annotations_of(item.database, item.biofile)
        frames = {frame: part for frame, part in by_frame(annotations).items() if isinstance(part, Mapping)}
        parts = list(frames.values()) or [annotations]
        if crop.eyes is None and any(_has_sized_box(part) for part in parts):
            return True
        has_frame_names = any(isinstance(frame, str) for frame in frames)
        if has_frame_names or any(_may_be_absurd(part, crop) for part in parts):
            reader.open(item, Epoch()).close()
    except Unreadable:
        return True
    return False


def _has_sized_box(annotation: Any) -> bool:
    return marks_in(annotation, BOX) is not None and annotation.get("bottomright") is None


def _may_be_absurd(annotation: Any, crop: AnnotationCrop) -> bool:
    marks = marks_in(annotation, BOX if crop.eyes is None else EYES)
    if marks is None:
        return False
    extent = max(abs(marks[2] - marks[0]), abs(marks[3] - marks[1])) * (1 + 2 * crop.margin)
    # An aligned crop is several times as long as the eyes are apart.
    return not 1 <= extent <= _SURELY_SANE_PIXELS / (1 if crop.eyes is None else 8)
