"""From a picture and a region of it to a record's array."""

import numpy as np

from .._base.nested import Array, channels_first
from .align import align
from .geometry import Rect, Region, Shape, Similarity
from .limits import check_picture_size
from .picture import Picture, packed
from .regions import check_overlap, check_region, visible_part


def render(
    picture: Picture, region: Region, size: Shape | None, layout: str, border: str = "edge", nearest: bool = False
) -> Array:
    check_region(region, picture.shape, size)
    if region is None and size in (None, picture.shape):
        pixels = picture.pixels()
    elif nearest:
        pixels = _sample(picture, region or Rect(0, 0, *picture.shape), size, border)
    elif isinstance(region, Similarity):
        assert size is not None
        pixels = align(picture, region, size, border)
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
    visible = visible_part(rect, picture.shape)
    rows = _margins(visible.top - rect.top, rect.bottom - visible.bottom, rect.shape[0], size[0])
    columns = _margins(visible.left - rect.left, rect.right - visible.right, rect.shape[1], size[1])
    return _extend(_scale(picture, visible, (size[0] - sum(rows), size[1] - sum(columns))), rows, columns, border)


def _margins(before: int, after: int, length: int, scaled_length: int) -> tuple[int, int]:
    """How many output pixels lie off the picture at either end. At least one stays on it."""
    first = min(round(before * scaled_length / length), scaled_length - 1)
    return first, min(round(after * scaled_length / length), scaled_length - 1 - first)


def _sample(picture: Picture, region: Rect | Similarity, size: Shape | None, border: str) -> Array:
    """Each output pixel is the one of the picture that lies under its centre."""
    if isinstance(region, Rect):
        size = size or region.shape
    assert size is not None
    check_picture_size(*size)
    down, across = np.arange(size[0])[:, None] + 0.5, np.arange(size[1]) + 0.5
    if isinstance(region, Rect):
        ys, xs = region.top + down * region.shape[0] / size[0], region.left + across * region.shape[1] / size[1]
    else:
        check_overlap(region, size, picture.shape)
        turn, origin = region
        points = origin + turn * (across - 0.5 + 1j * (down - 0.5))
        ys, xs = points.imag + 0.5, points.real + 0.5
    rows, columns = np.floor(ys).astype(np.int64), np.floor(xs).astype(np.int64)
    visible_part(Rect(rows.min(), columns.min(), rows.max() + 1, columns.max() + 1), picture.shape)
    nearest_rows, nearest_columns = rows.clip(0, picture.shape[0] - 1), columns.clip(0, picture.shape[1] - 1)
    pixels = picture.pixels()[nearest_rows, nearest_columns]
    if border != "edge":
        pixels[(rows != nearest_rows) | (columns != nearest_columns)] = 0
    return pixels
