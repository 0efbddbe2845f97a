"""Cursors that regroup another cursor's records: a choice of them, clips of them, or all as one."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from .._base.buffers import empty
from .._base.errors import Unreadable
from .._base.nested import Array, Ints, is_interleaved
from .._base.spec import Size
from .._media.limits import MOST_ARRAY_BYTES
from .._order.selection import ClipTable
from .protocol import Cursor, Record, RecordTime


def stack(arrays: Iterable[Any], count: int) -> Array:
    """Like `np.stack`, but holds only the result, in the memory order of its parts."""
    parts = map(np.asarray, arrays)
    first = next(parts)
    stacked = empty((count, *first.shape), first.dtype, is_interleaved(first))
    for row, part in zip(range(count), itertools.chain([first], parts), strict=True):
        if part.shape != first.shape:
            raise Unreadable(
                f"its frames have the shapes {first.shape} and {part.shape}, so cannot be one array",
                "Give the loader a size=(height, width).",
            )
        stacked[row] = part
    return stacked


def _stacked_times(times: Sequence[RecordTime]) -> RecordTime:
    """The time of a record that stacks other records."""
    frames = np.array([time.frames for time in times])
    return RecordTime(frames, None if times[0].times is None else np.array([time.times for time in times]))


class _Around(Cursor):
    """A cursor that reads from another, and closes it."""

    def __init__(self, inner: Cursor, count: int) -> None:
        self._inner, self.count, self.open_bytes = inner, count, inner.open_bytes

    def close(self) -> None:
        self._inner.close()


class Picked(_Around):
    """Record `i` is the inner record `picks[i]`. The picks ascend, and one that repeats is read only once."""

    def __init__(self, inner: Cursor, picks: Ints) -> None:
        super().__init__(inner, len(picks))
        self._picks = picks
        self._has_repeats = bool((np.diff(picks) == 0).any())
        # The next read may start with the same pick, and a decoder can only go back by starting again.
        self._latest: dict[int, Record] = {}

    def read(self, records: Sequence[int]) -> Iterator[Record]:
        picks = self._picks[np.asarray(records, np.int64)].tolist()
        return self._read_with_repeats(picks) if self._has_repeats else self._inner.read(picks)

    def _read_with_repeats(self, picks: list[int]) -> Iterator[Record]:
        if picks and picks[0] not in self._latest:
            self._latest = {}
        arriving = self._inner.read([pick for pick in dict.fromkeys(picks) if pick not in self._latest])
        for pick in picks:
            if pick not in self._latest:
                self._latest = {pick: next(arriving)}
            frame, data = self._latest[pick]
            # Each record gets its own array, because a transform may change it in place.
            yield frame, data.copy("K") if isinstance(data, np.ndarray) else data

    def cheap_starts(self) -> Ints:
        return np.searchsorted(self._picks, self._inner.cheap_starts())

    def times(self, records: Sequence[int]) -> list[RecordTime] | None:
        return self._inner.times(self._picks[np.asarray(records, np.int64)].tolist())

    def size(self) -> Size:
        return self._inner.size()._replace(records=len(self._picks))


class Clips(_Around):
    """Each record is a clip of inner records, and has the frame number of its first."""

    def __init__(
        self,
        inner: Cursor,
        table: ClipTable,
        finish: Callable[[int, Any], Array] = lambda clip, frame: frame,
        held_bytes: int = 0,
    ) -> None:
        super().__init__(inner, len(table))
        self._table, self._finish = table, finish
        # Frames that several clips share are kept here, so that they are decoded once.
        self._held: dict[int, Record] = {}
        self._frame_bytes = inner.size().record_bytes
        if table and len(table.offsets) * self._frame_bytes > MOST_ARRAY_BYTES:
            raise Unreadable(
                f"a clip of {len(table.offsets):,} of its frames is over the limit of {MOST_ARRAY_BYTES >> 30} GiB",
                "Lower clip_length or size.",
            )
        self._held_bytes = table.span * (held_bytes or self._frame_bytes) if table else 0
        self.open_bytes += self._held_bytes

    def read(self, records: Sequence[int]) -> Iterator[Record]:
        needed = [member for member in self._table.members_of_any(records) if member not in self._held]
        arriving = zip(needed, self._inner.read(needed), strict=True)
        for clip in records:
            members = self._table.members(clip)
            self._forget_before(members[0])
            for member in members:
                while member not in self._held:
                    self._held.update([next(arriving)])
            frames = (self._finish(clip, self._held[member][1]) for member in members)
            yield self._held[members[0]][0], stack(frames, len(members))
        if len(records) and records[-1] + 1 < len(self._table):
            self._forget_before(self._table.members(records[-1] + 1)[0])

    def times(self, records: Sequence[int]) -> list[RecordTime] | None:
        members = self._table.members_of_any(records)
        if (times := self._inner.times(members)) is None:
            return None
        time_of = dict(zip(members, times, strict=True))
        return [_stacked_times([time_of[member] for member in self._table.members(clip)]) for clip in records]

    def cheap_starts(self) -> Ints:
        return np.searchsorted(self._table.starts, self._inner.cheap_starts())

    def _forget_before(self, member: int) -> None:
        self._held = {number: record for number, record in self._held.items() if number >= member}

    def size(self) -> Size:
        open_bytes = self._inner.size().open_bytes + self._held_bytes
        return Size(len(self._table), len(self._table.offsets) * self._frame_bytes, open_bytes)


class Whole(_Around):
    """All the inner records, stacked into one."""

    def __init__(self, inner: Cursor) -> None:
        super().__init__(inner, 1)

    def read(self, records: Sequence[int]) -> Iterator[Record]:
        if not records:
            return
        count = self._inner_count()
        yield None, stack((data for _, data in self._inner.read(range(count))), count)

    def times(self, records: Sequence[int]) -> list[RecordTime] | None:
        if not records:
            return []
        times = self._inner.times(range(self._inner_count()))
        return None if times is None else [_stacked_times(times)]

    def _inner_count(self) -> int:
        if not (count := self._inner.size().records):
            raise Unreadable(
                "it has no frame or clip that the selection and the crop leave",
                "Check those options, and leave short unset to fill a short video up.",
            )
        return count

    def size(self) -> Size:
        count, record_bytes, open_bytes = self._inner.size()
        return Size(1, count * record_bytes, open_bytes)
