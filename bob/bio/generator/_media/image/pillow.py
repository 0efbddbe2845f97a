"""Decoding with Pillow, set up to report damage and to stay within our limit."""

import contextlib
import io
import struct
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageFile, UnidentifiedImageError

from ..._base.errors import Unreadable
from ..._base.locks import ProcessLock
from ..._base.nested import Array
from ..._base.notices import warn_once
from ..geometry import Orientation
from ..limits import MOST_PIXELS, check_picture_size
from .common import EXIF_ORIENTATION_TAG, Decoded, Request, damaged, exif_orientation

# Not EPS, for which Pillow would run Ghostscript.
_FORMATS = ("JPEG", "PNG", "PPM", "BMP", "GIF", "TIFF", "WEBP", "JPEG2000")
#: What Pillow's parsers raise on bytes that make no sense to them.
PARSE_ERRORS = (OSError, SyntaxError, ValueError, EOFError, struct.error, IndexError, KeyError, TypeError)
EXIF_PREFIX = b"Exif\0\0"


class _StrictPillow:
    """Importing Bob makes Pillow fill up cut-off images, in the whole process. This suspends that while we decode."""

    def __init__(self) -> None:
        self._lock = ProcessLock()
        self._users = 0
        self._was_lenient = False

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            self._users += 1
            self._was_lenient |= ImageFile.LOAD_TRUNCATED_IMAGES
            ImageFile.LOAD_TRUNCATED_IMAGES = False
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users and self._was_lenient:
                    ImageFile.LOAD_TRUNCATED_IMAGES, self._was_lenient = True, False


strict_pillow = _StrictPillow()


@contextlib.contextmanager
def opened(encoded: bytes) -> Iterator[ImageFile.ImageFile]:
    """Open an image whose signature is known. Pillow's errors, also those inside the block, become `Unreadable`."""
    try:
        with strict_pillow(), Image.open(io.BytesIO(encoded), formats=_FORMATS) as image:
            check_picture_size(image.height, image.width)
            yield image
    except UnidentifiedImageError:
        raise damaged("its header cannot be read") from None
    except Image.DecompressionBombError:
        raise Unreadable(f"it is over the limit of {MOST_PIXELS:,} pixels", "Scale it down first.") from None
    except PARSE_ERRORS as error:
        if str(error).startswith("Unsupported"):
            raise Unreadable(f"Pillow does not read this variant of its format ({error})", "Convert it.") from error
        raise damaged(error) from error


def decode(encoded: bytes, request: Request) -> Decoded:
    """For the formats that never have more than 8 bits."""
    with opened(encoded) as image:
        pixels = pixels_of(image, request.wants_indices)
        if request.upright:
            pixels = orientation_of(image).apply(pixels)
        return Decoded(pixels, has_more=is_animated(image))


def pixels_of(image: Image.Image, wants_indices: bool = False) -> Array:
    if image.mode.startswith("I;16") or (image.mode == "I" and image.format in ("PNG", "PPM")):
        return np.array(image).astype(np.uint16)
    if image.mode in ("L", "RGB", "I", "F"):
        return np.array(image)
    if image.mode == "P":
        # A palette of greys is only a shorter way to store those.
        if wants_indices and np.ptp(np.reshape(image.getpalette() or [], (-1, 3)), axis=1).any():
            return np.array(image)
        image = image.convert("RGBA")
    return np.array(image.convert("L" if image.mode in ("1", "LA") else "RGB"))


def is_animated(image: Image.Image) -> bool:
    try:
        return getattr(image, "is_animated", False)
    except PARSE_ERRORS:
        return True  # A further frame begins, and is damaged.


def orientation_of(image: Image.Image) -> Orientation:
    """Call it after the pixels are loaded. It may load them itself, and would then take their damage for bad EXIF."""
    # Some programs write the prefix twice. Only newer versions of Pillow pass over that.
    while image.info.get("exif", b"").startswith(2 * EXIF_PREFIX):
        image.info["exif"] = image.info["exif"].removeprefix(EXIF_PREFIX)
    try:
        return exif_orientation(image.getexif().get(EXIF_ORIENTATION_TAG))
    except PARSE_ERRORS:
        warn_once("Some images have malformed EXIF data, which gives no orientation. They are read as stored.")
        return Orientation()
