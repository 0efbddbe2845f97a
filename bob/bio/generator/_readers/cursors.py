"""Cursors that regroup another cursor's records: a choice of them, clips of them, or all as one."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from .._base.buffers import empty
from .._base.errors import Unreadable
from .._base.nested import Array, Ints, is_interleaved
from .._base.spec import Size
from .._base.supervision import reserved
from .protocol import Cursor, Record


def stack(arrays: Iterable[Any], count: int) -> Array:
    """Like `np.stack`, but holds only the result, in the memory order of its parts."""
    parts = map(np.asarray, arrays)
    first = next(parts)
    stacked = empty((count, *first.shape), first.dtype, is_interleaved(first))
    for place, part in zip(range(count), itertools.chain([first], parts), strict=True):
        if part.shape != first.shape:
            raise Unreadable(
                f"its frames have the shapes {first.shape} and {part.shape}, so cannot be one array",
                "Give the loader a size=(height, width).",
            )
        stacked[place] = part
    return stacked


class _Around(Cursor):
    def __init__(self, inner: Cursor, count: int) -> None:
        self._inner, self.count, self.open_bytes = inner, count, inner.open_bytes

    def close(self) -> None:
        self._inner.close()


class Picked(_Around):
    def __init__(self, inner: Cursor, picks: Ints) -> None:
        super().__init__(inner, len(picks))
        self._picks = picks

    def read(self, records: Sequence[int]) -> Iterator[Record]:
        return self._inner.read(self._picks[np.asarray(records, np.int64)].tolist())

    def size(self) -> Size:
        return self._inner.size()._replace(records=len(self._picks))


class Clips(_Around):
    """Clip `i` is the inner records `members[i]`. It takes the number of its first frame."""

    def __init__(
        self,
        inner: Cursor,
        members: Ints,
        finish: Callable[[int, Any], Array] = lambda clip, frame: frame,
        held_bytes: int = 0,
    ) -> None:
        super().__init__(inner, len(members))
        self._members, self._finish = members, finish
        self._held: dict[int, Record] = {}  # so that frames which clips share are decoded once
        self._frame_bytes = inner.size().record_bytes
        span = int(members[0, -1] - members[0, 0]) + 1 if len(members) else 0
        self._held_bytes = span * (held_bytes or self._frame_bytes)
        self.open_bytes += self._held_bytes

    def read(self, records: Sequence[int]) -> Iterator[Record]:
        needed = np.setdiff1d(self._members[np.asarray(records, np.int64)], list(self._held)).tolist()
        arriving = zip(needed, self._inner.read(needed), strict=True)
        for clip in records:
            members = self._members[clip].tolist()
            self._forget_before(members[0])
            while not all(member in self._held for member in members):
                self._held.update([next(arriving)])
            frames = (self._finish(clip, self._held[member][1]) for member in members)
            yield self._held[members[0]][0], stack(frames, len(members))
        if len(records) and records[-1] + 1 < len(self._members):
            self._forget_before(self._members[records[-1] + 1, 0])

    def _forget_before(self, member: int) -> None:
        self._held = {place: record for place, record in self._held.items() if place >= member}

    def size(self) -> Size:
        open_bytes = self._inner.size().open_bytes + self._held_bytes
        return Size(len(self._members), self._members.shape[1] * self._frame_bytes, open_bytes)


class Whole(_Around):
    def __init__(self, inner: Cursor) -> None:
        super().__init__(inner, 1)

    def read(self, records: Sequence[int]) -> Iterator[Record]:
        if not records:
            return
        count, record_bytes, _ = self._inner.size()
        if not count:
            raise Unreadable("it has no frame or clip that the selection and the crop leave", "Check those options.")
        with reserved(count * record_bytes):
            whole = stack((data for _, data in self._inner.read(range(count))), count)
        yield None, whole

    def size(self) -> Size:
        count, record_bytes, open_bytes = self._inner.size()
        return Size(1, count * record_bytes, open_bytes)
