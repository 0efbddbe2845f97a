"""A contact sheet of records."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from .._augment.layouts import WHOLE, Readings
from .._base.nested import Array, channels_last, leaves, to_arrays
from .._catalog.biofiles import key_text
from .plumbing import printable
from .sound_tile import is_waveform, sound_tile

_SHEET_WIDTH = 1060
_TILE_SIDES = 112, 256  # smaller pictures are enlarged pixel by pixel, and larger ones shrunk
_CLIP_FRAMES = 4
_MOST_ROWS = 12
_LEAST_WINDOW = 2048  # A spectrogram's rows are shorter than this, and a window of sound is longer.
_GAP, _CAPTION, _HEADING = 16, 30, 15


def draw_sheet(records: list[tuple[Any, int, bytes]], path: Path, axes: Readings | dict[str, Readings]) -> None:
    """`axes` are those that the loader gives a record, or each of its streams."""
    tiles = [_tile(data, axes) for data, _, _ in records]
    width, height = (max(tile.size[axis] for tile in tiles) + _GAP for axis in (0, 1))
    columns = max(1, min(len(tiles), _SHEET_WIDTH // width))
    rows = min(-(-len(tiles) // columns), _MOST_ROWS)
    sheet = Image.new("RGB", (columns * width + _GAP, rows * (height + _CAPTION) + _GAP), "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(11)
    for place, (tile, (_, label, key)) in enumerate(zip(tiles[: rows * columns], records, strict=False)):
        x, y = _GAP + place % columns * width, _GAP + place // columns * (height + _CAPTION)
        sheet.paste(tile, (x, y))
        name = printable(key_text(key))[-200:]
        while draw.textlength(name, font) > width - 6:
            name = "..." + name[4:]
        draw.multiline_text((x, y + tile.height + 3), f"label {label}\n{name}", "black", font)
    sheet.save(path, "PNG")


def _tile(data: Any, axes: Readings | dict[str, Readings]) -> Image.Image:
    """A record's pictures side by side: its streams under their names, its other parts, or some frames of a clip."""
    strips = []
    for name, part in data.items() if isinstance(data, Mapping) else [(None, data)]:
        own_axes = axes.get(str(name), ()) if isinstance(axes, dict) else axes
        if pictures := [picture for leaf in leaves(to_arrays(part)) for picture in _drawings(leaf, own_axes)]:
            strip = _side_by_side(pictures, 2)
            strips.append(strip if name is None else _under_heading(strip, printable(str(name))))
    if not strips:
        raise ValueError("--preview draws pictures and sound, and these records hold neither.")
    return _side_by_side(strips, _GAP // 2)


def _side_by_side(pictures: list[Image.Image], gap: int) -> Image.Image:
    lefts = np.cumsum([0, *(one.width + gap for one in pictures)]).tolist()
    strip = Image.new("RGB", (lefts[-1] - gap, max(one.height for one in pictures)), "white")
    for left, picture in zip(lefts, pictures, strict=False):
        strip.paste(picture, (left, 0))
    return strip


def _under_heading(picture: Image.Image, heading: str) -> Image.Image:
    headed = Image.new("RGB", (picture.width, _HEADING + picture.height), "white")
    ImageDraw.Draw(headed).text((0, 0), heading, "black", ImageFont.load_default(11))
    headed.paste(picture, (0, _HEADING))
    return headed


def _drawings(array: Array, axes: Readings) -> list[Image.Image]:
    """Of a sound, a transform may have made a spectrogram or other features. Those are drawn as pictures."""
    is_sound = axes == (WHOLE,)
    if is_sound and is_waveform(array):
        return [sound_tile(array)]
    if is_sound and array.ndim == 2 and len(array) and array.shape[1] >= _LEAST_WINDOW and is_waveform(array[0]):
        return [sound_tile(array.ravel())]  # These are a file's windows.
    if array.ndim == 3 and "THW" in axes and "CHW" not in axes:
        array = array[:, np.newaxis]  # Three grey frames are no colour picture.
    return [_image(picture) for picture in _pictures(array)]


def _pictures(array: Array) -> list[Array]:
    if array.ndim < 2 or array.dtype.hasobject or not array.size:
        return []
    if array.ndim == 2:
        return [array]
    if array.ndim == 3 and (len(array) in (1, 3) or array.shape[2] in (1, 3)):
        pixels = array if array.shape[2] in (1, 3) else channels_last(array)
        return [pixels if pixels.shape[2] == 3 else pixels[:, :, 0]]
    chosen = np.unique(np.linspace(0, len(array) - 1, _CLIP_FRAMES).astype(int))
    return [picture for place in chosen for picture in _pictures(array[place])][:_CLIP_FRAMES]


def _image(pixels: Array) -> Image.Image:
    if pixels.dtype != np.uint8:
        values = np.nan_to_num(pixels.astype(float), posinf=0, neginf=0)
        pixels = np.rint((values - values.min()) * 255 / (np.ptp(values) or 1)).astype(np.uint8)
    image = Image.fromarray(np.ascontiguousarray(pixels))
    zoom = max(1, _TILE_SIDES[0] // max(image.size))
    image = image.resize((image.width * zoom, image.height * zoom), Image.Resampling.NEAREST)
    image.thumbnail((_TILE_SIDES[1], _TILE_SIDES[1]))
    return image
