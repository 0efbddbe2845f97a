"""Gathers what a thread reads into `Records`, because each handover to the consumer costs a thread switch."""

import contextlib
import itertools
from collections.abc import Generator, Iterable, Iterator
from typing import Any

import numpy as np

from .._base.buffers import empty
from .._base.nested import is_interleaved, num_bytes
from .._base.rows import ListedRows, StackedRows
from .._base.supervision import Promise, recycler
from .._order.window import RECORD_OVERHEAD
from .reading import Outcome, Outcomes
from .records import Records

#: Records, and the bytes that they hold.
Chunk = tuple[Records, int]


class PlaceInPass:
    """Where a file's records fall in the pass. Its task learns that from the task before, once both have opened."""

    def __init__(self, previous: "PlaceInPass | None") -> None:
        self._start = None if previous is None else previous.end
        self.end: Promise[int] = Promise()
        self.records_before = self.count = 0

    def announce(self, count: int) -> None:
        if self._start is not None:
            self.records_before = self._start.take() or 0
        self.count = count
        self.end.put(self.records_before + count)


def in_chunks(outcomes: Outcomes, chunk_bytes: int) -> Generator[Chunk, None, None]:
    with contextlib.closing(outcomes):
        yield from _listed(outcomes, chunk_bytes)


def in_batches(
    outcomes: Outcomes, chunk_bytes: int, batch_size: int, place: PlaceInPass
) -> Generator[Chunk, None, None]:
    """Stack each batch that lies within one file here, while its frames are still in the processor's cache."""
    with contextlib.closing(outcomes):
        # Taking the first outcome opens the file, and so fills in `place`.
        arriving = itertools.chain(list(itertools.islice(outcomes, 1)), outcomes)
        to_fill_last_batch = -place.records_before % batch_size
        yield from _listed(itertools.islice(arriving, to_fill_last_batch), chunk_bytes)
        for _ in range((place.count - to_fill_last_batch) // batch_size):
            yield from _stacked(itertools.islice(arriving, batch_size), batch_size, chunk_bytes)
        yield from _listed(arriving, chunk_bytes)


def _listed(outcomes: Iterable[Outcome], chunk_bytes: int) -> Iterator[Chunk]:
    frames: list[Any] = []
    rows: list[Any] = []
    errors: dict[int, Exception] = {}
    held = 0
    for frame, data, error in outcomes:
        if error is not None:
            errors[len(frames)] = error
        frames.append(frame)
        rows.append(data)
        held += num_bytes(data) + RECORD_OVERHEAD
        if held >= chunk_bytes:
            yield Records(frames, ListedRows(rows), errors), held
            frames, rows, errors, held = [], [], {}, 0
    if frames:
        yield Records(frames, ListedRows(rows), errors), held


def _stacked(outcomes: Iterator[Outcome], size: int, chunk_bytes: int) -> Iterator[Chunk]:
    """One stack, as far as the records are alike. The rest is listed, and the batch will say what is wrong with it."""
    frames: list[Any] = []
    stack = None
    for outcome in outcomes:
        frame, data, _ = outcome
        is_numeric = type(data) is np.ndarray and data.dtype.kind in "biuf" and data.dtype.isnative
        if stack is None and is_numeric:
            stack = empty((size, *data.shape), data.dtype, is_interleaved(data), recycler("batches"))
        if stack is None or not is_numeric or (data.shape, data.dtype) != (stack.shape[1:], stack.dtype):
            outcomes = itertools.chain([outcome], outcomes)
            break
        stack[len(frames)] = data
        frames.append(frame)
    if stack is not None:
        yield Records(frames, StackedRows(stack[: len(frames)])), stack.nbytes
    yield from _listed(outcomes, chunk_bytes)
