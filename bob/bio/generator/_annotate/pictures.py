"""The pictures that an annotator is shown: those that the loaders give, under the same frame numbers."""

import contextlib
from collections.abc import Generator, Iterator, Sequence
from typing import Any, NamedTuple

from .._base.errors import LoadError, Unreadable, blame
from .._base.nested import Array
from .._base.supervision import stop_if_cancelled
from .._catalog.containers import Frame
from .._catalog.inputs import attributes_input
from .._catalog.origin import Item
from .._media.picture import Picture
from .._media.render import render
from .._readers.frame_sources import BobFrames
from .._readers.image import ImageReader, LoadImage
from .._readers.protocol import Epoch, decodes_itself
from .._readers.video import LoadVideo, VideoReader, selected_indices, selection_of
from .._storage.contents import content_digest
from .interpolation import frames_to_search
from .receipts import SourceState, digest_of, location_digest, stamp_digest


class Outline(NamedTuple):
    """What comes before a file's pictures."""

    #: What annotations call each frame of a video. `None` for an image.
    names: Sequence[Frame] | None
    #: The indices, among those frames, of the pictures that follow.
    indices: Sequence[int]


class Pictures:
    """Reads files as 8-bit RGB. Of `load_data` it follows `source` and `upright`, which decide what a point means."""

    def __init__(self, load_data: Any, every: int, folder: str) -> None:
        options: dict[str, Any] = {"color": "rgb", "bits": 8}
        if isinstance(load_data, LoadImage | LoadVideo):
            options |= {"source": load_data.source, "upright": load_data.upright, "strict": load_data.strict}
        self._images = ImageReader(LoadImage(**options), one_record_per_file=True)
        # The size is never applied. Without one, a video whose frames change their size would be refused.
        self._videos = VideoReader(LoadVideo(size=1, **options), one_record_per_file=False)
        self._selecting = load_data if isinstance(load_data, LoadVideo) else LoadVideo()
        self._every, self._folder = every, folder

    def decodes_itself(self, item: Item) -> bool:
        return decodes_itself(self._videos, item)

    def source_state(self, item: Item, earlier: SourceState | None = None) -> SourceState | None:
        """`None` if the source cannot be had, which whoever loads it will report."""
        try:
            blob = self._videos.blob_of(item) or item.origin.blob
            location = location_digest(item.origin.path, self._folder)
            if blob is None:
                return SourceState(digest_of(attributes_input(item)), None, location)
            stamp = stamp_digest(blob)
            content = earlier.content if earlier and stamp and stamp == earlier.stamp else content_digest(blob)
            return SourceState(content, stamp, location)
        except Exception as error:
            if not isinstance(blame(error, str(item)), LoadError):
                raise
            return None

    def of(self, item: Item) -> Generator[SourceState | Outline | Array | LoadError | None, None, None]:
        """The file's state, its `Outline`, and its pictures. If it cannot be read to the end, the last is an error."""
        # The state comes first, so that a file that is replaced while it is read is annotated again in the next run.
        yield self.source_state(item)
        try:
            image = self._still_image(item)
            if image is None:
                yield from self._video(item)
            else:
                yield from (Outline(None, [0]), image)
        except Exception as error:
            if not isinstance(blamed := blame(error, str(item)), LoadError):
                raise
            yield blamed

    def _still_image(self, item: Item) -> Array | None:
        """`None` for a video."""
        kind = item.origin.kind
        if kind == "video":
            return None
        if kind == "audio":
            raise Unreadable("it is a sound file, which shows no face", "List only images and videos.")
        try:
            with self._images.open(item, Epoch()) as cursor:
                return next(cursor.read([0]))[1]
        except (Unreadable, ValueError, TypeError):
            if kind == "image":
                raise
            return None  # An array file, or what a sample loads by its own code, may also be a video.

    def _video(self, item: Item) -> Iterator[Outline | Array]:
        with contextlib.ExitStack() as stack:
            video = stack.enter_context(contextlib.closing(self._videos.frames_of(item)))
            count = video.count()
            indices = frames_to_search(count, self._every)
            own_indices = self._selected_indices(item, video) if isinstance(video, BobFrames) else []
            if own_indices:
                # Where Bob's reader seeks in an unevenly timed video, a number stands for another frame than in a walk
                # through all. So the frames that the loader selects are read as it would read them.
                selection = stack.enter_context(contextlib.closing(self._videos.frames_of(item)))
                selection.select(own_indices)
                own_pictures = selection.pictures(own_indices)
            is_own = set(own_indices)
            pictures = video.pictures([index for index in indices if index not in is_own])
            indices = sorted(is_own.union(indices))
            yield Outline(video.names[:count], indices)
            for index in indices:
                stop_if_cancelled()
                yield _pixels(next(own_pictures if index in is_own else pictures))

    def _selected_indices(self, item: Item, video: BobFrames) -> list[int]:
        """Those that the loader reads with gaps between them. Empty if it walks through all frames."""
        loader = self._selecting
        if loader.selection_style == "random" or loader.random_clips:
            return []
        indices = selected_indices(selection_of(loader, item), loader.fps, video)
        if indices is None and loader.selection_style is None:
            indices = video.own_indices
        distinct = sorted(set(indices or ()))
        return distinct if len(distinct) < video.count() else []


def _pixels(picture: Picture) -> Array:
    return render(picture, None, None, "CHW")
