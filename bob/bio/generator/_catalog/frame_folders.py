"""Folders whose images are the frames of one video."""

import collections
import posixpath
import re
from decimal import Decimal

from .._base.kinds import kind_of
from .layout import Found

# One dot between digits is a decimal point, as in frames that are named by their time. Two make a date.
_NUMBER = re.compile(r"((?<![0-9.])[0-9]+\.[0-9]+(?![0-9]|\.[0-9])|[0-9]+)")
# In cam2_0017, the 2 belongs to the name of the series.
_FRAME_NUMBER = re.compile(r"(?<![a-z0-9])[0-9]+(?:\.[0-9]+)?|[0-9]+(?=[^0-9]*$)")


def with_frame_folders(files: list[Found]) -> list[Found]:
    """Each folder's images become one video, which stands where the first of them stood. Other files stay."""
    groups: dict[str | int, list[Found]] = {}
    for place, file in enumerate(files):
        is_frame = "/" in file.path and kind_of(file.extension) == "image"
        groups.setdefault(posixpath.dirname(file.path) if is_frame else place, []).append(file)
    return [_video(folder, group) if isinstance(folder, str) else group[0] for folder, group in groups.items()]


def _video(folder: str, frames: list[Found]) -> Found:
    if len(extensions := sorted({frame.extension.lower() for frame in frames})) > 1:
        raise ValueError(
            f"The folder {folder} holds images of the kinds {' and '.join(extensions)}, which would be mixed into one "
            "video. Choose one with extensions=."
        )
    by_name = {posixpath.basename(frame.path): frame for frame in frames}
    _check_one_series(folder, list(by_name))
    by_order: dict[tuple[str | Decimal, ...], str] = {}
    for frame in frames:
        name = posixpath.basename(frame.path) + frame.extension
        if (twin := by_order.setdefault(_order_of(posixpath.basename(frame.path)), name)) != name:
            raise ValueError(
                f"The frames {twin} and {name} in {folder} have the same number, so their order is unclear. Rename "
                "them, or leave one out with ignore=."
            )
    in_order = sorted(by_name, key=_order_of)
    return Found(folder, "", tuple(by_name[name].members[0] for name in in_order))


def _order_of(name: str) -> tuple[str | Decimal, ...]:
    return tuple(Decimal(part) if place % 2 else part for place, part in enumerate(_NUMBER.split(name)))


def _check_one_series(folder: str, names: list[str]) -> None:
    """The frames of a series differ only in their numbers. Names that have nothing in common are one series."""
    series = collections.Counter(_FRAME_NUMBER.sub("*", name.lower()) for name in names)
    if 1 < len(series) < len(names):
        (first, _), (second, _) = series.most_common(2)
        raise ValueError(
            f"The folder {folder} holds the series of images {first} and {second}, which would be mixed into one "
            f"video. Leave one out, for instance with ignore={second + '.*'!r}."
        )
