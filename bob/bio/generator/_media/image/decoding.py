"""Reading a still image: choosing its decoder by content, whatever the file's extension says."""

from collections.abc import Callable

from ..._base.errors import Unreadable
from ..._base.nested import Array
from ..._storage.blob import Blob
from .. import formats
from ..picture import ArrayPicture, Picture
from ..pixels import Pixels
from . import heif, jpeg, jpeg2000, netpbm, pillow, png, tiff, wsq
from .common import Decoded, Request
from .pillow import strict_pillow

__all__ = ["check_is_image", "check_jpeg_file", "decode_image", "strict_pillow"]

_Decoder = Callable[[bytes, Request], Decoded]
# The first bytes of the commonest formats. This spares them the longer search of `formats.identify`.
_DECODERS_BY_START: dict[bytes, _Decoder] = {
    jpeg.SIGNATURE: jpeg.decode,
    b"\x89PNG": png.decode,
    b"P5\n": netpbm.decode,
    b"P6\n": netpbm.decode,
}
_DECODERS: dict[formats.Format, _Decoder] = {
    formats.AVIF: heif.decode,
    formats.BMP: pillow.decode,
    formats.GIF: pillow.decode,
    formats.HEIC: heif.decode,
    formats.JPEG_2000: jpeg2000.decode,
    formats.NETPBM: netpbm.decode,
    formats.GRAY_FLOAT_MAP: pillow.decode,
    formats.TIFF: tiff.decode,
    formats.WEBP: pillow.decode,
    formats.WSQ: wsq.decode,
}
_MOTION_JPEG_EXTENSIONS = (".mjpeg", ".mjpg")
_SHORTEST_HEADER = 32


def decode_image(
    blob: Blob, wanted: Pixels, upright: bool, strict: bool = True, out: Array | None = None, will_shrink: bool = False
) -> Picture:
    """Alpha is dropped. Without `strict`, a file of several pictures gives its first.

    The pixels may be written to `out`, of ``(H, W, 3)`` bytes, if the file has just that shape. With `will_shrink`,
    a JPEG is decoded only when its pixels are asked for, and so reports damage only then.
    """
    encoded = blob.read(check_start=_decoder_for)  # A large archive or video must not fill the memory first.
    is_motion_jpeg = blob.path is not None and blob.path.endswith(_MOTION_JPEG_EXTENSIONS)
    if encoded.startswith(jpeg.SIGNATURE) and not is_motion_jpeg:
        if out is not None and jpeg.decode_into(encoded, out):
            return ArrayPicture(out)
        if will_shrink and (
            picture := jpeg.reducible(encoded, upright, lambda pixels: wanted.converted(pixels).pixels())
        ):
            return picture
    request = Request(upright, keep_depth=wanted.bits != 8, wants_indices=wanted.wants_indices)
    pixels, white, has_more = _decoder_for(encoded)(encoded, request)
    if strict and (has_more or is_motion_jpeg):
        raise Unreadable(
            "it holds several pages or frames, and is read as one image",
            "Pass strict=False to take only the first, or split the file. "
            "LoadVideo reads all frames of a GIF, an animated PNG or AVIF, and Motion JPEG.",
        )
    return wanted.converted(pixels, white)


def check_is_image(blob: Blob) -> None:
    """Raise `Unreadable`, with what the file is, unless it starts like an image that we read."""
    with blob.open() as file:
        _decoder_for(file.read(formats.HEAD_BYTES))


def check_jpeg_file(blob: Blob) -> None:
    """Raise `Unreadable` if this is a JPEG that lacks data. It is for files that other code decodes."""
    try:
        blob.size()
    except (OSError, Unreadable):
        return  # That other code may find its data elsewhere.
    with blob.open() as file:
        if file.read(len(jpeg.SIGNATURE)) == jpeg.SIGNATURE:
            jpeg.check_whole(jpeg.SIGNATURE + file.read())


def _decoder_for(encoded: bytes) -> _Decoder:
    for start, decode in _DECODERS_BY_START.items():
        if encoded.startswith(start):
            return decode
    found = formats.identify(encoded)
    if found in _DECODERS:
        return _DECODERS[found]
    if found is not None:
        raise Unreadable(f"it is {found.name}, which LoadImage does not support", found.remedy)
    if not encoded:
        raise Unreadable("it is empty")
    if len(encoded) < _SHORTEST_HEADER:
        raise Unreadable(f"it is cut off or not an image: it has only {len(encoded)} bytes")
    raise Unreadable(
        "it is not an image in any supported format",
        "Use LoadVideo for a video and a load_data of your own for other data, or pass on_error='skip'.",
    )
