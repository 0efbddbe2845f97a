"""The loader of still images."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from .._base.nested import Array
from .._base.spec import Size
from .._catalog.origin import Item
from .._media.arrays import ArrayFile
from .._media.geometry import Region, Shape
from .._media.image.decoding import check_is_image, decode_image
from .._media.picture import ArrayPicture, Picture
from .crops import AnnotationCrop, region_over, scaled_marks
from .face_marks import FaceMarks
from .loader import Loader, LoaderReader, draw, fixed_region, own_pixels, still_image, wanted_pixels
from .protocol import Cursor, Epoch, Reader, Record


@dataclasses.dataclass(frozen=True)
class LoadImage(Loader):
    """A ``load_data`` for still images. It gives ``(3, H, W)`` for colour and ``(H, W)`` for grey.

    :param size: ``(height, width)`` to scale to after the crop, or one number for a square. The proportions are not
        kept.
    :param crop: A :class:`Box` or an :class:`AnnotationCrop`.
    :param color: ``"rgb"`` or ``"gray"`` gives every file the same channels. Default: as the file is.
    :param bits: 8 gives every file ``uint8``, and scales deeper values down. 16 gives ``uint16``. Default: the
        file's own type and values.
    :param layout: ``"CHW"``, as in Bob, or ``"HWC"``.
    :param upright: Whether to apply the file's orientation. Default: yes, but not to Bob's files, whose annotations
        count in the image as it is stored.
    :param source: ``source(biofile)`` gives the path or the encoded bytes to read instead of the file's own.
    :param strict: ``False`` also reads the files that may not load as they are meant: an image of several pages, or
        a video that starts in the middle of a stream, jumps at a join, has a colour matrix that FFmpeg lacks, or ends
        before its annotations do.
    :param interpolation: ``"nearest"`` scales and turns without blending pixels, for masks and depth. With
        ``color="gray"``, an image with a palette of colours then gives its indices.
    """

    def _reader(self, multiple_samples: bool) -> Reader:
        return ImageReader(self, one_record_per_file=not multiple_samples)


class ImageReader(LoaderReader):
    """Opens a file as one record: its picture, cropped and scaled."""

    def open(self, item: Item, epoch: Epoch) -> Cursor:
        if not self.traits.one_record_per_file:
            blob = self.blob_of(item)
            if blob is not None and item.origin.kind != "array":
                check_is_image(blob)  # A sound file or an archive must not be called a still image.
            raise still_image()
        return _ImageCursor(self, item)

    def load(self, item: Item, row: Array | None = None) -> Array:
        """The record. It is `row` itself where the decoder could write straight into that."""
        region = self._region(item) if self._loader.crop else None
        out = None if row is None or region is not None else self._as_decoded(row)
        picture = self.picture(item, out)
        if row is not None and isinstance(picture, ArrayPicture) and picture.pixels() is out:
            return row
        return draw(self._loader, picture, region)

    def rendered(self, item: Item, picture: Picture, annotated: Shape | None = None) -> Array:
        """`annotated` is the shape of the picture that the annotations count in, if that is another."""
        return draw(self._loader, picture, self._region(item, annotated and (annotated, picture.shape)))

    def _region(self, item: Item, scaling: tuple[Shape, Shape] | None = None) -> Region:
        crop, size = self._loader.crop, self._loader.size
        if not isinstance(crop, AnnotationCrop):
            return fixed_region(self._loader)
        marks = FaceMarks.of(crop, item).of_image()
        return region_over(crop, [scaled_marks(crop, marks, *scaling) if scaling else marks], size)

    def _as_decoded(self, row: Array) -> Array | None:
        """`row` as ``(H, W, 3)``, if a colour picture of that shape would be the record without any change."""
        loader = self._loader
        if row.ndim != 3 or row.dtype != np.uint8 or loader.color == "gray" or loader.bits == 16:
            return None
        pixels = row.transpose(1, 2, 0) if loader.layout == "CHW" else row
        fits = pixels.flags.c_contiguous and pixels.shape[2] == 3 and loader.size in (None, pixels.shape[:2])
        return pixels if fits else None

    def picture(self, item: Item, out: Array | None = None) -> Picture:
        pixels = wanted_pixels(self._loader)
        blob = self.blob_of(item)
        if blob is None:
            return pixels.of_array(own_pixels(item))
        if blob.kind() == "array":
            with contextlib.closing(ArrayFile(blob)) as stored:
                return pixels.of_array(stored.picture())
        return decode_image(blob, pixels, self._is_upright(item), self._loader.strict, out, bool(self._loader.size))


class _ImageCursor(Cursor):
    """It decodes when it is read, because only then is its row known."""

    count = 1

    def __init__(self, reader: ImageReader, item: Item) -> None:
        self._reader, self._item = reader, item
        self._pixels: Array | None = None

    def read(self, records: Sequence[int]) -> Iterator[Record]:
        return iter([(None, self._loaded())] if records else ())

    def read_into(self, records: Sequence[int], rows: Sequence[Array]) -> Iterator[Record]:
        return iter([(None, self._reader.load(self._item, rows[0]))])

    def size(self) -> Size:
        return Size(1, self._loaded().nbytes, 0)

    def _loaded(self) -> Array:
        if self._pixels is None:
            self._pixels = self._reader.load(self._item)
        return self._pixels
