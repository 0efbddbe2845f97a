"""Photos that are aligned or resized as they load, small ones as in LFW and large ones as in VGGFace2."""

import cmath
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import ours
from feeding import cores, map_style
from material import SIZE, Material, annotation_file, copies
from PIL import Image
from targets import OURS
from video_peers import ARCFACE, five_points_to_arcface

from bob.bio.generator import AnnotationCrop, Box, FolderDatabase, LoadImage, decode_video

#: How many photos there are of each side.
_COUNTS = {250: 12800, 1600: 1280}
_ORIGINALS = 20
#: The share of a photo's side that the aligned crop covers. It is about that of LFW's photos.
_FACE_SHARE = 0.5


def _photos(material: Material, side: int) -> list[str]:
    """Each lies beside a file with its five points. A camera's noise gives them the size of real photos."""
    originals = [material.folder / f"photo-{side}-{number}.jpg" for number in range(_ORIGINALS)]
    random = np.random.default_rng(side)
    if not originals[-1].exists():
        video, box = material.video(480, 300), Box(0, 80, 480, 480)
        frames = decode_video(video, slice(_ORIGINALS), crop=box, size=side, layout="HWC")
        for path, frame in zip(originals, frames, strict=True):
            noisy = np.clip(frame + random.normal(0, 2, (side, side, 1)), 0, 255).astype(np.uint8)
            Image.fromarray(noisy).save(path, quality=90)
    count = material.scaled(_COUNTS[side])
    paths = copies(originals, material.folder / f"photos-{side}-{count}" / "person", count)
    for path in paths:
        if not annotation_file(path).exists():
            annotation_file(path).write_text(json.dumps(_points(side, random)))
    return paths


def _points(side: int, random: np.random.Generator) -> dict[str, list[float]]:
    turn = cmath.rect(side * _FACE_SHARE / 112 * random.uniform(0.85, 1.2), random.normal(0, 0.1))
    points = {name: complex(side, side) / 2 + turn * complex(x - 56, y - 56) for name, (y, x) in ARCFACE.items()}
    return {name: [round(point.imag, 2), round(point.real, 2)] for name, point in points.items()}


def _ours(paths: list[str], crop: AnnotationCrop | None) -> Callable:
    root = Path(paths[0]).parents[1]
    database = FolderDatabase(root, annotations=root, extensions="jpg")
    return ours.to_torch(database.objects(), LoadImage(SIZE, crop=crop), 64, False, database, shuffle=True)


def _opencv_aligned(paths: list[str]) -> Callable:
    """It has all matrices in memory from the start. Unlike ours, its warp does not filter as it shrinks."""
    import cv2

    cv2.setNumThreads(0)
    matrices = np.array([five_points_to_arcface(json.loads(annotation_file(path).read_text())) for path in paths])

    photo = cv2.imread(paths[0])  # Fresh memory for each large photo would take as long as decoding it.

    def load(place: int) -> np.ndarray:
        return cv2.warpAffine(cv2.imread(paths[place], photo, cv2.IMREAD_COLOR_RGB), matrices[place], SIZE)

    return map_style(len(paths), load, cores())


def _pillow_resized(paths: list[str]) -> Callable:
    def load(place: int) -> np.ndarray:
        with Image.open(paths[place]) as image:
            image.draft("RGB", SIZE)
            return np.array(image.resize(SIZE, Image.Resampling.BILINEAR))

    return map_style(len(paths), load, cores())


def aligned(side: int, material: Material) -> dict[str, Callable[[], Callable]]:
    paths = _photos(material, side)
    return {
        OURS: partial(_ours, paths, AnnotationCrop(landmarks="arcface")),
        "OpenCV, workers": partial(_opencv_aligned, paths),
    }


def resized(side: int, material: Material) -> dict[str, Callable[[], Callable]]:
    paths = _photos(material, side)
    return {OURS: partial(_ours, paths, None), "Pillow's draft, workers": partial(_pillow_resized, paths)}
