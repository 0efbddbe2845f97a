"""Where an `AnnotationCrop` gets a file's annotations from, and how a cache can tell that they have changed.

`crop` may be any loader's crop, or `None`.
"""

import functools
import os
from typing import Any, NamedTuple

from .._base.errors import LoadError, Unreadable, blame
from .._base.locks import ProcessLock
from .._base.supervision import stop_if_cancelled
from .._catalog.annotations import annotations_of, overriding_database
from .._catalog.domains import unwrapped
from .._catalog.entries import Entry, annotation_stems
from .._catalog.faces import by_frame, marks_in
from .._catalog.inputs import annotations_input
from .._catalog.origin import Item
from .crops import names_of

# A user's function may read from one open table or archive, so threads call it one at a time.
_reading = ProcessLock()


def annotations_for(crop: Any, item: Item) -> Any:
    if not _has_own_reader(crop):
        return annotations_of(item.database, item.biofile)
    with _reading:
        stop_if_cancelled()
        try:
            return crop.read_annotations(item.biofile)
        except Exception as error:
            if blame(error, str(item)) is error:  # It is no fault of this file's.
                raise
            raise Unreadable(
                f"read_annotations raised {type(error).__name__}: {error}",
                "Check that function and the annotations that it reads, or pass on_error='skip'.",
            ) from error


class FileVersion(NamedTuple):
    """It differs once the file was changed or replaced."""

    path: str
    size: int
    inode: int
    changed_ns: int


def annotation_status(crop: Any, item: Item) -> FileVersion | None:
    """Of the JSON file that our own databases would read. `None` if there is none, or if other code decides."""
    entry = unwrapped(item.biofile)
    if _has_own_reader(crop) or type(entry) is not Entry or overriding_database(item.database, entry) is not None:
        return None
    for stem in annotation_stems(entry):
        try:
            status = os.stat(path := stem + ".json")
        except (OSError, ValueError):
            continue
        return FileVersion(path, status.st_size, status.st_ino, max(status.st_mtime_ns, status.st_ctime_ns))
    return None


def input_for(crop: Any, item: Item) -> Any:
    """The annotations, as a part of `Inputs`."""
    return functools.partial(_points, crop, item) if _has_own_reader(crop) else annotations_input(item)


def _points(crop: Any, item: Item) -> Any:
    """As JSON, because a function may return them in any type, such as a tensor."""
    names = names_of(crop)
    try:
        annotations = annotations_for(crop, item)
        of_frames = [(frame, marks_in(part, names)) for frame, part in by_frame(annotations).items()]
        return "read_annotations", marks_in(annotations, names), [pair for pair in of_frames if pair[1]]
    except (Unreadable, LoadError):  # Whoever needs the annotations reports the error.
        return "read_annotations", None


def _has_own_reader(crop: Any) -> bool:
    return getattr(crop, "read_annotations", None) is not None
