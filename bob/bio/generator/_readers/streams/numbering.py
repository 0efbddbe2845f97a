"""Which frames belong together where there are no times, as in folders of frames and in arrays."""

import re
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._base.errors import Unreadable
from ..._storage.blob import Blob, FrameFolder
from ..frame_sources import FrameSource
from .matching import Match
from .parts import OUT_OF_STEP


class Numbering(NamedTuple):
    """What one stream calls its frames."""

    #: As annotations and keys do. For a folder, that is their order.
    frames: list[str]
    #: For a folder, the numbers in each file's name that differ within it. Only they show that a frame is missing.
    in_names: list[tuple[int, ...]] | None

    @classmethod
    def of(cls, source: FrameSource, blob: Blob | None) -> "Numbering":
        frames = list(map(str, source.names[: source.count()]))
        if not isinstance(blob, FrameFolder):
            return cls(frames, None)
        rows = [list(map(int, re.findall("[0-9]+", str(frame)))) for frame in blob.frames]
        columns = [column for column in zip(*rows, strict=False) if len(set(column)) > 1]
        return cls(frames, [tuple(column[frame] for column in columns) for frame in range(len(frames))])

    def has_no_hole(self) -> bool:
        """Whether it is no folder, or one whose names count up from 0 or from 1."""
        counts: list[Any] = [[(first + frame,) for frame in range(len(self.frames))] for first in (0, 1)]
        return self.in_names is None or self.in_names in counts


def match_by_number(leader: Numbering, follower: Numbering) -> Match:
    """For each frame of the leader."""
    is_as_long, has_no_hole = (
        len(leader.frames) == len(follower.frames),
        leader.has_no_hole() and follower.has_no_hole(),
    )
    if leader.in_names and follower.in_names and not (is_as_long and has_no_hole):
        # Names that the two mostly lack in common are each camera's own timestamps or counters.
        shared = len(set(leader.in_names) & set(follower.in_names))
        if 2 * shared > min(len(leader.frames), len(follower.frames)):
            return _same(leader.in_names, follower.in_names)
    if not (is_as_long or has_no_hole):
        raise Unreadable(
            f"{OUT_OF_STEP}: it has {len(follower.frames)} frames and the leader has {len(leader.frames)}, and their "
            "names do not tell which belong together",
            "Give the frames of one instant the same number.",
        )
    return _same(leader.frames, follower.frames)


def _same(wanted: Sequence[Hashable], names: Sequence[Hashable]) -> Match:
    index_of = {name: index for index, name in enumerate(names)}
    indices = np.array([index_of.get(name, -1) for name in wanted], np.int64)
    return Match(indices, indices >= 0)
