"""One video to one array, without a database."""

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._base.buffers import empty
from .._base.checks import known_options
from .._base.errors import LoadError, blame
from .._base.nested import Array, Ints, is_interleaved
from .._order.selection import Selection
from .._storage.sources import as_blob
from .crops import AnnotationCrop
from .cursors import Whole
from .face_marks import FaceMarks
from .frame_sources import FrameSource
from .frames import records_of
from .video import LoadVideo, open_frames, sampling_of, selection_of

Frames = slice | Sequence[int] | Ints | None


class FrameOutOfRange(LoadError, IndexError):
    """A frame was asked for that the video does not have."""


def video_options(has_frames: bool, options: dict[str, Any]) -> LoadVideo:
    known_options(options, [field.name for field in dataclasses.fields(LoadVideo) if field.name != "source"])
    loader = LoadVideo(**options)
    if loader.selection_style == "random":
        raise ValueError("selection_style='random' draws by epoch, which one call has not. Draw the frames yourself.")
    if loader.random_clips:
        raise ValueError("random_clips draws by epoch, which one call has not. Draw the frames yourself.")
    if has_frames and (selection_of(loader) != Selection("all") or loader.clip_length or loader.fps):
        raise ValueError(
            "frames already says which frames to take. Leave out the selection, the clips and fps, or frames."
        )
    return loader


def decode_video(source: Any, frames: Frames = None, *, annotations: Any = None, **options: Any) -> Array:
    """Decode a video into one array: ``(T, 3, H, W)`` by default.

    :param source: A path (``str``, ``Path`` or ``bytes``), the encoded ``bytes``, or a binary file object, which is
        read whole.
    :param frames: A slice, or frame numbers from 0, in any order and with repeats. Default: all.
    :param annotations: Bob's annotations of the video, by frame number, for an :class:`AnnotationCrop`. A frame
        named in ``frames`` is never left out: without annotations it is an error, unless ``missing="nearest"``.
    :param options: Those of :class:`LoadVideo`, except ``source``, ``random_clips`` and the style ``"random"``.
    """
    loader = video_options(frames is not None, options)
    if frames is not None and isinstance(crop := loader.crop, AnnotationCrop) and crop.missing == "skip":
        loader = dataclasses.replace(loader, crop=dataclasses.replace(crop, missing="raise"))
    numbers = frames if isinstance(frames, slice | None) else _numbers(frames)
    name = "the video"
    try:
        blob = as_blob(source)
        name = blob.path or f"the video of {blob.size():,} bytes"
        if annotations is None and (read_annotations := getattr(loader.crop, "read_annotations", None)):
            annotations = read_annotations(source)
        with contextlib.closing(open_frames(blob, loader, loader.upright is not False)) as video:
            if numbers is None:
                return _whole(video, None, loader, annotations)
            return _chosen(video, _in_range(numbers, video.count(), name), loader, annotations)
    except LoadError:
        raise
    except Exception as error:
        raise blame(error, name) from error


def _numbers(frames: Any) -> Ints:
    numbers = np.asarray(frames)
    if numbers.ndim != 1 or (numbers.size and numbers.dtype.kind not in "iu"):
        raise TypeError(f"frames={frames!r} is not valid. Use a slice, or a list of whole numbers.")
    return numbers.astype(np.int64)


def _in_range(frames: slice | Ints, count: int, name: str) -> Ints:
    if isinstance(frames, slice):
        return np.arange(count)[frames]
    if len(outside := frames[(frames < 0) | (frames >= count)]):
        raise FrameOutOfRange(f"Cannot load frame {outside[0]} of {name}: it has {count} frames. Use 0 to {count - 1}.")
    return frames


def _whole(video: FrameSource, indices: list[int] | None, loader: LoadVideo, annotations: Any) -> Array:
    faces = FaceMarks(loader.crop, lambda: annotations) if isinstance(loader.crop, AnnotationCrop) else None
    records = records_of(video, loader, sampling_of(loader), faces, loader.fps, indices)
    return next(Whole(records).read([0]))[1]


def _chosen(video: FrameSource, numbers: Ints, loader: LoadVideo, annotations: Any) -> Array:
    indices, order = np.unique(numbers, return_inverse=True)
    ascending = _whole(video, indices.tolist() or [0], loader, annotations)  # frame 0 gives an empty result its shape
    if np.array_equal(order, np.arange(len(ascending))):
        return ascending
    chosen = empty((len(order), *ascending.shape[1:]), ascending.dtype, is_interleaved(ascending[0]))
    for index, rank in enumerate(order):
        chosen[index] = ascending[rank]
    return chosen
