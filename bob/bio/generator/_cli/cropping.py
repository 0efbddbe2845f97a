"""The options --size and --crop."""

import dataclasses
from typing import Any

from .._readers.crops import AnnotationCrop
from .._readers.image import LoadImage
from .._readers.loader import Loader
from .._readers.video import LoadVideo

_FACE_SIZE = 112, 112
_CROPS = {"face": AnnotationCrop(keep_aspect=True), "arcface": AnnotationCrop(landmarks="arcface")}


def with_size_and_crop(loader: Any, size: tuple[int, int] | None, crop: str | None) -> Loader:
    if not isinstance(loader, LoadImage | LoadVideo):
        option = "--size" if crop is None else "--crop"
        raise ValueError(f"{option} cannot change the config's own load_data. It is for LoadImage and LoadVideo.")
    if crop is None:
        return dataclasses.replace(loader, size=size)
    chosen = _CROPS[crop]
    if isinstance(own := loader.crop, AnnotationCrop):
        # The option says where the face goes. The config still says where annotations come from, and how they count.
        chosen = dataclasses.replace(chosen, missing=own.missing, per=own.per, read_annotations=own.read_annotations)
    return dataclasses.replace(loader, size=size or loader.size or _FACE_SIZE, crop=chosen)
