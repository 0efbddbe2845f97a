"""JPEG. libjpeg-turbo reads the plain files, and Pillow the odd ones once they are known to be whole.

libjpeg fills up missing data with grey, and only warns. Pillow drops the warning. simplejpeg reports the first
warning alone, so a harmless one can hide one that matters.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import simplejpeg
from PIL import Image

from ..._base.nested import Array
from ..geometry import Orientation
from ..limits import check_picture_size
from ..picture import ReduciblePicture
from . import pillow
from .common import Decoded, Request, damaged, unsupported

SIGNATURE = b"\xff\xd8"
_END_OF_IMAGE, _START_OF_SCAN, _COMMENT = 0xD9, 0xDA, 0xFE
_APP0, _APP1, _APP14, _APP15 = 0xE0, 0xE1, 0xEE, 0xEF
_FRAME_HEADERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_HUFFMAN_FRAME_HEADERS = {0xC0, 0xC1, 0xC2, 0xC3}
_HIERARCHICAL_FRAME_HEADERS = {0xC5, 0xC6, 0xC7, 0xCD, 0xCE, 0xCF}
_LOSSLESS_FRAME_HEADERS = {0xC3, 0xCB}
_JPEG_LS_FRAME_HEADER = 0xF7
# JFIF's, a colour profile, a comment, the tables, and the usual frame headers.
_PLAIN_HEADERS = {bytes([0xFF, marker]) for marker in (_APP0, 0xE2, _COMMENT, 0xC4, 0xDB, 0xDD, 0xC0, 0xC2)}
# Any marker but the restart markers, which belong to a scan's data.
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")
# The places where a run of compressed data ends. Any number of 0xFF bytes may come before a marker.
_DATA_END = re.compile(rb"(?<!\xff)(?=\xff++(?:[\xd0-\xd7]|\Z)|\Z)")
# Of libjpeg's warnings, these mean that pixels were made up.
_DAMAGE = ("premature end", "bad huffman", "bad arithmetic", "instead of rst")
_PADDING = bytes(range(0x60, 0xE0, 3))
# libjpeg is told a reduced size, and finds the factor from that. For a tiny picture, several factors would fit.
_LEAST_REDUCED_LENGTH = 64


class _Segment(NamedTuple):
    """A marker with its contents. A scan's header is followed by compressed data."""

    marker: int
    content: bytes
    scan_data: bytes = b""


def decode(encoded: bytes, request: Request) -> Decoded:
    return Decoded(_orientation(encoded, request.upright).apply(_decode(encoded)))


def reducible(encoded: bytes, upright: bool, convert: Callable[[Array], Array]) -> ReduciblePicture | None:
    """The picture, not yet decoded. `None` unless it is a plain one that is large enough to reduce."""
    try:
        height, width, space, _ = simplejpeg.decode_jpeg_header(encoded)
    except (ValueError, KeyError):  # `decode` will meet the same, and knows what to make of it.
        return None
    if space not in ("YCbCr", "Gray") or min(height, width) < _LEAST_REDUCED_LENGTH:
        return None
    check_picture_size(height, width)
    orientation = _orientation(encoded, upright)
    return ReduciblePicture(
        orientation.turn((height, width)), orientation, lambda step: convert(orientation.apply(_decode(encoded, step)))
    )


def decode_into(encoded: bytes, out: Array) -> bool:
    """Whether `out`, of ``(H, W, 3)`` bytes, now holds the picture. Only the plainest colour files go there."""
    try:
        if simplejpeg.decode_jpeg_header(encoded)[:3] != (*out.shape[:2], "YCbCr") or _may_have_exif(encoded):
            return False
        simplejpeg.decode_jpeg(encoded, "RGB", buffer=out)
    except (ValueError, KeyError):  # `decode` will meet the same, and knows what to make of it.
        return False
    return True


def check_whole(encoded: bytes) -> None:
    """Raise `Unreadable` if a decoder would have to make up pixels."""
    if _decodes_cleanly(encoded):
        return
    # Metadata and stray bytes between segments cause most of the harmless warnings.
    segments = [segment for segment in _segments(encoded) if not _is_metadata(segment)]
    if _decodes_cleanly(_joined(segments)):
        return
    # Arithmetic coding may leave out trailing zeros, so only for Huffman coding does a short scan prove damage.
    if any(segment.marker in _HUFFMAN_FRAME_HEADERS for segment in segments) and _reads_past_its_data(segments):
        raise damaged("its compressed data ends too early")


def _decode(encoded: bytes, step: int = 1) -> Array:
    pixels = _decode_plain(encoded, step)
    return _decode_odd(encoded) if pixels is None else pixels


def _decode_plain(encoded: bytes, step: int) -> Array | None:
    """`None` leaves the file to Pillow."""
    try:
        height, width, space, _ = simplejpeg.decode_jpeg_header(encoded)
        check_picture_size(height, width)
        size = _size_options(encoded, -(-height // step), -(-width // step)) if step > 1 else {}
        if space == "RGB":
            check_process(encoded)
        if space == "Gray":
            return simplejpeg.decode_jpeg(encoded, "GRAY", **size)[:, :, 0]
        return simplejpeg.decode_jpeg(encoded, "RGB", **size) if space in ("YCbCr", "RGB") else None
    except (ValueError, KeyError) as error:
        _raise_if_damage(error)
        return None


def _size_options(encoded: bytes, height: int, width: int) -> dict[str, int]:
    """Ask for a reduced size. But libjpeg would write a lossless image at its full size into the small buffer."""
    is_lossless = any(segment.marker in _LOSSLESS_FRAME_HEADERS for segment in _segments(encoded, headers_only=True))
    return {} if is_lossless else {"min_height": height, "min_width": width}


def _decode_odd(encoded: bytes) -> Array:
    check_process(encoded)
    check_whole(encoded)
    # Pillow can fail on malformed metadata. JFIF's and Adobe's segments stay, because they name the colour space.
    segments = [one for one in _segments(encoded) if not _is_metadata(one) or one.marker in (_APP0, _APP14)]
    return _pillow_pixels(_joined(segments))


def check_process(encoded: bytes) -> None:
    """Name the variants of JPEG that Pillow would take for damage, or would give in wrong colours."""
    names_colors = False
    for marker, content, _ in _segments(encoded, headers_only=True):
        names_colors |= marker == _APP14
        if marker == _JPEG_LS_FRAME_HEADER:
            raise unsupported("a JPEG-LS image", "imagecodecs")
        if marker not in _FRAME_HEADERS or len(content) < 10:
            continue
        bits, channel_names = content[4], content[10::3]
        if marker in _HIERARCHICAL_FRAME_HEADERS:
            raise unsupported("a hierarchical JPEG image", "imagecodecs")
        if bits != 8:
            raise unsupported(f"a JPEG image of {bits} bits", "imagecodecs")
        # libjpeg takes such a file for RGB, but FFmpeg writes YCbCr in just this way.
        if (
            marker in _LOSSLESS_FRAME_HEADERS
            and len(channel_names) == 3
            and not (names_colors or channel_names == b"RGB")
        ):
            raise unsupported("a lossless JPEG image that does not name its colour space", "PyAV")


def _decodes_cleanly(encoded: bytes) -> bool:
    smallest = _size_options(encoded, 1, 1)  # That is quickest, and still reads all the data.
    try:
        height, width, space, _ = simplejpeg.decode_jpeg_header(encoded)
        check_picture_size(height, width)
        simplejpeg.decode_jpeg(encoded, "CMYK" if space in ("CMYK", "YCCK") else "GRAY", **smallest)
    except (ValueError, KeyError) as error:
        _raise_if_damage(error)
        return False
    return True


def _raise_if_damage(error: Exception) -> None:
    if any(sign in str(error).lower() for sign in _DAMAGE):
        raise damaged(error) from error


def _reads_past_its_data(segments: list[_Segment]) -> bool:
    """A decoder ignores bytes after whole data. If padding changes the pixels, it took the place of missing data."""
    padded = [
        segment._replace(scan_data=_PADDING.join(_DATA_END.split(segment.scan_data)))
        if segment.marker == _START_OF_SCAN
        else segment
        for segment in segments
    ]
    return not np.array_equal(_pillow_pixels(_joined(segments)), _pillow_pixels(_joined(padded)))


def _pillow_pixels(encoded: bytes) -> Array:
    with pillow.opened(encoded) as image:
        return pillow.pixels_of(image)


def _may_have_exif(encoded: bytes) -> bool:
    """Most files have plain headers without it. To search all their bytes would add a tenth to decoding them."""
    at = len(SIGNATURE)
    while encoded[at : at + 2] in _PLAIN_HEADERS:
        at += 2 + int.from_bytes(encoded[at + 2 : at + 4])
    return not encoded.startswith(b"\xff\xda", at) and pillow.EXIF_PREFIX in encoded


def _orientation(encoded: bytes, upright: bool) -> Orientation:
    if not (upright and _may_have_exif(encoded)):
        return Orientation()
    # Pillow parses the metadata for us on an empty image, since opening the file can fail on malformed EXIF.
    holder = Image.Image()
    for marker, content, _ in _segments(encoded, headers_only=True):
        if marker == _APP1 and content.startswith(pillow.EXIF_PREFIX, 4):
            holder.info.setdefault("exif", content[4:])
        elif marker == _APP1 and content.startswith(b"http://ns.adobe.com/xap/1.0/\0", 4):
            holder.info["xmp"] = content[4:]
    return pillow.orientation_of(holder)


def _segments(encoded: bytes, headers_only: bool = False) -> Iterator[_Segment]:
    """The segments of the first picture, without any stray bytes between them."""
    found = _MARKER.search(encoded, len(SIGNATURE))
    while found is not None:
        start = found.start()
        marker = encoded[start + 1]
        if marker == _END_OF_IMAGE:
            yield _Segment(marker, found.group())
            return
        if marker == _START_OF_SCAN and headers_only:
            return
        end = start + 2 + int.from_bytes(encoded[start + 2 : start + 4])
        found = _MARKER.search(encoded, end)
        scan_data = encoded[end : found.start() if found else None] if marker == _START_OF_SCAN else b""
        yield _Segment(marker, encoded[start:end], scan_data)


def _is_metadata(segment: _Segment) -> bool:
    return _APP0 <= segment.marker <= _APP15 or segment.marker == _COMMENT


def _joined(segments: list[_Segment]) -> bytes:
    return SIGNATURE + b"".join(segment.content + segment.scan_data for segment in segments)
