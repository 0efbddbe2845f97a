"""TIFF. Pillow decodes all of it, and we correct what it makes of orientation, depth and sign."""

import io

import numpy as np
from PIL import TiffImagePlugin
from PIL.ExifTags import Base as Tag

from ..._base.errors import Unreadable
from ..._base.nested import Array
from ..depth import high_bytes
from ..formats import CAMERA_RAW
from ..limits import check_picture_size
from . import jpeg, pillow, tiff_channels, tiff_tags
from .common import EXIF_ORIENTATION_TAG, Decoded, Request, damaged, exif_orientation, unsupported
from .tiff_tags import Page

_PREMULTIPLIED_ALPHA = 1
_COLOR_CHANNELS = {tiff_tags.BLACK_IS_ZERO: 1, tiff_tags.RGB: 3, tiff_tags.CMYK: 4}
# libtiff hands over samples in the machine's order, but Pillow swaps these big-endian ones again.
_NATIVE_RAW_MODES = {"F;32BF": "F;32NF", "I;32BS": "I;32NS", "I;16BS": "I;16NS"}


def decode(encoded: bytes, request: Request) -> Decoded:
    page = Page(io.BytesIO(encoded))
    check_picture_size(page.height, page.width)
    if is_only_preview(page):
        raise Unreadable(f"it is {CAMERA_RAW.name}, or another TIFF that starts with a preview", CAMERA_RAW.remedy)
    if is_uncompressed_ycbcr(page):
        raise _unreadable_layout(encoded, page)
    check_jpeg_blocks(encoded, page)

    # Pillow turns a TIFF as it loads it, so it must not see the orientation.
    stored = page.with_tag_reset(encoded, Tag.Orientation)
    if page.channels > 1 and page.bits == 16 and page.sample_format == tiff_tags.UNSIGNED:
        pixels = _decode_deep_channels(stored, page, request.keep_depth)
    else:
        pixels = _decode_plain(stored, page)
    if request.upright:
        pixels = exif_orientation(page.orientation()).apply(pixels)
    return Decoded(pixels, (1 << page.bits) - 1, page.has_next_page())


def is_only_preview(page: Page) -> bool:
    """Camera raw files are TIFF files too. Their first page is a small preview, and the photo lies elsewhere."""
    return Tag.DNGVersion in page.tags or (page.is_preview and (Tag.SubIFDs in page.tags or page.has_next_page()))


def is_uncompressed_ycbcr(page: Page) -> bool:
    """Pillow would take its values for RGB."""
    return page.photometric == tiff_tags.YCBCR and page.channels > 1 and page.compression == tiff_tags.UNCOMPRESSED


def check_jpeg_blocks(encoded: bytes, page: Page) -> None:
    """Under JPEG compression, each strip or tile is a JPEG of its own, except that they may share their tables."""
    if page.compression == tiff_tags.JPEG and page.bits == 8:
        start = page.first(Tag.JPEGTables, jpeg.SIGNATURE).removesuffix(b"\xff\xd9")
        for block in page.blocks():
            jpeg.check_whole(start + encoded[block].removeprefix(jpeg.SIGNATURE))


def _decode_plain(encoded: bytes, page: Page) -> Array:
    if page.channels == 1:
        encoded = page.with_tag_reset(encoded, Tag.PlanarConfiguration)  # Pillow misreads a single deep plane.
    _check_pillow_knows_layout(encoded, page)
    with pillow.opened(encoded) as image:
        image.getexif().pop(EXIF_ORIENTATION_TAG, None)  # Pillow also takes an orientation from XMP data.
        if page.compression != tiff_tags.UNCOMPRESSED:
            tiff_channels.change_raw_mode(image, lambda mode: _NATIVE_RAW_MODES.get(mode, mode))
        pixels = pillow.pixels_of(image)
    # Pillow ignores the sign of 8-bit and 32-bit samples. Where white is zero, it inverts only up to 8 bits.
    if page.sample_format == tiff_tags.SIGNED and page.bits == 8:
        return pixels.view(np.int8)
    if page.sample_format == tiff_tags.UNSIGNED and page.bits == 32 and pixels.min() < 0:
        return pixels.view(np.uint32)
    if page.photometric == tiff_tags.WHITE_IS_ZERO and pixels.dtype == np.uint16:
        return (1 << page.bits) - 1 - pixels
    return pixels


def _decode_deep_channels(encoded: bytes, page: Page, keep_depth: bool) -> Array:
    color_channels = _COLOR_CHANNELS.get(page.photometric, 0)
    if not color_channels or page.channels not in (color_channels, color_channels + 1):
        raise _unreadable_layout(encoded, page)
    if color_channels > 1 and not keep_depth and not (page.is_planar and page.compression == tiff_tags.UNCOMPRESSED):
        return _decode_plain(encoded, page)

    _check_length(encoded, page)
    if page.is_planar:
        samples = tiff_channels.planes(encoded, page)
    elif color_channels == 1:
        samples = tiff_channels.gray_without_alpha(encoded, page)[:, :, None]
    else:
        _check_pillow_knows_layout(encoded, page)
        samples = tiff_channels.interleaved_colors(encoded)
    pixels = samples[:, :, 0] if color_channels == 1 else _rgb(samples, page)
    return pixels if keep_depth else high_bytes(pixels)


def _rgb(samples: Array, page: Page) -> Array:
    colors = samples[:, :, :3]
    if page.photometric == tiff_tags.CMYK:
        return np.rint((65535 - colors) * (1 - samples[:, :, 3:4] / 65535)).astype(np.uint16)
    if page.channels == 4 and page.first(Tag.ExtraSamples, None) == _PREMULTIPLIED_ALPHA:
        alpha = np.maximum(samples[:, :, 3:4], 1)
        return np.rint(np.minimum(colors / alpha, 1) * 65535).astype(np.uint16)
    return colors


def _check_pillow_knows_layout(encoded: bytes, page: Page) -> None:
    try:
        TiffImagePlugin.TiffImageFile(io.BytesIO(encoded))
    except pillow.PARSE_ERRORS as error:
        raise _unreadable_layout(encoded, page) from error


def _check_length(encoded: bytes, page: Page) -> None:
    blocks = page.blocks()
    if not blocks or max(block.stop for block in blocks) > len(encoded):
        raise damaged("part of its pixel data is missing")


def _unreadable_layout(encoded: bytes, page: Page) -> Unreadable:
    # A cut also loses tags, and the rest may look like an odd layout.
    _check_length(encoded, page)
    if page.lacks_tags():
        return damaged("some of its tags are missing")
    numbers = {tiff_tags.SIGNED: "signed integers", tiff_tags.FLOAT: "floats"}.get(page.sample_format, "integers")
    return unsupported(
        f"a TIFF image with {page.channels} channel(s) of {page.bits}-bit {numbers} "
        f"(photometric interpretation {page.photometric}, compression {page.compression})",
        "tifffile",
    )
