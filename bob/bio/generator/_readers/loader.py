"""What the loaders share: all of them, and those of pictures."""

import abc
import dataclasses
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._base.checks import one_of, optional_callable, whole_number
from .._base.errors import Unreadable, blame
from .._base.locks import ProcessLock
from .._base.nested import Array
from .._base.supervision import stop_if_cancelled
from .._catalog.biofiles import key_text
from .._catalog.inputs import Costly, Inputs, describe, file_inputs
from .._catalog.origin import Item
from .._media.geometry import Box, Rect, Region, Shape
from .._media.image.decoding import check_jpeg_file, strict_pillow
from .._media.limits import MOST_PIXELS
from .._media.picture import Picture
from .._media.pixels import Pixels
from .._media.render import render
from .._storage.blob import Blob, FileBlob
from .._storage.sources import as_blob
from . import crop_annotations
from .crops import AnnotationCrop, border_of, check_output_size
from .protocol import Epoch, Reader, Traits, running_call


class BaseLoader(abc.ABC):
    """A ``load_data`` that the stream can also read record by record. Each subclass is a dataclass of options."""

    source: Callable[[Any], Any] | None

    @abc.abstractmethod
    def _reader(self, multiple_samples: bool) -> Reader: ...

    def _reader_of_files(self, multiple_samples: bool, database: Any, biofiles: Sequence[Any]) -> Reader:
        """The reader for a stream. A loader whose files must agree with each other overrides this."""
        return self._reader(multiple_samples)

    def _users_functions(self) -> list[Callable[..., Any]]:
        """The options that are the user's code."""
        crop = getattr(self, "crop", None)
        return [function for function in (self.source, getattr(crop, "read_annotations", None)) if function]

    def __call__(self, database: Any, biofile: Any) -> Any:
        """Load the whole file, as one array."""
        reader, call = self._reader(False), running_call.get()
        item = Item(database, biofile)
        item.draw = 0 if call is None else call.draw
        if call is not None:
            call.drew_at_random |= reader.traits.draws_at_random
        try:
            with reader.open(item, Epoch() if call is None else call.epoch) as cursor:
                return next(cursor.read([0]))[1]
        except Exception as error:
            raise blame(error, str(item)) from error


@dataclasses.dataclass(frozen=True)
class Loader(BaseLoader):
    """The options that the loaders of images and of videos have in common."""

    size: Any = None  # It is given as a number or a pair, and kept as a `Shape`.
    _: dataclasses.KW_ONLY
    crop: Box | AnnotationCrop | None = None
    color: str | None = None
    layout: str = "CHW"
    upright: bool | None = None
    source: Callable[[Any], Any] | None = None
    bits: int | None = None
    strict: bool = True
    interpolation: str = "bilinear"

    def __post_init__(self) -> None:
        for field in dataclasses.fields(_our_class(self)):
            value = getattr(self, field.name)
            if isinstance(value, np.bool_ | np.integer):
                object.__setattr__(self, field.name, value.item())
        one_of("color", self.color, (None, "rgb", "gray"))
        one_of("bits", self.bits, (None, 8, 16))
        one_of("interpolation", self.interpolation, ("bilinear", "nearest"))
        one_of("strict", self.strict, (True, False))
        one_of("layout", self.layout, ("CHW", "HWC"))
        one_of("upright", self.upright, (None, True, False))
        optional_callable("source", self.source, "biofile")
        if not isinstance(self.crop, Box | AnnotationCrop | None):
            raise TypeError(f"crop={self.crop!r} is not valid. Use Box(top, left, height, width) or AnnotationCrop().")
        if self.size is not None:
            object.__setattr__(self, "size", _checked_size(self.size))
        if isinstance(self.crop, AnnotationCrop):
            check_output_size(self.crop, self.size)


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


def wanted_pixels(loader: Loader) -> Pixels:
    return Pixels(loader.color, loader.bits, are_labels=loader.interpolation == "nearest")


def draw(loader: Loader, picture: Picture, region: Region) -> Array:
    is_nearest = loader.interpolation == "nearest"
    return render(picture, region, loader.size, loader.layout, border_of(loader.crop), is_nearest)


def _our_class(loader: Any) -> Any:
    """The class of a loader or a crop. A user's subclass of a finished one counts as that."""
    ours = next(kind for kind in type(loader).__mro__ if kind.__module__.startswith("bob.bio.generator."))
    return type(loader) if inspect.isabstract(ours) else ours


def options_of(loader: Any) -> dict[str, Any]:
    """The options that are not at our default, so that an option added later leaves stored recipes as they are."""
    kind = _our_class(loader)
    is_ours = kind.__module__.startswith("bob.bio.generator.")
    defaults = {field.name: field.default for field in dataclasses.fields(kind)}
    options: dict[str, Any] = {"class": kind.__name__}
    for field in dataclasses.fields(loader):
        value = getattr(loader, field.name)
        is_default = is_ours and value == defaults.get(field.name, field.default)
        if field.name not in ("source", "read_annotations") and not is_default:
            options[field.name] = options_of(value) if dataclasses.is_dataclass(value) else describe(value)
    return options


class BaseLoaderReader(Reader):
    """The base of the loaders' readers. It finds the bytes to decode, and tells a cache what they depend on."""

    def __init__(self, loader: BaseLoader, one_record_per_file: bool) -> None:
        self._loader = loader
        self.traits = Traits(one_record_per_file, reads_only_the_file=loader.source is None)
        # A user's `source` may read from one open archive, so threads call it one at a time.
        self._source_lock = ProcessLock()

    def recipe(self) -> Any:
        return options_of(self._loader)

    def inputs(self, item: Item) -> Inputs:
        inputs = file_inputs(item)
        if self._loader.source is None:
            return inputs
        return Inputs((*inputs.parts, Costly(self.blob_of, item)), is_decoded_by_us=True)

    def blob_of(self, item: Item) -> Blob | None:
        """What to decode. `None` leaves loading to the file's own class."""
        if self._loader.source is None:
            origin = item.origin
            return origin.blob if origin.direct else None
        if item.blob is None:
            with self._source_lock:
                stop_if_cancelled()  # Many threads may have queued here, and a closed pass must not wait for them all.
                item.blob = as_blob(self._loader.source(item.biofile), key_text(item.key))
        return item.blob


class LoaderReader(BaseLoaderReader):
    """The base of the readers of images and of videos, whose records may also depend on annotations."""

    _loader: Loader

    def __init__(self, loader: Loader, one_record_per_file: bool) -> None:
        super().__init__(loader, one_record_per_file)
        if isinstance(loader.crop, AnnotationCrop):
            self.traits = self.traits._replace(reads_only_the_file=False)

    def inputs(self, item: Item) -> Inputs:
        inputs, crop = super().inputs(item), self._loader.crop
        return inputs.plus(crop_annotations.input_for(crop, item)) if isinstance(crop, AnnotationCrop) else inputs

    def _is_upright(self, item: Item) -> bool:
        """For an image. Bob's annotations count in the image as it is stored."""
        return not item.origin.from_bob if self._loader.upright is None else self._loader.upright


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
        check_jpeg_file(FileBlob(origin.path))
    with strict_pillow():
        return own_data(item)


def still_image() -> Unreadable:
    return Unreadable(
        "it is a still image, which is one sample, and multiple_samples=True would split it into rows",
        "Pass multiple_samples=False.",
    )
