"""Turns an order's windows into tasks for the pool, and their results into `Records` in the windows' order."""

import collections
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._base.nested import copy_arrays
from .._base.rows import ListedRows
from .._order.window import Position, WholeFiles, Window
from .budget import MemoryBudget
from .chunks import PlaceInPass, in_batches, in_chunks
from .job import Job
from .pool import Pool, Task
from .reading import FileReader, Handover, Outcome, Outcomes
from .records import Records

_MOST_FILES_IN_TASK = 32
_MOST_SHUFFLED_ROWS = 256
# Any video's decoder takes more than this.
_CHEAP_OPEN_BYTES = 1 << 20

#: The arguments of `FileReader.read_records`.
_Request = tuple[int, list[int], Handover | None, Handover | None]


class _Submitted(NamedTuple):
    """Work that is under way. Nothing is waited for until `records` is iterated."""

    records: Iterable[Records]
    tasks: int = 1


class Schedule:
    """Keeps the pool busy with the windows that follow the one that the consumer is at."""

    def __init__(self, job: Job, reader: FileReader, pool: Pool, budget: MemoryBudget, batch_size: int | None) -> None:
        self._job, self._reader, self._pool = job, reader, pool
        self._chunk_bytes = budget.chunk_bytes
        self._stacked_batch_size = batch_size if budget.stacks_batches else None
        self._gatherer = job.reader.gatherer(job.catalog.item)
        self._last_place: PlaceInPass | None = None
        self._handovers: dict[int, Handover] = {}

    def records(self, windows: Iterator[Window | WholeFiles]) -> Iterator[Records]:
        upcoming = self._submit_all(windows)
        pending: collections.deque[_Submitted] = collections.deque()
        while current := (pending.popleft() if pending else next(upcoming, None)):
            tasks_ahead = sum(submitted.tasks for submitted in pending)
            while tasks_ahead < self._pool.lookahead and (submitted := next(upcoming, None)):
                pending.append(submitted)
                tasks_ahead += submitted.tasks
            yield from current.records

    def _submit_all(self, windows: Iterator[Window | WholeFiles]) -> Iterator[_Submitted]:
        try:
            for window in windows:
                if isinstance(window, WholeFiles):
                    yield from self._submit_whole_files(window)
                elif (gathered := self.gather(window)) is not None:
                    # It is ready at once, so it counts as enough work ahead.
                    yield _Submitted([gathered], max(1, self._pool.lookahead))
                elif self._job.one_record_per_file:
                    yield from self._submit_one_record_files(window)
                elif window.sequential:
                    yield self._submit_stretch(window)
                else:
                    yield self._submit_shuffled(window)
        except Exception as error:
            # However far ahead an error was met, the consumer gets the records before it first.
            yield _Submitted(raising(error))

    def gather(self, window: Window) -> Records | None:
        """The window's records, if the cache can hand them over at once."""
        gathered = None if self._gatherer is None else self._gatherer.gather(window.files, window.numbers)
        return None if gathered is None else Records(*gathered).placed(window, 0)

    def _submit(self, read: Callable[..., Outcomes], *arguments: Any) -> Task:
        return self._pool.submit(lambda: in_chunks(read(*arguments), self._chunk_bytes))

    def _submit_in_file_order(self, read: Callable[[Callable[[int], None]], Outcomes]) -> Task:
        """`read` takes a function, to which it announces its number of records."""
        batch_size = self._stacked_batch_size
        if batch_size is None:
            return self._submit(read, lambda count: None)
        place = self._last_place = PlaceInPass(self._last_place)
        return self._pool.submit(lambda: in_batches(read(place.announce), self._chunk_bytes, batch_size, place))

    def _submit_whole_files(self, whole: WholeFiles) -> Iterator[_Submitted]:
        start = whole.start
        for file in map(int, whole.files):
            count = None if self._gatherer is None else self._gatherer.count(file)
            numbers = np.arange(start.offset, count or 0)
            window = Window(np.full_like(numbers, file), numbers, np.zeros_like(numbers), start=start)
            if len(window) and (gathered := self.gather(window)) is not None:
                yield _Submitted([gathered])
            else:
                task = self._submit_in_file_order(functools.partial(self._reader.read_file, file, start.offset))
                yield _Submitted(self._results_of_file(task, file, start))
            start = Position(start.section + 1, 0)

    def _results_of_file(self, task: Task, file: int, start: Position) -> Iterator[Records]:
        for records, _ in self._pool.results(task):
            records.files, records.draws = [file] * len(records), [0] * len(records)
            records.numbers, records.start = range(start.offset, start.offset + len(records)), start
            start = start.after(len(records))
            yield records

    def _submit_stretch(self, window: Window) -> _Submitted:
        def read(announce: Callable[[int], None]) -> Outcomes:
            announce(len(window))
            return self._reader.read_records(int(window.files[0]), window.numbers.tolist())

        return _Submitted(self._results_in_order(self._submit_in_file_order(read), window, 0))

    def _submit_one_record_files(self, window: Window) -> Iterator[_Submitted]:
        step = self._files_in_task(window)
        for begin in range(0, len(window), step):
            task = self._submit(self._reader.read_one_record_files, window.files[begin : begin + step].tolist())
            yield _Submitted(self._results_in_order(task, window, begin))

    def _files_in_task(self, window: Window) -> int:
        """Many small files make one task, but never so many that a thread is left idle."""
        if self._job.reader.varies_in_length(self._job.catalog.item(int(window.files[0]))):
            return 1
        in_a_chunk = self._chunk_bytes // (self._job.probe.record_bytes + 1)
        return max(1, min(_MOST_FILES_IN_TASK, in_a_chunk, len(window) // max(1, self._pool.lookahead)))

    def _results_in_order(self, task: Task, window: Window, begin: int) -> Iterator[Records]:
        for records, _ in self._pool.results(task):
            yield records.placed(window, begin)
            begin += len(records)

    def _submit_shuffled(self, window: Window) -> _Submitted:
        """Read each file's records in ascending order, once each, and put them in the window's order afterwards."""
        # File and number go into one integer, so that one sort finds the distinct records and groups them by file.
        distinct, sources = np.unique(window.files * (1 << 32) + window.numbers, return_inverse=True)
        owners, numbers = np.divmod(distinct, 1 << 32)
        files, firsts = np.unique(owners, return_index=True)
        wanted = dict(zip(files.tolist(), (part.tolist() for part in np.split(numbers, firsts[1:])), strict=True))
        # A file that is still open, but that no later window wants, gets a task that only closes it.
        unwanted = [file for file in self._handovers if file not in wanted and file not in window.continuing]
        requests: list[_Request] = []
        for file in [*unwanted, *wanted]:
            before, after = self._handovers.pop(file, None), None
            if file in window.continuing:
                after = self._handovers[file] = Handover()
            requests.append((file, wanted.get(file, []), before, after))
        step = self._requests_in_task(requests, len(distinct))
        tasks = [self._submit(self._read_all, requests[at : at + step]) for at in range(0, len(requests), step)]
        return _Submitted(self._results_shuffled(tasks, window, sources.tolist()), len(tasks))

    def _requests_in_task(self, requests: list[_Request], records: int) -> int:
        """A task costs more than a window of sound does. So files share one if they are cheap, and do not stay open."""
        probe = self._job.probe
        if probe.open_bytes > _CHEAP_OPEN_BYTES or any(before or after for _, _, before, after in requests):
            return 1
        in_a_chunk = self._chunk_bytes * len(requests) // (records * (probe.record_bytes + 1))
        return max(1, min(_MOST_FILES_IN_TASK, in_a_chunk, len(requests) // max(1, self._pool.lookahead)))

    def _read_all(self, requests: list[_Request]) -> Outcomes:
        for request in requests:
            yield from self._reader.read_records(*request)

    def _results_shuffled(self, tasks: list[Task], window: Window, sources: list[int]) -> Iterator[Records]:
        """Row i of the window is the `sources[i]`-th record that the tasks give."""
        held = _HeldRecords(sources)
        held_bytes = 0
        for task in tasks:
            for records, chunk_bytes in self._pool.results(task, hold=True):
                held.add(records)
                held_bytes += chunk_bytes
        # The memory goes back to the pool bit by bit, so that the next window is read while this one leaves.
        row_bytes, left_over = divmod(held_bytes, len(sources))
        self._pool.release(left_over)
        step = max(1, min(_MOST_SHUFFLED_ROWS, self._chunk_bytes // (row_bytes + 1)))
        for begin in range(0, len(sources), step):
            records = held.take(sources[begin : begin + step])
            yield records.placed(window, begin)
            self._pool.release(row_bytes * len(records))


class _HeldRecords:
    """The records of a shuffled window, from when they are read until their last use."""

    def __init__(self, sources: list[int]) -> None:
        self._outcomes: list[Outcome] = []
        self._uses_left: list[int] = np.bincount(sources).tolist()

    def add(self, records: Records) -> None:
        for row, frame in enumerate(records.frames):
            self._outcomes.append((frame, records.data[row], records.errors.get(row)))

    def take(self, sources: list[int]) -> Records:
        frames, rows, errors = [], [], {}
        for row, source in enumerate(sources):
            frame, data, error = self._outcomes[source]
            self._uses_left[source] -= 1
            if self._uses_left[source]:
                data = copy_arrays(data)  # The record will come again, and the consumer may change this one.
            else:
                self._outcomes[source] = None, None, None
            if error is not None:
                errors[row] = error
            frames.append(frame)
            rows.append(data)
        return Records(frames, ListedRows(rows), errors)


def raising(error: Exception) -> Iterator[Records]:
    """Raises `error` only when it is iterated."""
    yield from ()
    raise error
