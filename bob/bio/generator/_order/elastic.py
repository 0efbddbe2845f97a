"""Deals out the rest of an epoch to other ranks or workers than those that began it.

The first stage's spans keep their order of records. What is left of them is described as pieces of those spans, and
each later stage cuts the list of pieces anew. So this works for every order, and reads nothing that is done.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .base import EpochInputs, Order
from .by_file import FileOrder
from .progress import Stage
from .shard import Layout
from .window import Position, Window


class Piece(NamedTuple):
    """Some consecutive records of one worker of the first stage."""

    #: That worker's span. `None` is a whole epoch that began without counting its files.
    span: range | None
    #: Offsets into the records of `span`, in the order in which they leave.
    offsets: range
    #: Above 0 where the piece is a repeat, which pads a rank of a later stage.
    extra_draws: int = 0


def length_of(pieces: Sequence[Piece]) -> int:
    return sum(len(piece.offsets) for piece in pieces)


def cut(pieces: Sequence[Piece], span: range) -> list[Piece]:
    """The records of `pieces` at the places `span`. Past their end it goes on from their start, as padding."""
    found = []
    total, place = length_of(pieces), 0
    for lap in range(-(-span.stop // total) if total else 0):
        for piece in pieces:
            if offsets := piece.offsets[max(0, span.start - place) : max(0, span.stop - place)]:
                found.append(Piece(piece.span, offsets, piece.extra_draws + lap))
            place += len(piece.offsets)
    return found


class RestOfEpoch:
    """What is left of an epoch after some stages, dealt out to the ranks of `layout`."""

    def __init__(self, order: Order, inputs: EpochInputs, stages: Sequence[Stage], layout: Layout) -> None:
        self._order, self._inputs = order, inputs
        self._epoch_length = order.epoch_length(inputs)
        #: The pieces of each rank.
        self.by_rank: list[list[Piece]] = []
        self._dropped: list[Piece] = []  # by the remainder "drop". Other ranks may have room for them.
        self._layout = stages[0].layout
        self._finish_first_stage(stages[0])
        for stage in stages[1:]:
            self._deal_to(stage.layout)
            self.by_rank = [self._left_by_workers(pieces, stage) for pieces in self.by_rank]
        self._deal_to(layout)

    def windows(self, pieces: Sequence[Piece], first_offset: int) -> Iterator[Window]:
        """The records of `pieces`, with positions that count on from `first_offset`."""
        position = Position(0, first_offset)
        for neighbours in _ascending_groups(pieces):
            for offset, window in self._windows_from(neighbours[0]):
                if offset >= neighbours[-1].offsets.stop:
                    break
                wanted = np.zeros(len(window), bool)
                for piece in neighbours:
                    wanted[max(0, piece.offsets.start - offset) : max(0, piece.offsets.stop - offset)] = True
                if wanted.any():
                    window = window.select(wanted, position)
                    window.draws[:] += neighbours[0].extra_draws
                    yield window
                    position = position.after(len(window))

    def _finish_first_stage(self, stage: Stage) -> None:
        order, layout = self._order, stage.layout
        if isinstance(order, FileOrder) and not layout.splits_by_record:
            section, offset = stage.positions[0]
            lengths = self._section_lengths(order)
            done = sum(lengths[:section]) + min(offset, lengths[section])
            self.by_rank = [[Piece(None, range(done, self._epoch_length))]]
            return
        for rank in range(layout.ranks):
            rank_span = layout.rank_span(rank, self._epoch_length, order.run_length)
            spans = [layout.worker_span(worker, rank_span, order.run_length) for worker in range(layout.workers)]
            done_by_worker = (position.offset for position in stage.positions)
            self.by_rank.append(
                [Piece(span, range(done, len(span))) for span, done in zip(spans, done_by_worker, strict=True)]
            )
        if order.covers_each_record_once and layout.remainder == "drop":
            dropped = range(rank_span.stop, self._epoch_length)
            self._dropped = [Piece(dropped, range(len(dropped)))]

    def _left_by_workers(self, pieces: list[Piece], stage: Stage) -> list[Piece]:
        left = []
        for worker, position in enumerate(stage.positions):
            span = stage.layout.worker_span(worker, range(length_of(pieces)), self._order.run_length)
            left += cut(pieces, span[position.offset :])
        return left

    def _deal_to(self, layout: Layout) -> None:
        previous, self._layout = self._layout, layout
        if (layout.ranks, layout.remainder) == (previous.ranks, previous.remainder):
            # Each rank keeps its own records, so it does not matter where the others stand.
            self.by_rank = [self._whole_runs_first(pieces) for pieces in self.by_rank]
            return
        left = itertools.chain(*self.by_rank, self._dropped)
        pool = self._whole_runs_first([part for piece in left for part in self._without_padding(piece)])
        total, run_length, ranks = length_of(pool), self._order.run_length, range(layout.ranks)
        if layout.remainder == "keep":
            self.by_rank, self._dropped = [cut(pool, layout.rank_span(rank, total, run_length)) for rank in ranks], []
            return
        # Every rank gets its whole runs first, so that none starts in the middle of a run.
        length = layout.rank_length(total)
        tail = length % run_length
        body = length - tail
        tails_from = layout.ranks * body
        self.by_rank = [
            cut(pool, range(rank * body, (rank + 1) * body))
            + cut(pool, range(tails_from + rank * tail, tails_from + (rank + 1) * tail))
            for rank in ranks
        ]
        self._dropped = cut(pool, range(layout.ranks * length, total))

    def _without_padding(self, piece: Piece) -> list[Piece]:
        if piece.extra_draws or not piece.offsets:
            return []
        if piece.span is None or piece.span.stop <= self._epoch_length or not self._order.covers_each_record_once:
            return [piece]
        # A shuffle may have scattered the first stage's padding over its span.
        repeats = [
            offset + int(place)
            for offset, window in self._windows_from(piece)
            for place in np.flatnonzero(window.draws)
            if offset + int(place) in piece.offsets
        ]
        bounds = [piece.offsets.start - 1, *repeats, piece.offsets.stop]
        return [Piece(piece.span, range(before + 1, after)) for before, after in itertools.pairwise(bounds)]

    def _whole_runs_first(self, pieces: list[Piece]) -> list[Piece]:
        """Move the broken runs at the ends of pieces to the back, where they cannot shift the whole ones."""
        run_length = self._order.run_length
        whole, broken = [], []
        for piece in pieces:
            first_place = piece.offsets.start + (piece.span.start if piece.span else 0)
            head = min(len(piece.offsets), -first_place % run_length)
            tail_from = head + (len(piece.offsets) - head) // run_length * run_length
            whole.append(piece._replace(offsets=piece.offsets[head:tail_from]))
            broken += [piece._replace(offsets=part) for part in (piece.offsets[:head], piece.offsets[tail_from:])]
        return [piece for piece in whole + broken if piece.offsets]

    def _windows_from(self, piece: Piece) -> Iterator[tuple[int, Window]]:
        """The windows of the piece's span from the piece's start on, each with its offset in the span."""
        offset = piece.offsets.start
        if piece.span is None:
            assert isinstance(self._order, FileOrder)
            section_starts = np.cumsum([0, *self._section_lengths(self._order)])
            section = int(np.searchsorted(section_starts, offset, side="right")) - 1
            start = Position(section, offset - int(section_starts[section]))
            windows = self._order.sectioned_windows(self._inputs, start)
        else:
            windows = self._order.windows(self._inputs, piece.span, offset)
        for window in windows:
            yield offset, window
            offset += len(window)

    def _section_lengths(self, order: FileOrder) -> list[int]:
        counts = self._inputs.counts()
        return [int(counts[files].sum()) for files in order.uncounted_sections(self._inputs)]


def _ascending_groups(pieces: Sequence[Piece]) -> list[list[Piece]]:
    """Group the pieces that one walk through a span can serve, so that open files stay open between them."""
    groups: list[list[Piece]] = []
    for piece in pieces:
        last = groups[-1][-1] if groups else None
        is_alike = last is not None and (last.span, last.extra_draws) == (piece.span, piece.extra_draws)
        if last is not None and is_alike and last.offsets.stop <= piece.offsets.start:
            groups[-1].append(piece)
        else:
            groups.append([piece])
    return groups
