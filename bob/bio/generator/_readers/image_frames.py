"""A still image, or a folder of images, as the frames of a video."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from .._base.errors import Unreadable
from .._base.nested import Array, Ints
from .._base.supervision import stop_if_cancelled
from .._media.geometry import Shape
from .._media.image.decoding import decode_image
from .._media.picture import Picture, ReduciblePicture
from .._storage.blob import Blob, FrameFolder
from .._storage.fetching import fetching
from .frame_sources import FrameSource, transformed
from .loader import Loader, wanted_pixels

# No decoder stays open between frames. Shuffled orders are planned from this number, so it must not change.
_OPEN_BYTES = 1 << 20
# Frames on a server are requested so many at a time, to hide its latency.
_FETCHED_AT_ONCE = 32


class ImageFrames(FrameSource):
    """Each frame is decoded as `LoadImage` does it, and only when it is asked for.

    `transform` is a Bob sample's, such as a flip.
    """

    knows_shape = False
    open_bytes = planned_bytes = _OPEN_BYTES

    def __init__(
        self, blob: Blob, loader: Loader, upright: bool, transform: Callable[[Any], Any] | None = None
    ) -> None:
        self._is_folder = isinstance(blob, FrameFolder)
        self._frames = blob.frames if isinstance(blob, FrameFolder) else [blob]
        self._loader, self._upright, self._transform = loader, upright, transform
        self.pixels = wanted_pixels(loader)
        self.known_count = len(self._frames)
        self._selected: Sequence[int] = range(len(self._frames))
        self._shape: Shape | None = None
        # The frame that was decoded to learn the shape waits here for its turn.
        self._decoded: dict[int, Picture] = {}

    @property
    def shape(self) -> Shape:  # type: ignore[override]
        """That of the first selected frame that is sound. A damaged frame must not cost the others."""
        if self._shape is None:
            self._decoded = dict([self._first_sound()]) if self._selected else {}
            self._shape = next((picture.shape for picture in self._decoded.values()), (0, 0))
        return self._shape

    def select(self, indices: Sequence[int]) -> None:
        self._selected = indices

    def pictures(self, indices: Sequence[int]) -> Iterator[Picture]:
        for start in range(0, len(indices), _FETCHED_AT_ONCE):
            group = indices[start : start + _FETCHED_AT_ONCE]
            blobs = {index: self._frames[index] for index in group if index not in self._decoded}
            with fetching(blobs.values() if self._is_folder else ()):
                for index in group:
                    yield self._decode(index, blobs[index]) if index in blobs else self._decoded.pop(index)

    def seconds(self) -> Array | None:
        """A lone image is a first frame, so that photos can stand among videos that are read by time."""
        return None if self._is_folder else np.zeros(1)

    def key_frames(self) -> Ints:
        return np.arange(self.count())

    def close(self) -> None:
        self._decoded = {}

    def _first_sound(self) -> tuple[int, Picture]:
        for index in self._selected[:-1]:
            with contextlib.suppress(Unreadable):
                return index, self._decode(index, self._frames[index])
        last = self._selected[-1]
        return last, self._decode(last, self._frames[last])

    def _decode(self, index: int, blob: Blob) -> Picture:
        stop_if_cancelled()
        color = "rgb" if self._transform else self.pixels.color or "rgb"
        with self._naming(index, blob):
            picture = decode_image(
                blob,
                self.pixels._replace(color=color),
                self._upright,
                self._loader.strict,
                will_shrink=bool(self._loader.size),
            )
        if isinstance(picture, ReduciblePicture):
            picture.decode = self._naming(index, blob)(picture.decode)
        return picture if self._transform is None else transformed(picture, self._transform, self.pixels)

    @contextlib.contextmanager
    def _naming(self, index: int, blob: Blob) -> Iterator[None]:
        try:
            yield
        except Unreadable as error:
            if self._is_folder:
                error.args = (f"frame {index} is {blob}, and {error}",)
            raise
