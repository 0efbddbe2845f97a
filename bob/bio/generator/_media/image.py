"""Still images: libjpeg-turbo for plain JPEGs, Pillow for the rest."""

import contextlib
import io
import os
from collections.abc import Iterator

import numpy as np
import simplejpeg
from PIL import Image, ImageFile, UnidentifiedImageError

from .._base.errors import Unreadable
from .._base.locks import ProcessLock
from .._base.nested import Array
from .container import Source
from .geometry import Orientation
from .limits import MOST_PIXELS, check_picture_size
from .picture import in_color

# Not EPS, for which Pillow would run Ghostscript.
_FORMATS = ("JPEG", "PNG", "PPM", "BMP", "GIF", "TIFF", "WEBP", "JPEG2000")
_EXIF_ORIENTATION = 0x0112
_ORIENTATIONS = {
    2: Orientation(flip_columns=True),
    3: Orientation(flip_rows=True, flip_columns=True),
    4: Orientation(flip_rows=True),
    5: Orientation(transpose=True),
    6: Orientation(transpose=True, flip_columns=True),
    7: Orientation(transpose=True, flip_rows=True, flip_columns=True),
    8: Orientation(transpose=True, flip_rows=True),
}
# Of libjpeg's warnings, these mean that pixels were made up. Pillow would not mention them.
_JPEG_DAMAGE = ("premature end", "bad huffman", "bad arithmetic", "instead of rst")
_READ_BYTES = 1 << 16
_READ_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)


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


def decode_image(source: Source, color: str | None, upright: bool) -> Array:
    """``(H, W)`` or ``(H, W, 3)``, whatever the file's extension says. Alpha is dropped."""
    encoded = source if isinstance(source, bytes) else _read(source)
    pixels = _decode_jpeg(encoded) if encoded.startswith(b"\xff\xd8") else None
    if pixels is not None and not (upright and b"Exif\0\0" in encoded):
        return in_color(pixels, color)
    try:
        with strict_pillow(), Image.open(io.BytesIO(encoded), formats=_FORMATS) as image:
            check_picture_size(image.height, image.width)
            if pixels is None:
                pixels = _pixels(image)
            orientation = _ORIENTATIONS.get(image.getexif().get(_EXIF_ORIENTATION, 1)) if upright else None
    except UnidentifiedImageError:
        if not encoded:
            raise Unreadable("it is empty") from None
        raise Unreadable("it is not an image", "Use LoadVideo for a video, or pass on_error='skip'.") from None
    except Image.DecompressionBombError:
        raise Unreadable(f"it is over the limit of {MOST_PIXELS:,} pixels", "Scale it down first.") from None
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise Unreadable(f"it is cut off or damaged ({error})") from error
    return in_color(pixels if orientation is None else orientation.apply(pixels), color)


def _read(path: str) -> bytes:
    """Each system call hands the GIL over, which costs small files dearly, and `open` makes twice as many."""
    descriptor = os.open(path, _READ_FLAGS)
    try:
        encoded = os.read(descriptor, _READ_BYTES)
        if len(encoded) < _READ_BYTES and encoded.endswith(b"\xff\xd9"):
            return encoded
        with open(descriptor, "rb", buffering=0, closefd=False) as file:
            return encoded + file.read()
    finally:
        os.close(descriptor)


def _decode_jpeg(encoded: bytes) -> Array | None:
    """`None` leaves the file to Pillow."""
    try:
        height, width, space, _ = simplejpeg.decode_jpeg_header(encoded)
        check_picture_size(height, width)
        if space == "Gray":
            return simplejpeg.decode_jpeg(encoded, "GRAY")[:, :, 0]
        return simplejpeg.decode_jpeg(encoded, "RGB") if space in ("YCbCr", "RGB") else None
    except (ValueError, KeyError) as error:
        if any(sign in str(error).lower() for sign in _JPEG_DAMAGE):
            raise Unreadable(f"it is cut off or damaged ({error})") from error
        return None


def _pixels(image: Image.Image) -> Array:
    if image.mode.startswith("I;16") or (image.mode == "I" and image.format in ("PNG", "PPM")):
        return np.array(image).astype(np.uint16)
    if image.mode in ("L", "RGB", "I", "F"):
        return np.array(image)
    if image.mode == "P":
        image = image.convert("RGBA")
    return np.array(image.convert("L" if image.mode in ("1", "LA") else "RGB"))
