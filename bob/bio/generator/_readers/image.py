"""The loader of still images."""

import contextlib
import dataclasses

from .._base.kinds import kind_of
from .._catalog.biofiles import annotations_of
from .._catalog.origin import Item
from .._media.arrays import Stored
from .._media.image import check_is_image, decode_image
from .._media.picture import ArrayPicture
from .._media.render import render
from .crops import AnnotationCrop, image_region
from .loader import Loader, LoaderReader, fixed_region, own_pixels, still_image
from .protocol import Cursor, Epoch, OneRecord, Reader


@dataclasses.dataclass(frozen=True)
class LoadImage(Loader):
    """A ``load_data`` for still images. It gives ``(3, H, W)`` for colour and ``(H, W)`` for grey.

    :param size: ``(height, width)`` to scale to after the crop, or one number for a square. The proportions are not
        kept.
    :param crop: A :class:`Box` or an :class:`AnnotationCrop`.
    :param color: ``"rgb"`` or ``"gray"`` gives every file one shape, and 8 bits. Default: as the file is.
    :param layout: ``"CHW"``, as in Bob, or ``"HWC"``.
    :param upright: Whether to apply the file's orientation. Default: yes, but not to Bob's files, whose annotations
        count in the image as it is stored.
    :param source: ``source(biofile)`` gives the path or the encoded bytes to read instead of the file's own.
    """

    def _reader(self, multiple_samples: bool) -> Reader:
        return ImageReader(self, single=not multiple_samples)


class ImageReader(LoaderReader):
    """Opens a file as one record: its picture, cropped and scaled."""

    def open(self, item: Item, epoch: Epoch) -> Cursor:
        if not self.single:
            source = self._source(item)
            if source is not None and item.origin.kind != "array":
                check_is_image(source)  # A sound file or an archive must not be called a still image.
            raise still_image()
        loader = self._loader
        if isinstance(loader.crop, AnnotationCrop):
            region = image_region(loader.crop, annotations_of(item.database, item.biofile))
        else:
            region = fixed_region(loader)
        return OneRecord(render(self._picture(item), region, loader.size, loader.layout))

    def _picture(self, item: Item) -> ArrayPicture:
        color, upright = self._loader.color, self._loader.upright
        source = self._source(item)
        if source is None:
            return ArrayPicture.from_bob(own_pixels(item), color)
        if isinstance(source, str) and kind_of(source) == "array":
            with contextlib.closing(Stored(source)) as stored:
                return ArrayPicture.from_bob(stored.picture(), color)
        if upright is None:
            upright = not item.origin.from_bob
        return ArrayPicture(decode_image(source, color, upright))
