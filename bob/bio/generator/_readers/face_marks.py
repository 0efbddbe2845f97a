"""The points that an `AnnotationCrop` crops a file by. A JSON file of them is parsed once in a process."""

import hashlib
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .._base.memo import Memo
from .._catalog.containers import Frame
from .._catalog.faces import Marks, by_frame
from .._catalog.origin import Item
from .crop_annotations import annotation_status, annotations_for
from .crops import AnnotationCrop, check_fits_length, image_marks, names_of, track

_PARSED = Memo(32 << 20)
# What Python needs for an entry of the memo, beside its numbers.
_ENTRY_BYTES = 150
# A file system's clock may tick this seldom. A file that is newer could change again, and keep its times.
_SETTLED_NS = 2 * 10**9


class FaceMarks:
    """`load` gives the annotations. `version` changes whenever those do, and is `None` if nothing can tell that."""

    def __init__(self, crop: AnnotationCrop, load: Callable[[], Any], version: Any = None) -> None:
        self._crop, self._load, self._version = crop, load, version

    @classmethod
    def of(cls, crop: AnnotationCrop, item: Item) -> "FaceMarks":
        version = annotation_status(crop, item)
        is_settled = version is not None and version.changed_ns < time.time_ns() - _SETTLED_NS
        return cls(crop, lambda: annotations_for(crop, item), version if is_settled else None)

    def of_image(self) -> Marks:
        (marks,) = self._remembered(None, lambda annotations: [image_marks(self._crop, annotations)])
        assert marks is not None
        return marks

    def of_frames(self, frames: Sequence[Frame], count: int, checks_length: bool = False) -> list[Marks | None]:
        """Of some of a video's `count` frames. For a video of one frame, an image's flat annotations will do."""

        def parse(annotations: Any) -> list[Marks | None]:
            if checks_length:
                check_fits_length(self._crop, annotations, count)
            if count == 1 and frames and annotations and isinstance(annotations, Mapping):
                is_by_frame = any(isinstance(name, int) or name == frames[0] for name in by_frame(annotations))
                annotations = annotations if is_by_frame else {frames[0]: annotations}
            return track(self._crop, annotations, frames)

        named = frames if isinstance(frames, range) else list(frames)
        return self._remembered((named, count, checks_length, self._crop.missing), parse)

    def _remembered(self, question: Any, parse: Callable[[Any], list[Marks | None]]) -> list[Marks | None]:
        if self._version is None:
            return parse(self._load())
        names = names_of(self._crop)
        key = hashlib.blake2b(repr((*self._version, names, question)).encode(), digest_size=16).digest()
        if (stored := _PARSED.get(key)) is not None:
            rows = np.frombuffer(stored).reshape(-1, 2 * len(names)).tolist()
            return [tuple(row) if row[0] == row[0] else None for row in rows]  # NaN differs from itself.
        marks = parse(self._load())
        stored = np.array([one or (np.nan,) * (2 * len(names)) for one in marks]).tobytes()
        _PARSED.offer(key, stored, len(stored) + _ENTRY_BYTES)
        return marks
