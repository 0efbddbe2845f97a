"""What an order hands to the stream: the next records, in the order in which they leave."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .._base.nested import Array, Ints

# These two decide where windows end, and so what the shuffled orders are. They must never change.
_MOST_WINDOW_RECORDS = 1 << 16
#: The bytes that Python spends on a waiting record, beside its data.
RECORD_OVERHEAD = 512


class Position(NamedTuple):
    """Where a pass stands: `offset` records into a section.

    A section is a group of files that are counted together when the pass reaches them, so that neither the first
    batch nor a resume waits for all files. Where all files must be counted first, they are all in section 0.
    """

    section: int = 0
    offset: int = 0

    def after(self, records: int) -> "Position":
        return Position(self.section, self.offset + records)


@dataclasses.dataclass(frozen=True)
class Window:
    """Some consecutive records of a pass. The i-th is record `numbers[i]` of file `files[i]`."""

    files: Ints
    numbers: Ints
    #: How often each record has come before in this epoch. A repeated record gets other random numbers.
    draws: Ints
    #: Whether the records can be read in this order. If not, they are read file by file and held until all are there.
    sequential: bool = False
    #: The files that later windows go on with, and that are therefore worth keeping open.
    continuing: frozenset[int] = frozenset()
    start: Position = dataclasses.field(default_factory=Position)

    def __len__(self) -> int:
        return len(self.files)

    def select(self, chosen: slice | Array, start: Position) -> "Window":
        files, numbers, draws = self.files[chosen], self.numbers[chosen], self.draws[chosen]
        return Window(files, numbers, draws, self.sequential, self.continuing, start)


@dataclasses.dataclass(frozen=True)
class WholeFiles:
    """All records of some files that were not counted, in order. Each file is a section.

    `start` may lie inside the first file.
    """

    files: Ints
    start: Position


def window_bytes(memory: int, record_bytes: int) -> int:
    """A window takes a quarter of `memory`. The next window takes another quarter, and open files take the rest."""
    return max(1, min(memory // 4, _MOST_WINDOW_RECORDS * record_bytes))


def window_records(memory: int, record_bytes: int) -> int:
    record_bytes += RECORD_OVERHEAD
    return max(1, window_bytes(memory, record_bytes) // record_bytes)


def numbered(windows: Iterable[Window], first: Position, skip_to: int) -> Iterator[Window]:
    """Give `windows` their positions from `first` on, and leave out the records before the offset `skip_to`."""
    position = first
    for window in windows:
        skipped = max(0, skip_to - position.offset)
        if skipped < len(window):
            yield window.select(slice(skipped, None), position.after(skipped))
        position = position.after(len(window))
