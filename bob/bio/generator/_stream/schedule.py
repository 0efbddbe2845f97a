"""Turns an order's windows into tasks for the workers, and their results into `Records` in the windows' order."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from .._base.nested import Ints
from .._order.window import RECORD_OVERHEAD, Position, WholeFiles, Window
from .blocks import BlockLayout
from .budget import SMALL_TASK_RECORDS, Budget
from .counting import Counted, RecordCounter
from .dispatch import TASKS_FOR_WORKER, Dispatcher
from .executors.base import Executor
from .job import Job
from .pending import PendingWindow, cut_points, within
from .records import Records
from .tasks import Read, Transform

# Of a file that was not counted, a task reads at most so many records, and so many times a usual task's bytes.
_UNCOUNTED_RECORDS = 4096
_UNCOUNTED_FACTOR = 2
# The draws of a file that is listed again start this much higher, which no order's own draws reach.
_DRAWS_OF_A_LISTING = 1 << 32


class _Step(NamedTuple):
    """The next records of the pass. `start` submits their tasks, and gives what waits for them when it is iterated."""

    start: Callable[[], Iterable[Records]]
    #: The memory that it holds until the consumer has its records.
    num_bytes: int = 0
    #: How many tasks it adds that a worker can do without waiting for another.
    independent_tasks: int = 1
    #: How far it may go past the budget's share, because its decoders need less than theirs.
    spare_bytes: int = 0


class Schedule:
    """Keeps the workers busy, as far ahead of the consumer as the budget allows. An inline executor is never ahead.

    With `may_shorten`, skipped records are left out with nothing in their stead. `length` is the pass's number of
    records, if that is known without counting.
    """

    def __init__(
        self,
        job: Job,
        counter: RecordCounter,
        executor: Executor,
        budget: Budget,
        may_shorten: bool = False,
        length: int | None = None,
    ) -> None:
        self._job, self._counter, self._executor, self._budget = job, counter, executor, budget
        self._may_shorten, self._length = may_shorten, length
        self._dispatcher = Dispatcher(job, counter, executor, budget)
        # The cache's records go into a batch faster than any worker could put them there.
        self._gatherer = None if budget.transforms else job.gatherer()
        self._most_tasks = TASKS_FOR_WORKER * executor.workers
        #: The records that the pass will have had before the next step. It decides where blocks are cut.
        self._before = 0
        self._held_bytes = 0
        # Loose records may be larger than the first one was. The next tasks are sized by the latest ones.
        self._record_bytes = budget.record_bytes
        # What a task asks of a file that was not counted: few records at first, then twice what the latest files had.
        self._uncounted_records = SMALL_TASK_RECORDS

    def records(self, windows: Iterator[Window | WholeFiles]) -> Iterator[Records]:
        return self._run(self._steps(windows))

    def count(self, files: list[int]) -> Generator[Counted, None, None]:
        return self._dispatcher.count(files)

    def read_now(self, file: int, number: int) -> Records:
        """One record that no window has asked for, before its transform."""
        window = Window(*np.array([[file], [number], [0]]))
        pending = self._pending(window, 0, layout=None)
        task = Read([file], [number], [0], {file: self._counter.count_of(file)})
        pending.expect(self._dispatcher.submit(self._dispatcher.worker_for(file), task, is_urgent=True), range(1))
        pending.wait()
        return next(pending.records_of_block(0, 1, is_transformed=False))

    def _run(self, steps: Iterator[_Step]) -> Iterator[Records]:
        started: collections.deque[tuple[Iterator[Records], _Step]] = collections.deque()
        upcoming, tasks = None, 0
        while True:
            while not started or (self._most_tasks and (tasks < self._most_tasks or len(started) < 2)):
                upcoming = upcoming or next(steps, None)
                if upcoming is None or (started and not self._fits(upcoming)):
                    break
                self._held_bytes += upcoming.num_bytes
                tasks += upcoming.independent_tasks
                started.append((iter(upcoming.start()), upcoming))
                upcoming = None
            if not started:
                return
            arriving, step = started[0]
            if (records := next(arriving, None)) is None:
                started.popleft()
                tasks -= step.independent_tasks
            else:
                yield records
                del records  # Its block can be used again as soon as the consumer lets go of it.

    def _fits(self, step: _Step) -> bool:
        return self._held_bytes + step.num_bytes <= self._budget.ahead_bytes + step.spare_bytes

    def _steps(self, windows: Iterator[Window | WholeFiles]) -> Iterator[_Step]:
        try:
            for window in windows:
                yield from self._whole_files(window) if isinstance(window, WholeFiles) else self._window(window)
        except Exception as error:
            # However far ahead an error was met, the consumer gets the records before it first.
            yield _Step(functools.partial(_raising, error))

    def _window(self, window: Window, counted: int | None = None) -> Iterator[_Step]:
        window = self._with_own_draws(window)
        if (gathered := self._gathered(window)) is not None:
            self._before += len(window)
            yield _Step(lambda: [gathered], independent_tasks=self._most_tasks)
        elif self._job.one_record_per_file:
            yield from self._one_record_files(window)
        elif window.sequential:
            yield from self._stretch(window, counted or self._counter.count_of(int(window.files[0])))
        else:
            yield self._shuffled(window)

    def _with_own_draws(self, window: Window) -> Window:
        """A file that is listed twice gets other random numbers at each of its listings."""
        job = self._job
        if job.options.transform is None and not job.draws_at_random:
            return window
        if (listings := job.catalog.earlier_listings) is None:
            return window
        return dataclasses.replace(window, draws=window.draws + _DRAWS_OF_A_LISTING * listings[window.files])

    def _gathered(self, window: Window) -> Records | None:
        """The window's records, if the cache can hand them over at once."""
        if self._gatherer is None or (found := self._gatherer.gather(window.files, window.numbers)) is None:
            return None
        records = Records(*found)
        if self._job.options.record_to_target is not None:
            if (times := self._gatherer.times(window.files, records.frames)) is None:
                return None  # The workers read them, and the cache learns their times.
            records.times = times
        return records.of_window(window, 0)

    def _whole_files(self, whole: WholeFiles) -> Iterator[_Step]:
        """A record's row must be known before it is read, so the files are counted after all where that is cheap."""
        start, group = whole.start, max(1, self._most_tasks)
        for begin in range(0, len(whole.files), group):
            files = whole.files[begin : begin + group].tolist()
            for file, count in zip(files, self._cheap_counts(files), strict=True):
                if start.offset < count:
                    yield from self._window(_records_of_file(file, range(start.offset, count), start), count)
                else:
                    yield self._uncounted(file, start)
                start = Position(start.section + 1, 0)

    def _cheap_counts(self, files: list[int]) -> list[int]:
        """0 where it is unknown. A worker that is not ahead gains nothing from a count."""
        cached = [self._gatherer and self._gatherer.count(file) for file in files]
        if None not in cached or not (self._job.reader.traits.counts_cheaply and self._executor.workers):
            return [count or 0 for count in cached]
        return self._counter.counts_where_sound(files)

    def _uncounted(self, file: int, start: Position) -> _Step:
        """One worker reads the file, task by task, until it finds the end. The records are loose."""
        budget = self._budget
        most_bytes = _UNCOUNTED_FACTOR * budget.task_bytes

        def submit(worker: int, position: Position, is_urgent: bool) -> PendingWindow:
            rest_of_batch = budget.task_records - self._before % budget.task_records
            length = self._uncounted_records if self._most_tasks else rest_of_batch
            numbers = range(position.offset, position.offset + length)
            window = self._with_own_draws(_records_of_file(file, numbers, position))
            pending = PendingWindow(window, 0, length, None, self._executor.pool)
            task = Read([file] * length, numbers, window.draws.tolist(), transforms=budget.transforms)
            task.keep_open, task.most_loose_bytes = frozenset([file]), most_bytes
            pending.expect(self._dispatcher.submit(worker, task, is_urgent, budget.task_records), range(length))
            return pending

        def delivered(worker: int, pending: PendingWindow | None) -> Iterator[Records]:
            while pending is not None:
                current, result = pending, pending.wait()
                length = len(result.frames)
                self._before += length - len(result.load_errors)
                wanted = max(2 * (current.window.start.offset + length), 3 * self._uncounted_records // 4)
                self._uncounted_records = min(max(wanted, SMALL_TASK_RECORDS), _UNCOUNTED_RECORDS)
                goes_on = (result.is_cut_short or length == len(current.window)) and not result.has_file_ended
                pending = submit(worker, current.window.start.after(length), True) if goes_on else None
                yield from current.records_of_block(0, max(1, budget.batch_rows), budget.transforms)
            self._held_bytes -= step.num_bytes

        def begin() -> Iterator[Records]:
            worker = self._dispatcher.worker_for(file)
            return delivered(worker, submit(worker, start, False))

        step = _Step(begin, most_bytes + self._job.probe.open_bytes, TASKS_FOR_WORKER // 2)
        return step

    def _pieces(self, window: Window, record_bytes: Callable[[], int]) -> Iterator[tuple[int, Window, int]]:
        """Cuts a sequential window into about a task each. Gives each piece's offset, and the records before it."""
        budget, begin = self._budget, 0
        while begin < len(window):
            if budget.finished is None and (self._most_tasks or budget.task_records == 1):
                length = max(1, min(budget.task_records, budget.task_bytes // (record_bytes() + RECORD_OVERHEAD)))
            else:
                length = budget.block_rows * max(1, budget.task_records // budget.block_rows)
                length -= self._before % budget.block_rows
            piece = window.select(slice(begin, begin + length), window.start.after(begin))
            before, self._before = self._before, self._before + len(piece)
            yield begin, piece, before
            begin += length

    def _one_record_files(self, window: Window) -> Iterator[_Step]:
        budget = self._budget

        def start(piece: Window, before: int, parts: list[range], num_bytes: int) -> Iterator[Records]:
            pending = self._pending(piece, before, budget.finished)
            files, draws = piece.files.tolist(), piece.draws.tolist()
            for part in parts:
                chosen = slice(part.start, part.stop)
                task = Read(files[chosen], [0] * len(part), draws[chosen], {}, pending.destination(part))
                task.transforms = budget.transforms
                task.most_loose_bytes = budget.task_bytes if len(parts) == 1 else None
                pending.expect(self._dispatcher.submit(self._dispatcher.least_busy(), task), part)
            return delivered(pending, num_bytes)

        def delivered(pending: PendingWindow, num_bytes: int) -> Iterator[Records]:
            yield from self._delivered(pending, num_bytes)
            if (done := len(pending.result.frames)) < len(window := pending.window):
                # Its records were larger than expected. The rest is read in smaller tasks, and counts for no block.
                before, self._before = self._before, pending.before + done
                rest = list(self._one_record_files(window.select(slice(done, None), window.start.after(done))))
                self._before = before
                yield from self._run(iter(rest))

        for _, piece, before in self._pieces(window, lambda: self._record_bytes):
            parts = self._task_ranges(len(piece), before) if budget.finished else [range(len(piece))]
            num_bytes = self._bytes_of(piece, before, self._record_bytes)
            yield _Step(functools.partial(start, piece, before, parts, num_bytes), num_bytes, len(parts))

    def _task_ranges(self, length: int, before: int) -> list[range]:
        """Tasks shrink towards the end of a pass, so that the workers finish together.

        All workers share the first piece, because the consumer has nothing else to take meanwhile.
        """
        workers, step = self._executor.workers, max(self._budget.task_records, 1)
        if not workers:
            step = length
        elif not before:
            step = min(step, -(-length // workers))
        elif self._length is not None:
            step = min(step, max(SMALL_TASK_RECORDS, (self._length - before) // (2 * workers)))
        return [range(begin, min(begin + step, length)) for begin in range(0, length, step)]

    def _stretch(self, window: Window, counted: int) -> Iterator[_Step]:
        """One worker reads a part of a video from start to end, task by task."""
        file, budget = int(window.files[0]), self._budget
        part_bounds = self._dispatcher.split_at_key_frames(file, window.numbers)
        record_bytes = max(budget.record_bytes, self._counter.record_bytes_of(file))
        workers: dict[int, int] = {}

        def start(begin: int, piece: Window, before: int, num_bytes: int) -> Iterator[Records]:
            pending = self._pending(piece, before, budget.finished)
            for part, (first, stop) in enumerate(itertools.pairwise(part_bounds)):
                if rows := range(max(first - begin, 0), min(stop - begin, len(piece))):
                    if part not in workers:
                        workers[part] = self._dispatcher.worker_for(file)
                    numbers, draws = (
                        column[rows.start : rows.stop].tolist() for column in (piece.numbers, piece.draws)
                    )
                    task = Read([file] * len(rows), numbers, draws, {file: counted}, pending.destination(rows))
                    task.transforms = budget.transforms
                    task.keep_open = frozenset([file] if begin + rows.stop < stop else [])
                    pending.expect(self._dispatcher.submit(workers[part], task), rows)
            return self._delivered(pending, num_bytes)

        for begin, piece, before in self._pieces(window, lambda: record_bytes):
            # A part of a video weighs half of a worker's queue, so that each worker has two parts waiting. The weight
            # goes to the part's last piece, and so is lifted only when the consumer has taken the whole part.
            ends = sum(begin < stop <= begin + len(piece) for stop in part_bounds)
            num_bytes = self._bytes_of(piece, before, record_bytes)
            step = functools.partial(start, begin, piece, before, num_bytes)
            yield _Step(step, num_bytes, ends * (TASKS_FOR_WORKER // 2))

    def _shuffled(self, window: Window) -> _Step:
        """Each file's records are read in ascending order, and written to their rows all over the window."""
        budget = self._budget
        before, self._before = self._before, self._before + len(window)
        if budget.finished is None and not budget.transforms_late:
            num_bytes = int(self._counter.sizes(window.files).record_bytes.sum())
        else:
            row_bytes = self._job.probe.record_bytes if budget.transforms_late else budget.record_bytes
            num_bytes = self._rows_of_blocks(window, before) * row_bytes

        def start() -> Iterator[Records]:
            pending = self._pending(window, before, budget.untransformed if budget.transforms_late else budget.finished)
            self._dispatcher.read_scattered(pending)
            return (self._transformed_late if budget.transforms_late else self._delivered)(pending, num_bytes)

        return _Step(start, num_bytes, len(np.unique(window.files)), self._dispatcher.spare_bytes(window))

    def _rows_of_blocks(self, window: Window, before: int) -> int:
        return (len(cut_points(len(window), before, self._budget.block_rows)) - 1) * self._budget.block_rows

    def _bytes_of(self, piece: Window, before: int, record_bytes: int) -> int:
        return record_bytes * (len(piece) if self._budget.finished is None else self._rows_of_blocks(piece, before))

    def _pending(self, window: Window, before: int, layout: BlockLayout | None) -> PendingWindow:
        return PendingWindow(window, before, self._budget.block_rows, layout, self._executor.pool)

    def _delivered(self, pending: PendingWindow, num_bytes: int) -> Iterator[Records]:
        """The memory goes back block by block, so that the next window is read while this one leaves."""
        self._wait_for(pending)
        for block, share in enumerate(_shares(num_bytes, len(pending.addresses))):
            self._held_bytes -= share
            yield from pending.records_of_block(block, self._budget.batch_rows, self._budget.transforms)

    def _wait_for(self, pending: PendingWindow) -> None:
        result = pending.wait()
        for file in result.miscounted:
            self._counter.distrust(file)
        if result.loose_bytes:
            self._record_bytes = max(result.loose_bytes // len(result.frames), (self._record_bytes * 3) // 4, 1)
        if self._may_shorten:
            # Skipped records pull the later ones forward. Later blocks are cut so that they match the batches again.
            self._before -= len(result.load_errors)

    def _transformed_late(self, read: PendingWindow, num_bytes: int) -> Iterator[Records]:
        """Have each block of a window transformed into a new one, a few blocks ahead of the consumer."""
        budget, blocks = self._budget, len(read.addresses)
        self._wait_for(read)
        shares, under_way = _shares(num_bytes, blocks), collections.deque[PendingWindow]()
        ahead = max(1, min(self._most_tasks, budget.ahead_bytes // (4 * budget.block_bytes)))
        for block in range(blocks + ahead):
            if block < blocks:
                self._held_bytes += budget.block_bytes
                under_way.append(self._start_transform(read, block))
            if block >= ahead:
                pending = under_way.popleft()
                pending.wait()
                read.release(block - ahead)
                self._held_bytes -= shares[block - ahead] + budget.block_bytes
                yield from pending.records_of_block(0, budget.batch_rows, is_transformed=True)

    def _start_transform(self, read: PendingWindow, block: int) -> PendingWindow:
        indices = read.indices_of(block)
        chosen, all_of_it = slice(indices.start, indices.stop), range(len(indices))
        window = read.window.select(chosen, read.window.start.after(indices.start))
        pending = self._pending(window, read.before + indices.start, self._budget.finished)
        pending.result.load_errors = within(read.result.load_errors, indices)
        pending.result.loose = dict.fromkeys(pending.result.load_errors)
        pending.result.times = within(read.result.times, indices)
        task = Transform(
            read.addresses[block],
            read.first_row_of(block),
            window.files.tolist(),
            read.result.frames[chosen],
            window.draws.tolist(),
            within(read.result.loose, indices),
            pending.destination(all_of_it),
        )
        pending.expect(self._dispatcher.submit(block % self._executor.workers, task, is_urgent=True), all_of_it)
        return pending


def _records_of_file(file: int, numbers: range, start: Position) -> Window:
    column: Ints = np.arange(numbers.start, numbers.stop)
    return Window(np.full_like(column, file), column, np.zeros_like(column), sequential=True, start=start)


def _shares(total: int, count: int) -> list[int]:
    return [total * (part + 1) // count - total * part // count for part in range(count)]


def _raising(error: Exception) -> Iterator[Records]:
    """Raises `error` only when it is iterated."""
    yield from ()
    raise error
