"""How far an epoch has come."""

from typing import NamedTuple

from .shard import Layout
from .window import Position


class Stage(NamedTuple):
    """A part of an epoch that ran under one layout. Equally long ranks stand at the same positions."""

    layout: Layout
    #: One for each worker.
    positions: tuple[Position, ...]
    #: The worker whose batch comes next.
    turn: int = 0
    #: Whose positions these are, if they come from a state of unequally long ranks.
    rank: int | None = None

    @property
    def has_begun(self) -> bool:
        return any(position != Position() for position in self.positions)


class Progress(NamedTuple):
    """An epoch, and what is done of it. Each resume under another layout adds a stage."""

    epoch: int
    stages: tuple[Stage, ...] = ()

    @property
    def has_begun(self) -> bool:
        return any(stage.has_begun for stage in self.stages)

    def under(self, layout: Layout) -> "Progress":
        """The same progress, with a last stage that has `layout`."""
        stages = tuple(stage for stage in self.stages if stage.has_begun)
        if not stages or stages[-1].layout != layout:
            stages = (*stages, Stage(layout, (Position(),) * layout.workers))
        return self._replace(stages=stages)
