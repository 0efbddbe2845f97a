"""The frames and clips of a video that are drawn anew in each epoch."""

import copy
import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._base.errors import closed_on_failure
from .._base.notices import warn_once
from .._catalog.inputs import Inputs
from .._catalog.origin import Item
from .._order.seeds import stable_random
from .._order.selection import Sampling, draw_clips
from .crops import AnnotationCrop
from .cursors import Clips, Picked, Whole
from .face_marks import FaceMarks
from .frames import have_faces
from .protocol import Cursor, Epoch, Reader, Traits


class Gaps(NamedTuple):
    """What it takes to keep clips clear of the frames without a face."""

    crop: AnnotationCrop
    #: For a video whose faces all lie between the ticks of `fps`, and so are not among the frames to draw from.
    every_clip: Reader


@dataclasses.dataclass
class RandomReader(Reader):
    """Draws from a reader that is the same in every epoch, so that a cache around that one does not freeze the draw."""

    #: It gives frames, unless `sampling_of` is `None`: then it gives every possible clip.
    inner: Reader
    options: Any
    traits: Traits
    #: Set if clips are drawn.
    num_clips: int | None
    #: How a file's frames and clips are chosen among the frames of `inner`.
    sampling_of: Callable[[Item], Sampling] | None = None
    #: Set if `inner` gives frames without a face too, which only the annotations tell from the others.
    gaps: Gaps | None = None

    def open(self, item: Item, epoch: Epoch) -> Cursor:
        with closed_on_failure(cursor := self.inner.open(item, epoch)):
            if self.sampling_of is not None:
                cursor = self._chosen(cursor, self.sampling_of(item), item, epoch)
        with closed_on_failure(cursor):
            if self.num_clips is not None:
                random = stable_random(*epoch, "clips", item.draw_key)
                cursor = Picked(cursor, draw_clips(cursor.size().records, self.num_clips, random))
        return Whole(cursor) if self.traits.one_record_per_file else cursor

    def _chosen(self, frames: Cursor, sampling: Sampling, item: Item, epoch: Epoch) -> Cursor:
        count = frames.size().records
        is_usable = np.ones(count, bool)
        if self.gaps is not None:
            crop, times = self.gaps.crop, frames.times(range(count))
            assert times is not None
            names = [time.frames for time in times]
            is_usable = have_faces(FaceMarks.of(crop, item).of_frames(names, count))
            if not is_usable.any():
                frames.close()
                return self.gaps.every_clip.open(item, epoch)
        random = stable_random(*epoch, "frames", item.draw_key) if sampling.selection.style == "random" else None
        picks, clips = sampling.choose(is_usable, random)
        return Picked(frames, picks) if clips is None else Clips(Picked(frames, picks), clips)

    def recipe(self) -> Any:
        return self.options

    def inputs(self, item: Item) -> Inputs:
        return self.inner.inputs(item)

    def varies_in_length(self, item: Item) -> bool:
        return self.traits.one_record_per_file

    def through(self, wrap: Callable[[Reader], Reader]) -> Reader:
        if self.sampling_of is None:
            warn_of_crops_per_clip()
            return self
        wrapped = copy.copy(self)
        wrapped.inner = wrap(self.inner)
        return wrapped


def warn_of_crops_per_clip() -> None:
    warn_once(
        "The cache is not used: with random_clips and per='clip', each possible clip has a crop of its own, "
        "and they are too many to store. Use per='frame', or leave the cache out."
    )
