"""Turns an order's windows into tasks for the workers, and their blocks into `Records` in the windows' order."""

import collections
import functools
import itertools
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ..._order.window import Position, WholeFiles, Window
from ..counting import Counted, RecordCounter
from ..job import Job
from ..records import Records
from ..schedule import Schedule, raising
from .arena import BlockLayout
from .budget import SMALL_TASK_RECORDS, ProcessBudget
from .messages import Count, FileRun, FindCheapStarts, ReadFiles, ReadRecords, Targets, TransformBlock
from .parcel import Parcel, cut_points, within
from .pool import Ticket
from .tasks import PassTasks

# Each worker has about this many tasks waiting, so that it has work while the trainer is in a step.
_TASKS_FOR_WORKER = 4
_FILES_IN_COUNT = 4
# A part of a video costs another opening, so it has at least this many records.
_LEAST_PART_RECORDS = 96
# Where there are files enough for all workers, only a video of more records is split.
_LONG_FILE_RECORDS = 2048


class _Step(NamedTuple):
    """The next records of the pass. `start` submits their tasks, and gives what waits for them when it is iterated."""

    start: Callable[[], Iterable[Records]]
    #: The memory of its blocks.
    num_bytes: int = 0
    #: How many tasks it adds that a worker can do without waiting for another.
    independent_tasks: int = 1
    #: How far its blocks may go past the budget's share, because its decoders need less than theirs.
    spare_bytes: int = 0


class ProcessSchedule:
    """Keeps the workers busy, as far ahead of the consumer as the budget allows.

    `here` reads in this process. It serves what is cached, and the files that no worker could count.
    """

    def __init__(
        self,
        job: Job,
        counter: RecordCounter,
        tasks: PassTasks,
        budget: ProcessBudget,
        here: Schedule,
        may_shorten: bool,
        length: int | None = None,
    ) -> None:
        self._job, self._counter, self._tasks, self._budget, self._here = job, counter, tasks, budget, here
        #: The records that the pass will have had before the next step. It decides where blocks are cut.
        self._before = 0
        self._held_bytes = 0
        self._owners: dict[int, int] = {}  # the worker of each file that is open, or is being cached
        self._open_files: set[int] = set()
        self._may_shorten = may_shorten  # Whether skipped records are left out, with nothing in their place.
        self._length = length  # The pass's number of records, if that is known without counting.

    @property
    def held_bytes(self) -> int:
        """The memory of the blocks that are being written, or wait for the consumer."""
        return self._held_bytes

    def records(self, windows: Iterator[Window | WholeFiles], next_epoch: Iterator[None]) -> Iterator[Records]:
        """Once all its own tasks are under way, it lets `next_epoch` use the memory that comes free."""
        steps = self._steps(windows)
        started: collections.deque[tuple[Iterator[Records], _Step]] = collections.deque()
        upcoming, waiting_tasks = next(steps, None), 0
        while started or upcoming:
            while upcoming and self._wants_more(waiting_tasks, len(started)) and (not started or self._fits(upcoming)):
                self._held_bytes += upcoming.num_bytes
                waiting_tasks += upcoming.independent_tasks
                started.append((iter(upcoming.start()), upcoming))
                upcoming = next(steps, None)
            if upcoming is None:
                next(next_epoch, None)
            arriving, step = started[0]
            if (records := next(arriving, None)) is None:
                started.popleft()
                waiting_tasks -= step.independent_tasks
            else:
                yield records

    def start_ahead(self, windows: Iterator[Window | WholeFiles], running: "ProcessSchedule") -> Iterator[None]:
        """Submit the tasks that `records` would begin with. It pauses whenever `running` leaves no room for more."""
        waiting_tasks = 0
        for steps_started, step in enumerate(self._steps(windows), 1):
            while not self._fits(step, running.held_bytes):
                yield
            self._held_bytes += step.num_bytes
            waiting_tasks += step.independent_tasks
            step.start()
            if not self._wants_more(waiting_tasks, steps_started):
                return

    def _wants_more(self, waiting_tasks: int, steps_started: int) -> bool:
        return waiting_tasks < _TASKS_FOR_WORKER * len(self._tasks) or steps_started < 2

    def _fits(self, step: _Step, other_bytes: int = 0) -> bool:
        return other_bytes + self._held_bytes + step.num_bytes <= self._budget.block_bytes + step.spare_bytes

    def count(self, files: list[int]) -> Generator[Counted, None, None]:
        """For the `RecordCounter`. Counting goes before reading, because the next windows wait for it."""
        tasks = self._tasks
        step = max(1, min(max(_FILES_IN_COUNT, self._budget.task_files), len(files) // (2 * len(tasks))))
        tickets: collections.deque[Ticket] = collections.deque()
        for number, begin in enumerate(range(0, len(files), step)):
            tickets.append(tasks.submit(number % len(tasks), Count(files[begin : begin + step]), is_urgent=True))
            is_last = begin + step >= len(files)
            while len(tickets) > (0 if is_last else _TASKS_FOR_WORKER * len(tasks)):
                for counted in tasks.answer(tickets.popleft()):
                    yield counted._replace(error=counted.error and counted.error.unpacked())

    def _steps(self, windows: Iterator[Window | WholeFiles]) -> Iterator[_Step]:
        try:
            for window in windows:
                yield from self._whole_files(window) if isinstance(window, WholeFiles) else self._window(window)
        except Exception as error:
            # However far ahead an error was met, the consumer gets the records before it first.
            yield _Step(functools.partial(raising, error))

    def _whole_files(self, whole: WholeFiles) -> Iterator[_Step]:
        """A record's row must be known before it is read, so these files are counted after all."""
        start, group = whole.start, _TASKS_FOR_WORKER * len(self._tasks)
        for begin in range(0, len(whole.files), group):
            files = whole.files[begin : begin + group]
            for place, count in enumerate(self._counter.counts_where_sound(files.tolist())):
                if start.offset < count:
                    numbers = np.arange(start.offset, count)
                    owners, draws = np.full_like(numbers, files[place]), np.zeros_like(numbers)
                    yield from self._window(Window(owners, numbers, draws, sequential=True, start=start))
                else:
                    yield self._read_here(WholeFiles(files[place : place + 1], start))
                start = Position(start.section + 1, 0)

    def _read_here(self, whole: WholeFiles) -> _Step:
        return _Step(lambda: self._here.records(iter([whole])))

    def _window(self, window: Window) -> Iterator[_Step]:
        if self._job.options.transform is None and (gathered := self._here.gather(window)) is not None:
            self._before += len(window)
            yield _Step(lambda: [gathered], independent_tasks=_TASKS_FOR_WORKER * len(self._tasks))
        elif self._job.one_record_per_file:
            yield from self._one_record_files(window)
        elif window.sequential:
            yield from self._stretch(window)
        else:
            yield self._shuffled(window)

    def _blocks(self, window: Window) -> Iterator[tuple[int, Window, int]]:
        """Each block of a sequential window: where it begins, its records, and how many the pass has before it."""
        before, self._before = self._before, self._before + len(window)
        for begin, end in itertools.pairwise(cut_points(len(window), before, self._budget.block_rows)):
            yield begin, window.select(slice(begin, end), window.start.after(begin)), before + begin

    def _parcel(self, window: Window, before: int, layout: BlockLayout | None) -> Parcel:
        return Parcel(window, before, self._budget.block_rows, layout, self._tasks)

    def _one_record_files(self, window: Window) -> Iterator[_Step]:
        def start(block: Window, before: int, parts: list[range]) -> Iterator[Records]:
            parcel = self._parcel(block, before, self._budget.finished)
            files, draws = block.files.tolist(), block.draws.tolist()
            for part in parts:
                chosen = slice(part.start, part.stop)
                task = ReadFiles(files[chosen], draws[chosen], parcel.targets_in_only_block(part))
                parcel.expect(self._tasks.submit(self._tasks.least_busy(), task, len(part)), part)
            return self._delivered(parcel)

        for _, block, before in self._blocks(window):
            parts = self._task_ranges(len(block), before)
            yield _Step(functools.partial(start, block, before, parts), self._budget.finished_bytes, len(parts))

    def _task_ranges(self, length: int, before: int) -> list[range]:
        """Tasks shrink towards the end of a pass, so that the workers finish together.

        All workers share the first block, because the consumer has nothing else to take meanwhile.
        """
        workers, step = len(self._tasks), self._budget.task_records
        if not before:
            step = min(step, -(-length // workers))
        elif self._length is not None:
            step = min(step, max(SMALL_TASK_RECORDS, (self._length - before) // (2 * workers)))
        return [range(begin, min(begin + step, length)) for begin in range(0, length, step)]

    def _stretch(self, window: Window) -> Iterator[_Step]:
        """One worker reads a part of a video from start to end, block by block."""
        file = int(window.files[0])
        part_bounds = self._split(file, window.numbers)
        workers: dict[int, int] = {}

        def start(begin: int, block: Window, before: int) -> Iterator[Records]:
            parcel = self._parcel(block, before, self._budget.finished)
            for part, (first, stop) in enumerate(itertools.pairwise(part_bounds)):
                if rows := range(max(first - begin, 0), min(stop - begin, len(block))):
                    if part not in workers:
                        workers[part] = self._worker_for(file)
                    numbers, draws = block.numbers[rows.start : rows.stop], block.draws[rows.start : rows.stop]
                    run = FileRun(file, self._counter.count_of(file), numbers.tolist(), begin + rows.stop < stop)
                    task = ReadRecords([run], draws.tolist(), parcel.targets_in_only_block(rows))
                    parcel.expect(self._tasks.submit(workers[part], task, len(rows)), rows)
            return self._delivered(parcel)

        for begin, block, before in self._blocks(window):
            # A part of a video weighs half of a worker's queue, so that each worker has two parts waiting. The weight
            # goes to the part's last block, and so is lifted only when the consumer has taken the whole part.
            ends = sum(begin < stop <= begin + len(block) for stop in part_bounds)
            tasks = ends * (_TASKS_FOR_WORKER // 2)
            yield _Step(functools.partial(start, begin, block, before), self._budget.finished_bytes, tasks)

    def _split(self, file: int, numbers: np.ndarray) -> list[int]:
        """Where to cut a stretch so that several workers can decode it, each from a key frame."""
        lacks_files = len(self._job.catalog) < 2 * len(self._tasks)
        is_worth_it = len(numbers) >= (2 * _LEAST_PART_RECORDS if lacks_files else _LONG_FILE_RECORDS)
        bounds = [0]
        # A cache stores a whole file at once, so each worker that got a part would store all of it.
        if is_worth_it and len(self._tasks) > 1 and self._job.cache is None:
            ticket = self._tasks.submit(self._tasks.least_busy(), FindCheapStarts(file), is_urgent=True)
            for place in np.searchsorted(numbers, self._tasks.answer(ticket)).tolist():
                if bounds[-1] + _LEAST_PART_RECORDS <= place <= len(numbers) - _LEAST_PART_RECORDS // 2:
                    bounds.append(place)
        return [*bounds, len(numbers)]

    def _worker_for(self, file: int) -> int:
        if file in self._owners:
            return self._owners[file]
        worker = self._tasks.least_busy()
        if self._job.cache is not None:
            self._owners[file] = worker  # No other worker will then store the file a second time.
        return worker

    def _shuffled(self, window: Window) -> _Step:
        """Each file's records are read in ascending order, and written to their places all over the window."""
        budget = self._budget
        before, self._before = self._before, self._before + len(window)

        def start() -> Iterator[Records]:
            parcel = self._parcel(window, before, budget.untransformed if budget.transforms_late else budget.finished)
            self._read_scattered(parcel)
            return self._transformed_late(parcel) if budget.transforms_late else self._delivered(parcel)

        blocks = len(cut_points(len(window), before, budget.block_rows)) - 1
        block_bytes = budget.untransformed_bytes if budget.transforms_late else budget.finished_bytes
        return _Step(start, blocks * block_bytes, len(np.unique(window.files)), self._spare_bytes(window))

    def _spare_bytes(self, window: Window) -> int:
        if self._job.order.reopens_files:
            return 0
        open_files = np.array([*self._open_files.union(window.files.tolist(), window.continuing)], np.int64)
        decoder_bytes = int(self._counter.sizes(open_files).open_bytes.sum())
        return self._budget.spare_bytes(self._job.options.memory, decoder_bytes)

    def _read_scattered(self, parcel: Parcel) -> None:
        window, transform = parcel.window, not self._budget.transforms_late
        for file in sorted(self._open_files.difference(window.files.tolist(), window.continuing)):
            run = FileRun(file, self._counter.count_of(file), [], keep_open=False)  # This only closes it.
            self._submit_runs(parcel, ReadRecords([run], [], Targets([], []), transform), [])
        by_file = np.lexsort((window.numbers, window.files))
        files, firsts = (array.tolist() for array in np.unique(window.files[by_file], return_index=True))
        places, numbers, draws = by_file.tolist(), window.numbers[by_file].tolist(), window.draws[by_file].tolist()
        slots, rows = parcel.targets(by_file)
        runs = [
            FileRun(file, self._counter.count_of(file), numbers[first:stop], file in window.continuing)
            for file, first, stop in zip(files, firsts, [*firsts[1:], len(window)], strict=True)
        ]
        first = 0
        for group in self._grouped(runs, len(window)):
            chosen = slice(first, first + sum(len(run.numbers) for run in group))
            task = ReadRecords(group, draws[chosen], Targets(slots[chosen], rows[chosen]), transform)
            self._submit_runs(parcel, task, places[chosen])
            first = chosen.stop

    def _grouped(self, runs: list[FileRun], window_records: int) -> Iterator[list[FileRun]]:
        """Short runs share a task, because a task costs the trainer's process more than they cost a worker."""
        most_records = min(self._budget.task_records, window_records // (_TASKS_FOR_WORKER * len(self._tasks)))
        group: list[FileRun] = []
        records = 0
        for run in runs:
            records += len(run.numbers)
            is_full = records > most_records or len(group) == self._budget.task_files
            if group and (is_full or self._owners.get(run.file) != self._owners.get(group[0].file)):
                yield group
                group, records = [], len(run.numbers)
            group.append(run)
        yield group

    def _submit_runs(self, parcel: Parcel, task: ReadRecords, places: list[int]) -> None:
        worker = self._worker_for(task.runs[0].file)
        for run in task.runs:
            if run.keep_open:
                self._open_files.add(run.file)
            else:
                self._open_files.discard(run.file)
            if run.keep_open or self._job.cache is not None:
                self._owners[run.file] = worker
            else:
                self._owners.pop(run.file, None)
        parcel.expect(self._tasks.submit(worker, task, len(places)), places)

    def _delivered(self, parcel: Parcel) -> Iterator[Records]:
        self._wait_for(parcel)
        for block in range(len(parcel.blocks)):
            self._held_bytes -= self._budget.finished_bytes
            yield from parcel.records_of_block(block, self._budget.batch_rows)

    def _wait_for(self, parcel: Parcel) -> None:
        for file in parcel.wait(self._tasks):
            self._counter.distrust(file)
        if self._may_shorten:
            # Skipped records pull the later ones forward. Later blocks are cut so that they match the batches again.
            self._before -= len(parcel.load_errors)

    def _transformed_late(self, read: Parcel) -> Iterator[Records]:
        """Have each block of a window transformed into a new one, a few blocks ahead of the consumer."""
        self._wait_for(read)
        pending: collections.deque[Parcel] = collections.deque()
        ahead = max(1, min(2 * len(self._tasks), self._budget.block_bytes // (4 * self._budget.finished_bytes)))
        for block in range(len(read.blocks) + ahead):
            if block < len(read.blocks):
                pending.append(self._start_transform(read, block))
            if block >= ahead:
                parcel = pending.popleft()
                parcel.wait(self._tasks)
                read.blocks[block - ahead] = 0, None
                self._held_bytes -= self._budget.untransformed_bytes + self._budget.finished_bytes
                yield from parcel.records_of_block(0, self._budget.batch_rows)

    def _start_transform(self, read: Parcel, block: int) -> Parcel:
        places = range(*read.bounds[block : block + 2])
        window = read.window.select(slice(places.start, places.stop), read.window.start.after(places.start))
        parcel = self._parcel(window, read.before + places.start, self._budget.finished)
        self._held_bytes += self._budget.finished_bytes
        parcel.load_errors = within(read.load_errors, places)
        parcel.loose = dict.fromkeys(parcel.load_errors)
        task = TransformBlock(
            read.blocks[block][0],
            window.files.tolist(),
            read.frames[places.start : places.stop],
            window.draws.tolist(),
            within(read.loose, places),
            parcel.targets_in_only_block(range(len(places))),
        )
        worker = block % len(self._tasks)
        parcel.expect(self._tasks.submit(worker, task, len(places), is_urgent=True), range(len(places)))
        return parcel
