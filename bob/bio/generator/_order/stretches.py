"""The records of all files in one row, file after file. A span of that row is a few stretches of a few files."""

import dataclasses

import numpy as np

from .._base.nested import Ints


@dataclasses.dataclass(frozen=True)
class Stretches:
    """Stretch i is the records from `starts[i]` up to `stops[i]` of `files[i]`, in their draw `draws[i]`."""

    files: Ints
    starts: Ints
    stops: Ints
    draws: Ints

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, chosen: slice) -> "Stretches":
        return Stretches(self.files[chosen], self.starts[chosen], self.stops[chosen], self.draws[chosen])

    @property
    def lengths(self) -> Ints:
        return self.stops - self.starts


class Concatenation:
    """Numbers the records of `files` from 0 to `total`. A record's number in this row is its *place*."""

    def __init__(self, files: Ints, counts: Ints) -> None:
        self._files, self._counts = files, counts
        self._ends = np.cumsum(counts)
        self.total = int(self._ends[-1]) if len(files) else 0

    def locate(self, places: Ints) -> tuple[Ints, Ints]:
        """The file at each place, and the record's number within that file."""
        owners = np.searchsorted(self._ends, places, side="right")
        return self._files[owners], places - self._ends[owners] + self._counts[owners]

    def stretches(self, span: range) -> Stretches:
        """Padding makes a span run past `total`. It then goes on from the start, in the next draw."""
        columns = [np.zeros((4, 0), np.int64)]
        if span:
            for draw in range(span.start // self.total, (span.stop - 1) // self.total + 1):
                file_starts = self._ends - self._counts + draw * self.total
                starts = np.clip(span.start - file_starts, 0, self._counts)
                stops = np.clip(span.stop - file_starts, 0, self._counts)
                draws = np.full_like(stops, draw)
                columns.append(np.stack([self._files, starts, stops, draws])[:, stops > starts])
        return Stretches(*np.concatenate(columns, axis=1))
