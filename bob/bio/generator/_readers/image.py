"""The loader of still images."""

import contextlib
import dataclasses

from .._catalog.origin import Item
from .._media.arrays import Stored
from .._media.image import check_is_image, decode_image
from .._media.picture import ArrayPicture
from .._media.pixels import Pixels
from .._media.render import render
from .crop_annotations import annotations_for
from .crops import AnnotationCrop, image_region
from .loader import Loader, LoaderReader, fixed_region, own_pixels, still_image
from .protocol import Cursor, Epoch, OneRecord, Reader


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
    """

    def _reader(self, multiple_samples: bool) -> Reader:
        return ImageReader(self, one_record_per_file=not multiple_samples)


class ImageReader(LoaderReader):
    """Opens a file as one record: its picture, cropped and scaled."""

    reads_videos = False

    def open(self, item: Item, epoch: Epoch) -> Cursor:
        if not self.one_record_per_file:
            blob = self.blob_of(item)
            if blob is not None and item.origin.kind != "array":
                check_is_image(blob)  # A sound file or an archive must not be called a still image.
            raise still_image()
        loader = self._loader
        if isinstance(loader.crop, AnnotationCrop):
            region = image_region(loader.crop, annotations_for(loader.crop, item), loader.size)
        else:
            region = fixed_region(loader)
        return OneRecord(render(self._picture(item), region, loader.size, loader.layout))

    def _picture(self, item: Item) -> ArrayPicture:
        pixels = Pixels(self._loader.color, self._loader.bits)
        blob = self.blob_of(item)
        if blob is None:
            return pixels.of_array(own_pixels(item))
        if blob.kind() == "array":
            with contextlib.closing(Stored(blob)) as stored:
                return pixels.of_array(stored.picture())
        return decode_image(blob, pixels, self._is_upright(item), self._loader.strict)
