"""Threads hand records over in chunks, as each handover costs a switch of threads."""

import contextlib
import itertools
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from .._base.buffers import empty
from .._base.nested import is_interleaved, num_bytes
from .._base.supervision import Promise, recycler
from .._order.window import RECORD_OVERHEAD
from .._readers.protocol import Record

#: Frame numbers and data, with the bytes that they hold.
Chunk = tuple[tuple[Sequence[Any], Any], int]


class Tally:
    """Where a file's records fall in the pass. Its task learns that from the task before, once both have opened."""

    def __init__(self, previous: "Tally | None") -> None:
        self._start = previous and previous._end
        self._end: Promise[int] = Promise()
        self.before = self.count = 0

    def note(self, count: int) -> None:
        self.before, self.count = self._start.take() or 0 if self._start else 0, count
        self._end.put(self.before + count)


def in_chunks(records: Generator[Record, None, None], chunk_bytes: int) -> Generator[Chunk, None, None]:
    with contextlib.closing(records):
        yield from _lists(records, chunk_bytes)


def in_batches(
    records: Generator[Record, None, None], chunk_bytes: int, batch_size: int, tally: Tally
) -> Generator[Chunk, None, None]:
    """A batch that lies within one file is stacked here, while its frames are still in the processor's cache."""
    with contextlib.closing(records):
        arriving = itertools.chain(list(itertools.islice(records, 1)), records)  # the first one opens the file
        lead = -tally.before % batch_size
        yield from _lists(itertools.islice(arriving, lead), chunk_bytes)
        for _ in range((tally.count - lead) // batch_size):
            yield from _stacked(itertools.islice(arriving, batch_size), batch_size, chunk_bytes)
        yield from _lists(arriving, chunk_bytes)


def _lists(records: Iterable[Record], chunk_bytes: int) -> Iterator[Chunk]:
    frames: list[Any] = []
    data: list[Any] = []
    held = 0
    for frame, one in records:
        frames.append(frame)
        data.append(one)
        held += num_bytes(one) + RECORD_OVERHEAD
        if held >= chunk_bytes:
            yield (frames, data), held
            frames, data, held = [], [], 0
    if frames:
        yield (frames, data), held


def _stacked(records: Iterator[Record], size: int, chunk_bytes: int) -> Iterator[Chunk]:
    frames: list[Any] = []
    stack = None
    for frame, data in records:
        is_numeric = type(data) is np.ndarray and data.dtype.kind in "biuf" and data.dtype.isnative
        if stack is None and is_numeric:
            stack = empty((size, *data.shape), data.dtype, is_interleaved(data), recycler("batches"))
        if stack is None or not is_numeric or (data.shape, data.dtype) != (stack.shape[1:], stack.dtype):
            records = itertools.chain([(frame, data)], records)
            break
        stack[len(frames)] = data
        frames.append(frame)
    if stack is not None:
        yield (frames, stack[: len(frames)]), stack.nbytes
    yield from _lists(records, chunk_bytes)
