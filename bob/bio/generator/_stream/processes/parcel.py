"""Some consecutive records of a pass, from when their blocks are reserved until the consumer has them."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._base.nested import Ints, map_leaves
from ..._base.rows import Rows
from ..._order.window import Window
from ..records import Records
from .arena import BlockLayout
from .messages import Targets, Written
from .packing import PackedRows
from .pool import Ticket
from .rows import SharedRows
from .tasks import PassTasks


def cut_points(length: int, before: int, step: int) -> list[int]:
    """Cuts `length` records wherever the pass, which had `before` records until then, reaches a multiple of `step`."""
    return [0, *range(-before % step or step, length, step), length]


class Parcel:
    """The records of `window`. They are cut into blocks where batches end, so that a batch is a part of one block."""

    def __init__(
        self, window: Window, before: int, block_rows: int, layout: BlockLayout | None, tasks: PassTasks
    ) -> None:
        self.window, self.before = window, before
        self.bounds = cut_points(len(window), before, block_rows)
        self._layout = layout
        #: Where each block starts in the arena, and its memory.
        self.blocks: list[tuple[int, Any]] = [
            (0, None) if layout is None else tasks.take_block(layout.num_bytes) for _ in self.bounds[1:]
        ]
        self.frames: list[Any] = [None] * len(window)
        self.keys: list[bytes] = []
        # These go by a record's place in the window.
        self.loose: dict[int, Any] = {}
        self.load_errors: dict[int, Exception] = {}
        self.transform_errors: dict[int, Exception] = {}
        self._tickets: list[tuple[Ticket, range | list[int]]] = []

    def targets_in_only_block(self, places: range) -> Targets:
        return Targets([self.blocks[0][0]] * len(places), list(places))

    def targets(self, places: Ints) -> Targets:
        bounds = np.array(self.bounds)
        blocks = np.searchsorted(bounds, places, side="right") - 1
        slots = np.array([slot for slot, _ in self.blocks])
        return Targets(slots[blocks].tolist(), (places - bounds[blocks]).tolist())

    def expect(self, ticket: Ticket, places: range | list[int]) -> None:
        """The records of the task behind `ticket` are those at `places`."""
        self._tickets.append((ticket, places))

    def wait(self, tasks: PassTasks) -> list[int]:
        """Take the tasks' answers. Gives the files that had another number of records than was counted."""
        miscounted: list[int] = []
        for ticket, places in self._tickets:
            written: Written = tasks.answer(ticket)
            if isinstance(places, range):
                self.frames[places.start : places.stop] = written.frames
            else:
                for place, frame in zip(places, written.frames, strict=True):
                    self.frames[place] = frame
            self.keys += written.keys
            self.loose.update((places[index], data) for index, data in written.loose.items())
            for index, error in written.load_errors.items():
                self.load_errors[places[index]], self.loose[places[index]] = error.unpacked(), None
            for index, error in written.transform_errors.items():
                self.transform_errors[places[index]] = error.unpacked()
            miscounted += written.miscounted
        return miscounted

    def records_of_block(self, block: int, batch_size: int) -> Iterator[Records]:
        """One `Records` for each batch, or part of a batch. The parcel lets go of the block's memory."""
        first, stop = self.bounds[block : block + 2]
        (_, memory), self.blocks[block] = self.blocks[block], (0, None)
        layout = self._layout
        arrays = None if layout is None or layout.is_packed else layout.arrays(memory)
        for begin, end in itertools.pairwise(cut_points(stop - first, self.before + first, batch_size)):
            places = range(first + begin, first + end)
            part = None if arrays is None else map_leaves(lambda array: array[begin:end], arrays)  # noqa: B023
            rows: Rows = SharedRows(part, within(self.loose, places), within(self.transform_errors, places))
            if layout is not None and layout.is_packed:
                rows = PackedRows(rows, memory)
            records = Records(self.frames[places.start : places.stop], rows, within(self.load_errors, places))
            records.keys, records.is_transformed = self.keys[places.start : places.stop], True
            yield records.placed(self.window, places.start)


def within(by_place: dict[int, Any], places: range) -> dict[int, Any]:
    """Take the entries at `places` out of `by_place`, numbered from their start."""
    if not by_place:
        return {}
    return {place - places.start: by_place.pop(place) for place in places if place in by_place}
