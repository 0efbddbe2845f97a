"""The images and stored arrays that a cache of format 1 may hold wrongly. Their entries must be built again."""

import contextlib
from io import BufferedIOBase

import numpy as np

from .._base.errors import Unreadable
from .._base.kinds import kind_of
from .._storage.blob import Blob
from . import formats
from .arrays import Stored
from .stills import jpeg, jpeg2000, netpbm, png, tiff, tiff_tags


def was_misread(blob: Blob, color: str | None, upright: bool) -> bool:
    """Whether a cache of format 1 may hold a wrong result for this file under these options. It may hold:

    - 8 bits or rescaled values for a deeper image, or black for the brightest colours of a deep JPEG 2000 image;
    - more than 8 bits although `color` is set;
    - a TIFF that is turned although `upright` is false, one with misread samples, or the preview of a camera raw file;
    - grey filler for the missing part of a JPEG, or wrong colours for a lossless one.

    `upright` is what applies to the file, so by default it is false for Bob's files. Only headers are read, except
    that a JPEG is decoded at an eighth of its size: nothing less shows that data is missing. Files of other kinds give
    `False`, and one that cannot be opened at all, such as a missing one, raises `OSError`.
    """
    try:
        if blob.path is not None and kind_of(blob.path) == "array":
            return color is not None and _has_wide_type(blob.path)
        with blob.open() as file:
            return _image_was_misread(file, color, upright)
    except Unreadable:
        return True


def _has_wide_type(path: str) -> bool:
    with contextlib.closing(Stored(path)) as stored:
        return stored.dtype not in (np.uint8, np.uint16)


def _image_was_misread(file: BufferedIOBase, color: str | None, upright: bool) -> bool:
    head = file.read(formats.HEAD_BYTES)
    found = formats.identify(head)
    if found is formats.JPEG:
        encoded = head + file.read()
        jpeg.check_process(encoded)
        jpeg.check_whole(encoded)
        return False
    if found is formats.PNG:
        return color is None and png.pillow_drops_depth(head)
    if found is formats.NETPBM:
        return color is None and _netpbm_was_rescaled(
            netpbm.read_header(head) or netpbm.read_header(head + file.read())
        )
    if found is formats.JPEG_2000:
        header = jpeg2000.read_header(head + file.read())
        is_deep_gray = header.channels == 1 and header.bits > 9  # Pillow takes 9 bits for 8.
        return (color is None and header.bits != 16) if is_deep_gray else header.bits > 8
    if found is formats.TIFF:
        return _tiff_was_misread(file, color, upright)
    if found is formats.GRAY_FLOAT_MAP:
        return color is not None
    return found is formats.CAMERA_RAW


def _netpbm_was_rescaled(header: netpbm.Header | None) -> bool:
    if header is None or header.white <= 255:
        return False
    return header.white < 65535 or header.shape[2] == 3


def _tiff_was_misread(file: BufferedIOBase, color: str | None, upright: bool) -> bool:
    page = tiff_tags.Page(file)
    if page.compression == tiff_tags.JPEG:
        file.seek(0)
        tiff.check_jpeg_blocks(file.read(), page)
    if tiff.is_only_preview(page) or tiff.is_uncompressed_ycbcr(page):
        return True
    is_turned = page.orientation() != 1
    # libtiff itself flips the YCbCr images that it converts, before Pillow turns them.
    is_flipped_twice = page.photometric == tiff_tags.YCBCR and page.compression != tiff_tags.JPEG
    if is_turned and (not upright or is_flipped_twice):
        return True
    if page.bits <= 8:
        return page.sample_format == tiff_tags.SIGNED
    if page.is_planar and page.compression == tiff_tags.UNCOMPRESSED:
        return True
    if page.channels > 1:
        return color is None
    if page.photometric == tiff_tags.WHITE_IS_ZERO:
        return True
    if page.sample_format == tiff_tags.UNSIGNED:
        return page.bits == 32 or (page.bits < 16 and color is not None)
    return color is not None or (page.is_big_endian and page.compression != tiff_tags.UNCOMPRESSED)
