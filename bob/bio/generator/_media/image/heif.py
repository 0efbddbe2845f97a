"""HEIC and AVIF photos. FFmpeg decodes each tile, and we join, crop and turn them as the container says."""

import math

import av
import numpy as np
from av.video.reformatter import ColorRange

from ..._base.nested import Array
from ..._base.supervision import stop_if_cancelled
from ..geometry import Rect
from ..limits import check_picture_size
from . import ffmpeg
from .common import Decoded, Request, damaged, unsupported
from .heif_items import Container, Fields, Item

# By an item's kind: FFmpeg's decoder, and the property that configures it.
_CODECS = {"hvc1": ("hevc", "hvcC"), "av01": ("libdav1d", "av1C"), "avc1": ("h264", "avcC")}
_PICTURE_KINDS = (*_CODECS, "grid")
# Numbers of ITU-T H.273, which FFmpeg uses too.
_IDENTITY_MATRIX, _UNSPECIFIED = 0, 2
_CONVERTIBLE_MATRICES = (1, _UNSPECIFIED, 4, 5, 6, 7, 9)


def decode(encoded: bytes, request: Request) -> Decoded:
    container = Container(encoded)
    photo = container.primary
    pixels, white, _ = _decode_grid(photo) if photo.kind == "grid" else _decode_coded(photo, photo)
    others = [item for item in container.items.values() if item is not photo and item.kind in _PICTURE_KINDS]
    has_more = container.has_track() or any(not (item.is_hidden or item.is_part) for item in others)
    return Decoded(_transformed(pixels, photo, request.upright), white, has_more)


def _decode_grid(grid: Item) -> Decoded:
    fields = Fields(b"".join(grid.extents))
    _version, flags, rows, columns = fields.number(1), fields.number(1), fields.number(1) + 1, fields.number(1) + 1
    length_size = 4 if flags & 1 else 2
    width, height = fields.number(length_size), fields.number(length_size)
    check_picture_size(height, width)
    if len(grid.inputs) != rows * columns:
        raise damaged(f"its grid of {rows} by {columns} has {len(grid.inputs)} tiles")

    first = _decode_coded(grid.inputs[0], grid)
    tile_height, tile_width = first.pixels.shape[:2]
    # Only the last row and column may reach past the edge.
    if (math.ceil(height / tile_height), math.ceil(width / tile_width)) != (rows, columns):
        raise damaged("its tiles do not fit its size")
    pixels = np.empty((height, width, *first.pixels.shape[2:]), first.pixels.dtype)
    for number, item in enumerate(grid.inputs):
        stop_if_cancelled()
        tile = _decode_coded(item, grid) if number else first
        if (tile.pixels.shape, tile.white) != (first.pixels.shape, first.white):
            raise damaged("its tiles differ in size or depth")
        row, column = divmod(number, columns)
        target = pixels[row * tile_height :, column * tile_width :][:tile_height, :tile_width]
        target[:] = tile.pixels[: target.shape[0], : target.shape[1]]
    return Decoded(pixels, first.white)


def _decode_coded(item: Item, photo: Item) -> Decoded:
    if item.kind not in _CODECS:
        raise unsupported(f"a HEIF image whose picture is of the kind {item.kind!r}", "pillow-heif")
    codec, property_name = _CODECS[item.kind]
    configuration, size = next(item.find(property_name), None), next(item.find("ispe"), None)
    if configuration is None or size is None or not item.extents:
        raise damaged("a picture lacks its data, its size or its decoder's settings")
    size.version_and_flags()
    width, height = size.number(4), size.number(4)
    check_picture_size(height, width)

    frame = ffmpeg.decode_frame(codec, b"".join(item.extents), bytes(configuration.rest))
    if not (0 < height <= frame.height and 0 < width <= frame.width):
        raise damaged("a picture does not have the size that it declares")
    _set_colors(frame, [*photo.find("colr"), *item.find("colr")])
    decoded = ffmpeg.pixels_of(frame)
    return decoded._replace(pixels=decoded.pixels[:height, :width])


def _set_colors(frame: av.VideoFrame, color_properties: list[Fields]) -> None:
    """The container's matrix and range override those of the coded picture."""
    for fields in color_properties:
        if fields.name() == "nclx":
            _primaries, _transfer, matrix = fields.number(2), fields.number(2), fields.number(2)
            frame.color_range = ColorRange.JPEG if fields.number(1) & 0x80 else ColorRange.MPEG
            if matrix != _UNSPECIFIED:
                frame.colorspace = matrix
            break
    if not frame.format.name.startswith("yuv"):
        frame.colorspace = _IDENTITY_MATRIX if frame.format.is_rgb else _UNSPECIFIED
    elif frame.colorspace not in _CONVERTIBLE_MATRICES:
        raise unsupported(f"a HEIF image with the colour matrix number {frame.colorspace}", "pillow-heif")


def _transformed(pixels: Array, photo: Item, upright: bool) -> Array:
    """A crop counts in the picture as turned so far. So everything is applied, and turns are undone if not wanted."""
    for name, content in photo.properties:
        if name == "clap":
            pixels = _cropped(pixels, Fields(content))
        else:
            pixels = _turned(pixels, name, Fields(content), direction=1)
    if not upright:
        for name, content in reversed(photo.properties):
            pixels = _turned(pixels, name, Fields(content), direction=-1)
    return pixels


def _turned(pixels: Array, name: str, fields: Fields, direction: int) -> Array:
    if name == "irot":
        return np.rot90(pixels, direction * (fields.number(1) & 3))
    if name == "imir":
        return np.flip(pixels, axis=fields.number(1) & 1)
    return pixels


def _cropped(pixels: Array, fields: Fields) -> Array:
    """The "clean aperture" is four fractions: a width and a height, and how far its centre is off the picture's."""
    fractions = [(fields.number(4, signed=True), fields.number(4)) for _ in range(4)]
    if not all(denominator for _, denominator in fractions):
        raise damaged("its crop divides by zero")
    width, height, shift_right, shift_down = (numerator / denominator for numerator, denominator in fractions)
    top = math.floor((pixels.shape[0] - height) / 2 + shift_down)
    left = math.floor((pixels.shape[1] - width) / 2 + shift_right)
    rect = Rect(top, left, top + round(height), left + round(width)).inside((pixels.shape[0], pixels.shape[1]))
    if min(rect.shape) <= 0:
        raise damaged("its crop lies outside the picture")
    return rect.of(pixels)
