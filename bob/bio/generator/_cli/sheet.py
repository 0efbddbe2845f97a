"""A contact sheet of records."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from .._base.nested import Array, channels_last, leaves, to_arrays
from .._catalog.biofiles import key_text
from .plumbing import printable
from .sound_tile import is_waveform, sound_tile

_SHEET_WIDTH = 1060
_TILE_SIDES = 112, 256  # smaller pictures are enlarged pixel by pixel, and larger ones shrunk
_CLIP_FRAMES = 4
_LEAST_WINDOW = 2048  # A spectrogram's rows are shorter than this, and a window of sound is longer.
_GAP, _CAPTION = 16, 30


def draw_sheet(records: list[tuple[Any, int, bytes]], path: Path, is_sound: bool = False) -> None:
    tiles = [_tile(data, is_sound) for data, _, _ in records]
    width, height = (max(tile.size[axis] for tile in tiles) + _GAP for axis in (0, 1))
    columns = max(1, min(len(tiles), _SHEET_WIDTH // width))
    rows = -(-len(tiles) // columns)
    sheet = Image.new("RGB", (columns * width + _GAP, rows * (height + _CAPTION) + _GAP), "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(11)
    for place, (tile, (_, label, key)) in enumerate(zip(tiles, records, strict=True)):
        x, y = _GAP + place % columns * width, _GAP + place // columns * (height + _CAPTION)
        sheet.paste(tile, (x, y))
        name = printable(key_text(key))[-200:]
        while draw.textlength(name, font) > width - 6:
            name = "..." + name[4:]
        draw.multiline_text((x, y + tile.height + 3), f"label {label}\n{name}", "black", font)
    sheet.save(path, "PNG")


def _tile(data: Any, is_sound: bool) -> Image.Image:
    """A record's pictures side by side: the parts of nested data, or some frames of a clip."""
    pictures = [picture for leaf in leaves(to_arrays(data)) for picture in _drawings(leaf, is_sound)]
    if not pictures:
        raise ValueError("--preview draws pictures and sound, and these records hold neither.")
    tile = Image.new("RGB", (sum(one.width + 2 for one in pictures) - 2, max(one.height for one in pictures)), "white")
    for place, picture in enumerate(pictures):
        tile.paste(picture, (sum(one.width + 2 for one in pictures[:place]), 0))
    return tile


def _drawings(array: Array, is_sound: bool) -> list[Image.Image]:
    """Of a sound, a transform may have made a spectrogram or other features. Those are drawn as pictures."""
    if is_sound and is_waveform(array):
        return [sound_tile(array)]
    if is_sound and array.ndim == 2 and len(array) and array.shape[1] >= _LEAST_WINDOW and is_waveform(array[0]):
        return [sound_tile(array.ravel())]  # These are a file's windows.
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
