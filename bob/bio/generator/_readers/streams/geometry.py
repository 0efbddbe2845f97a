"""Streams that share a crop must show the same part of the face, whatever their sizes."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ..._media.geometry import Point
from ..crops import AnnotationCrop, have_same_proportions


def with_one_geometry(loaders: Mapping[str, Any]) -> dict[str, Any]:
    """Places in the output count in the size of the first loader that has them, and are scaled for the others."""
    result, first_with = dict(loaders), dict[Any, str]()
    for name, loader in loaders.items():
        crop = getattr(loader, "crop", None)
        if not isinstance(crop, AnnotationCrop) or not (crop.eyes or crop.landmarks or crop.keep_aspect):
            continue  # A plain box is stretched to any size.
        first = first_with.setdefault((crop.eyes, crop.landmarks, crop.margin), name)
        if loader.size == (size := loaders[first].size):
            continue
        if not have_same_proportions(size, loader.size):
            raise ValueError(
                f"The streams {first!r} and {name!r} have one crop, but the sizes {size} and {loader.size}, so they "
                "would show different parts. Give them sizes of the same proportions."
            )
        result[name] = dataclasses.replace(loader, crop=_scaled(crop, loader.size[0] / size[0]))
    return result


def _scaled(crop: AnnotationCrop, scale: float) -> AnnotationCrop:
    def place(point: Point) -> Point:
        return (point[0] + 0.5) * scale - 0.5, (point[1] + 0.5) * scale - 0.5  # A pixel's centre is whole.

    if crop.eyes:
        return dataclasses.replace(crop, eyes=(place(crop.eyes[0]), place(crop.eyes[1])))
    if isinstance(crop.landmarks, tuple):
        return dataclasses.replace(crop, landmarks={name: place(point) for name, point in crop.landmarks})
    return crop  # "arcface" and `keep_aspect` follow the size by themselves.
