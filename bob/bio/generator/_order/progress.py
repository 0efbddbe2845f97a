"""How far an epoch has come."""

from typing import NamedTuple

from .shard import Layout
from .window import Position

#: Under the remainder "shorten", where each rank has just its last record left, however long its share is.
BEFORE_LAST_RECORD = Position(1, 0)


def records_before(position: Position, length: int) -> int:
    """How many of a share's `length` records are done at `position`, if the files were counted first."""
    return max(0, length - 1) if position == BEFORE_LAST_RECORD else min(position.offset, length)


class Stage(NamedTuple):
    """A part of an epoch that ran under one layout. All ranks stand at the same position, except under "keep"."""

    layout: Layout
    #: One. A state of release 1.0 has one for each `DataLoader` worker, and `None` is a worker with nothing left.
    positions: tuple[Position | None, ...] = (Position(),)
    #: Set if those workers took turns, a whole batch each.
    batch_size: int | None = None
    #: Whose position this is, if it comes from a state under "keep".
    rank: int | None = None

    @property
    def has_begun(self) -> bool:
        return any(position != Position() for position in self.positions)

    @property
    def position(self) -> Position:
        """Of a stage that a pass can go on with."""
        (position,) = self.positions
        assert position is not None
        return position


class Progress(NamedTuple):
    """An epoch, and what is done of it. Each resume under another layout adds a stage."""

    epoch: int
    stages: tuple[Stage, ...] = ()

    @property
    def has_begun(self) -> bool:
        return any(stage.has_begun for stage in self.stages)

    def under(self, layout: Layout) -> "Progress":
        """The same progress, with a last stage that a pass under `layout` can go on with."""
        stages = tuple(stage for stage in self.stages if stage.has_begun)
        if not stages or stages[-1].layout != layout or len(stages[-1].positions) > 1:
            stages = (*stages, Stage(layout))
        return self._replace(stages=stages)
