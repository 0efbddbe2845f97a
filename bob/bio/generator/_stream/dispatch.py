"""Decides which worker gets a task. A file that is open stays with the worker that has opened it."""

import collections
from collections.abc import Callable, Generator, Iterator
from typing import Any

import numpy as np

from .._base.nested import Ints
from .._order.window import Window
from .budget import Budget
from .counting import Counted, RecordCounter
from .executors.base import Executor
from .job import Job
from .pending import PendingWindow
from .tasks import Count, FindKeyFrames, Read

#: Each worker has about this many tasks waiting, so that it has work while the trainer is in a step.
TASKS_FOR_WORKER = 4
_FILES_IN_COUNT = 4
# A part of a video costs another opening, so it has at least this many records.
_LEAST_PART_RECORDS = 96
# Where there are files enough for all workers, only a video of more records is split.
_LONG_FILE_RECORDS = 2048


class Dispatcher:
    """Submits the tasks of one pass, and keeps track of each worker's load and open files."""

    def __init__(self, job: Job, counter: RecordCounter, executor: Executor, budget: Budget) -> None:
        self._job, self._counter, self._executor, self._budget = job, counter, executor, budget
        self._workers = max(1, executor.workers)
        self._loads = [0] * self._workers  # the records that each has been given, and that were not taken yet
        self._owners: dict[int, int] = {}  # the worker of each file that is open, or is being cached
        self._open_files: set[int] = set()

    def submit(self, worker: int, task: Any, is_urgent: bool = False, load: int | None = None) -> Callable[[], Any]:
        """Gives the function that waits for the task's result."""
        load = len(task.files) if load is None else load
        self._loads[worker] += load
        wait = self._executor.submit(worker, task, is_urgent)

        def result() -> Any:
            self._loads[worker] -= load
            return wait()

        return result

    def least_busy(self) -> int:
        return self._loads.index(min(self._loads))

    def worker_for(self, file: int) -> int:
        if file in self._owners:
            return self._owners[file]
        worker = self.least_busy()
        if self._job.cache is not None:
            self._owners[file] = worker  # No other worker will then store the file a second time.
        return worker

    def count(self, files: list[int]) -> Generator[Counted, None, None]:
        """For the `RecordCounter`. Counting goes before reading, because the next windows wait for it."""
        step = max(1, min(max(_FILES_IN_COUNT, self._budget.task_files), len(files) // (2 * self._workers)))
        waiting: collections.deque[Callable[[], list[Counted]]] = collections.deque()
        for number, begin in enumerate(range(0, len(files), step)):
            waiting.append(self.submit(number % self._workers, Count(files[begin : begin + step]), True, load=0))
            is_last = begin + step >= len(files)
            while len(waiting) > (0 if is_last else TASKS_FOR_WORKER * self._executor.workers):
                yield from waiting.popleft()()

    def split_at_key_frames(self, file: int, numbers: Ints) -> list[int]:
        """Where to cut some consecutive records of a file, so that several workers can decode them."""
        lacks_files = len(self._job.catalog) < 2 * self._workers
        is_worth_it = len(numbers) >= (2 * _LEAST_PART_RECORDS if lacks_files else _LONG_FILE_RECORDS)
        bounds = [0]
        # A cache stores a whole file at once, so each worker that got a part would store all of it.
        if is_worth_it and self._workers > 1 and self._job.cache is None and self._job.reader.traits.counts_cheaply:
            key_frames = self.submit(self.least_busy(), FindKeyFrames(file), is_urgent=True, load=0)()
            for index in np.searchsorted(numbers, key_frames).tolist():
                if bounds[-1] + _LEAST_PART_RECORDS <= index <= len(numbers) - _LEAST_PART_RECORDS // 2:
                    bounds.append(index)
        return [*bounds, len(numbers)]

    def spare_bytes(self, window: Window) -> int:
        """What the window's blocks may borrow from the memory for open files."""
        if self._job.order.reopens_files:
            return 0
        open_files = np.array([*self._open_files.union(window.files.tolist(), window.continuing)], np.int64)
        decoder_bytes = int(self._counter.sizes(open_files).open_bytes.sum())
        return self._budget.spare_bytes(self._job.options.memory, decoder_bytes)

    def read_scattered(self, pending: PendingWindow) -> None:
        """Submit the tasks of a shuffled window, file by file."""
        window, budget = pending.window, self._budget
        for file in sorted(self._open_files.difference(window.files.tolist(), window.continuing)):
            pending.expect(self.submit(self._owners[file], Read([], [], [], close=[file])), [])
            self._note_owner(file, self._owners[file], is_open=False)
        draws = window.draws if self._job.draws_at_random else np.zeros_like(window.draws)
        by_file = np.lexsort((window.numbers, draws, window.files))
        files, lengths = np.unique(window.files, return_counts=True)
        start = 0
        for group, length in self._grouped(files.tolist(), lengths.tolist()):
            indices, start = by_file[start : start + length], start + length
            task = Read(
                window.files[indices].tolist(),
                window.numbers[indices].tolist(),
                window.draws[indices].tolist(),
                counts={file: self._counter.count_of(file) for file in group},
                destination=pending.destination(indices, budget.transforms_late),
                transforms=budget.transforms and not budget.transforms_late,
                keep_open=window.continuing.intersection(group),
            )
            worker = self.worker_for(group[0])
            for file in group:
                self._note_owner(file, worker, is_open=file in task.keep_open)
            pending.expect(self.submit(worker, task), indices.tolist())

    def _grouped(self, files: list[int], lengths: list[int]) -> Iterator[tuple[list[int], int]]:
        """Short runs share a task, because a task costs the trainer's process more than they cost a worker."""
        most_records = min(self._budget.task_records, sum(lengths) // (TASKS_FOR_WORKER * self._workers))
        group: list[int] = []
        records = 0
        for file, length in zip(files, lengths, strict=True):
            is_full = records + length > most_records or len(group) == self._budget.task_files
            if group and (is_full or self._owners.get(file) != self._owners.get(group[0])):
                yield group, records
                group, records = [], 0
            group.append(file)
            records += length
        yield group, records

    def _note_owner(self, file: int, worker: int, is_open: bool) -> None:
        (self._open_files.add if is_open else self._open_files.discard)(file)
        if is_open or self._job.cache is not None:
            self._owners[file] = worker
        else:
            self._owners.pop(file, None)
