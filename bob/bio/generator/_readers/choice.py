"""The reader for a `load_data`, and the one that stands in when there is none."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._base.errors import closed_on_failure
from .._catalog.biofiles import one_of_each_kind
from .._catalog.containers import is_container, listed, numbered_samples
from .._catalog.origin import Item
from .._media.arrays import Stored
from .callables import CallableReader, ListedCursor
from .cursors import stack
from .errata import own_jpeg_was_misread
from .image import ImageReader, LoadImage
from .loader import Loader, own_pixels, still_image
from .protocol import Cursor, Epoch, OneRecord, Reader
from .video import LoadVideo, VideoReader

_IMAGES_THAT_BOB_LACKS = (".avif", ".heic", ".heif", ".hif", ".jp2", ".webp", ".wsq")


def load_default(database: Any, biofile: Any) -> Any:
    """What the file's own Bob class loads, or else what the loader that fits the file does."""
    item = Item(database, biofile)
    with DefaultReader(one_record_per_file=True).open(item, Epoch()) as cursor:
        return next(cursor.read([0]))[1]


def is_ours(load_data: Callable[[Any, Any], Any]) -> bool:
    """A subclass that changes the call is a user's callable."""
    return load_data is load_default or type(load_data).__call__ is Loader.__call__


def reader_for(
    load_data: Callable[[Any, Any], Any], multiple_samples: bool, database: Any, biofiles: Sequence[Any]
) -> Reader:
    if not is_ours(load_data):
        return CallableReader(load_data, one_record_per_file=not multiple_samples)
    reader = (
        load_data._reader(multiple_samples) if isinstance(load_data, Loader) else DefaultReader(not multiple_samples)
    )
    examples = one_of_each_kind(biofiles)
    if getattr(load_data, "source", None) is None and not all(Item(database, one).origin.direct for one in examples):
        # Those files load by their own code, of which we know nothing.
        reader.thread_safe = reader.counts_cheaply = False
    return reader


class DefaultReader(Reader):
    """Chooses for each file: its own class if that adds something, else the loader that fits its extension."""

    def __init__(self, one_record_per_file: bool) -> None:
        self.one_record_per_file = one_record_per_file
        self._images = ImageReader(LoadImage(), one_record_per_file)
        self._videos = VideoReader(LoadVideo(), one_record_per_file)
        self._own = CallableReader(_load_own_whole if one_record_per_file else _load_own_samples, one_record_per_file)

    def open(self, item: Item, epoch: Epoch) -> Cursor:
        if item.origin.direct and item.origin.kind == "array":
            return self._open_arrays(item.path())
        return self._reader_of(item).open(item, epoch)

    def decodes_itself(self, item: Item) -> bool:
        return item.origin.direct

    def is_wrong_in_format_1(self, item: Item) -> bool:
        reader = self._reader_of(item)
        if reader is self._own:
            return own_jpeg_was_misread(item)
        return item.origin.kind != "array" and reader.is_wrong_in_format_1(item)

    def recipe(self) -> Any:
        return {"class": "default"}

    def varies_in_length(self, item: Item) -> bool:
        return self.one_record_per_file and item.origin.kind == "video"

    def _reader_of(self, item: Item) -> Reader:
        origin = item.origin
        if not origin.direct:
            return self._own
        if origin.kind == "video":
            return self._videos
        if origin.from_bob and not item.path().lower().endswith(_IMAGES_THAT_BOB_LACKS):
            return self._own
        return self._images

    def _open_arrays(self, path: str) -> Cursor:
        stored = Stored(path)
        if self.one_record_per_file:
            with contextlib.closing(stored):
                return OneRecord(stored.whole())
        with closed_on_failure(stored):
            return ListedCursor(listed(stored, stored.indices), stored)


def _load_own_samples(database: Any, biofile: Any) -> Any:
    item = Item(database, biofile)
    data = own_pixels(item)
    if item.origin.kind == "image" and isinstance(data, np.ndarray) and data.shape[:-2] in ((), (3,)):
        raise still_image()
    return data


def _load_own_whole(database: Any, biofile: Any) -> Any:
    data = own_pixels(Item(database, biofile))
    if not is_container(data):
        return data
    frames = [frame for _, frame in numbered_samples(data)]
    return stack(frames, len(frames)) if frames else None
