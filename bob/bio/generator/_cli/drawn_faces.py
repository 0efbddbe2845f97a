"""The demo's database: cartoon faces, filmed live, as a print and from a screen."""

import csv
import json
import math
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from PIL import Image, ImageDraw

from .._base.nested import Array

_SUBJECTS = 6
_TAKES = {"live1": "", "live2": "", "print": "print", "replay": "replay"}  # name: attack type
_HEIGHT, _WIDTH = 240, 320
_SKINS = ("#f3cfb3", "#8d5a3b", "#e0ac82", "#5c3a26", "#c68b59", "#f7dcc6")
_HAIRS = ("#3b2a1a", "#111111", "#b5651d", "#d8d8d8", "#24160c", "#e3c565")


class _Pose(NamedTuple):
    y: float
    x: float
    radius: float
    blinks: bool
    smile: float


def draw_database(root: Path) -> None:
    rows = [("path", "subject_id", "is_bonafide", "attack_type")]
    for subject in range(_SUBJECTS):
        for take, (name, attack) in enumerate(_TAKES.items()):
            stem = f"s{subject + 1}/{name}"
            video, notes = root / "videos" / f"{stem}.mp4", root / "annotations" / f"{stem}.json"
            for path in (video, notes):
                path.parent.mkdir(parents=True, exist_ok=True)
            annotations = _film(video, subject, attack, np.random.default_rng([subject, take]))
            notes.write_text(json.dumps(annotations), encoding="utf-8")
            rows.append((f"{stem}.mp4", f"s{subject + 1}", str(not attack), attack))
    with open(root / "manifest.csv", "w", encoding="utf-8", newline="") as manifest:
        csv.writer(manifest).writerows(rows)


def _film(path: Path, subject: int, attack: str, random: np.random.Generator) -> dict[str, Any]:
    wall, phase, radius = tuple(random.integers(70, 210, 3).tolist()), random.uniform(0, 6), random.uniform(45, 60)
    annotations = {}
    with av.open(f"file:{path}", "w", "mp4") as container:
        stream = container.add_stream("mpeg4", 25, width=_WIDTH, height=_HEIGHT, bit_rate=1_200_000)
        for number in range(random.integers(30, 60)):
            time, is_still = phase + number / 9, attack == "print"
            blinks, smile = not is_still and number % 20 > 17, 0.5 if is_still else math.sin(time) ** 2
            pose = _Pose(120 + 22 * math.sin(1.3 * time), 160 + 60 * math.sin(time), radius, blinks, smile)
            image = Image.new("RGB", (_WIDTH, _HEIGHT), wall)
            annotations[str(number)] = _draw_face(ImageDraw.Draw(image), subject, pose)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(_spoofed(np.array(image), attack, number), "rgb24")))
        container.mux(stream.encode(None))
    return annotations


def _draw_face(draw: ImageDraw.ImageDraw, subject: int, pose: _Pose) -> dict[str, list[float]]:
    def point(down: float, right: float) -> list[float]:
        return [round(pose.y + down * pose.radius, 1), round(pose.x + right * pose.radius, 1)]

    def box(down: float, right: float, half_height: float, half_width: float) -> list[float]:
        return point(down - half_height, right - half_width)[::-1] + point(down + half_height, right + half_width)[::-1]

    width, eye = 0.78 + 0.04 * (subject % 3), 0.3 + 0.025 * (subject % 4)
    draw.ellipse(box(-0.2, 0, 0.95 + 0.1 * (subject % 2), width + 0.14), _HAIRS[subject])
    draw.ellipse(box(0.08, 0, 0.92, width), _SKINS[subject])
    for side in (-eye, eye):
        draw.ellipse(box(-0.15, side, 0.02 if pose.blinks else 0.11, 0.17), "white")
        draw.ellipse(box(-0.15, side, 0.02 if pose.blinks else 0.08, 0.08), "#20242c")
        draw.arc(box(-0.3, side, 0.1, 0.2), 200, 340, _HAIRS[subject], 3)
    draw.arc(box(0.14, 0, 0.1, 0.11), 20, 160, "#40281a", 2)
    draw.chord(box(0.48, 0, 0.06 + 0.16 * pose.smile, 0.32), 0, 180, "#9c2f3a")
    return {
        "topleft": point(-1, -1),
        "bottomright": point(1, 1),
        "reye": point(-0.15, -eye),
        "leye": point(-0.15, eye),
        "nose": point(0.2, 0),
        "mouthright": point(0.48, -0.32),
        "mouthleft": point(0.48, 0.32),
    }


def _spoofed(pixels: Array, attack: str, number: int) -> Array:
    if attack == "print":  # washed out, on yellowish paper
        return pixels // 2 + np.array([112, 104, 72], np.uint8)
    if attack == "replay":  # bluish, with the screen's bands
        pixels = pixels // 4 * 3 + np.array([10, 28, 60], np.uint8)
        bands = (np.arange(_HEIGHT) + number) % 8 < 3
        return np.where(bands[:, None, None], pixels // 2, pixels)
    return pixels
