"""The one type that passes between the stages of a pass."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from .._base.rows import ListedRows, Rows
from .._order.window import Position, Window
from .._readers.protocol import RecordTime


class NoRecords(Exception):
    """Stands for a file that is sound, but has no record."""


@dataclasses.dataclass(slots=True)
class Records:
    """Some consecutive records, as columns. Each stage fills in the columns that it knows."""

    # Reading fills in these.
    frames: Sequence[Any]
    data: Rows
    #: By row, the error of each record that did not load. Its data is `None`.
    errors: dict[int, Exception] = dataclasses.field(default_factory=dict)
    #: Each record's times and frame numbers in its file. They are read only for a `record_to_target`.
    times: Sequence[RecordTime] = ()
    #: Whether the task has applied the transform already.
    is_transformed: bool = False

    # The schedule fills in these, from the order's window.
    files: Sequence[int] = ()
    numbers: Sequence[int] = ()
    draws: Sequence[int] = ()
    start: Position = dataclasses.field(default_factory=Position)

    # `attach_labels` fills in these.
    labels: Sequence[Any] = ()  # With a `record_to_target`, the targets then stand here.
    keys: Sequence[bytes] = ()

    def __len__(self) -> int:
        return len(self.frames)

    def of_window(self, window: Window, begin: int) -> "Records":
        """Note that these records are those of `window` from `begin` on."""
        rows = slice(begin, begin + len(self))
        self.files, self.draws = window.files[rows].tolist(), window.draws[rows].tolist()
        self.numbers, self.start = window.numbers[rows].tolist(), window.start.after(begin)
        return self

    def only(self, row: int) -> "Records":
        """One of the records, without its error, label and key."""
        return Records(
            [self.frames[row]],
            ListedRows([self.data[row]]),
            times=[self.times[row]] if self.times else (),
            is_transformed=self.is_transformed,
            files=[self.files[row]],
            numbers=[self.numbers[row]],
            draws=[self.draws[row]],
            start=self.start.after(row),
        )
