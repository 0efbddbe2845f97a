"""Video frames aligned by five points, as a face recogniser wants them."""

import cmath
import json
import math
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import ours
import video_peers
from feeding import cores
from material import SIZE, Material, annotation_file
from targets import OURS

from bob.bio.generator import AnnotationCrop, FolderDatabase, LoadVideo


def contenders(material: Material) -> dict[str, Callable[[], Callable]]:
    paths = annotated_videos(material)
    return {
        OURS: partial(_ours, paths),
        "OpenCV, workers": partial(video_peers.in_workers, video_peers.opencv_aligned, paths, "five points"),
        "OpenCV, threads": partial(video_peers.on_threads, video_peers.opencv_aligned, paths, "five points"),
    }


def annotated_videos(material: Material) -> list[str]:
    """In a folder of their own, each beside a file with the five points of every frame."""
    originals = material.videos_for_cores(12, cores())
    folder = material.folder / f"five-points-{len(originals)}" / "person"
    folder.mkdir(parents=True, exist_ok=True)
    paths = [str(folder / Path(original).name) for original in originals]
    for number, (original, path) in enumerate(zip(originals, paths, strict=True)):
        if not annotation_file(path).exists():
            shutil.copyfile(original, path)
            random = np.random.default_rng(number)
            annotation_file(path).write_text(json.dumps({frame: _points(frame, random) for frame in range(300)}))
    return paths


def _points(frame: int, random: np.random.Generator) -> dict[str, list[float]]:
    """A head that sways and tilts, as a detector sees it: each point is off by about a pixel, anew in each frame."""
    centre, turn = complex(312 + 10 * math.sin(frame / 20), 232), cmath.rect(2, math.sin(frame / 13) / 6)
    points = {}
    for name, (y, x) in video_peers.ARCFACE.items():
        point = centre + turn * complex(x - 56, y - 56) + complex(*random.normal(0, 1, 2))
        points[name] = [round(point.imag, 2), round(point.real, 2)]
    return points


def _ours(paths: list[str]) -> Callable:
    root = Path(paths[0]).parents[1]
    database = FolderDatabase(root, annotations=root, extensions="mp4")
    load_data = LoadVideo(SIZE, crop=AnnotationCrop(landmarks="arcface"))
    return ours.to_torch(database.objects(), load_data, video_peers.BATCH, database=database)
