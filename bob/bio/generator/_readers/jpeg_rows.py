"""A short cut for the commonest case of all: colour JPEGs that already have the size of their batch's rows."""

import numpy as np
import simplejpeg

from .._base.nested import Array, channels_last
from .._catalog.origin import Item
from .._media.stills import jpeg, pillow
from .._storage.blob import Blob
from .._storage.fetching import is_remote
from .image import ImageReader, LoadImage
from .protocol import Reader


class JpegRows:
    """Decodes files straight into the rows of `pixels`, whose shape is ``(rows, H, W, 3)``.

    It takes only files of which `ImageReader` would give just what libjpeg does, and leaves all others to that.
    """

    def __init__(self, pixels: Array) -> None:
        self._pixels = pixels
        self._header = *pixels.shape[1:3], "YCbCr"

    @classmethod
    def of(cls, reader: Reader, loader: object, batch: object) -> "JpegRows | None":
        """`None` unless `reader` gives such files unchanged, and `batch` has its channels last in memory."""
        if type(reader) is not ImageReader or type(loader) is not LoadImage or type(batch) is not np.ndarray:
            return None
        if batch.dtype != np.uint8 or batch.ndim != 4 or loader.crop or loader.source or loader.color == "gray":
            return None
        pixels = channels_last(batch) if loader.layout == "CHW" else batch
        is_as_decoded = pixels.flags.c_contiguous and pixels.shape[3] == 3 and loader.size in (None, pixels.shape[1:3])
        return cls(pixels) if is_as_decoded else None

    def decode(self, item: Item, row: int) -> bool:
        """Whether the row now holds the file's picture. If not, it may hold anything."""
        try:
            blob = item.origin.blob
            if blob is None or not item.origin.direct or not _is_local_image(blob):
                return False
            encoded = blob.read(check_start=_require_jpeg)
            if simplejpeg.decode_jpeg_header(encoded)[:3] != self._header or pillow.EXIF_PREFIX in encoded:
                return False
            simplejpeg.decode_jpeg(encoded, "RGB", buffer=self._pixels[row])
        except Exception:  # `ImageReader` will meet the same, and knows what to make of it.
            return False
        return True


def _is_local_image(blob: Blob) -> bool:
    """Remote files are fetched many at once, which only the usual way does. RecordIO's images have no extension."""
    kind = blob.kind()
    return (kind == "image" or (kind is None and blob.path is None)) and not is_remote(blob)


def _require_jpeg(start: bytes) -> None:
    if not start.startswith(jpeg.SIGNATURE):
        raise ValueError("It is no JPEG.")
