"""Where the windows of a sound begin, and the cursors that read them."""

import hashlib
import struct
from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from .._base.errors import Unreadable
from .._base.nested import Array
from .._base.spec import Size
from .audio_files import SAMPLE_BYTES, check_fits_in_memory
from .cursors import stack
from .protocol import Cursor, Epoch, Record, RecordTime

# "mixed" plans with this how many files are open at once. So it is part of the order, and must never change.
_PLANNED_OPEN_BYTES = 2 << 20


class Signal(Protocol):
    """One channel of an open sound, from its file or from a cache."""

    rate: int
    length: int
    open_bytes: int

    def read(self, start: int, stop: int) -> Array: ...

    def time_of(self, sample: int) -> RecordTime:
        """Where a sample lies in the file, of which the signal may be only a part."""

    def close(self) -> None: ...


def samples_in(name: str, seconds: float, rate: int) -> int:
    if (samples := round(seconds * rate)) < 1:
        raise Unreadable(f"{name}={seconds} is less than one of its samples, at {rate} Hz", f"Raise {name}.")
    return samples


def random_starts(count: int, last_start: int, epoch: Epoch, key: bytes) -> list[int]:
    """Ascending, each drawn by itself from 0 to `last_start`."""
    return sorted([number % (last_start + 1) for number in random_numbers(b"windows", count, epoch, key)])


def random_numbers(purpose: bytes, count: int, epoch: Epoch, key: bytes) -> tuple[int, ...]:
    """One seed must keep these numbers in every release.

    They come straight from a hash, because seeding one of NumPy's generators takes as long as reading a window.
    """
    drawn = hashlib.shake_128(b"%s %d %d %s" % (purpose, epoch.seed, epoch.number, key)).digest(8 * count)
    return struct.unpack(f"<{count}Q", drawn)


class Windows(Cursor):
    """Record i is the `width` samples from `starts[i]` on, and has the frame number i. It closes `signal`.

    Where the signal ends inside a window, that is filled up with the signal again if `repeats`, else with silence.
    """

    def __init__(self, signal: Signal, starts: Sequence[int], width: int, repeats: bool = False) -> None:
        self._signal, self._starts, self._width, self._repeats = signal, starts, width, repeats
        self.count, self.open_bytes = len(starts), signal.open_bytes

    def read(self, records: Sequence[int]) -> Iterator[Record]:
        for record in records:
            yield record, self.window(record)

    def window(self, record: int) -> Array:
        return self._cut(self._signal, self._starts[record])

    def _cut(self, signal: Signal, start: int) -> Array:
        check_fits_in_memory(self._width)
        if start + self._width <= signal.length:
            return signal.read(start, start + self._width)
        short = signal.read(start, signal.length)
        return np.pad(short, (0, self._width - len(short)), "wrap" if self._repeats else "constant")

    def size(self) -> Size:
        return Size(len(self._starts), SAMPLE_BYTES * self._width, _PLANNED_OPEN_BYTES)

    def times(self, records: Sequence[int]) -> list[RecordTime]:
        return [self._signal.time_of(self._starts[record]) for record in records]

    def cheap_starts(self) -> Array:
        return np.arange(len(self._starts))

    def close(self) -> None:
        self._signal.close()

    def too_short(self) -> Unreadable:
        rate = self._signal.rate
        return Unreadable(
            f"it lasts {self._signal.length / rate:.3f} s, which is less than a window of {self._width / rate:g} s",
            "Fill it up with short='repeat' or 'pad', or leave it out with on_error='skip' or multiple_samples=True.",
        )


class AllWindows(Cursor):
    """A file as one record: its windows as the rows of an array, or without `stacks` its only window."""

    count = 1

    def __init__(self, windows: Windows, stacks: bool) -> None:
        self._windows, self._stacks, self.open_bytes = windows, stacks, windows.open_bytes

    def read(self, records: Sequence[int]) -> Iterator[Record]:
        if not records:
            return
        count, record_bytes, _ = self._windows.size()
        if not count:
            raise self._windows.too_short()
        check_fits_in_memory(count * record_bytes // SAMPLE_BYTES)
        if count > 1:
            yield None, stack(map(self._windows.window, range(count)), count)
        else:
            yield None, self._windows.window(0)[np.newaxis] if self._stacks else self._windows.window(0)

    def size(self) -> Size:
        count, record_bytes, open_bytes = self._windows.size()
        return Size(1, count * record_bytes, open_bytes)

    def times(self, records: Sequence[int]) -> list[RecordTime]:
        each = self._windows.times(self._windows.all_records())
        if not self._stacks:
            return each * len(records)
        starts = np.array([time.start_sample for time in each], np.int64)
        time = RecordTime(times=np.array([time.times for time in each]), start_sample=starts)  # type: ignore[arg-type]
        if each and each[0].speed is not None:
            time = time._replace(speed=np.array([one.speed for one in each]))
        return [time] * len(records)

    def close(self) -> None:
        self._windows.close()
