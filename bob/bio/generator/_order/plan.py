"""Applies an order to one rank's share of one epoch."""

import functools
from collections.abc import Iterator

import numpy as np

from .._base.nested import Ints
from .base import EpochInputs, Order
from .by_file import FileOrder
from .elastic import RestOfEpoch, cut, length_of
from .progress import BEFORE_LAST_RECORD, Stage, records_before
from .shard import RankShard
from .window import Position, WholeFiles, Window


class Plan:
    """Which records a rank reads, and in what order. `earlier` are the stages of this epoch under other layouts."""

    def __init__(self, order: Order, inputs: EpochInputs, shard: RankShard, earlier: tuple[Stage, ...] = ()) -> None:
        self.order, self.inputs, self.shard = order, inputs, shard
        self._earlier = earlier

    def of_rank(self, rank: int) -> "Plan":
        return Plan(self.order, self.inputs, self.shard._replace(rank=rank), self._earlier)

    def windows(self, start: Position) -> Iterator[Window | WholeFiles]:
        """The rank's records from `start` on. Nothing is counted before the first window is asked for."""
        if order := self._uncounted_order:
            yield from order.uncounted_windows(self.inputs, start)
            return
        done = records_before(start, self.rank_length())
        if self._earlier:
            yield from self._rest.windows(cut(self._rest.by_rank[self.shard.rank], self._span[done:]), done)
        else:
            yield from self.order.windows(self.inputs, self._span, done)

    def rank_length(self) -> int:
        """The number of the rank's records, if none is skipped."""
        return len(self._span)

    def records_left(self, position: Position) -> int:
        """The number of the rank's records from `position` on, if none is skipped."""
        if order := self._uncounted_order:
            files = np.concatenate(order.uncounted_sections(self.inputs)[position.section :])
            return int(self.inputs.sizes(files).records.sum()) - position.offset
        return self.rank_length() - records_before(position, self.rank_length())

    def batch_ends(self, start: Position, batch_size: int) -> Iterator[tuple[int, Position]]:
        """Under "shorten": the rank's offset after each batch, and the position that all ranks then have.

        The batches are those of the longest rank. A rank that has one record less takes it off the last batch, or off
        the one before where that would leave the last one empty.
        """
        longest = self.of_rank(0).rank_length()
        for begin in range(records_before(start, longest), longest, batch_size):
            stop = min(begin + batch_size, longest)
            position = BEFORE_LAST_RECORD if batch_size > 1 and stop == longest - 1 else Position(0, stop)
            yield records_before(position, self.rank_length()), position

    def has_position(self, position: Position, may_count: bool) -> bool:
        """Whether a pass can stand at `position`. Without `may_count`, an uncounted section may be of any length."""
        if self._earlier and not self._rest.is_possible:
            return False
        if position == Position() or (position == BEFORE_LAST_RECORD and self.shard.layout.remainder == "shorten"):
            return True
        if not (order := self._uncounted_order):
            return not position.section and position.offset <= self.of_rank(0).rank_length()
        sections = order.uncounted_sections(self.inputs)
        if position.section >= len(sections):
            return False
        return not may_count or position.offset <= self.inputs.sizes(sections[position.section]).records.sum()

    def files_counted_by(self, position: Position) -> Ints:
        """The files whose sizes decide which records `position` stands between."""
        if order := self._uncounted_order:
            return order.uncounted_sections(self.inputs)[position.section]
        return np.arange(self.inputs.num_files)

    @property
    def counts_nothing(self) -> bool:
        """Whether each file is simply read to its end."""
        return self.order.sequential and self._uncounted_order is not None

    @property
    def _uncounted_order(self) -> FileOrder | None:
        """The order, if this plan counts its files section by section. Shares need all files counted first."""
        is_whole = self.shard.layout.ranks == 1 and not self._earlier
        return self.order if is_whole and isinstance(self.order, FileOrder) else None

    @property
    def _rest(self) -> RestOfEpoch:
        if "rest" not in self.inputs.memo:
            self.inputs.memo["rest"] = RestOfEpoch(self.order, self.inputs, self._earlier, self.shard.layout)
        return self.inputs.memo["rest"]

    @functools.cached_property
    def _span(self) -> range:
        layout, rank = self.shard
        if self._earlier:
            return range(length_of(self._rest.by_rank[rank]))
        return layout.rank_span(rank, self.order.epoch_length(self.inputs), self.order.run_length)
