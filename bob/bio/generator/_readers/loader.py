"""What `LoadImage` and `LoadVideo` share."""

import abc
import dataclasses
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from .._base.checks import one_of, optional_callable, whole_number
from .._base.errors import Unreadable, blame
from .._base.locks import ProcessLock
from .._catalog.fingerprint import annotations_stamp, describe, file_stamp, item_stamp
from .._catalog.origin import Item
from .._media.container import Source
from .._media.geometry import Box, Rect, Region, Shape
from .._media.image import check_jpeg_file, strict_pillow
from .._media.limits import MOST_PIXELS
from .crops import AnnotationCrop
from .protocol import Reader, running_epoch

_LONGEST_PATH = 4096
_SIGNATURES_WITHOUT_NUL = (b"YUV4MPEG2", *(b"P%d%c" % (kind, space) for kind in range(1, 7) for space in b" \n\r"))


def as_source(source: Any) -> Source:
    """A path or an encoded file, from whatever a user's ``source`` returns."""
    if isinstance(source, np.ndarray):
        source = source.tobytes() if source.dtype == np.uint8 else source.item()
    if isinstance(source, bytes):
        # tf.data hands paths over as bytes too. Unlike an encoded file, a path is short and holds no NUL.
        is_path = 0 < len(source) < _LONGEST_PATH and b"\0" not in source
        is_path = is_path and (not source.startswith(_SIGNATURES_WITHOUT_NUL) or os.path.exists(source))
        return os.fsdecode(source) if is_path else source
    if isinstance(source, str | os.PathLike):
        return os.fsdecode(source)
    if isinstance(source, bytearray | memoryview):
        return bytes(source)
    if hasattr(source, "read"):
        if hasattr(source, "seekable") and source.seekable():
            source.seek(0)
        if isinstance(encoded := source.read(), bytes):
            return encoded
    raise Unreadable(f"its source is a {type(source).__name__}", "Give a path, encoded bytes or a binary file object.")


@dataclasses.dataclass(frozen=True)
class Loader(abc.ABC):
    """The options that all loaders have. A loader is a ``load_data`` that the stream can also read record by record."""

    size: Any = None  # It is given as a number or a pair, and kept as a `Shape`.
    _: dataclasses.KW_ONLY
    crop: Box | AnnotationCrop | None = None
    color: str | None = None
    layout: str = "CHW"
    upright: bool | None = None
    source: Callable[[Any], Any] | None = None

    def __post_init__(self) -> None:
        for field in dataclasses.fields(_our_class(self)):
            value = getattr(self, field.name)
            if isinstance(value, np.bool_ | np.integer):
                object.__setattr__(self, field.name, value.item())
        one_of("color", self.color, (None, "rgb", "gray"))
        one_of("layout", self.layout, ("CHW", "HWC"))
        one_of("upright", self.upright, (None, True, False))
        optional_callable("source", self.source, "biofile")
        if not isinstance(self.crop, Box | AnnotationCrop | None):
            raise TypeError(f"crop={self.crop!r} is not valid. Use Box(top, left, height, width) or AnnotationCrop().")
        if self.size is not None:
            object.__setattr__(self, "size", _checked_size(self.size))
        elif isinstance(self.crop, AnnotationCrop) and self.crop.eyes is not None:
            raise ValueError("eyes are places in the output, so the loader needs a size=(height, width).")

    @abc.abstractmethod
    def _reader(self, multiple_samples: bool) -> Reader: ...

    def __call__(self, database: Any, biofile: Any) -> Any:
        """Load the whole file, as one array."""
        item = Item(database, biofile)
        try:
            with self._reader(False).open(item, running_epoch.get()) as cursor:
                return next(cursor.read([0]))[1]
        except Exception as error:
            raise blame(error, str(item)) from error


def _checked_size(size: Any) -> Shape:
    lengths = (size, size) if isinstance(size, int) else size
    if np.shape(lengths) != (2,):
        raise ValueError(f"size={size!r} is not valid. Use (height, width), or one whole number for a square.")
    height, width = (whole_number("size", length) for length in lengths)
    if height * width > MOST_PIXELS:
        raise ValueError(f"size={size!r} is over the limit of {MOST_PIXELS:,} pixels.")
    return height, width


def fixed_region(loader: Loader) -> Region:
    box = loader.crop
    return Rect(box.top, box.left, box.top + box.height, box.left + box.width) if isinstance(box, Box) else None


def _our_class(loader: Any) -> type:
    """The class of a loader or a crop, or the one of ours that a user's subclass extends."""
    return next(kind for kind in type(loader).__mro__ if kind.__module__.startswith("bob.bio.generator."))


def options_of(loader: Any) -> dict[str, Any]:
    """The options that are not at their default, so that an option added later leaves stored recipes as they are."""
    options: dict[str, Any] = {"class": _our_class(loader).__name__}
    for field in dataclasses.fields(loader):
        value = getattr(loader, field.name)
        if field.name != "source" and value != field.default:
            options[field.name] = options_of(value) if dataclasses.is_dataclass(value) else describe(value)
    return options


class LoaderReader(Reader):
    """The base of the loaders' readers. It finds the bytes to decode, and tells a cache what they depend on."""

    def __init__(self, loader: Loader, single: bool) -> None:
        self._loader, self.single = loader, single
        self._source_lock = ProcessLock()  # a user's `source` may read from one archive

    def recipe(self) -> Any:
        return options_of(self._loader)

    def stamp(self, item: Item) -> Any:
        stamp = item_stamp(item)
        if self._loader.source is not None:
            source = self._source(item)
            stamp = (*stamp, file_stamp(source) if isinstance(source, str) else describe(source))
        return (*stamp, annotations_stamp(item)) if isinstance(self._loader.crop, AnnotationCrop) else stamp

    def _source(self, item: Item) -> Source | None:
        """What to decode. `None` leaves loading to the file's own class."""
        if self._loader.source is not None:
            with self._source_lock:
                return as_source(self._loader.source(item.biofile))
        return item.origin.path if item.origin.direct else None


def own_data(item: Item) -> Any:
    data = item.own_data()
    if data is None:
        raise Unreadable(
            "its data is None",
            "Give the database a transformer that loads, such as FileSampleLoader, or set load_data.",
        )
    return data


def own_pixels(item: Item) -> Any:
    """What the file's own class loads, but never with pixels that Pillow made up for a damaged image."""
    origin = item.origin
    if origin.path is not None and origin.kind == "image":
        check_jpeg_file(origin.path)
    with strict_pillow():
        return own_data(item)


def still_image() -> Unreadable:
    return Unreadable(
        "it is a still image, which is one sample, and multiple_samples=True would split it into rows",
        "Pass multiple_samples=False.",
    )
