"""The one type that passes between the stages of a pass."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from .._base.rows import ListedRows, Rows
from .._order.window import Position


class NoRecords(Exception):
    """Takes a record's place for a file that is sound, but has no record."""


@dataclasses.dataclass(slots=True)
class Records:
    """Some consecutive records, as columns. Each stage fills in the columns that it knows."""

    # Reading fills in these.
    frames: Sequence[Any]
    data: Rows
    #: By row, the error of each record that did not load. Its data is `None`.
    errors: dict[int, Exception] = dataclasses.field(default_factory=dict)

    # The schedule fills in these, from the order's window.
    files: Sequence[int] = ()
    numbers: Sequence[int] = ()
    draws: Sequence[int] = ()
    start: Position = dataclasses.field(default_factory=Position)

    # `attach_labels` fills in these.
    labels: Sequence[int] = ()
    keys: Sequence[bytes] = ()

    def __len__(self) -> int:
        return len(self.frames)

    def only(self, row: int) -> "Records":
        """One of the records, without its error, label and key."""
        return Records(
            [self.frames[row]],
            ListedRows([self.data[row]]),
            files=[self.files[row]],
            numbers=[self.numbers[row]],
            draws=[self.draws[row]],
            start=self.start.after(row),
        )
