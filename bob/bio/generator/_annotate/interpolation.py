"""Annotations for the frames between those that were searched."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from .._catalog.faces import Annotation

_DECIMALS = 3


def frames_to_search(count: int, every: int) -> list[int]:
    """The last frame is among them, so that all others lie between two."""
    return sorted({*range(0, count, every), count - 1}) if count else []


def interpolated(found: Mapping[int, Annotation], searched: Sequence[int]) -> dict[int, Annotation]:
    """A frame gets a face only if both searched frames around it have one. Nothing is made up where it was lost."""
    faces = dict(found)
    for before, after in itertools.pairwise(searched):
        if before in found and after in found:
            for frame in range(before + 1, after):
                faces[frame] = _face_between(found[before], found[after], (frame - before) / (after - before))
    return faces


def _face_between(first: Annotation, second: Annotation, share: float) -> Annotation:
    face = {}
    for name in first:
        if first[name] is not None and second.get(name) is not None:
            face[name] = _between(first[name], second[name], share)
    return face


def _between(first: Any, second: Any, share: float, in_list: bool = False) -> Any:
    """Points and scores move evenly. Text, flags and lone whole numbers, such as an id, come from the nearer frame."""
    if isinstance(first, list) and isinstance(second, list) and len(first) == len(second):
        return [_between(one, other, share, in_list=True) for one, other in zip(first, second, strict=True)]
    types = {type(first), type(second)}
    if types <= {int, float} and (in_list or float in types):
        return round(first + share * (second - first), _DECIMALS)
    return first if share <= 0.5 else second
