"""Regions of a picture, and the quarter turns and mirrorings that set it upright."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

from .._base.checks import whole_number
from .._base.nested import Array
from .limits import check_coordinates

Shape = tuple[int, int]
Point = tuple[float, float]


@dataclasses.dataclass(frozen=True)
class Box:
    """A fixed ``crop``, in pixels of the picture as it would load without one.

    Where the box leaves the picture, the edge's pixels are repeated, so what is in it keeps its place and proportions.
    """

    top: int
    left: int
    height: int
    width: int

    def __post_init__(self) -> None:
        for name, least in (("top", None), ("left", None), ("height", 1), ("width", 1)):
            object.__setattr__(self, name, whole_number(name, getattr(self, name), least))
            check_coordinates(name, [getattr(self, name)])


class Rect(NamedTuple):
    """A rectangle in whole pixels. The row `bottom` and the column `right` are not part of it."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def shape(self) -> Shape:
        return self.bottom - self.top, self.right - self.left

    def inside(self, shape: Shape) -> "Rect":
        return Rect(max(self.top, 0), max(self.left, 0), min(self.bottom, shape[0]), min(self.right, shape[1]))

    def of(self, pixels: Array) -> Array:
        return pixels[self.top : self.bottom, self.left : self.right]

    def rounded_up(self, shape: Shape) -> "Rect":
        """Widened to a round size, within a picture of `shape`.

        FFmpeg sets up its scaler anew whenever a size changes, which costs as much as scaling does. Round sizes seldom
        change from frame to frame. An even start splits no chroma samples, which saves a copy.
        """
        top, bottom = _round_span(self.top, self.bottom, shape[0])
        left, right = _round_span(self.left, self.right, shape[1])
        return Rect(top, left, bottom, right)


def _round_span(start: int, stop: int, limit: int) -> tuple[int, int]:
    start -= start % 2
    step = max(2, (1 << (stop - start).bit_length()) // 16)
    length = min(limit, math.ceil((stop - start) / step) * step)
    start = min(start, limit - length)
    return start, start + length


class FaceRect(Rect):
    """A rectangle that comes from annotations. Unlike a user's `Box`, it is checked for being plausible."""

    __slots__ = ()


class Similarity(NamedTuple):
    """A turn, a scaling and a shift. The output's point z shows the picture's point ``origin + turn * z``.

    Points are complex numbers x + iy, and a pixel's centre has whole coordinates.
    """

    turn: complex
    origin: complex

    @classmethod
    def fit(cls, points: Sequence[Point], targets: Sequence[Point]) -> "Similarity":
        """The one that brings `points` of the picture nearest to `targets`, by squared distances in the output."""
        sources, goals = [complex(x, y) for y, x in points], [complex(x, y) for y, x in targets]
        source_centre, goal_centre = sum(sources) / len(sources), sum(goals) / len(goals)
        spread = agreement = 0j
        for source, goal in zip(sources, goals, strict=True):
            offset = source - source_centre
            spread += offset.conjugate() * offset
            agreement += offset.conjugate() * (goal - goal_centre)
        turn = spread / agreement if agreement else complex(math.inf if spread else 0)
        return cls(turn, source_centre - turn * goal_centre)

    @property
    def zoom(self) -> float:
        """How many of the picture's pixels lie along one of the output's."""
        return math.hypot(self.turn.real, self.turn.imag)


Region = Rect | Similarity | None


class Orientation(NamedTuple):
    """The steps that set a stored picture upright: first the transposition, then the flips."""

    transpose: bool = False
    flip_rows: bool = False
    flip_columns: bool = False

    def turn(self, shape: Shape) -> Shape:
        return (shape[1], shape[0]) if self.transpose else shape

    def apply(self, pixels: Array) -> Array:
        if not any(self):
            return pixels
        pixels = pixels.swapaxes(0, 1) if self.transpose else pixels
        return pixels[:: -1 if self.flip_rows else 1, :: -1 if self.flip_columns else 1]

    def stored(self, rect: Rect, upright_shape: Shape) -> Rect:
        top, left, bottom, right = rect
        if self.flip_rows:
            top, bottom = upright_shape[0] - bottom, upright_shape[0] - top
        if self.flip_columns:
            left, right = upright_shape[1] - right, upright_shape[1] - left
        return Rect(left, top, right, bottom) if self.transpose else Rect(top, left, bottom, right)
