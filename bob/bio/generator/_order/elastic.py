"""Deals out the rest of an epoch to other ranks than those that began it.

The first stage's spans keep their order of records. What is left of them is described as pieces of those spans, and
each later stage cuts the list of pieces anew. So this works for every order, and reads nothing that is done.

Release 1.0 split a rank's share among its `DataLoader` workers. Such a stage is always left here, as an earlier one.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .base import EpochInputs, Order
from .by_file import FileOrder
from .progress import Stage, records_before
from .shard import Layout, share
from .window import Position, Window


class UncountedShare(NamedTuple):
    """The files of one worker, in an epoch that began without counting them."""

    worker: int
    workers: int


class Piece(NamedTuple):
    """Some consecutive records of one share of the first stage."""

    span: range | UncountedShare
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
        #: Whether passes can have stood where the stages say.
        self.is_possible = True
        self._layout = stages[0].layout
        self._finish_first_stage(stages[0])
        for stage in stages[1:]:
            self._deal_to(stage.layout)
            left = self._left_of([range(length_of(pieces)) for pieces in self.by_rank], stage)
            self.by_rank = [
                [part for span, offsets in shares for part in cut(pieces, span[offsets.start :])]
                for pieces, shares in zip(self.by_rank, left, strict=True)
            ]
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
        if isinstance(order, FileOrder) and layout.ranks == 1 and stage.batch_size is None:
            self.by_rank = [list(self._left_of_uncounted(stage))]
            return
        spans = [layout.rank_span(rank, self._epoch_length, order.run_length) for rank in range(layout.ranks)]
        self.by_rank = [list(itertools.starmap(Piece, shares)) for shares in self._left_of(spans, stage)]
        if order.covers_each_record_once and layout.remainder == "drop":
            dropped = range(spans[-1].stop, self._epoch_length)
            self._dropped = [Piece(dropped, range(len(dropped)))]

    def _left_of(self, rank_spans: list[range], stage: Stage) -> list[list[tuple[range, range]]]:
        """For each worker of each rank: its span, and the offsets into that which are left."""
        left: list[list[tuple[range, range]]] = [[] for _ in rank_spans]
        workers, unit = len(stage.positions), stage.batch_size or self._order.run_length
        for worker, position in enumerate(stage.positions):
            if position is not None:
                spans = [share(rank_span, worker, workers, unit) for rank_span in rank_spans]
                self.is_possible &= position.offset <= max(map(len, spans))
                for shares, span in zip(left, spans, strict=True):
                    shares.append((span, range(records_before(position, len(span)), len(span))))
        return left

    def _left_of_uncounted(self, stage: Stage) -> Iterator[Piece]:
        for worker, position in enumerate(stage.positions):
            files = UncountedShare(worker, len(stage.positions))
            lengths = self._section_lengths(files)
            if position is not None and position.section < len(lengths):
                done = sum(lengths[: position.section]) + min(position.offset, lengths[position.section])
                yield Piece(files, range(done, sum(lengths)))
            elif position not in (None, Position()):
                self.is_possible = False

    def _deal_to(self, layout: Layout) -> None:
        previous, self._layout = self._layout, layout
        if (layout.ranks, layout.remainder) == (previous.ranks, previous.remainder):
            # Each rank keeps its own records, so it does not matter where the others stand.
            self.by_rank = [self._whole_runs_first(pieces) for pieces in self.by_rank]
            return
        left = itertools.chain(*self.by_rank, self._dropped)
        pool = self._whole_runs_first([part for piece in left for part in self._without_padding(piece)])
        total, run_length, ranks = length_of(pool), self._order.run_length, range(layout.ranks)
        if layout.remainder in ("keep", "shorten"):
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
        has_padding = isinstance(piece.span, range) and piece.span.stop > self._epoch_length
        if not has_padding or not self._order.covers_each_record_once:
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
            first_place = piece.offsets.start + (piece.span.start if isinstance(piece.span, range) else 0)
            head = min(len(piece.offsets), -first_place % run_length)
            tail_from = head + (len(piece.offsets) - head) // run_length * run_length
            whole.append(piece._replace(offsets=piece.offsets[head:tail_from]))
            broken += [piece._replace(offsets=part) for part in (piece.offsets[:head], piece.offsets[tail_from:])]
        return [piece for piece in whole + broken if piece.offsets]

    def _windows_from(self, piece: Piece) -> Iterator[tuple[int, Window]]:
        """The windows of the piece's span from the piece's start on, each with its offset in the span."""
        offset = piece.offsets.start
        if isinstance(piece.span, UncountedShare):
            assert isinstance(self._order, FileOrder)
            section_starts = np.cumsum([0, *self._section_lengths(piece.span)])
            section = int(np.searchsorted(section_starts, offset, side="right")) - 1
            start = Position(section, offset - int(section_starts[section]))
            windows = self._order.sectioned_windows(self._inputs, start, *piece.span)
        else:
            windows = self._order.windows(self._inputs, piece.span, offset)
        for window in windows:
            yield offset, window
            offset += len(window)

    def _section_lengths(self, files: UncountedShare) -> list[int]:
        assert isinstance(self._order, FileOrder)
        counts = self._inputs.counts()
        return [int(counts[section].sum()) for section in self._order.uncounted_sections(self._inputs, *files)]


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
