"""TIFF. tifffile reads the tags and the deep samples. Pillow reads the rest, as it knows palettes, YCbCr and fax."""

import io
import math
import re
import struct

import numpy as np
import tifffile
from PIL import TiffImagePlugin
from PIL.ExifTags import Base as Tag
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, SAMPLEFORMAT, TiffPage

from ..._base.errors import Unreadable
from ..._base.nested import Array
from ..depth import high_bytes
from ..formats import CAMERA_RAW
from ..limits import check_picture_size
from . import jpeg, pillow
from .common import Decoded, Request, damaged, exif_orientation, unsupported

# The errors of the decompressors are RuntimeErrors.
_PARSE_ERRORS = (*pillow.PARSE_ERRORS, ArithmeticError, RuntimeError)
_GRAY_TYPES = ("int8", "int16", "uint16", "int32", "uint32", "float32")
_COLOR_CHANNELS: dict[int, int] = {PHOTOMETRIC.MINISBLACK: 1, PHOTOMETRIC.RGB: 3, PHOTOMETRIC.SEPARATED: 4}
_PREVIEW_OR_MASK = tifffile.FILETYPE.REDUCEDIMAGE | tifffile.FILETYPE.MASK
_MOST_PREVIEWS = 64


def decode(encoded: bytes, request: Request) -> Decoded:
    try:
        with tifffile.TiffFile(file := io.BytesIO(encoded)) as tiff:
            if not tiff.pages:
                raise damaged("its directory of tags cannot be read")
            page, has_more = tiff.pages.first, _has_next_page(tiff)
            check_picture_size(page.imagelength, page.imagewidth)
            # Camera raw files are TIFF files too. Their first page is a small preview, and the photo lies elsewhere.
            if Tag.DNGVersion in page.tags or (page.subfiletype & _PREVIEW_OR_MASK and (page.subifds or has_more)):
                what = f"it is {CAMERA_RAW.name}, or another TIFF that starts with a preview"
                raise Unreadable(what, CAMERA_RAW.remedy)
            orientation = exif_orientation(_orientation(page) if request.upright else None)
            if page.bitspersample <= 8 and page.sampleformat != SAMPLEFORMAT.INT:
                pixels = _decode_with_pillow(file, page, request.wants_indices)
            elif page.samplesperpixel == 1:
                pixels = _decode_gray(page)
            else:
                pixels = _decode_channels(file, page, request.keep_depth)
            return Decoded(orientation.apply(pixels), (1 << page.bitspersample) - 1, has_more)
    except _PARSE_ERRORS as error:
        raise damaged(error) from error


def _has_next_page(tiff: tifffile.TiffFile) -> bool:
    """Previews and masks do not count as pages. A page that is damaged or cut off does."""
    try:
        for number, page in enumerate(tiff.pages):
            # The directories of a malformed file may form a loop.
            if number > _MOST_PREVIEWS or (number and not page.aspage().subfiletype & _PREVIEW_OR_MASK):
                return True
    except _PARSE_ERRORS:
        return True
    # tifffile stops without an error at a link that leads out of the file.
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    return any(tiff.filehandle.read(tiff.tiff.offsetsize))


def _orientation(page: TiffPage) -> object:
    """Its EXIF number, from the tag or else from the XMP data."""
    in_xmp = re.search(r'tiff:Orientation(?:="|>)(\d)', str(page.tags.valueof(Tag.XMLPacket)))
    return page.tags.valueof(Tag.Orientation, int(in_xmp.group(1)) if in_xmp else 1)


def _decode_with_pillow(file: io.BytesIO, page: TiffPage, wants_indices: bool = False) -> Array:
    if page.photometric == PHOTOMETRIC.YCBCR and page.samplesperpixel > 1 and page.compression == COMPRESSION.NONE:
        raise _unreadable_layout(page)  # Pillow would take its values for RGB.
    # Pillow turns a TIFF as it loads it, and misreads a single channel that is called a plane.
    for tag in [Tag.Orientation, Tag.PlanarConfiguration] if page.samplesperpixel == 1 else [Tag.Orientation]:
        if page.tags.valueof(tag, 1) != 1:
            page.tags[tag].overwrite(1)
    encoded = file.getvalue()
    if page.compression == COMPRESSION.JPEG:
        # Each strip or tile is a JPEG of its own, except that they may share their tables.
        tables = (page.jpegtables or jpeg.SIGNATURE).removesuffix(b"\xff\xd9")
        for start, length in zip(page.dataoffsets, page.databytecounts, strict=False):
            jpeg.check_whole(tables + encoded[start : start + length].removeprefix(jpeg.SIGNATURE))
    try:
        TiffImagePlugin.TiffImageFile(io.BytesIO(encoded))
    except pillow.PARSE_ERRORS as error:
        raise _unreadable_layout(page) from error
    with pillow.opened(encoded) as image:
        image.getexif().pop(Tag.Orientation, None)  # Pillow also takes an orientation from XMP data.
        return pillow.pixels_of(image, wants_indices)


def _decode_gray(page: TiffPage) -> Array:
    if str(page.dtype) not in _GRAY_TYPES or page.photometric not in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE):
        raise _unreadable_layout(page)
    pixels = _samples(page)[:, :, 0]
    if pixels.dtype == np.uint16 and page.tags.valueof(Tag.PhotometricInterpretation) == PHOTOMETRIC.MINISWHITE:
        return (1 << page.bitspersample) - 1 - pixels
    if pixels.dtype == np.int16 or (pixels.dtype == np.uint32 and pixels.max() < 1 << 31):
        return pixels.astype(np.int32)
    return pixels


def _decode_channels(file: io.BytesIO, page: TiffPage, keep_depth: bool) -> Array:
    colors = _COLOR_CHANNELS.get(page.photometric, 0)
    is_16_bit = page.bitspersample == 16 and page.sampleformat == SAMPLEFORMAT.UINT
    if not is_16_bit or page.samplesperpixel not in (colors, colors + 1):
        raise _unreadable_layout(page)
    is_raw_planar = page.planarconfig == PLANARCONFIG.SEPARATE and page.compression == COMPRESSION.NONE
    if colors > 1 and not keep_depth and not is_raw_planar:
        return _decode_with_pillow(file, page)  # So its colours are rounded as those of an 8-bit file are.
    samples = _samples(page)
    pixels = samples[:, :, 0] if colors == 1 else _rgb(samples, page)
    return pixels if keep_depth else high_bytes(pixels)


def _rgb(samples: Array, page: TiffPage) -> Array:
    colors = samples[:, :, :3]
    if page.photometric == PHOTOMETRIC.SEPARATED:  # That is CMYK.
        return np.rint((65535 - colors) * (1 - samples[:, :, 3:4] / 65535)).astype(np.uint16)
    if page.samplesperpixel == 4 and EXTRASAMPLE.ASSOCALPHA in page.extrasamples:
        alpha = np.maximum(samples[:, :, 3:4], 1)
        return np.rint(np.minimum(colors / alpha, 1) * 65535).astype(np.uint16)
    return colors


def _samples(page: TiffPage) -> Array:
    """As ``(H, W, channels)``."""
    if page.imagedepth != 1 or page.compression not in tifffile.TIFF.DECOMPRESSORS:
        raise _unreadable_layout(page)
    check_picture_size(page.tiledepth * page.tilelength, page.tilewidth)
    if not page.is_contiguous:
        _check_blocks(page)
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
    return planes[0] if len(planes) == 1 else np.dstack(list(planes))


def _check_blocks(page: TiffPage) -> None:
    """tifffile would fill a strip or a tile that is missing with zeros."""
    size, blocks = page.parent.filehandle.size, zip(page.dataoffsets, page.databytecounts, strict=False)
    if sum(0 < start < start + length <= size for start, length in blocks) < math.prod(page.chunked):
        raise damaged("part of its pixel data is missing")


def _unreadable_layout(page: TiffPage) -> Unreadable:
    # A cut also loses tags, and the rest may look like an odd layout.
    _check_blocks(page)
    file, layout = page.parent.filehandle, page.parent.tiff
    file.seek(page.offset)
    if len(page.tags) < struct.unpack(layout.tagnoformat, file.read(layout.tagnosize))[0]:
        return damaged("some of its tags are missing")
    kinds: dict[int, str] = {SAMPLEFORMAT.INT: "signed integers", SAMPLEFORMAT.IEEEFP: "floats"}
    numbers = f"{page.bitspersample}-bit {kinds.get(page.sampleformat, 'integers')}"
    return unsupported(
        f"a TIFF image with {page.samplesperpixel} channel(s) of {numbers} "
        f"(photometric interpretation {page.photometric:d}, compression {page.compression:d})",
        "tifffile",
    )
