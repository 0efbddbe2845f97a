"""Numbered pictures, whether from our decoder, from Bob's, or from stored arrays."""

import abc
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from .._base.errors import Unreadable, closed_on_failure
from .._base.memo import Memo
from .._base.nested import Array, Ints, channels_first
from .._base.supervision import stop_if_cancelled
from .._catalog.containers import Frame, Listed, listed, samples_in
from .._media.arrays import ArrayFile
from .._media.deep import exact_bits, is_deep
from .._media.geometry import Shape
from .._media.picture import ArrayPicture, Picture, pixels_in
from .._media.pixels import Pixels
from .._media.video.decoder import Video, resampled_seconds
from .._order.estimates import planned_bob_reader_bytes, planned_decoder_bytes
from .._storage.blob import Blob, FileBlob
from .loader import Loader
from .protocol import ENDLESS


def transformed(picture: Picture, transform: Callable[[Any], Any], pixels: Pixels) -> ArrayPicture:
    """Apply a Bob sample's transform, which takes a video, to one RGB picture."""
    return pixels.of_array(transform(channels_first(picture.pixels())[None])[0])


class FrameSource(abc.ABC):
    """The pictures of one open video. An *index* is a picture's rank among them."""

    known_count: int | None
    shape: Shape
    #: If false, asking for `shape` decodes a picture, and the others may differ from it.
    knows_shape = True
    pixels: Pixels
    #: What the memory budget counts while it is open, and what the order is told.
    open_bytes: int
    planned_bytes: int
    names: Sequence[Frame] = range(ENDLESS)  # what annotations and keys call the picture at each index

    @abc.abstractmethod
    def pictures(self, indices: Sequence[int]) -> Iterator[Picture]: ...

    @abc.abstractmethod
    def close(self) -> None: ...

    def count(self) -> int:
        assert self.known_count is not None
        return self.known_count

    def upright_shape(self) -> Shape:
        """That of the pictures, where `shape` may be that of the stored ones."""
        return self.shape

    def seconds(self) -> Array | None:
        """The time of each index, from the first. `None` if the pictures have no times."""
        return None

    def key_frames(self) -> Ints:
        """The indices at which a seek can land."""
        return np.zeros(0, np.int64)

    def select(self, indices: Sequence[int]) -> None:  # noqa: B027 (few kinds of video care)
        """Learn which indices the selection took."""


class DecodedFrames(FrameSource):
    """An encoded video, read by our decoder. `transform` is a Bob sample's, such as a flip."""

    def __init__(
        self,
        blob: Blob,
        loader: Loader,
        pixels: Pixels,
        transform: Callable[[Any], Any] | None = None,
        scans: Memo | None = None,
    ) -> None:
        as_decoded = transform is None
        gray, planes = as_decoded and loader.color == "gray", as_decoded and loader.layout == "CHW"
        self.video = Video(blob, loader.upright is not False, gray, planes, scans, loader.strict)
        with closed_on_failure(self.video):
            if pixels.wants_indices and self.video.pixel_format.name == "pal8":
                raise Unreadable(
                    "its frames have a palette, whose colours would turn into greys that are not its labels",
                    "Leave color unset to get the colours, or store the labels as grey video or as a folder of PNGs.",
                )
            pixels = pixels._replace(bits=pixels.bits or exact_bits(self.video.pixel_format))
        self._decoded_color = "gray" if gray else "rgb"
        self.pixels, self._resized, self._transform = pixels, loader.size is not None, transform
        self.known_count, self.shape = self.video.known_count, self.video.stored_shape
        self.open_bytes = self.video.open_bytes
        self.planned_bytes = planned_decoder_bytes(self.video.frame_bytes, self.known_count or 0) + blob.held_bytes

    def count(self) -> int:
        return self.video.count()

    def upright_shape(self) -> Shape:
        return next(self.pictures([0])).shape  # Only a decoded frame tells its orientation.

    def seconds(self) -> Array | None:
        return self.video.seconds()

    def pictures(self, indices: Sequence[int]) -> Iterator[Picture]:
        for index, picture in zip(indices, self.video.pictures(indices), strict=False):
            if picture.stored_shape != self.shape and not self._resized:
                raise Unreadable(
                    "its size changes from {} by {} to {} by {}".format(*self.shape, *picture.stored_shape)
                    + f" at frame {index}",
                    "Give a size=(height, width) to scale all frames to.",
                )
            decoded = picture if self.pixels.bits == 8 else picture.in_16_bits(self._decoded_color)
            yield decoded if self._transform is None else transformed(decoded, self._transform, self.pixels)

    def key_frames(self) -> Ints:
        return self.video.key_frames()

    def equals_bobs(self) -> bool:
        """Whether Bob's reader, which is the ffmpeg program, gives these very pixels under these numbers."""
        video = self.video
        if self.is_too_deep_for_bob():
            return video.keeps_steady_time()
        is_even = not (self.shape[0] % 2 or self.shape[1] % 2)
        return is_even and video.pixel_format.name.endswith(("420p", "422p", "444p")) and video.keeps_steady_time()

    def is_too_deep_for_bob(self) -> bool:
        """Bob's reader gives 8 bits. Where more are wanted and there, only the frames' numbers can be Bob's."""
        return self.pixels.bits == 16 and is_deep(self.video.pixel_format)

    def close(self) -> None:
        self.video.close()


class BobFrames(FrameSource):
    """A `VideoAsArray`. On uneven times, its frame for a number depends on those asked for before.

    So the selected frames are always walked from the first on, as a Bob user's loop does.
    """

    def __init__(self, load: Callable[[], Any], pixels: Pixels, video: Any = None) -> None:
        self._load, self.pixels = load, pixels
        self._video = load() if video is None else video
        self.known_count = self._video.reader.count_frames()
        self.shape = self._video.shape[-2:]
        self.open_bytes = self.planned_bytes = planned_bob_reader_bytes(*self.shape)
        self.own_indices = list(self._video.indices)
        self._selected: Sequence[int] = range(self.count())
        self._walked = 0

    def select(self, indices: Sequence[int]) -> None:
        self._selected = indices

    def seconds(self) -> Array | None:
        return resampled_seconds(FileBlob(os.fsdecode(self._video.path)), self.count())

    def pictures(self, indices: Sequence[int]) -> Iterator[Picture]:
        for index in indices:
            if self._walked and self._selected[self._walked - 1] >= index:
                self.close()
                self._video, self._walked = self._load(), 0
            self._video.indices = self._selected
            while True:
                stop_if_cancelled()
                self._walked += 1
                frame = self._video[self._walked - 1]
                if self._selected[self._walked - 1] == index:
                    break
            yield self.pixels.of_array(frame)

    def close(self) -> None:
        self._video.reader.close()


class ArrayFrames(FrameSource):
    """Frames that are arrays already, in memory or in an open file."""

    def __init__(self, frames: Listed, pixels: Pixels, file: ArrayFile | None = None) -> None:
        self._frames, self.pixels, self._file = frames, pixels, file
        self.known_count, self.names = len(frames.rows), frames.frames
        first = np.asarray(frames.data[frames.rows[0]]) if self.known_count else np.empty((0, 0))
        self.shape = ArrayPicture(pixels_in(first)).shape
        self.open_bytes = self.planned_bytes = first.nbytes * (self.known_count if file is None else 1)

    @classmethod
    def of_data(cls, data: Any, pixels: Pixels) -> "ArrayFrames":
        frames = samples_in(data)
        if not isinstance(frames, Listed):
            frames = listed([np.array(frame) for _, frame in frames])
        return cls(frames, pixels)

    @classmethod
    def of_file(cls, blob: Blob, pixels: Pixels) -> "ArrayFrames":
        with closed_on_failure(stored := ArrayFile(blob)):
            if len(stored.shape) == 3 and stored.shape[2] in (1, 3) and stored.shape[1] > 3:
                raise Unreadable(
                    f"its data has the shape {stored.shape}, which is one picture with its channels last, "
                    "or else a video of very narrow frames",
                    "Read a picture with LoadImage, or store it with a first axis of one frame.",
                )
            return cls(listed(stored, stored.indices), pixels, stored)

    def pictures(self, indices: Sequence[int]) -> Iterator[Picture]:
        frames = self._frames
        return (self.pixels.of_array(np.array(frames.data[frames.rows[index]])) for index in indices)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()


class LoadedStill(ArrayFrames):
    """An image that the file's own class has loaded, as a video of one frame."""

    def __init__(self, image: Array, pixels: Pixels) -> None:
        super().__init__(listed([image]), pixels._replace(color=pixels.color or "rgb"))

    def seconds(self) -> Array:
        return np.zeros(1)
