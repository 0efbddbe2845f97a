"""Stand-ins for faces and their detector: coloured squares on black, and an annotator that finds them exactly."""

import json
from pathlib import Path

import numpy as np
from media import write_video
from PIL import Image

RED, GREEN, BLUE = range(3)
SHAPE = 64, 192


def scene(*squares, shape=SHAPE):
    """Each square is (colour, top, left, side). Later ones hide earlier ones."""
    pixels = np.zeros((*shape, 3), np.uint8)
    for colour, top, left, side in squares:
        pixels[top : top + side, left : left + side] = np.eye(3)[colour] * 255
    return pixels


def find_squares(image):
    """Those that are not partly hidden, in the order of their colours."""
    assert image.dtype == np.uint8 and image.shape[0] == 3
    faces = []
    for colour, plane in enumerate(image):
        rows, columns = np.nonzero(plane > 128)
        if len(rows) and len(rows) == (np.ptp(rows) + 1) ** 2:
            corners = {"topleft": (rows.min(), columns.min()), "bottomright": np.array([rows.max(), columns.max()]) + 1}
            faces.append({**corners, "colour": colour})
    return faces


def save_scenes(path, scenes):
    """Without loss: a list as a video, and one scene as an image."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    if isinstance(scenes, list):
        return write_video(
            path, scenes, "libx264rgb", {"qp": "0", "g": "4", "preset": "ultrafast"}, pixel_format="rgb24"
        )
    return Image.fromarray(scenes).save(path)


def walking(count, top=8):
    """The red square is at column 2n in frame n."""
    return [scene((RED, top, 2 * frame, 20)) for frame in range(count)]


def written(folder):
    return {str(path.relative_to(folder)): json.loads(path.read_text()) for path in sorted(folder.rglob("*.json"))}
