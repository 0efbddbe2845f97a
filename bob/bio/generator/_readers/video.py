"""The loader of videos."""

import contextlib
import dataclasses
import functools
import numbers
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._base.checks import one_of, optional_number
from .._base.errors import Unreadable, closed_on_failure
from .._base.memo import Memo
from .._catalog.containers import is_video_as_array
from .._catalog.origin import Item
from .._media.picture import is_picture_shape
from .._media.pixels import Pixels
from .._media.video.still_or_video import StillImage, plain_still
from .._order.selection import MOST_TICKS, STYLES, Clipping, Sampling, Selection
from .._storage.blob import Blob, FrameFolder
from .crops import AnnotationCrop
from .cursors import Whole
from .face_marks import FaceMarks
from .frame_sources import ArrayFrames, BobFrames, DecodedFrames, FrameSource, LoadedStill
from .frames import at_rate, indices_in, records_of
from .image_frames import ImageFrames
from .loader import Loader, LoaderReader, options_of, own_data, own_pixels, wanted_pixels
from .protocol import Cursor, Epoch, Reader, Traits
from .random_video import Gaps, RandomReader

_SELECTING = ("selection_style", "max_number_of_frames", "step_size")
_CLIPPING = ("clip_length", "clip_step", "clip_hop", "random_clips")
#: The options that decide which frames a record has.
CHOOSING = (*_SELECTING, *_CLIPPING, "fps")
_LIMITS = {
    "max_number_of_frames": sys.maxsize,  # It only caps, so a huge one costs nothing.
    "step_size": MOST_TICKS,
    "clip_length": 1 << 16,
    "clip_step": MOST_TICKS,
    "clip_hop": MOST_TICKS,
    "random_clips": 1 << 16,
}
_MOST_FPS = 100_000


@dataclasses.dataclass(frozen=True, kw_only=True)
class LoadVideo(Loader):
    """A ``load_data`` for videos. With ``multiple_samples`` each frame or clip is a record; without, all are one.

    It takes :class:`LoadImage`'s options. Frames are RGB and upright by default, as Bob reads them. They have 8 bits,
    except that grey video, images and arrays keep their exact values. A selection left unset follows the Bob sample;
    without one, all frames are taken. A still image is a video of one frame.

    :param fps: Take the frame nearest to each tick of this rate, before any other selection, and in place of a Bob
        sample's. Where the video is slower, a frame repeats.
    :param selection_style: ``"all"``, ``"first"``, ``"spread"`` or ``"step"``, as in Bob; or ``"random"``, which
        draws other frames in each epoch, and keeps them in time order.
    :param max_number_of_frames: How many those styles take. Default: 20. Given alone, it means ``"spread"``.
    :param step_size: The distance between the frames of ``"step"``. Default: 10. Given alone, it steps through the
        whole video.
    :param clip_length: Cut the selected frames into clips of this many. A tail too short for a clip is left out.
    :param clip_step: The distance between a clip's frames. Default: 1.
    :param clip_hop: The distance between clips' starts. Default: ``clip_length * clip_step``, or 1 with
        ``random_clips``.
    :param random_clips: Draw this many of each video's clips, anew in each epoch.
    :param short: For a video that is too short for one clip. ``"repeat"`` starts it over until the clip is full.
        ``"skip"`` leaves the video out.
    """

    selection_style: str | None = None
    max_number_of_frames: int | None = None
    step_size: int | None = None
    clip_length: int | None = None
    clip_step: int | None = None
    clip_hop: int | None = None
    fps: float | None = None
    random_clips: int | None = None
    short: str = "repeat"

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("selection_style", self.selection_style, (None, *STYLES))
        for name, most in _LIMITS.items():
            value = getattr(self, name)
            # As in Bob, a negative number of frames means all. Bob's "first" would take none.
            may_be_negative = name == "max_number_of_frames" and self.selection_style != "first"
            no_limit = may_be_negative and isinstance(value, int) and value < 0
            object.__setattr__(self, name, optional_number(name, value, None if no_limit else 1))
            if abs(value or 0) > most:
                raise ValueError(f"{name}={value} is over the limit of {most:,}.")
        if self.clip_length is None and (self.clip_step or self.clip_hop):
            raise ValueError("clip_step and clip_hop need a clip_length.")
        if self.clip_length is None and self.random_clips:
            raise ValueError("random_clips needs a clip_length.")
        one_of("short", self.short, ("repeat", "skip"))
        object.__setattr__(self, "fps", _checked_rate(self.fps))

    def _reader(self, multiple_samples: bool) -> Reader:
        if self.selection_style == "random" or self.random_clips:
            return _random_reader(self, one_record_per_file=not multiple_samples)
        return VideoReader(self, one_record_per_file=not multiple_samples)


def _checked_rate(fps: Any) -> float | None:
    if fps is None:
        return None
    if isinstance(fps, bool) or not isinstance(fps, numbers.Real) or fps <= 0 or not fps <= _MOST_FPS:
        raise ValueError(f"fps={fps!r} is not valid. Use a number of frames a second, above 0 and up to {_MOST_FPS:,}.")
    return float(fps)


def _random_reader(loader: LoadVideo, one_record_per_file: bool) -> Reader:
    """Split `loader` into the part that is the same in every epoch, and the draw."""

    def fixed_part(**changes: Any) -> VideoReader:
        return VideoReader(dataclasses.replace(loader, **changes), one_record_per_file=False)

    traits = Traits(one_record_per_file, draws_at_random=True)

    def drawing_from(inner: Reader, **how: Any) -> Reader:
        return RandomReader(inner, options_of(loader), traits, loader.random_clips, **how)

    crop, draws_frames = loader.crop, loader.selection_style == "random"
    # Clips are to be contiguous, so a Bob sample's selection does not apply.
    style = "all" if _own_selection(loader) == Selection() else loader.selection_style
    hop = loader.clip_hop or (1 if loader.random_clips else None)
    every_clip = fixed_part(selection_style=style, random_clips=None, clip_hop=hop)
    if isinstance(crop, AnnotationCrop) and crop.per == "clip" and not draws_frames:
        return drawing_from(every_clip)
    no_clips = dict.fromkeys(_CLIPPING)
    every_frame = {**dict.fromkeys(_SELECTING), "selection_style": "all", **no_clips}
    choosing = functools.partial(sampling_of, dataclasses.replace(loader, selection_style=style))
    if isinstance(crop, AnnotationCrop) and crop.missing == "skip" and loader.clip_length:
        # The fixed part keeps the frames without a face. Otherwise a clip could not tell where it has a gap.
        with_gaps = fixed_part(**every_frame, crop=dataclasses.replace(crop, missing="nearest"))
        return drawing_from(with_gaps, sampling_of=choosing, gaps=Gaps(crop, every_clip))
    if draws_frames:
        return drawing_from(fixed_part(**every_frame), sampling_of=choosing)
    only_clips = functools.partial(sampling_of, dataclasses.replace(loader, selection_style="all"))
    return drawing_from(fixed_part(selection_style=style, **no_clips), sampling_of=only_clips)


def _own_selection(loader: LoadVideo) -> Selection:
    return Selection(*(getattr(loader, name) for name in _SELECTING))


def selection_of(loader: LoadVideo, item: Item | None = None) -> Selection:
    sample, own = item and item.origin.video, _own_selection(loader)
    if not sample or (loader.fps is not None and own == Selection()):
        return own.over(Selection())
    return own.over(Selection(*sample.selection))


def _clipping_of(loader: LoadVideo) -> Clipping | None:
    if loader.clip_length is None:
        return None
    step = loader.clip_step or 1
    usual_hop = 1 if loader.random_clips else loader.clip_length * step
    return Clipping(loader.clip_length, step, loader.clip_hop or usual_hop)


def sampling_of(loader: LoadVideo, item: Item | None = None) -> Sampling:
    return Sampling(selection_of(loader, item), _clipping_of(loader), fills=loader.short == "repeat")


def drawing_sampling_of(loader: LoadVideo, item: Item) -> Sampling:
    """As `sampling_of`, but random clips are to be contiguous, so a Bob sample's selection does not apply to them."""
    ignores_sample = loader.random_clips and _own_selection(loader) == Selection()
    return sampling_of(loader, None if ignores_sample else item)


def selected_indices(selection: Selection, fps: float | None, video: FrameSource) -> list[int] | None:
    """Those that are selected if every frame is usable. `None` is all frames, which need not be counted first."""
    if selection.style == "all" and fps is None:
        return None
    indices = np.arange(video.count()) if fps is None else at_rate(video, fps)
    return indices[selection.frames(len(indices))].tolist()


def open_frames(
    blob: Blob,
    loader: LoadVideo,
    upright_images: bool,
    transform: Callable[[Any], Any] | None = None,
    scans: Memo | None = None,
) -> FrameSource:
    """A video, a folder of frames or a still image, whichever `blob` holds."""
    pixels = wanted_pixels(loader)
    images = blob if isinstance(blob, FrameFolder) else plain_still(blob)
    if images is None:
        with contextlib.suppress(StillImage):
            return DecodedFrames(blob, loader, pixels, transform, scans)
    return ImageFrames(images or blob, loader, upright_images, transform)


class VideoReader(LoaderReader):
    """Opens a file as its selected frames or clips, by the decoder that gives Bob's own pixels."""

    _loader: LoadVideo

    def open(self, item: Item, epoch: Epoch) -> Cursor:
        loader = self._loader
        with closed_on_failure(video := self.frames_of(item)):
            sampling = sampling_of(loader, item)
            offered: Sequence[int] | None = None
            selects_nothing = sampling.selection.style == "all" and not (loader.selection_style or loader.fps)
            if selects_nothing and isinstance(video, BobFrames):
                offered = video.own_indices
            if segment := item.segment:
                offered = indices_in(segment, video)
            faces = FaceMarks.of(loader.crop, item) if isinstance(loader.crop, AnnotationCrop) else None
            cursor = records_of(video, loader, sampling, faces, loader.fps, offered)
        return Whole(cursor) if self.traits.one_record_per_file else cursor

    def varies_in_length(self, item: Item) -> bool:
        return self.traits.one_record_per_file

    def frames_of(self, item: Item) -> FrameSource:
        loader, sample, blob = self._loader, item.origin.video, self.blob_of(item)
        pixels = wanted_pixels(loader)
        if blob is None:
            return _own_frames(item, pixels)
        if blob.kind() == "array" and not isinstance(blob, FrameFolder):
            return ArrayFrames.of_file(blob, pixels)
        video = open_frames(blob, loader, self._is_upright(item), sample.transform if sample else None, item.memo)
        if sample is None or not isinstance(video, DecodedFrames) or video.equals_bobs():
            return video
        with contextlib.closing(video):
            video.count()  # Bob's reader passes over damage
        if video.is_too_deep_for_bob():
            raise Unreadable(
                "only Bob's own reader gives this video's frames under the numbers that its annotations use, "
                "and that reader keeps 8 bits",
                "Pass bits=8, or list the video in a FolderDatabase or a ManifestDatabase.",
            )
        if loader.source is not None or loader.upright is False:
            raise Unreadable(
                "only Bob's own reader gives this video's frames under the numbers that its annotations use",
                "Leave source and upright unset.",
            )
        return BobFrames(item.own_data, pixels)


def _own_frames(item: Item, pixels: Pixels) -> FrameSource:
    """What the file's own class loads."""
    is_image = item.origin.kind == "image"
    data = own_pixels(item) if is_image else own_data(item)
    if is_video_as_array(data):
        return BobFrames(item.own_data, pixels, data)
    if is_image and isinstance(data, np.ndarray) and is_picture_shape(data.shape):
        return LoadedStill(data, pixels)
    return ArrayFrames.of_data(data, pixels)
