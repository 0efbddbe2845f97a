"""Applies an order to one worker's share of one epoch."""

import functools
from collections.abc import Iterator

import numpy as np

from .base import EpochInputs, Order
from .by_file import FileOrder
from .elastic import RestOfEpoch, cut, length_of
from .progress import Stage
from .shard import Layout, WorkerShard
from .window import Position, WholeFiles, Window


def counts_first(order: Order, layout: Layout) -> bool:
    """Whether every file must be counted before the first record can leave."""
    return layout.splits_by_record or not isinstance(order, FileOrder)


class Plan:
    """Which records a worker reads, and in what order. `earlier` are the stages of this epoch under other layouts."""

    def __init__(self, order: Order, inputs: EpochInputs, shard: WorkerShard, earlier: tuple[Stage, ...] = ()) -> None:
        self.order, self.inputs, self.shard = order, inputs, shard
        self._earlier = earlier
        self._offsets_by_file: dict[int, dict[tuple[int, int], int]] = {}

    def of(self, shard: WorkerShard) -> "Plan":
        """The plan of another worker or rank under the same layout."""
        return Plan(self.order, self.inputs, shard, self._earlier)

    def windows(self, start: Position) -> Iterator[Window | WholeFiles]:
        """The worker's records from `start` on. Nothing is counted before the first window is asked for."""
        if self._earlier:
            pieces = cut(self._rest.by_rank[self.shard.rank], self._worker_span[start.offset :])
            yield from self._rest.windows(pieces, start.offset)
        elif order := self._uncounted_order:
            yield from order.uncounted_windows(self.inputs, start, self.shard.worker, self.shard.layout.workers)
        else:
            yield from self.order.windows(self.inputs, self._worker_span, start.offset)

    def rank_length(self) -> int:
        """The number of records of all the rank's workers together, if none is skipped."""
        return len(self._rank_span)

    def records_left(self, position: Position) -> int:
        """The number of the worker's records from `position` on, if none is skipped."""
        if not self._uncounted_order:
            return len(self._worker_span) - position.offset
        files = np.concatenate(self._uncounted_sections()[position.section :])
        return int(self.inputs.sizes(files).records.sum()) - position.offset

    def has_position(self, position: Position, may_count: bool) -> bool:
        """Whether a pass can stand at `position`. Without `may_count`, an uncounted section may be of any length."""
        if position == Position():
            return True
        if not self._uncounted_order:
            return not position.section and position.offset <= len(self._worker_span)
        sections = self._uncounted_sections()
        if position.section >= len(sections):
            return False
        return not may_count or position.offset <= self.inputs.sizes(sections[position.section]).records.sum()

    def offset_without_workers(self, position: Position, file: int, number: int, draw: int) -> int:
        """The offset that the record at `position` would have if its rank had only one worker."""
        if self.order.has_fixed_places or self._earlier or self.shard.layout.workers == 1:
            return self._worker_span.start - self._rank_span.start + position.offset
        if file not in self._offsets_by_file:
            offsets = self._offsets_by_file[file] = {}
            for window in self.order.windows(self.inputs, self._rank_span, 0):
                for place in np.flatnonzero(window.files == file).tolist():
                    offsets[int(window.numbers[place]), int(window.draws[place])] = window.start.offset + place
        return self._offsets_by_file[file][number, draw]

    @property
    def _uncounted_order(self) -> FileOrder | None:
        """The order, if this plan counts its files section by section."""
        if self._earlier or counts_first(self.order, self.shard.layout):
            return None
        assert isinstance(self.order, FileOrder)
        return self.order

    def _uncounted_sections(self) -> list[np.ndarray]:
        assert self._uncounted_order is not None
        return self._uncounted_order.uncounted_sections(self.inputs, self.shard.worker, self.shard.layout.workers)

    @property
    def _rest(self) -> RestOfEpoch:
        if "rest" not in self.inputs.memo:
            self.inputs.memo["rest"] = RestOfEpoch(self.order, self.inputs, self._earlier, self.shard.layout)
        return self.inputs.memo["rest"]

    @functools.cached_property
    def _rank_span(self) -> range:
        layout, rank, _ = self.shard
        if self._earlier:
            return range(length_of(self._rest.by_rank[rank]))
        return layout.rank_span(rank, self.order.epoch_length(self.inputs), self.order.run_length)

    @functools.cached_property
    def _worker_span(self) -> range:
        return self.shard.layout.worker_span(self.shard.worker, self._rank_span, self.order.run_length)
