"""Frame-exact random access by an index, checked against what the decoder really gives."""

import bisect
import collections
import contextlib
from collections.abc import Iterator, Sequence

import av

from ..._base.errors import Unreadable
from ..._base.nested import Ints
from ..._base.supervision import stop_if_cancelled
from .handle import Handle, damaged
from .index import Index

# Reading this many packets and dropping them is cheaper than a seek.
_NEAR_PACKETS = 32


class IndexMismatch(Exception):
    """The decoder did not give the frames that the index promised."""


class _Damage(Exception):
    """A packet that the frame needs did not decode."""


class Seeker:
    """Decodes frames by number, each from the key frame before it.

    Whether a frame loads depends on the packets it needs, never on what was read before it. That keeps the stream
    of a damaged video the same after a resume, and under any number of threads.
    """

    def __init__(self, handle: Handle, index: Index) -> None:
        self._handle, self._index = handle, index
        self._row_at = index.rows_by_time
        self._rows, self._keys = _plain(index.rows), _plain(index.keys)
        self._seeks_work = True
        self._bad_references: set[int] = set()
        self._fails_from_start: int | None = None
        self._run: _Run | None = None

    def frame(self, number: int, wanted: Sequence[int]) -> av.VideoFrame:
        """Decode frame `number`. `wanted`, ascending, tells which others are worth keeping on the way."""
        row = self._rows[number]
        key = self._keys[number] if self._seeks_work else 0
        if self._bad_references and any(key <= bad <= row for bad in self._bad_references):
            raise damaged(number)
        run = self._run
        if run is not None and run.leads_to(number, key):
            try:
                return run.frame(number, wanted)
            except (_Damage, IndexMismatch):
                pass  # A fresh start will tell.
        try:
            return self._start(key).frame(number, wanted)
        except (_Damage, IndexMismatch) as failure:
            assert self._run is not None
            bad = self._run.bad_reference
            if key and (self._fails_from_start is None or self._fails_from_start > row):
                # Some key frames cannot be started from. Only decoding from the top tells that from damage.
                with contextlib.suppress(_Damage):
                    frame = self._start(0, reopen=True).frame(number, wanted)
                    self._seeks_work = False
                    return frame
                self._fails_from_start = self._run.broken_at
            elif isinstance(failure, IndexMismatch) and not key:
                raise
            if bad is not None:
                self._bad_references.add(bad)
            raise damaged(number) from None

    def _start(self, key: int, reopen: bool = False) -> "_Run":
        previous, self._run = self._run, None
        if reopen:
            packets = self._handle.rewind()
        elif previous is not None and not previous.ended and 0 <= key - previous.fed < _NEAR_PACKETS:
            self._handle.flush()
            packets = self._skip_to(key, previous.packets) or self._seek(key)
        else:
            packets = self._seek(key)
        self._run = _Run(self._handle, self._index, self._row_at, key, packets)
        return self._run

    def _seek(self, key: int) -> Iterator[av.Packet]:
        # Containers differ in which time they seek by, and some land late.
        for time in (self._index.times[key], self._index.seek_times[key], self._index.seek_times[max(0, key - 64)]):
            with contextlib.suppress(av.FFmpegError):
                if packets := self._skip_to(key, self._handle.seek(int(time), prime=key > 0)):
                    return packets
        if packets := self._skip_to(key, self._handle.rewind()):
            return packets
        raise Unreadable("it changed while it was being read", "Read it again.")

    def _skip_to(self, key: int, packets: Iterator[av.Packet]) -> Iterator[av.Packet] | None:
        for packet in packets:
            row = self._row_at.get(packet.pts, -1)  # type: ignore[arg-type]
            if row == key and packet.is_keyframe:
                return _Prefixed(packet, packets)
            if row >= key:
                break
        return None


def _plain(column: Ints) -> Sequence[int]:
    """A view that gives Python's own numbers. NumPy's are slow where the decoder has just emptied the caches."""
    return column.data


def _lies_between(number: int, wanted: Sequence[int]) -> bool:
    """Whether frame `number` is not wanted, but a later one is."""
    return number < wanted[-1] and wanted[bisect.bisect_left(wanted, number)] != number


class _Prefixed(Iterator[av.Packet]):
    """Puts one packet back. Unlike `itertools.chain`, it does not grow deeper when done again."""

    def __init__(self, first: av.Packet, rest: Iterator[av.Packet]) -> None:
        self._first: av.Packet | None = first
        self._rest: Iterator[av.Packet] = rest._rest if isinstance(rest, _Prefixed) else rest

    def __next__(self) -> av.Packet:
        first, self._first = self._first, None
        return next(self._rest) if first is None else first


class _Run:
    """Decodes onward from one key frame, and checks each frame that comes out against the index."""

    def __init__(
        self, handle: Handle, index: Index, row_at: dict[int, int], key: int, packets: Iterator[av.Packet]
    ) -> None:
        self._handle, self._index, self._row_at, self._key = handle, index, row_at, key
        self._numbers, self._horizons = _plain(index.numbers), _plain(index.horizons)
        self.packets = packets
        self.fed = key
        self.ended = False
        self.broken_at: int | None = None
        self.bad_reference: int | None = None
        self._first = bisect.bisect_left(index.rows, index.times[key], key=index.times.__getitem__)
        self._next_out = self._first  # The decoder must give this number next.
        self._next_in = self._first  # No lower number can be asked for any more.
        self._optional: set[int] = set()  # The decoder was allowed to skip these numbers.
        self._ready: collections.deque[tuple[int, av.VideoFrame]] = collections.deque()

    def leads_to(self, number: int, key: int) -> bool:
        if number < self._next_in or number in self._optional or key > self.fed:
            return False
        return self.broken_at is None or self._index.rows[number] < self.broken_at

    def frame(self, number: int, wanted: Sequence[int]) -> av.VideoFrame:
        self._next_in = number + 1
        # A frame may be predicted from ones shown after it, whose damage shows only when they come out.
        horizon = self._horizons[number]
        while not self.ended and self._next_out <= horizon:
            self._feed(number, wanted)
            while self._ready and self._ready[0][0] < number:
                self._ready.popleft()
        if self.broken_at is not None and self._index.rows[number] >= self.broken_at:
            raise _Damage
        while self._ready:
            found, frame = self._ready.popleft()
            if found == number:
                return frame
        raise self._mismatch()

    def _feed(self, asked: int, wanted: Sequence[int]) -> None:
        stop_if_cancelled()
        row, packet = self.fed, None
        try:
            packet = next(self.packets, None)
            if packet is None:
                self.ended = True
                self._accept(self._handle.decode(None))
                return
            if self._row_at.get(packet.pts) != row:  # type: ignore[arg-type]
                raise self._mismatch()
            self.fed += 1
            if self._index.side_data:
                self._index.restore_side_data(packet, row, starts_run=row == self._key)
            number = self._numbers[row]
            # Frames past the last wanted one are never skipped, because the next request may start there.
            optional = self._index.can_skip and (number < asked or _lies_between(number, wanted))
            if optional:
                self._optional.add(number)
            self._accept(self._handle.decode(packet, skip=optional))
        except av.FFmpegError:
            self._break(row)

    def _accept(self, frames: list[av.VideoFrame]) -> None:
        for frame in frames:
            row = self._row_at.get(frame.pts)  # type: ignore[arg-type]
            if row is None:
                raise self._mismatch()
            number = self._numbers[row]
            if number < self._first or (self.broken_at is not None and row >= self.broken_at):
                continue
            if frame.is_corrupt:
                self._break(row, frames)
                return
            if self.broken_at is None:
                passed_over = range(self._next_out, number)
                if number < self._next_out or (passed_over and not self._optional.issuperset(passed_over)):
                    raise self._mismatch()
                if row == self._key > 0 and not frame.key_frame:
                    raise self._mismatch()
            if number >= self._next_out:
                self._next_out = number + 1
                self._ready.append((number, frame))

    def _break(self, row: int, pending: Sequence[av.VideoFrame] = ()) -> None:
        """Stop at a damaged packet, and save the frames that were decoded before it."""
        self.broken_at = row
        # A packet that failed although it could be skipped is one that others need.
        is_reference = not self._index.can_skip or self._optional.intersection(self._index.numbers[row : row + 1])
        self.bad_reference = row if is_reference else None
        frames = list(pending)
        if not self.ended:
            self.ended = True
            with contextlib.suppress(av.FFmpegError):
                frames += self._handle.decode(None)
        self._accept(frames)

    def _mismatch(self) -> IndexMismatch:
        self.ended = True
        self._next_in = len(self._index)
        return IndexMismatch()
