"""Files laid end to end, so that a share of records is a few stretches of a few files."""

import dataclasses

import numpy as np

from .._base.nested import Ints


@dataclasses.dataclass(frozen=True)
class Stretches:
    """Records `starts[i]` to `stops[i]` of `files[i]`, in lap `draws[i]` of the tape."""

    files: Ints
    starts: Ints
    stops: Ints
    draws: Ints

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, chosen: slice | Ints) -> "Stretches":
        return Stretches(self.files[chosen], self.starts[chosen], self.stops[chosen], self.draws[chosen])

    @property
    def lengths(self) -> Ints:
        return self.stops - self.starts


class Tape:
    def __init__(self, files: Ints, counts: Ints) -> None:
        self._files, self._counts = files, counts
        self._ends = np.cumsum(counts)
        self.total = int(self._ends[-1]) if len(files) else 0

    def locate(self, places: Ints) -> tuple[Ints, Ints]:
        """The files and records at some places below `total`."""
        at = np.searchsorted(self._ends, places, side="right")
        return self._files[at], places - self._ends[at] + self._counts[at]

    def cut(self, span: range) -> Stretches:
        """The stretches that make up `span`, which may wrap around."""
        pieces = [np.zeros((4, 0), np.int64)]
        for lap in range(span.start // self.total, (span.stop - 1) // self.total + 1) if span else ():
            begins = self._ends - self._counts + lap * self.total
            starts = np.clip(span.start - begins, 0, self._counts)
            stops = np.clip(span.stop - begins, 0, self._counts)
            pieces.append(np.stack([self._files, starts, stops, np.full_like(stops, lap)])[:, stops > starts])
        return Stretches(*np.concatenate(pieces, axis=1))
