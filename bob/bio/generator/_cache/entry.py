"""One source file's records, in mapped memory."""

import bisect
import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base.nested import Array
from .._base.spec import Size
from .._readers.protocol import Cursor, Record
from .layout import Layout, decode, encode, is_batchable, length


class Meta:
    """A file's description. Its records come in runs of one layout."""

    def __init__(self, text: bytes) -> None:
        meta = json.loads(text)
        self.size = Size(*meta["size"])
        self.frames: Sequence[Any] = meta["frames"]
        counts = [count for count, _ in meta["runs"]]
        self._layouts: list[Layout] = [layout for _, layout in meta["runs"]]
        self._lengths = list(map(length, self._layouts))
        self._firsts = [0, *itertools.accumulate(counts)]
        self._starts = [0, *itertools.accumulate(map(int.__mul__, counts, self._lengths))]
        is_even = len(counts) == 1 and is_batchable(self._layouts[0])
        #: The layout of all its records, as text, if they can be copied straight into a batch.
        self.even_layout = json.dumps(self._layouts[0]) if is_even else None

    def locate(self, record: int) -> tuple[Layout, int]:
        run = bisect.bisect_right(self._firsts, record) - 1
        return self._layouts[run], self._starts[run] + (record - self._firsts[run]) * self._lengths[run]


def write_records(cursor: Cursor, append: Callable[[Array], None]) -> bytes:
    """Write all of `cursor`, and return its description."""
    frames: list[Any] = []
    runs: list[list[Any]] = []
    for frame, data in cursor.read(cursor.all_records()):
        pieces: list[Array] = []
        layout = encode(data, pieces)
        for piece in pieces:
            append(piece)
        frames.append(frame)
        if not runs or runs[-1][1] != layout:
            runs.append([0, layout])
        runs[-1][0] += 1
    cursor.count = len(frames)
    # The size is the reader's own, so that a cache never changes the plan.
    return json.dumps({"size": cursor.size(), "frames": frames, "runs": runs}, separators=(",", ":")).encode()


def read_record(layout: Layout, memory: memoryview, start: int) -> Any:
    def take(num_bytes: int) -> Array:
        nonlocal start
        start += num_bytes
        return np.frombuffer(memory[start - num_bytes : start], np.uint8).copy()

    return decode(layout, take)


class Entry(NamedTuple):
    segment: int
    start: int
    stop: int
    meta: Meta

    def read(self, records: Iterable[int], memory: memoryview) -> Iterator[Record]:
        for record in records:
            layout, offset = self.meta.locate(record)
            yield self.meta.frames[record], read_record(layout, memory, self.start + offset)
