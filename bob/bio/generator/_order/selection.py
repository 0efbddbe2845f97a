"""Which frames of a video become records, alone or in clips."""

import dataclasses
import math

import numpy as np

from .._base.errors import Unreadable
from .._base.nested import Array, Ints

STYLES = ("all", "first", "spread", "step", "random")
BOB_FRAMES = 20
_BOB_STEP = 10
#: How many frames `fps` may make of a video that has fewer. That is 38 hours at 30 frames a second.
MOST_TICKS = 1 << 22
_ROUNDING_SECONDS = 1e-9


def frames_at_rate(seconds: Array, fps: float) -> Ints:
    """The frame nearest to each tick of `fps`, for frames at these ascending times. Of two, it is the earlier."""
    if len(seconds) < 2:
        return np.arange(len(seconds))
    # The last frame is taken to last as long as a usual one. The slack absorbs times that a container has rounded.
    usual = float(np.median(np.diff(seconds)))
    num_ticks = (seconds[-1] + usual - min(usual, 1 / fps) / 4) * fps
    if num_ticks > max(MOST_TICKS, len(seconds)):
        raise Unreadable(
            f"its {len(seconds):,} frames span {seconds[-1]:g} seconds, which at fps={fps:g} is over the limit of "
            f"{MOST_TICKS:,} frames",
            "Lower fps, or check the video's times.",
        )
    halfway = (seconds[:-1] + seconds[1:]) / 2
    return np.searchsorted(halfway, np.arange(math.ceil(num_ticks)) / fps - _ROUNDING_SECONDS)


def draw_clips(possible: int, wanted: int, random: np.random.RandomState) -> Ints:
    """`wanted` numbers below `possible`, ascending. None repeats before all were drawn."""
    if not possible:
        return np.zeros(0, np.int64)
    return np.sort(np.resize(random.permutation(possible), wanted))


@dataclasses.dataclass(frozen=True)
class Selection:
    """Bob's three selection options. `None` is unset."""

    style: str | None = None
    limit: int | None = None
    step: int | None = None

    def over(self, sample: "Selection") -> "Selection":
        """Fill what is unset from a sample's own selection. A limit or step given alone implies its style."""
        style = self.style or sample.style
        if self.style is None and self.step is not None:
            style = "step"
        elif self.style is None and style in (None, "all"):
            style = "all" if self.limit is None else "spread"
        return Selection(style, self.limit or sample.limit, self.step or sample.step)

    def stops_early(self, count: int) -> bool:
        """Whether Bob's default limit, which nobody chose, ends the steps before a video of `count` ends."""
        if self.style != "step" or self.limit is not None:
            return False
        return len(dataclasses.replace(self, limit=count).frames(count)) > BOB_FRAMES

    def frames(self, count: int, random: np.random.RandomState | None = None) -> Ints:
        """The selected frames of a video of `count`, ascending."""
        limit = BOB_FRAMES if self.limit is None else self.limit
        step = self.step or _BOB_STEP
        if self.style == "first":
            return np.arange(min(count, limit))
        if self.style == "step":
            return np.arange(step // 2, count, step)[:limit]
        if self.style == "all" or not 0 <= limit < count:
            return np.arange(count)
        if random is not None:
            return np.sort(random.permutation(count)[:limit])
        return ((np.arange(limit) + 0.5) * (count / limit)).astype(np.int64)


@dataclasses.dataclass(frozen=True)
class Clipping:
    """Clips of `length` frames that lie `step` apart. A new clip starts every `hop` frames."""

    length: int
    step: int
    hop: int

    @property
    def span(self) -> int:
        return (self.length - 1) * self.step + 1

    def starts(self, count: int) -> Ints:
        """Where the clips over `count` frames begin. A tail too short for a clip is left out."""
        return np.arange(0, count - self.span + 1, self.hop)

    def offsets(self) -> Ints:
        """How far each of a clip's frames lies from its start."""
        return np.arange(self.length) * self.step
