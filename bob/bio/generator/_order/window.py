"""The unit that an order hands to the stream."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from .._base.nested import Ints

#: Gives a row of `Size` for each of some files.
Measure = Callable[[Ints], Ints]

STREAMED_RECORDS = 4096
_MOST_RECORDS = 1 << 16
# What Python spends on a waiting record, beside its data.
RECORD_OVERHEAD = 512


class Position(NamedTuple):
    """Where a pass stands. A section is counted only when reached, so resuming never counts the ones before."""

    section: int = 0
    offset: int = 0


@dataclasses.dataclass(frozen=True)
class Window:
    """Records in the order they leave: record `records[i]` of file `files[i]`, in its draw `draws[i]`."""

    files: Ints
    records: Ints
    draws: Ints
    streamed: bool = False  # may be read in this order. If not, it is read by file and held until complete
    continuing: frozenset[int] = frozenset()  # files to keep open for later windows
    start: Position = dataclasses.field(default_factory=Position)

    def __len__(self) -> int:
        return len(self.files)


@dataclasses.dataclass(frozen=True)
class WholeFiles:
    """All records of uncounted files, in order. Each file is a section; `start` may lie inside the first."""

    files: Ints
    start: Position


def window_bytes(memory: int, record_bytes: int) -> int:
    """A quarter of `memory`: the next window takes another, and open files the remaining half."""
    return max(1, min(memory // 4, _MOST_RECORDS * record_bytes))


def window_records(memory: int, record_bytes: int) -> int:
    record_bytes += RECORD_OVERHEAD
    return max(1, window_bytes(memory, record_bytes) // record_bytes)


def resumed(windows: Iterable[Window], first: Position, skip_to: int) -> Iterator[Window]:
    """Number `windows` from `first` on, and cut off what lies before the offset `skip_to`."""
    offset = first.offset
    for window in windows:
        cut = max(0, skip_to - offset)
        if cut < len(window):
            yield dataclasses.replace(
                window,
                files=window.files[cut:],
                records=window.records[cut:],
                draws=window.draws[cut:],
                start=Position(first.section, offset + cut),
            )
        offset += len(window)


def places(lengths: Ints) -> Ints:
    """0 to n - 1 for each n in `lengths`, in one array."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
