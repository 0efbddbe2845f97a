"""Which frames of a video become records, alone or in clips."""

import dataclasses
import math
import sys
from collections.abc import Sequence

import numpy as np

from .._base.errors import Unreadable
from .._base.nested import Array, Ints

STYLES = ("all", "first", "spread", "step", "random")
_BOB_FRAMES = 20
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
        if self.style is None and self.step is not None:
            return Selection("step", self.limit if self.limit and self.limit > 0 else sys.maxsize, self.step)
        style = self.style or sample.style
        if self.style is None and style in (None, "all"):
            style = "all" if self.limit is None else "spread"
        return Selection(style, self.limit or sample.limit, self.step or sample.step)

    def frames(self, count: int) -> Ints:
        """Those that Bob selects of a video of `count`, ascending."""
        steps = self.steps(count)
        return steps[self.limited(len(steps))]

    @property
    def stride(self) -> int:
        return (self.step or _BOB_STEP) if self.style == "step" else 1

    def steps(self, count: int, first: int | None = None) -> Ints:
        """The frames that the style looks at."""
        return np.arange(self.stride // 2 if first is None else first, count, self.stride)

    def limited(self, count: int) -> Ints:
        """Which of `count` steps the limit leaves. For "random", these are the ones that a draw replaces."""
        limit = _BOB_FRAMES if self.limit is None else self.limit
        if self.style == "first":
            return np.arange(min(count, limit))
        if self.style == "step":
            return np.arange(count)[:limit]
        if self.style == "all" or not 0 <= limit < count:
            return np.arange(count)
        return ((np.arange(limit) + 0.5) * (count / limit)).astype(np.int64)

    def gaps(self, is_usable: Array) -> Array:
        """Which steps it would miss. Frames that are spread out miss nothing between them, as steps do not."""
        if self.style not in ("spread", "random"):
            return ~is_usable
        return ~is_usable & np.isin(np.arange(len(is_usable)), self.limited(len(is_usable)))


@dataclasses.dataclass(frozen=True)
class ClipTable:
    """Which frames each clip has. A row for each clip would be far too large where long clips overlap."""

    starts: Ints
    #: How far each of a clip's frames lies from its start. In a filled clip, they go back to 0.
    offsets: Ints

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def span(self) -> int:
        return int(self.offsets.max()) + 1

    def members(self, clip: int) -> list[int]:
        return (self.starts[clip] + self.offsets).tolist()

    def members_of_any(self, clips: Sequence[int]) -> list[int]:
        """In ascending order, each once."""
        if len(clips) <= 1:
            return sorted({member for clip in clips for member in self.members(clip)})
        starts = self.starts[np.asarray(clips, np.int64)]
        is_member = np.zeros(starts[-1] + self.span - starts[0], bool)
        for offset in self.offsets:
            is_member[starts - starts[0] + offset] = True
        return (starts[0] + np.flatnonzero(is_member)).tolist()


@dataclasses.dataclass(frozen=True)
class Clipping:
    """Clips of `length` frames that lie `step` apart. A new clip starts every `hop` frames."""

    length: int
    step: int
    hop: int

    def within(self, runs: Ints) -> ClipTable:
        """The clips that fit into each run, from its start on. `runs` ascends, and has the run of each frame."""
        offsets, frames = np.arange(self.length) * self.step, np.arange(len(runs))
        firsts, ends = np.searchsorted(runs, runs), np.searchsorted(runs, runs, "right")
        return ClipTable(frames[((frames - firsts) % self.hop == 0) & (frames + offsets[-1] < ends)], offsets)

    def filled(self, count: int) -> ClipTable:
        """The one clip that `count` frames give if they are repeated."""
        return ClipTable(np.zeros(1, np.int64), np.resize(np.arange(0, count, self.step), self.length))


@dataclasses.dataclass(frozen=True)
class Sampling:
    """How frames and clips are chosen."""

    selection: Selection
    clipping: Clipping | None = None
    #: Whether a video that is too short for a step or a clip gives one all the same.
    fills: bool = True

    def choose(self, is_usable: Array, random: np.random.RandomState | None = None) -> tuple[Ints, ClipTable | None]:
        """Some of the usable frames, ascending, and the clips over those. `random` draws the style "random".

        No clip leaves its *run*, which ends where the selection would have taken a frame that is not usable.
        """
        selection, clipping = self.selection, self.clipping
        steps = selection.steps(len(is_usable))
        if not is_usable[steps].any() and is_usable.any() and (len(steps) or self.fills):
            steps = selection.steps(len(is_usable), first=int(is_usable.argmax()))
        is_kept = is_usable[steps]
        frames = steps[is_kept]
        runs = np.zeros(len(frames), np.int64) if clipping is None else np.cumsum(selection.gaps(is_kept))[is_kept]
        taken, clips = selection.limited(len(frames)), None
        if clipping is not None and not (clips := clipping.within(runs[taken])) and len(taken):
            longest = np.flatnonzero(runs == np.bincount(runs).argmax())
            taken = longest[selection.limited(len(longest))]
            clips = clipping.within(runs[taken])
            if not clips and len(taken) and self.fills:
                if len(longest) == 1 < len(frames):
                    raise Unreadable(
                        f"no two of its {len(frames)} frames with a face are neighbours, so a clip would not move",
                        "Pass AnnotationCrop(missing='nearest'), or a step_size that meets the annotated frames.",
                    )
                clips = clipping.filled(len(taken))
        if selection.style == "random" and random is not None and len(taken):
            taken = _redrawn(taken, runs, random)
        return frames[taken], clips


def _redrawn(taken: Ints, runs: Ints, random: np.random.RandomState) -> Ints:
    """Each run keeps its number of frames, because a file must have equally many clips in every epoch."""
    drawn = []
    for run, count in zip(*np.unique(runs[taken], return_counts=True), strict=True):
        first, end = np.searchsorted(runs, [run, run + 1])
        drawn.append(first + np.sort(random.permutation(end - first)[:count]))
    return np.concatenate(drawn)
