"""The description of one source file's records: their frame numbers, types and shapes."""

import bisect
import itertools
import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from zlib_ng.zlib_ng import crc32

from .._base.nested import Array
from .._base.spec import Size
from .._readers.protocol import Cursor
from .layout import Layout, decode, encode, is_batchable, length


class Description:
    """Parsed from the JSON that `write_records` returns. Consecutive records of one layout form a *run*."""

    def __init__(self, text: bytes) -> None:
        parsed = json.loads(text)
        self.size = Size(*parsed["size"])
        self.frames: Sequence[Any] = parsed["frames"]
        counts = [count for count, _ in parsed["runs"]]
        self._layouts: list[Layout] = [layout for _, layout in parsed["runs"]]
        self._lengths = list(map(length, self._layouts))
        self._firsts = [0, *itertools.accumulate(counts)]
        self._starts = [0, *itertools.accumulate(map(int.__mul__, counts, self._lengths))]
        #: The bytes of all records together.
        self.length: int = self._starts[-1]
        if not self.size.records == len(self.frames) == sum(counts):
            raise ValueError("The description contradicts itself.")
        is_even = len(counts) == 1 and is_batchable(self._layouts[0])
        #: The layout of all its records, as text, if they can be copied straight into a batch.
        self.even_layout = json.dumps(self._layouts[0]) if is_even else None

    def locate(self, record: int) -> tuple[Layout, int, int]:
        """A record's layout, where its bytes start, and how many they are."""
        run = bisect.bisect_right(self._firsts, record) - 1
        start = self._starts[run] + (record - self._firsts[run]) * self._lengths[run]
        return self._layouts[run], start, self._lengths[run]


def write_records(cursor: Cursor, append: Callable[[Array], None]) -> bytes:
    """Write all of `cursor` and then each record's checksum, and return its description."""
    frames: list[Any] = []
    runs: list[list[Any]] = []
    checksums: list[int] = []
    for frame, data in cursor.read(cursor.all_records()):
        pieces: list[Array] = []
        layout = encode(data, pieces)
        checksums.append(0)
        for piece in pieces:
            append(piece)
            checksums[-1] = crc32(piece.data, checksums[-1])
        frames.append(frame)
        if not runs or runs[-1][1] != layout:
            runs.append([0, layout])
        runs[-1][0] += 1
    append(np.array(checksums, "<u4").view(np.uint8))
    cursor.count = len(frames)
    # The size is the reader's own, so that a cache never changes the plan.
    return json.dumps({"size": cursor.size(), "frames": frames, "runs": runs}, separators=(",", ":")).encode()


def read_record(layout: Layout, memory: memoryview, start: int) -> Any:
    """A copy of the record whose bytes begin at `start`."""

    def take(num_bytes: int) -> Array:
        nonlocal start
        start += num_bytes
        return np.frombuffer(memory[start - num_bytes : start], np.uint8).copy()

    return decode(layout, take)
