"""OpenCV's face detector YuNet, as an annotator."""

import os
import threading
from typing import Any

import cv2
import numpy as np

from .._base.nested import Array, channels_last
from .._catalog.faces import BOX, FIVE_POINTS
from .._media.picture import packed

# OpenCV's default of 0.9 misses some clear, frontal faces.
_LEAST_SCORE = 0.7
# YuNet misplaces the points of faces that are over about 500 pixels high, and large pictures are slow. So a picture is
# first searched at the smaller of these lengths, and at the larger only if that finds nothing.
_SEARCH_LENGTHS = 640, 1920
# With a side of 32 pixels or less, OpenCV reports faces that are not there, at places that vary from run to run.
_LEAST_SIDE = 64


class YuNet:
    """An annotator that finds faces with OpenCV's YuNet.

    Called with a ``uint8`` picture, ``(3, H, W)`` RGB or ``(H, W)`` grey, it returns a dict for each face, the largest
    first: ``topleft``, ``bottomright``, ``reye``, ``leye``, ``nose``, ``mouthright``, ``mouthleft`` and ``quality``.
    Several threads may call it at once.

    :param model: The path of a YuNet ONNX file, such as ``face_detection_yunet_2023mar.onnx`` of the OpenCV Zoo.
    """

    def __init__(self, model: str | os.PathLike[str]) -> None:
        self._path = os.path.abspath(os.path.expanduser(os.fsdecode(model)))
        self._of_thread = threading.local()
        if not os.path.isfile(self._path):
            raise FileNotFoundError(
                f"There is no file {self._path}. Download a model from the folder models/face_detection_yunet of "
                "https://github.com/opencv/opencv_zoo."
            )
        try:
            self._detect(np.zeros((1, 1, 3), np.uint8))
        except cv2.error as error:
            raise ValueError(
                f"{self._path} is not a YuNet model that this OpenCV can run. Download face_detection_yunet_2023mar"
                ".onnx again: a file of a few hundred bytes is only Git's pointer to it."
            ) from error

    def __call__(self, image: Array) -> list[dict[str, Any]]:
        pixels = _as_bgr(np.asarray(image))
        for length in _SEARCH_LENGTHS:
            searched = _shrunk(pixels, length)
            rows = self._detect(searched)
            if len(rows) or searched is pixels:
                break
        zoom = np.divide(pixels.shape[:2], searched.shape[:2])
        return [_annotation(row, zoom) for row in sorted(rows, key=lambda row: -row[2] * row[3])]

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return YuNet, (self._path,)

    def __repr__(self) -> str:
        return f"YuNet({self._path!r})"

    def _detect(self, pixels: Array) -> Array:
        """A row for each face: its box as (x, y, width, height), five points as (x, y), and a score."""
        rows_short, columns_short = (max(0, _LEAST_SIDE - length) for length in pixels.shape[:2])
        if rows_short or columns_short:
            pixels = np.pad(pixels, [(0, rows_short), (0, columns_short), (0, 0)])
        size = pixels.shape[1], pixels.shape[0]
        # OpenCV's detector keeps its input between calls, so each thread has its own.
        if not hasattr(self._of_thread, "detector"):
            self._of_thread.detector = cv2.FaceDetectorYN.create(self._path, "", size, _LEAST_SCORE)
        self._of_thread.detector.setInputSize(size)
        _, rows = self._of_thread.detector.detect(pixels)
        return np.zeros((0, 15)) if rows is None else rows[np.isfinite(rows).all(axis=1)].astype(float)


def _as_bgr(image: Array) -> Array:
    if image.dtype != np.uint8 or not image.size or not (image.ndim == 2 or image.shape[:-2] == (3,)):
        raise ValueError(f"YuNet takes uint8 of the shape (3, H, W) or (H, W), not {image.dtype} of {image.shape}.")
    return np.dstack([image] * 3) if image.ndim == 2 else packed(channels_last(image[::-1]))


def _shrunk(pixels: Array, length: int) -> Array:
    height, width = pixels.shape[:2]
    scale = length / max(height, width)
    if scale >= 1:
        return pixels
    return cv2.resize(pixels, (max(1, round(width * scale)), max(1, round(height * scale))), None, 0, 0, cv2.INTER_AREA)


def _annotation(row: Array, zoom: Array) -> dict[str, Any]:
    corner, size, *landmarks = row[:14].reshape(7, 2)[:, ::-1]
    # A box runs along the pixels' edges. A point is a pixel's centre, which lies half a pixel further.
    points = [corner * zoom, (corner + size) * zoom, *((point + 0.5) * zoom - 0.5 for point in landmarks)]
    named = dict(zip((*BOX, *FIVE_POINTS), np.round(points, 2).tolist(), strict=True))
    return {**named, "quality": round(float(row[14]), 4)}
