"""From a frame source to records: the selected frames, cropped, alone or in clips."""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._base.errors import Unreadable
from .._base.nested import Array, Ints
from .._base.spec import Size
from .._catalog.containers import Frame
from .._catalog.faces import Marks, by_frame
from .._catalog.segments import Segment, no_times
from .._media.geometry import Rect, Region
from .._media.picture import Picture
from .._media.regions import check_region
from .._order.selection import ClipTable, Sampling, frames_at_rate
from .crops import AnnotationCrop, check_fits_length, region_over, track
from .cursors import Clips, Finished, Picked
from .frame_sources import FrameSource
from .loader import Loader, draw, fixed_region
from .protocol import Cursor, Record, RecordTime

# Matroska and FLV round a frame's time to a millisecond.
_ROUNDING_SECONDS = 0.0005


class _Frames(Cursor):
    """Record `i` is `finish(i, picture)` of the picture at `indices[i]`. `None` is all indices."""

    def __init__(
        self, video: FrameSource, indices: list[int] | None, finish: Callable[[int, Picture], Any], record_bytes: int
    ) -> None:
        self._video, self._indices, self._finish, self._record_bytes = video, indices, finish, record_bytes
        self.count = video.known_count if indices is None else len(indices)
        self.open_bytes = video.open_bytes

    def read(self, records: Sequence[int]) -> Iterator[Record]:
        indices = records if self._indices is None else [self._indices[record] for record in records]
        names = self._video.names
        for record, index, picture in zip(records, indices, self._video.pictures(indices), strict=False):
            yield names[index], self._finish(record, picture)

    def times(self, records: Sequence[int]) -> list[RecordTime]:
        indices = records if self._indices is None else [self._indices[record] for record in records]
        names, seconds = self._video.names, self._seconds
        if seconds is None:
            return [RecordTime(names[index]) for index in indices]
        timed = itertools.takewhile(lambda index: index < len(seconds), indices)  # As `read`, it stops at the end.
        return [RecordTime(names[index], float(seconds[index])) for index in timed]

    @functools.cached_property
    def _seconds(self) -> Array | None:
        return self._video.seconds()

    def size(self) -> Size:
        if self.count is None:
            self.count = self._video.count()
        return Size(self.count, self._record_bytes, self._video.planned_bytes)

    def cheap_starts(self) -> Ints:
        key_frames = self._video.key_frames()
        return key_frames if self._indices is None else np.searchsorted(self._indices, key_frames)

    def close(self) -> None:
        self._video.close()


def records_of(
    video: FrameSource,
    loader: Loader,
    sampling: Sampling,
    annotations: Callable[[], Any],
    fps: float | None = None,
    offered: Sequence[int] | None = None,
) -> Cursor:
    """`sampling` chooses among the ascending indices `offered`, or all frames, or the ticks of `fps` over those."""
    if isinstance(loader.crop, AnnotationCrop):
        return _cropped_by_annotations(video, loader, sampling, annotations(), fps, offered)
    indices, clips = None, None
    # Counting may take a whole decode, which a walk through all frames does not need.
    if sampling.selection.style != "all" or sampling.clipping or fps or offered is not None:
        indices, clips = _choose(video, np.ones(video.count(), bool), sampling, fps, offered)
    return rendered(video, loader, indices, clips, [])


def _choose(
    video: FrameSource, is_usable: Array, sampling: Sampling, fps: float | None, offered: Sequence[int] | None
) -> tuple[list[int], ClipTable | None]:
    indices = np.arange(len(is_usable)) if offered is None else np.array(offered, np.int64)
    if fps is not None:
        first, stop = (0, None) if offered is None else (offered[0], offered[-1] + 1)
        indices = at_rate(video, fps, first, stop)
        if not is_usable[indices].any():
            indices = at_rate(video, fps, first + int(is_usable[first:stop].argmax()), stop)
    chosen, clips = sampling.choose(is_usable[indices])
    # Bob's reader must also pass the frames that Bob would select, or it may give others for the same numbers.
    video.select(np.union1d(indices[chosen], indices[sampling.selection.frames(len(indices))]).tolist())
    return indices[chosen].tolist(), clips


def indices_in(segment: Segment, video: FrameSource) -> range:
    """The frames that are first shown from the segment's start on, and before its end."""
    if (seconds := video.seconds()) is None:
        raise no_times()
    video.count()  # This raises for a damaged video, whose times end early.
    segment.check_within(float(seconds[-1]) * len(seconds) / max(1, len(seconds) - 1))
    bounds = np.array([segment.start, np.inf if segment.end is None else segment.end])
    if not (indices := range(*np.searchsorted(seconds, bounds - _ROUNDING_SECONDS))):
        raise Unreadable("no frame lies between its start and its end", "Give both in seconds.")
    return indices


def at_rate(video: FrameSource, fps: float, first: int = 0, stop: int | None = None) -> Ints:
    """The index of each tick, from the index `first` up to `stop`."""
    if (seconds := video.seconds()) is None:
        raise Unreadable(
            f"its frames have no times, which fps={fps:g} selects by. "
            "Folders of frames, arrays and raw streams store none",
            "Leave fps unset, and thin the frames out with step_size or clip_step. Or make a video file of it, "
            "with the ffmpeg program and its true rate.",
        )
    video.count()  # This raises for a damaged video, whose times end early.
    return first + frames_at_rate(seconds[first:stop] - seconds[first], fps)


def _frames(
    video: FrameSource, indices: list[int] | None, finish: Callable[[int, Picture], Any], record_bytes: int
) -> Cursor:
    """As `_Frames`, but `indices` may repeat."""
    if indices is None or len(set(indices)) == len(indices):
        return _Frames(video, indices, finish, record_bytes)
    distinct, firsts, picks = np.unique(indices, return_index=True, return_inverse=True)
    once = _Frames(video, distinct.tolist(), lambda rank, picture: finish(firsts[rank], picture), record_bytes)
    return Picked(once, picks)


def marks_of(crop: AnnotationCrop, annotations: Any, frames: Sequence[Frame], is_still: bool) -> list[Marks | None]:
    """What to crop each of `frames` by. For a video of one frame, an image's flat annotations will do."""
    if is_still and frames and annotations and isinstance(annotations, Mapping):
        is_by_frame = any(isinstance(name, int) or name == frames[0] for name in by_frame(annotations))
        annotations = annotations if is_by_frame else {frames[0]: annotations}
    return track(crop, annotations, frames)


def _cropped_by_annotations(
    video: FrameSource,
    loader: Loader,
    sampling: Sampling,
    annotations: Any,
    fps: float | None,
    offered: Sequence[int] | None,
) -> Cursor:
    crop, count = loader.crop, video.count()
    assert isinstance(crop, AnnotationCrop)
    if loader.strict and isinstance(video.names, range):
        check_fits_length(crop, annotations, count)
    if crop.missing == "skip":
        of_all = marks_of(crop, annotations, video.names[:count], count == 1)
        indices, clips = _choose(video, have_faces(of_all), sampling, fps, offered)
        found = [of_all[index] for index in indices]
    else:
        indices, clips = _choose(video, np.ones(count, bool), sampling, fps, offered)
        found = marks_of(crop, annotations, [video.names[index] for index in indices], count == 1)
    return rendered(video, loader, indices, clips, list(filter(None, found)))


def rendered(
    video: FrameSource, loader: Loader, indices: list[int] | None, clips: ClipTable | None, marks: list[Marks]
) -> Cursor:
    """The frames at `indices`, or the `clips` over those. An `AnnotationCrop` has one of `marks` for each index."""
    if not isinstance(crop := loader.crop, AnnotationCrop):
        region = fixed_region(loader)
        frames = _frames(video, indices, _renderer(loader, lambda _: region), _record_bytes(video, loader, [region]))
        return frames if clips is None else Clips(frames, clips)
    assert indices is not None
    if crop.per == "frame":
        regions = [region_over(crop, [one], loader.size) for one in marks]
    elif clips is None:
        regions = [region_over(crop, marks, loader.size)] * len(marks) if marks else []
    else:
        members = map(clips.members, range(len(clips)))
        regions = [region_over(crop, [marks[member] for member in clip], loader.size) for clip in members]
    finish, record_bytes = _renderer(loader, regions.__getitem__), _record_bytes(video, loader, regions)
    if clips is not None and crop.per == "clip":
        # Clips that share a frame crop it differently, so the frame is held whole.
        pictures = _frames(video, indices, lambda _, picture: picture, record_bytes)
        picture_bytes = 3 * video.shape[0] * video.shape[1] * video.pixels.planned_bytes
        return Clips(pictures, clips, finish, held_bytes=picture_bytes)
    if len(set(zip(indices, regions, strict=True))) > len(set(indices)):
        # A frame repeats with another crop, as that of a slower stream does beside the leader's annotations.
        frames = Finished(_frames(video, indices, lambda _, picture: picture, record_bytes), len(indices), finish)
    else:
        frames = _frames(video, indices, finish, record_bytes)
    return frames if clips is None else Clips(frames, clips)


def have_faces(marks: Sequence[Marks | None]) -> Array:
    return np.array([found is not None for found in marks], bool)


def _renderer(loader: Loader, region_of: Callable[[int], Region]) -> Callable[[int, Picture], Array]:
    return lambda record, picture: draw(loader, picture, region_of(record))


def _record_bytes(video: FrameSource, loader: Loader, regions: Sequence[Region]) -> int:
    """The size of the largest record. Absurd regions are refused here, because the order is planned from this size."""
    if video.knows_shape or loader.size is None:
        for region in regions:
            check_region(region, video.shape, loader.size)
    shapes = [loader.size or (region.shape if isinstance(region, Rect) else video.shape) for region in regions]
    pixels = max((height * width for height, width in shapes), default=0)
    return pixels * (1 if loader.color == "gray" else 3) * video.pixels.planned_bytes
