"""The reader for a `load_data`, and the one that stands in when there is none."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._base.errors import closed_on_failure
from .._catalog.biofiles import one_of_each_kind
from .._catalog.containers import is_container, listed, numbered_samples
from .._catalog.inputs import Inputs, file_inputs
from .._catalog.origin import Item
from .._catalog.segments import no_times
from .._media.arrays import ArrayFile
from .._media.picture import is_picture_shape
from .._storage.blob import Blob
from .audio import AudioReader, LoadAudio
from .audio_files import AudioFiles, some_files
from .callables import CallableReader, ListedCursor
from .cursors import stack
from .image import ImageReader, LoadImage
from .loader import BaseLoader, own_pixels, still_image
from .protocol import Cursor, Epoch, OneRecord, Reader, Traits, decodes_itself
from .video import LoadVideo, VideoReader

_IMAGES_THAT_BOB_LACKS = (".avif", ".heic", ".heif", ".hif", ".jp2", ".webp", ".wsq")


def load_default(database: Any, biofile: Any) -> Any:
    """What the file's own Bob class loads, or else what the loader that fits the file does."""
    item = Item(database, biofile)
    with DefaultReader(True, LoadAudio()._reader(False)).open(item, Epoch()) as cursor:
        return next(cursor.read([0]))[1]


def is_ours(load_data: Callable[[Any, Any], Any]) -> bool:
    """A subclass that changes the call is a user's callable."""
    return load_data is load_default or type(load_data).__call__ is BaseLoader.__call__


def calls_users_code(load_data: Callable[[Any, Any], Any]) -> bool:
    return not is_ours(load_data) or (isinstance(load_data, BaseLoader) and bool(load_data._users_functions()))


def reader_for(
    load_data: Callable[[Any, Any], Any], multiple_samples: bool, database: Any, biofiles: Sequence[Any]
) -> Reader:
    if not is_ours(load_data):
        return CallableReader(load_data, one_record_per_file=not multiple_samples)
    if isinstance(load_data, BaseLoader):
        reader = load_data._reader_of_files(multiple_samples, database, biofiles)
    else:
        reads_sound = _are_recordings(database, biofiles)
        sounds = LoadAudio()._reader_of_files(multiple_samples, database, biofiles) if reads_sound else None
        reader = DefaultReader(not multiple_samples, sounds)
    if not all(decodes_itself(reader, Item(database, one)) for one in one_of_each_kind(biofiles)):
        # Those files load by their own code, of which we know nothing.
        reader.traits = reader.traits._replace(thread_safe=False, counts_cheaply=False)
    return reader


def sound_files_of(reader: Reader, first: Item) -> AudioFiles | None:
    """What opens a stream's files as sound, whichever code loads them. `None` if they are something else."""
    if isinstance(reader, AudioFiles):
        return reader
    return LoadAudio()._reader(False) if first.origin.kind == "audio" else None


def sample_rate_of(reader: Reader) -> int | None:
    """That of all records, if they are sound that we read."""
    sounds = reader._sounds if isinstance(reader, DefaultReader) else reader
    return sounds.stream_rate if isinstance(sounds, AudioFiles) else None


def _are_recordings(database: Any, biofiles: Sequence[Any]) -> bool:
    """Sound among pictures would fit no batch. It stays an error there, which on_error="skip" passes over."""
    has_sound = False
    for item in some_files(database, biofiles):
        if item.origin.kind not in (None, "audio"):
            return False
        has_sound = has_sound or _is_plain_sound(item)
    return has_sound


def _is_plain_sound(item: Item) -> bool:
    """Bob's samples load themselves, and so keep Bob's scale."""
    origin = item.origin
    return origin.direct and not origin.from_bob and origin.kind == "audio"


class DefaultReader(Reader):
    """Chooses for each file: its own class if that adds something, else the loader that fits its extension.

    Without `sounds`, it reads no sound.
    """

    def __init__(self, one_record_per_file: bool, sounds: AudioReader | None = None) -> None:
        self._sounds = sounds
        self.traits = sounds.traits if sounds else Traits(one_record_per_file, reads_only_the_file=True)
        self._images = ImageReader(LoadImage(), one_record_per_file)
        self._videos = VideoReader(LoadVideo(), one_record_per_file)
        self._own = CallableReader(_load_own_whole if one_record_per_file else _load_own_samples, one_record_per_file)

    def open(self, item: Item, epoch: Epoch) -> Cursor:
        if item.origin.direct and item.origin.kind == "array":
            if item.segment:
                raise no_times()
            return self._open_arrays(item.origin.blob or item.path())
        return self._reader_of(item).open(item, epoch)

    def recipe(self) -> Any:
        return {"class": "default"}

    def inputs(self, item: Item) -> Inputs:
        return self._sounds.inputs(item) if self._sounds and _is_plain_sound(item) else file_inputs(item)

    def varies_in_length(self, item: Item) -> bool:
        is_sound = self._sounds is not None and _is_plain_sound(item)
        return is_sound or (self.traits.one_record_per_file and item.origin.kind == "video")

    def _reader_of(self, item: Item) -> Reader:
        origin = item.origin
        if not origin.direct:
            return self._own
        if origin.kind == "video":
            return self._videos
        if self._sounds and _is_plain_sound(item):
            return self._sounds
        if origin.from_bob and not item.path().lower().endswith(_IMAGES_THAT_BOB_LACKS):
            return self._own
        return self._images

    def _open_arrays(self, source: str | Blob) -> Cursor:
        stored = ArrayFile(source)
        if self.traits.one_record_per_file:
            with contextlib.closing(stored):
                return OneRecord(stored.whole())
        with closed_on_failure(stored):
            return ListedCursor(listed(stored, stored.indices), stored)


def _load_own_samples(database: Any, biofile: Any) -> Any:
    item = Item(database, biofile)
    data = own_pixels(item)
    if item.origin.kind == "image" and isinstance(data, np.ndarray) and is_picture_shape(data.shape):
        raise still_image()
    return data


def _load_own_whole(database: Any, biofile: Any) -> Any:
    data = own_pixels(Item(database, biofile))
    if not is_container(data):
        return data
    frames = [frame for _, frame in numbered_samples(data)]
    return stack(frames, len(frames)) if frames else None
