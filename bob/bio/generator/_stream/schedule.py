"""From a plan's windows to tasks for the pool, and from their results to the windows' order."""

import collections
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base.nested import copy_arrays
from .._cache.entry import Entry
from .._cache.gather import gather
from .._order.window import Position, WholeFiles, Window
from .._readers.protocol import Record
from .census import Census
from .chunks import Tally, in_batches, in_chunks
from .job import Job
from .pool import Pool, Task
from .reading import Failure, Handover, Reading, Records

_TASK_FILES = 32
_PIECE_RECORDS = 256


class Piece(NamedTuple):
    """Consecutive records of a pass. Some of `data` may be `Failure`s."""

    files: Sequence[int]
    draws: Sequence[int]
    frames: Sequence[Any]
    data: Sequence[Any]
    start: Position


class _Submitted(NamedTuple):
    pieces: Iterable[Piece]  # nothing is waited for until it is iterated
    tasks: int


class Schedule:
    def __init__(
        self, job: Job, census: Census, reading: Reading, pool: Pool, chunk_bytes: int, batch_size: int | None
    ) -> None:
        """With a `batch_size`, the threads stack the batches that they can."""
        self._job, self._census, self._reading, self._pool = job, census, reading, pool
        self._chunk_bytes, self._batch_size = chunk_bytes, batch_size
        self._tally: Tally | None = None
        self._handovers: dict[int, Handover] = {}
        self._entries: dict[int, Entry] = {}
        # Under a random selection, the cache holds other records than the pass asks for.
        self._cache = job.readers.cached if job.readers.cached is job.readers.best else None

    def pieces(self, windows: Iterator[Window | WholeFiles]) -> Iterator[Piece]:
        upcoming = self._submit_all(windows)
        pending: collections.deque[_Submitted] = collections.deque()
        while running := pending.popleft() if pending else next(upcoming, None):
            tasks = sum(submitted.tasks for submitted in pending)
            while tasks < self._pool.lookahead and (submitted := next(upcoming, None)):
                pending.append(submitted)
                tasks += submitted.tasks
            yield from running.pieces

    def _submit_all(self, windows: Iterator[Window | WholeFiles]) -> Iterator[_Submitted]:
        try:
            for window in windows:
                if isinstance(window, WholeFiles):
                    for place, file in enumerate(window.files.tolist()):
                        yield self._whole(file, Position(window.start.section + place, 0) if place else window.start)
                elif gathered := self._gathered(window):
                    yield gathered
                elif self._job.single:
                    yield from self._singles(window)
                else:
                    yield self._stretch(window) if window.streamed else self._held(window)
        except Exception as error:
            yield _Submitted(_raising(error), 1)  # in its turn, however far ahead it was met

    def _submit(self, read: Callable[..., Records], *arguments: Any) -> Task:
        return self._pool.submit(lambda: in_chunks(read(*arguments), self._chunk_bytes))

    def _submit_file(self, read: Callable[[Callable[[int], None]], Records]) -> Task:
        """`read` takes a function to which it announces its number of records."""
        size = self._batch_size
        if size is None:
            return self._submit(read, lambda count: None)
        tally = self._tally = Tally(self._tally)
        return self._pool.submit(lambda: in_batches(read(tally.note), self._chunk_bytes, size, tally))

    def _whole(self, file: int, start: Position) -> _Submitted:
        if (entry := self._entry(file)) and len(records := np.arange(start.offset, entry.meta.size.records)):
            window = Window(np.full_like(records, file), records, np.zeros_like(records), start=start)
            if gathered := self._gathered(window):
                return gathered._replace(tasks=1)
        task = self._submit_file(functools.partial(self._reading.whole, file, start.offset))
        return self._as_they_come(task, itertools.repeat(file), itertools.repeat(0), start)

    def _stretch(self, window: Window) -> _Submitted:
        file, draw = int(window.files[0]), int(window.draws[0])
        records = range(window.records[0], window.records[-1] + 1)

        def read(announce: Callable[[int], None]) -> Records:
            announce(len(records))
            return self._reading.some(file, records, self._census.count_of(file))

        return self._as_they_come(self._submit_file(read), itertools.repeat(file), itertools.repeat(draw), window.start)

    def _singles(self, window: Window) -> Iterator[_Submitted]:
        step = self._files_a_task(window)
        for begin in range(0, len(window), step):
            files, draws = window.files[begin : begin + step].tolist(), window.draws[begin : begin + step].tolist()
            start = Position(window.start.section, window.start.offset + begin)
            yield self._as_they_come(self._submit(self._reading.singles, files), iter(files), iter(draws), start)

    def _files_a_task(self, window: Window) -> int:
        """Many small files make one task, but never so many that a thread is left idle."""
        if self._job.readers.plain.varies_in_length(self._job.files.item(int(window.files[0]))):
            return 1
        by_bytes = self._chunk_bytes // (self._job.record_bytes + 1)
        return max(1, min(_TASK_FILES, by_bytes, len(window) // max(1, self._pool.lookahead)))

    def _as_they_come(self, task: Task, files: Iterator[int], draws: Iterator[int], start: Position) -> _Submitted:
        def pieces() -> Iterator[Piece]:
            offset = start.offset
            for (frames, data), _ in self._pool.results(task):
                owners = (list(itertools.islice(numbers, len(frames))) for numbers in (files, draws))
                yield Piece(next(owners), next(owners), frames, data, Position(start.section, offset))
                offset += len(frames)

        return _Submitted(pieces(), 1)

    def _held(self, window: Window) -> _Submitted:
        """Read each file's records in ascending order, once each, and put them in the window's order afterwards."""
        pairs, sources = np.unique(window.files << 32 | window.records, return_inverse=True)
        files, firsts = np.unique(pairs >> 32, return_index=True)
        tasks = []
        for file, records in zip(files.tolist(), np.split(pairs & 0xFFFFFFFF, firsts[1:]), strict=True):
            before, after = self._handovers.pop(file, None), None
            if file in window.continuing:
                after = self._handovers[file] = Handover()
            count = self._census.count_of(file)
            tasks.append(self._submit(self._reading.some, file, records.tolist(), count, before, after))
        return _Submitted(self._rearranged(window, tasks, sources.tolist()), len(tasks))

    def _rearranged(self, window: Window, tasks: list[Task], sources: list[int]) -> Iterator[Piece]:
        read: list[Any] = []
        held = 0
        for task in tasks:
            for chunk, chunk_bytes in self._pool.results(task, hold=True):
                read += zip(*chunk, strict=True)
                held += chunk_bytes
        uses = np.bincount(sources).tolist()
        share, rest = divmod(held, len(sources))
        self._pool.release(rest)
        step = max(1, min(_PIECE_RECORDS, self._chunk_bytes // (share + 1)))
        files, draws = window.files.tolist(), window.draws.tolist()
        for begin in range(0, len(sources), step):
            frames, data = zip(*(_use(read, uses, source) for source in sources[begin : begin + step]), strict=True)
            start = Position(window.start.section, window.start.offset + begin)
            yield Piece(files[begin : begin + step], draws[begin : begin + step], frames, data, start)
            self._pool.release(share * len(data))

    def _entry(self, file: int) -> Entry | None:
        if self._cache is None:
            return None
        entry = self._entries.get(file) or self._cache.entry(self._job.files.item(file))
        if entry is not None and not self._job.single:
            self._entries[file] = entry
        return entry

    def _gathered(self, window: Window) -> _Submitted | None:
        gathered = self._cache and gather(self._cache.store, self._entry, window.files, window.records)
        if not gathered:
            return None
        data, frames = gathered
        piece = Piece(window.files.tolist(), window.draws.tolist(), frames, data, window.start)
        return _Submitted([piece], max(1, self._pool.lookahead))


def _use(read: list[Any], uses: list[int], source: int) -> Record:
    """A record that is drawn again is copied, as its consumer may change it. Its last use frees it."""
    frame, data = read[source]
    uses[source] -= 1
    if not uses[source]:
        read[source] = None
    return frame, copy_arrays(data) if uses[source] and not isinstance(data, Failure) else data


def _raising(error: Exception) -> Iterator[Piece]:
    yield from ()
    raise error
