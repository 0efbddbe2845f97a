"""The frames and clips of a video that are drawn anew in each epoch."""

import contextlib
import copy
import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from .._base.errors import closed_on_failure
from .._base.notices import warn_once
from .._catalog.origin import Item
from .._order.seeds import stable_random
from .._order.selection import Clipping, Selection, draw_clips
from .crop_annotations import annotations_for
from .crops import AnnotationCrop
from .cursors import Clips, ClipTable, Picked, Whole
from .frames import in_clips, marks_of
from .protocol import Cursor, Epoch, Reader


@dataclasses.dataclass
class RandomReader(Reader):
    """Draws from a reader that is the same in every epoch, so that a cache around that one does not freeze the draw."""

    #: It gives frames, unless `has_clips` says that it gives every possible clip.
    inner: Reader
    options: Any
    one_record_per_file: bool
    #: Set if frames are drawn. It gives a file's selection.
    selection_of: Callable[[Item], Selection] | None = None
    clipping: Clipping | None = None
    #: Set if clips are drawn.
    num_clips: int | None = None
    #: Set if a clip is left out where this crop lacks the annotations of one of its frames.
    skipping_crop: AnnotationCrop | None = None
    has_clips: bool = False
    draws_at_random = True

    def open(self, item: Item, epoch: Epoch) -> Cursor:
        with closed_on_failure(cursor := self.inner.open(item, epoch)):
            if self.selection_of is not None:
                random = stable_random(*epoch, "frames", item.key)
                cursor = Picked(cursor, self.selection_of(item).frames(cursor.size().records, random))
            if not self.has_clips:
                cursor = self._in_clips(cursor, item)
            if self.num_clips is not None:
                random = stable_random(*epoch, "clips", item.key)
                cursor = Picked(cursor, draw_clips(cursor.size().records, self.num_clips, random))
        return Whole(cursor) if self.one_record_per_file else cursor

    def _in_clips(self, frames: Cursor, item: Item) -> Cursor:
        crop, clipping = self.skipping_crop, self.clipping
        if crop is None or clipping is None:
            return in_clips(frames, clipping)
        places = frames.places(range(frames.size().records))
        assert places is not None
        marks = marks_of(crop, annotations_for(crop, item), [place.frames for place in places], len(places) == 1)
        clips = ClipTable(clipping.starts(len(marks)), clipping.offsets())
        return Clips(frames, clips.only_complete(np.array([found is not None for found in marks], bool)))

    def recipe(self) -> Any:
        return self.options

    def fingerprint(self, item: Item) -> bytes:
        return self.inner.fingerprint(item)

    def decodes_itself(self, item: Item) -> bool:
        return self.inner.decodes_itself(item)

    def input_paths(self, item: Item) -> list[str]:
        return self.inner.input_paths(item)

    def in_use(self) -> contextlib.AbstractContextManager[None]:
        return self.inner.in_use()

    def varies_in_length(self, item: Item) -> bool:
        return self.one_record_per_file

    def through(self, wrap: Callable[[Reader], Reader]) -> Reader:
        if self.has_clips:
            warn_once(
                "The cache is not used: with random_clips and per='clip', each possible clip has a crop of its own, "
                "and they are too many to store. Use per='frame', or leave the cache out."
            )
            return self
        wrapped = copy.copy(self)
        wrapped.inner = wrap(self.inner)
        return wrapped
