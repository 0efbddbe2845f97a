"""From footage to records: the selected frames, cropped, alone or in clips."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._base.nested import Array, Ints
from .._base.spec import Size
from .._catalog.containers import Frame
from .._catalog.faces import Marks, by_frame
from .._media.geometry import Rect, Region
from .._media.picture import Picture
from .._media.regions import check_region
from .._media.render import render
from .._order.selection import Clipping
from .crops import AnnotationCrop, region_over, track
from .cursors import Clips, ClipTable, Picked
from .footage import Footage
from .loader import Loader, fixed_region
from .protocol import Cursor, Record, RecordPlace


class _Frames(Cursor):
    """Record `i` is `finish(i, picture)` of the picture at `places[i]`. `None` is all places."""

    def __init__(
        self, footage: Footage, places: list[int] | None, finish: Callable[[int, Picture], Any], record_bytes: int
    ) -> None:
        self._footage, self._places, self._finish, self._record_bytes = footage, places, finish, record_bytes
        self.count = footage.known_count if places is None else len(places)
        self.open_bytes = footage.open_bytes

    def read(self, records: Sequence[int]) -> Iterator[Record]:
        places = records if self._places is None else [self._places[record] for record in records]
        names = self._footage.names
        for record, place, picture in zip(records, places, self._footage.pictures(places), strict=False):
            yield names[place], self._finish(record, picture)

    def places(self, records: Sequence[int]) -> list[RecordPlace]:
        places = records if self._places is None else [self._places[record] for record in records]
        names, seconds = self._footage.names, self._seconds
        if seconds is None:
            return [RecordPlace(names[place]) for place in places]
        timed = itertools.takewhile(lambda place: place < len(seconds), places)  # As `read`, it stops at the end.
        return [RecordPlace(names[place], float(seconds[place])) for place in timed]

    @functools.cached_property
    def _seconds(self) -> Array | None:
        return self._footage.seconds()

    def size(self) -> Size:
        if self.count is None:
            self.count = self._footage.count()
        return Size(self.count, self._record_bytes, self._footage.planned_bytes)

    def cheap_starts(self) -> Ints:
        key_frames = self._footage.key_frames()
        return key_frames if self._places is None else np.searchsorted(self._places, key_frames)

    def close(self) -> None:
        self._footage.close()


def records_of(
    footage: Footage,
    places: list[int] | None,
    loader: Loader,
    annotations: Callable[[], Any],
    clipping: Clipping | None,
) -> Cursor:
    """`places` are the selected frames, ascending and perhaps repeated. `None` selects all, without counting them."""
    if places is not None:
        footage.select(list(dict.fromkeys(places)))
    if isinstance(loader.crop, AnnotationCrop):
        places = list(range(footage.count())) if places is None else places
        return _cropped_by_annotations(footage, places, loader, loader.crop, annotations(), clipping)
    region = fixed_region(loader)
    frames = _frames(footage, places, _renderer(loader, lambda _: region), _record_bytes(footage, loader, [region]))
    return in_clips(frames, clipping)


def _frames(
    footage: Footage, places: list[int] | None, finish: Callable[[int, Picture], Any], record_bytes: int
) -> Cursor:
    """As `_Frames`, but `places` may repeat."""
    if places is None or len(set(places)) == len(places):
        return _Frames(footage, places, finish, record_bytes)
    distinct, firsts, picks = np.unique(places, return_index=True, return_inverse=True)
    once = _Frames(footage, distinct.tolist(), lambda rank, picture: finish(firsts[rank], picture), record_bytes)
    return Picked(once, picks)


def marks_of(crop: AnnotationCrop, annotations: Any, frames: Sequence[Frame], is_still: bool) -> list[Marks | None]:
    """What to crop each of `frames` by. For a video of one frame, an image's flat annotations will do."""
    if is_still and frames and annotations and isinstance(annotations, Mapping):
        is_by_frame = any(isinstance(name, int) or name == frames[0] for name in by_frame(annotations))
        annotations = annotations if is_by_frame else {frames[0]: annotations}
    return track(crop, annotations, frames)


def in_clips(frames: Cursor, clipping: Clipping | None) -> Cursor:
    if clipping is None:
        return frames
    return Clips(frames, ClipTable(clipping.starts(frames.size().records), clipping.offsets()))


def _cropped_by_annotations(
    footage: Footage,
    places: list[int],
    loader: Loader,
    crop: AnnotationCrop,
    annotations: Any,
    clipping: Clipping | None,
) -> Cursor:
    marks = marks_of(crop, annotations, [footage.names[place] for place in places], footage.count() == 1)
    annotated = np.array([found is not None for found in marks], bool)
    clips = None if clipping is None else ClipTable(clipping.starts(len(places)), clipping.offsets())
    if crop.per == "frame":
        regions = [region_over(crop, [found], loader.size) for found in marks if found]
        places = list(itertools.compress(places, annotated))
    elif clips is None:
        regions = [region_over(crop, list(filter(None, marks)), loader.size)] * len(places) if annotated.any() else []
        places = places[: len(regions)]
    else:
        clips = clips.only(clips.count_in_each(annotated) > 0)
        marks_by_clip = ([marks[member] for member in clips.members(clip)] for clip in range(len(clips)))
        regions = [region_over(crop, list(filter(None, its_marks)), loader.size) for its_marks in marks_by_clip]
    draw, record_bytes = _renderer(loader, regions.__getitem__), _record_bytes(footage, loader, regions)
    if clips is not None and crop.per == "clip":
        # Clips that share a frame crop it differently, so the frame is held whole.
        pictures = _frames(footage, places, lambda _, picture: picture, record_bytes)
        picture_bytes = 3 * footage.shape[0] * footage.shape[1] * footage.pixels.bits // 8
        return Clips(pictures, clips, draw, held_bytes=picture_bytes)
    frames = _frames(footage, places, draw, record_bytes)
    if clips is None:
        return frames
    # `frames` has only the annotated frames, so the clips' members are numbered anew.
    return Clips(frames, dataclasses.replace(clips.only_complete(annotated), renumbered=np.cumsum(annotated) - 1))


def _renderer(loader: Loader, region_of: Callable[[int], Region]) -> Callable[[int, Picture], Array]:
    return lambda record, picture: render(picture, region_of(record), loader.size, loader.layout)


def _record_bytes(footage: Footage, loader: Loader, regions: Sequence[Region]) -> int:
    """The size of the largest record. Absurd regions are refused here, because the order is planned from this size."""
    if footage.knows_shape or loader.size is None:
        for region in regions:
            check_region(region, footage.shape, loader.size)
    shapes = [loader.size or (region.shape if isinstance(region, Rect) else footage.shape) for region in regions]
    pixels = max((height * width for height, width in shapes), default=0)
    return pixels * (1 if loader.color == "gray" else 3) * footage.pixels.bits // 8
