"""The channels of a deep TIFF, at their full depth. Pillow decodes them, but holds colour in 8 bits only."""

import struct
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import ImageFile
from PIL.ExifTags import Base as Tag

from ..._base.nested import Array
from . import pillow, tiff_tags
from .common import EXIF_ORIENTATION_TAG, damaged
from .tiff_tags import Page

# A raw mode is Pillow's name for the layout of samples. For 16 bits, its last letter is the byte order.
_OPPOSITE_ORDER = {"L": "B", "B": "L", "N": "B" if sys.byteorder == "little" else "L"}
_NO_PREDICTOR, _DIFFERENCES = 1, 2
_LONG = 4


def interleaved_colors(encoded: bytes) -> Array:
    """Pillow keeps the high byte of each sample. Told the opposite byte order, it keeps the low byte."""
    high = _one_byte(encoded, lambda order: order)
    low = _one_byte(encoded, lambda order: _OPPOSITE_ORDER[order])
    return high.astype(np.uint16) << 8 | low


def planes(encoded: bytes, page: Page) -> Array:
    """Each plane of a planar file is read as a grey image of its own."""
    blocks = page.blocks()
    per_plane = len(blocks) // page.channels
    if not per_plane:
        raise damaged("part of its pixel data is missing")
    predictor = page.first(Tag.Predictor, _NO_PREDICTOR)
    starts = range(0, per_plane * page.channels, per_plane)
    return np.dstack([_as_gray(encoded, page, blocks[start : start + per_plane], 1, predictor) for start in starts])


def gray_without_alpha(encoded: bytes, page: Page) -> Array:
    """The file is read as a grey image of twice the width, whose even columns are the picture."""
    gray = _as_gray(encoded, page, page.blocks(), 2, _NO_PREDICTOR)[:, ::2]
    if page.first(Tag.Predictor, _NO_PREDICTOR) != _DIFFERENCES or page.compression not in tiff_tags.WITH_PREDICTOR:
        return gray
    # Within a strip or a tile, each value is stored as the difference to its left neighbour.
    block_width = page.first(Tag.TileWidth, page.width)
    columns = np.hsplit(gray, range(block_width, page.width, block_width))
    return np.hstack([np.cumsum(block, axis=1, dtype=np.uint16) for block in columns])


def change_raw_mode(image: ImageFile.ImageFile, change: Callable[[str], str]) -> None:
    tiles: list[Any] = []
    for tile in image.tile:
        raw_mode, *other_arguments = tile[3]
        fields = (*tile[:3], (change(raw_mode), *other_arguments))
        tiles.append(tile._make(fields) if hasattr(tile, "_make") else fields)  # Pillow 11 made it a named tuple.
    image.tile = tiles


def _one_byte(encoded: bytes, choose_order: Callable[[str], str]) -> Array:
    with pillow.opened(encoded) as image:
        image.getexif().pop(EXIF_ORIENTATION_TAG, None)
        # With "RGBa", Pillow would divide each byte by alpha.
        change_raw_mode(image, lambda mode: mode[:-1].replace("RGBa", "RGBA") + choose_order(mode[-1]))
        return np.array(image)


def _as_gray(encoded: bytes, page: Page, blocks: list[slice], widening: int, predictor: int) -> Array:
    """Decode `blocks` as 16-bit grey, with `widening` values in the place of each pixel."""
    tags = {
        Tag.ImageWidth: [page.width * widening],
        Tag.ImageLength: [page.height],
        Tag.BitsPerSample: [16],
        Tag.Compression: [page.compression],
        Tag.PhotometricInterpretation: [tiff_tags.BLACK_IS_ZERO],
        Tag.FillOrder: [page.first(Tag.FillOrder, 1)],
        Tag.TileOffsets if page.is_tiled else Tag.StripOffsets: [block.start for block in blocks],
        Tag.TileByteCounts if page.is_tiled else Tag.StripByteCounts: [block.stop - block.start for block in blocks],
    }
    if page.compression in tiff_tags.WITH_PREDICTOR:
        tags[Tag.Predictor] = [predictor]
    if page.is_tiled:
        tags[Tag.TileWidth] = [page.first(Tag.TileWidth, 0) * widening]
        tags[Tag.TileLength] = [page.first(Tag.TileLength, 0)]
    else:
        tags[Tag.RowsPerStrip] = [page.first(Tag.RowsPerStrip, page.height)]
    with pillow.opened(_with_directory(encoded, tags, page.is_big_endian)) as image:
        return pillow.pixels_of(image)


def _with_directory(encoded: bytes, tags: dict[Tag, list[int]], is_big_endian: bool) -> bytes:
    """The file with a new first directory at its end. The pixel data stays where it is."""
    order = ">" if is_big_endian else "<"
    entries, long_values = b"", b""
    for tag, values in sorted(tags.items()):
        # A single value stands in its entry. Several lie elsewhere, and the entry says where.
        field = values[0] if len(values) == 1 else len(encoded) + len(long_values)
        entries += struct.pack(f"{order}HHII", tag, _LONG, len(values), field)
        if len(values) > 1:
            long_values += struct.pack(f"{order}{len(values)}I", *values)
    header = encoded[:2] + struct.pack(f"{order}HI", 42, len(encoded) + len(long_values))
    directory = struct.pack(f"{order}H", len(tags)) + entries + bytes(4)
    return header + encoded[len(header) :] + long_values + directory
