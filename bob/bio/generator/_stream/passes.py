"""One pass as its consumer sees it: how far it has come, counted where the records are taken."""

import contextlib
import itertools
from collections.abc import Callable, Generator, Iterator
from typing import Any, TypeVar

from .._order.progress import Progress, Stage
from .._order.shard import WorkerShard
from .._order.window import Position
from .batches import Delivery
from .epochs import EpochCounter, Mark

T = TypeVar("T")


class Pass:
    """Follows the records or batches that a consumer takes, from `start` to the end of the epoch."""

    def __init__(self, shard: WorkerShard, start: Progress, epochs: EpochCounter, mark: Mark, loads: int = 0) -> None:
        self.shard, self.start, self.mark = shard, start.under(shard.layout), mark
        #: How many states the stream had loaded when this pass began.
        self.loads = loads
        #: The number of records or batches that were taken.
        self.steps = 0
        self.has_ended = False
        self._epochs = epochs
        self._times_set = epochs.times_set()
        stage = self.start.stages[-1]
        self._positions: list[tuple[int, int]] = list(stage.positions)
        self._turn = stage.turn
        self._last_step: tuple[int, tuple[int, int], int] | None = None

    def is_overruled(self) -> bool:
        """Whether the epoch was set after the last step, so that the next pass will not go on from here."""
        return self._times_set != self._epochs.times_set()

    def progress(self, without_last_step: bool = False) -> Progress:
        positions, turn = list(self._positions), self._turn
        if without_last_step and self._last_step is not None:
            worker, position_before, turn = self._last_step
            positions[worker] = position_before
        stage = Stage(self.shard.layout, tuple(Position(*position) for position in positions), turn)
        return self.start._replace(stages=(*self.start.stages[:-1], stage))

    def note(self, worker: int, position: tuple[int, int]) -> None:
        """The consumer takes what has brought `worker` to `position`."""
        self._last_step = worker, self._positions[worker], self._turn
        self._positions[worker] = position
        self._turn = (worker + 1) % len(self._positions)
        self._times_set = self._epochs.times_set()
        self.steps += 1

    def follow(
        self, deliveries: Generator[Delivery, None, None], finish: Callable[["Pass"], None], end_early: bool = False
    ) -> Generator[Any, None, None]:
        """Hand on one worker's deliveries, and call `finish` at their end.

        With `end_early`, that is as the last item leaves. This is for consumers that count their steps, and so never
        ask for the item after the last.
        """
        worker, is_last = self.shard.worker, False
        with contextlib.closing(deliveries):
            marked = _with_last(deliveries) if end_early else zip(deliveries, itertools.repeat(False))
            for (item, position), is_last in marked:
                self.note(worker, position)
                if is_last:
                    finish(self)
                yield item
        if not is_last:
            finish(self)


def _with_last(items: Iterator[T]) -> Iterator[tuple[T, bool]]:
    """Each item, and whether it is the last. An error still comes after all the items before it."""
    for item in items:
        try:
            for following in items:
                yield item, False
                item = following
        except Exception:
            yield item, False
            raise
        yield item, True
