"""Which frames belong together where there are no times, as in folders of frames and in arrays."""

import itertools
import re
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._base.errors import Unreadable
from ..._base.nested import Ints
from ..._storage.blob import Blob, FrameFolder
from ..frame_sources import FrameSource
from .matching import Match
from .parts import OUT_OF_STEP

# A stream that goes on after the other for more than this share of its frames may have a higher rate.
_MOST_LEFT_OVER = 0.1


class Numbering(NamedTuple):
    """The number of each of a stream's frames, as text. A video counts from 0."""

    numbers: list[str]
    is_folder: bool

    @classmethod
    def of(cls, source: FrameSource, blob: Blob | None) -> "Numbering":
        if not isinstance(blob, FrameFolder):
            return cls(list(map(str, source.names[: source.count()])), False)
        rows = [list(map(int, re.findall("[0-9]+", str(frame)))) for frame in blob.frames]
        columns = [column for column in zip(*rows, strict=False) if len(set(column)) > 1]
        # In 0012_170396.png, the frame's number stands beside a timestamp of the camera's own.
        columns = list(filter(_counts, columns))[:1] or columns
        return cls(["_".join(str(column[frame]) for column in columns) for frame in range(len(rows))], True)

    def beside(self, other: "Numbering") -> list[str]:
        """The ffmpeg program writes a video's n frames as the files 1 to n."""
        is_extracted = self.is_folder and (self.numbers[0], self.numbers[-1]) == ("1", str(len(other.numbers)))
        if is_extracted and not other.is_folder and other.numbers[0] == "0":
            return [str(int(number) - 1) for number in self.numbers]
        return self.numbers


def _counts(column: Sequence[int]) -> bool:
    steps = [after - before for before, after in itertools.pairwise(column)]
    return min(steps) > 0 and statistics.median_low(steps) == 1


def match_by_number(leader: Numbering, follower: Numbering) -> Match:
    """For each frame of the leader, the one of the same number. Neither their order nor their count proves anything."""
    wanted, numbers = leader.beside(follower), follower.beside(leader)
    if len(wanted) == len(numbers) == 1 and (leader.is_folder or follower.is_folder):
        return Match(np.zeros(1, np.int64), np.ones(1, bool))  # One name does not show which part of it counts.
    index_of = {number: index for index, number in enumerate(numbers)}
    indices = np.array([index_of.get(number, -1) for number in wanted], np.int64)
    is_covered = indices >= 0
    # Folders that start at different numbers may have lost a frame, or else count differently.
    starts_alike = wanted[:1] == numbers[:1] or not (leader.is_folder or follower.is_folder)
    if not (
        starts_alike
        and len(index_of) == len(numbers)
        and len(set(wanted)) == len(wanted)
        and _reach_the_end(np.flatnonzero(is_covered), len(wanted))
        and _reach_the_end(indices[is_covered], len(numbers))
    ):
        raise Unreadable(
            f"{OUT_OF_STEP}: it has {_in_words(follower)} and the leader has {_in_words(leader)}, which does not tell "
            "which belong together",
            "Give the frames of one instant the same number, and let both streams start and end together. Or make "
            "video files of them, with the ffmpeg program and their true rates.",
        )
    return Match(indices, is_covered)


def _reach_the_end(paired: Ints, count: int) -> bool:
    """Of a stream of `count` frames. If only each tenth has a partner, as many may follow the last of those."""
    if not len(paired):
        return False
    step = np.median(np.diff(paired)) if len(paired) > 1 else 1
    return bool(count - 1 - paired.max() <= max(step, _MOST_LEFT_OVER * count))


def _in_words(stream: Numbering) -> str:
    numbers = stream.numbers
    return f"{len(numbers)} frames " + (
        f"numbered {numbers[0]} to {numbers[-1]}" if any(numbers) else "without numbers"
    )
