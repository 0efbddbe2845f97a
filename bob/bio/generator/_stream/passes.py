"""One pass as its consumer sees it: how far it has come, counted where the records are taken."""

import contextlib
import itertools
import logging
from collections.abc import Generator, Iterator
from typing import Any, TypeVar

from .._order.progress import Progress, Stage
from .._order.shard import RankShard
from .._order.window import Position
from .batches import Batching
from .epochs import EpochCounter, Mark
from .pipeline import Pipeline

logger = logging.getLogger(__name__)

T = TypeVar("T")


class Pass:
    """Follows the records or batches that a consumer takes, from `start` to the end of the epoch.

    It uses up its epoch once it goes beyond its first batch, or reaches its end.
    """

    def __init__(self, pipeline: Pipeline, shard: RankShard, start: Progress, epochs: EpochCounter, mark: Mark) -> None:
        self.pipeline, self.shard, self.start = pipeline, shard, start.under(shard.layout)
        #: The number of records or batches that were taken.
        self.steps = 0
        #: So many steps are only a look at the first batch.
        self.steps_of_look = 1
        #: Set where the consumer is known to want only the first batch, however many it takes.
        self.is_only_a_look = False
        #: Set where the consumer is known to take batches before it needs them.
        self.is_prefetched = False
        self.has_used_epoch = self.has_ended = False
        self._epochs, self._mark, self._times_set = epochs, mark, mark.times_set
        self._position: tuple[int, int] = self.start.stages[-1].position
        self._position_before: tuple[int, int] = self._position

    def __getstate__(self) -> dict[str, Any]:
        """A copy only tells where the pass stood."""
        return {**vars(self), "pipeline": None}

    def is_overruled(self) -> bool:
        """Whether the epoch was set after the last step, so that the next pass will not go on from here."""
        return self._times_set != self._epochs.times_set()

    def progress(self, without_last_step: bool = False) -> Progress:
        position = Position(*(self._position_before if without_last_step else self._position))
        return self.start._replace(stages=(*self.start.stages[:-1], Stage(self.shard.layout, (position,))))

    def use_epoch(self) -> None:
        if not self.has_used_epoch and not self.is_only_a_look:
            self.has_used_epoch = True
            self._epochs.use(self._mark)

    def items(
        self, batching: Batching | None, may_borrow: bool = False, end_early: bool = False
    ) -> Generator[Any, None, None]:
        """Batches, or else single records. `may_borrow` is as in `Pipeline.single_records`.

        With `end_early`, the pass ends as its last item leaves. This is for consumers that count their steps, and so
        neither ask for the item after the last nor close the pass.
        """
        deliveries = self.pipeline.batches(batching) if batching else self.pipeline.single_records(may_borrow)
        try:
            with contextlib.closing(deliveries):
                marked = _with_last(deliveries) if end_early else zip(deliveries, itertools.repeat(False))
                for (item, position), is_last in marked:
                    self._note(position)
                    if is_last:
                        self._end()
                    yield item
            self._end()
        finally:
            self._leave_epoch()

    def _note(self, position: tuple[int, int]) -> None:
        self._position_before, self._position = self._position, position
        self._times_set = self._epochs.times_set()
        self.steps += 1
        if self.steps == self.steps_of_look + 1:
            self.use_epoch()

    def _end(self) -> None:
        self.has_ended = True
        self.use_epoch()
        self._leave_epoch()

    def _leave_epoch(self) -> None:
        if self.has_used_epoch and self._epochs.end(self._mark):
            logger.info("Elapsed %d epoch(s).", self._mark.epoch + 1)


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
