"""From a picture and a region of it to a record's array."""

import math

import numpy as np
from PIL import Image

from .._base.errors import Unreadable
from .._base.nested import Array, channels_first
from .geometry import Alignment, Point, Rect, Region, Shape, Similarity
from .limits import check_picture_size
from .picture import Picture, packed, through_pillow
from .regions import check_region, rect_text
from .warp import Grid, warp


def render(
    picture: Picture, region: Region, size: Shape | None, layout: str, border: str = "edge", nearest: bool = False
) -> Array:
    check_region(region, picture.shape, size)
    if region is None and size in (None, picture.shape):
        pixels = picture.pixels()
    elif nearest:
        pixels = _sample(picture, region or Rect(0, 0, *picture.shape), size, border)
    elif isinstance(region, Alignment):
        assert size is not None
        pixels = _align(picture, region, size, border)
    elif isinstance(region, Similarity):
        assert size is not None
        pixels = _transform(picture, region, size, border)
    else:
        rect = region or Rect(0, 0, *picture.shape)
        pixels = _crop(picture, rect, size or rect.shape, border)
    if pixels.ndim == 2 or layout == "HWC":
        return packed(pixels)
    # Scaled pictures are small, and cheap to put in planes. A full one stays in the memory order that it came in.
    if size is None and pixels.strides[2] == pixels.itemsize:
        return channels_first(packed(pixels))
    planes = channels_first(pixels)
    return planes if planes.flags.c_contiguous and planes.flags.writeable else planes.copy()


def _visible(picture: Picture, rect: Rect) -> Rect:
    visible = rect.inside(picture.shape)
    if min(visible.shape) <= 0:
        raise Unreadable(
            f"the crop, {rect_text(rect)}, lies outside the picture of {picture.shape[0]} by {picture.shape[1]}",
            "Check the crop or the annotations: coordinates are (y, x).",
        )
    return visible


def _scale(picture: Picture, rect: Rect, size: Shape) -> Array:
    # The crop is copied, because a view would keep the whole picture alive.
    return rect.of(picture.pixels()).copy("K") if rect.shape == size else picture.scaled(rect, size)


def _extend(pixels: Array, rows: tuple[int, int], columns: tuple[int, int], border: str) -> Array:
    if not any(rows + columns):
        return pixels
    return np.pad(pixels, [rows, columns, (0, 0)][: pixels.ndim], mode="edge" if border == "edge" else "constant")


def _crop(picture: Picture, rect: Rect, size: Shape, border: str) -> Array:
    check_picture_size(*size)
    if rect.top >= 0 and rect.left >= 0 and rect.bottom <= picture.shape[0] and rect.right <= picture.shape[1]:
        return _scale(picture, rect, size)  # Most crops lie inside the picture, and need no margins.
    visible = _visible(picture, rect)
    rows = _margins(visible.top - rect.top, rect.bottom - visible.bottom, rect.shape[0], size[0])
    columns = _margins(visible.left - rect.left, rect.right - visible.right, rect.shape[1], size[1])
    return _extend(_scale(picture, visible, (size[0] - sum(rows), size[1] - sum(columns))), rows, columns, border)


def _margins(before: int, after: int, length: int, scaled_length: int) -> tuple[int, int]:
    """How many output pixels lie off the picture at either end. At least one stays on it."""
    first = min(round(before * scaled_length / length), scaled_length - 1)
    return first, min(round(after * scaled_length / length), scaled_length - 1 - first)


def _complex(point: Point) -> complex:
    """The point as x + iy, in coordinates where pixel i spans i to i + 1."""
    return complex(point[1] + 0.5, point[0] + 0.5)


def _sample(picture: Picture, region: Rect | Alignment | Similarity, size: Shape | None, border: str) -> Array:
    """Each output pixel is the one of the picture that lies under its centre."""
    if isinstance(region, Rect):
        size = size or region.shape
    assert size is not None
    check_picture_size(*size)
    down, across = np.arange(size[0])[:, None] + 0.5, np.arange(size[1]) + 0.5
    if isinstance(region, Rect):
        ys, xs = region.top + down * region.shape[0] / size[0], region.left + across * region.shape[1] / size[1]
    else:
        turn, origin = region if isinstance(region, Similarity) else Similarity.fit(region.eyes, region.targets)
        points = origin + turn * (across - 0.5 + 1j * (down - 0.5))
        ys, xs = points.imag + 0.5, points.real + 0.5
    rows, columns = np.floor(ys).astype(np.int64), np.floor(xs).astype(np.int64)
    _visible(picture, Rect(rows.min(), columns.min(), rows.max() + 1, columns.max() + 1))
    nearest_rows, nearest_columns = rows.clip(0, picture.shape[0] - 1), columns.clip(0, picture.shape[1] - 1)
    pixels = picture.pixels()[nearest_rows, nearest_columns]
    if border != "edge":
        pixels[(rows != nearest_rows) | (columns != nearest_columns)] = 0
    return pixels


def _align(picture: Picture, alignment: Alignment, size: Shape, border: str) -> Array:
    """Shrink first and turn second: Pillow's affine transform alone would alias.

    `_transform` does the same faster, but rounds differently, and crops by the eyes must keep their pixels.
    """
    (right, left), (right_target, left_target) = map(_complex, alignment.eyes), map(_complex, alignment.targets)
    turn = (left - right) / (left_target - right_target)  # It maps the output to the picture.
    origin = right - turn * right_target
    corners = np.array([origin + turn * complex(x, y) for x in (0, size[1]) for y in (0, size[0])])
    zoom = max(1.0, abs(turn))
    slack = math.ceil(2 * zoom)
    low_y, low_x, high_y, high_x = corners.imag.min(), corners.real.min(), corners.imag.max(), corners.real.max()
    rect = Rect(int(low_y) - slack, int(low_x) - slack, int(high_y) + slack + 1, int(high_x) + slack + 1)
    visible = _visible(picture, rect)
    height, width = (max(1, round(length / zoom)) for length in visible.shape)
    scale_y, scale_x = height / visible.shape[0], width / visible.shape[1]
    rows = math.ceil((visible.top - rect.top) * scale_y), math.ceil((rect.bottom - visible.bottom) * scale_y)
    columns = math.ceil((visible.left - rect.left) * scale_x), math.ceil((rect.right - visible.right) * scale_x)
    check_picture_size(height + sum(rows), width + sum(columns))
    shrunk = _extend(_scale(picture, visible, (height, width)), rows, columns, border)
    matrix = (
        turn.real * scale_x,
        -turn.imag * scale_x,
        (origin.real - visible.left) * scale_x + columns[0],
        turn.imag * scale_y,
        turn.real * scale_y,
        (origin.imag - visible.top) * scale_y + rows[0],
    )
    return through_pillow(shrunk, "transform", size[::-1], Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)


def _transform(picture: Picture, similarity: Similarity, size: Shape, border: str) -> Array:
    """Shrink first and turn second, because sampling the picture itself would alias."""
    turn, origin = similarity
    corners = [origin + turn * complex(x, y) for x in (0, size[1] - 1) for y in (0, size[0] - 1)]
    ys, xs = [corner.imag for corner in corners], [corner.real for corner in corners]
    zoom = max(1.0, similarity.zoom)
    slack = math.ceil(2 * zoom)
    needed = Rect(int(min(ys)) - slack, int(min(xs)) - slack, int(max(ys)) + slack + 1, int(max(xs)) + slack + 1)
    visible = _visible(picture, needed)
    top, bottom = _steady_span(visible.top, visible.bottom, picture.shape[0])
    left, right = _steady_span(visible.left, visible.right, picture.shape[1])
    height, width = _shrunk_length(bottom - top, zoom), _shrunk_length(right - left, zoom)
    shrunk = _scale(picture, Rect(top, left, bottom, right), (height, width))
    scale_y, scale_x = height / (bottom - top), width / (right - left)
    # Scaling keeps the pixels' outer edges in place, which lie half a pixel before their centres.
    start = (origin.imag - top + 0.5) * scale_y - 0.5, (origin.real - left + 0.5) * scale_x - 0.5
    if border != "edge" and visible != needed:
        # The warp repeats the outermost pixels, so a frame of one black pixel fills all beyond it.
        shrunk, start = _extend(shrunk, (1, 1), (1, 1), border), (start[0] + 1, start[1] + 1)
    down, across = (turn.real * scale_y, -turn.imag * scale_x), (turn.imag * scale_y, turn.real * scale_x)
    return warp(shrunk, Grid(start, down, across), size)


def _steady_span(start: int, stop: int, limit: int) -> tuple[int, int]:
    """Widen some rows or columns to a round number, within the picture.

    FFmpeg sets up its scaler anew whenever a size changes, which costs as much as scaling does. Round sizes seldom
    change from frame to frame. An even start splits no chroma samples, which saves a copy.
    """
    start -= start % 2
    step = max(2, _power_of_two_in(stop - start) // 8)
    length = min(limit, math.ceil((stop - start) / step) * step)
    start = min(start, limit - length)
    return start, start + length


def _shrunk_length(length: int, zoom: float) -> int:
    """A round number within about 3% of ``length / zoom``."""
    if zoom == 1:
        return length
    step = max(1, _power_of_two_in(int(length / zoom)) // 16)
    return min(length, max(1, round(length / zoom / step) * step))


def _power_of_two_in(number: int) -> int:
    return (1 << number.bit_length()) // 2
