"""A job's records by their index in the listed order, for callers that bring an order of their own."""

import collections
import contextlib
import multiprocessing.util
import os
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .._base.errors import LoadError
from .._base.locks import ProcessLock
from .._base.nested import Ints, copy_arrays
from .._base.progress import progress_bar
from .._base.rows import ListedRows
from .._catalog.origin import Item
from .._order.stretches import Concatenation
from .._readers.protocol import Epoch
from .counting import RecordCounter
from .executors.threads import in_parallel
from .finishing import finish
from .job import Job
from .reading import FileReader, Outcome
from .records import Records

# There are no epochs here. All that is random follows the draw that the caller gives to each access.
_EPOCH = Epoch()

#: A file, and for the number of each record that is wanted of it, the row that it goes to.
_Opening = tuple[Item, dict[int, list[int]]]


class RandomAccess:
    """Each index stands for one record for good. So under `on_error="skip"`, all records are tried at the start."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self._lock = ProcessLock()
        self._file_reader: FileReader | None = None
        self._end_use: Any = None
        files = np.arange(len(job.catalog))
        with job.in_use():
            self._counts = RecordCounter(job, _EPOCH).sizes(files).records.copy()
            self._all_records = Concatenation(files, self._counts)
            #: The places among all records of those that load. `None` stands for all.
            self._sound = self._places_that_load() if job.options.on_error == "skip" else None
        job.report_all_skipped(has_records=len(self) > 0)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_file_reader": None, "_end_use": None}

    def __len__(self) -> int:
        return self._all_records.total if self._sound is None else len(self._sound)

    def locate(self, indices: Ints) -> tuple[Ints, Ints]:
        """The file of each record, and the record's number in it."""
        return self._all_records.locate(indices if self._sound is None else self._sound[indices])

    def read(self, indices: Ints, first_draw: int, readers: int = 1) -> list[tuple[Any, Any, bytes]]:
        """The finished records. Each has a draw of its own, from `first_draw` on.

        `readers` is the number of processes that share the job's memory.
        """
        job, file_reader = self.job, self._begin_use(readers)
        files, numbers = (column.tolist() for column in self.locate(indices))
        draws = range(first_draw, first_draw + len(files))
        openings = self._openings(files, numbers, draws)
        by_row: dict[int, Outcome] = {}
        with file_reader.fetching_ahead([item for item, _ in openings] if job.one_record_per_file else []):
            threads = min(job.options.threads or 1, len(openings))
            for outcomes in in_parallel(lambda opening: self._read(file_reader, *opening), openings, threads):
                by_row |= outcomes
        in_order = [by_row[row] for row in range(len(files))]
        records = Records([one.frame for one in in_order], ListedRows([one.data for one in in_order]))
        records.files, records.draws = files, draws
        records.times = [one.time for one in in_order if one.time is not None]
        finish(records, job, _EPOCH, known={})
        # A transform may return one buffer again and again.
        keep = (lambda data: data) if job.options.transform is None else copy_arrays
        return [(keep(records.data[row]), records.labels[row], key) for row, key in enumerate(records.keys)]

    def end_use(self) -> None:
        """Close what the cache holds open. The next read begins again."""
        with self._lock:
            if self._end_use is not None:
                self._end_use()
                self._end_use = None

    def _begin_use(self, readers: int) -> FileReader:
        """The reader stays in use between reads, or a cache would list its folder and start a new file for each."""
        with self._lock:
            if self._end_use is None:
                self.job.leave_parents_archives()
                in_use = contextlib.ExitStack()
                in_use.enter_context(self.job.in_use())
                # Unlike `weakref.finalize`, this also runs when a worker process ends.
                self._end_use = multiprocessing.util.Finalize(self, in_use.close, exitpriority=0)
                _IN_USE.add(self)
            if self._file_reader is None:
                self._file_reader = FileReader(self.job, _EPOCH, self.job.options.memory // 2 // readers)
            return self._file_reader

    def _openings(self, files: list[int], numbers: list[int], draws: Sequence[int]) -> list[_Opening]:
        """A file is opened once. Only a repeated record that may be drawn at random needs another opening."""
        is_random = self.job.draws_at_random
        openings: dict[tuple[int, int], _Opening] = {}
        uses = collections.Counter[tuple[int, int]]()
        for row, (file, number) in enumerate(zip(files, numbers, strict=True)):
            repeat = uses[file, number]
            uses[file, number] += is_random
            if (file, repeat) not in openings:
                item = self.job.catalog.item(file)
                item.draw = draws[row]
                openings[file, repeat] = item, {}
            openings[file, repeat][1].setdefault(number, []).append(row)
        return list(openings.values())

    def _read(self, file_reader: FileReader, item: Item, rows_by_number: dict[int, list[int]]) -> dict[int, Outcome]:
        numbers, by_row = sorted(rows_by_number), {}
        with contextlib.closing(file_reader.read(item, numbers, int(self._counts[item.number]))) as outcomes:
            for number, outcome in zip(numbers, outcomes, strict=True):
                if outcome.error is not None:
                    raise self._too_late_to_skip(outcome.error) if self.job.will_skip(outcome.error) else outcome.error
                rows = rows_by_number[number]
                for row in rows:
                    is_shared = outcome.is_borrowed or len(rows) > 1
                    by_row[row] = outcome._replace(data=copy_arrays(outcome.data)) if is_shared else outcome
        return by_row

    @staticmethod
    def _too_late_to_skip(error: Exception) -> LoadError:
        return LoadError(
            f"{error} It loaded when the data set was made, and now has an index, so on_error='skip' cannot leave it "
            "out. Make the data set again, or use BioIterableDataset, which skips as it goes."
        )

    def _places_that_load(self) -> Ints:
        job, files = self.job, np.flatnonzero(self._counts).tolist()
        file_reader = FileReader(job, _EPOCH)

        def errors_of(file: int) -> list[Exception | None]:
            count = int(self._counts[file])
            return [outcome.error for outcome in file_reader.read(job.catalog.item(file), range(count), count)]

        def does_each_load(results: Iterator[list[Exception | None]]) -> Iterator[bool]:
            tried = progress_bar("Trying files", len(files), iterable=results, delay=3)
            for file, errors in zip(files, tried, strict=True):
                for error in filter(None, errors):
                    job.report_failure(file, error)
                yield from (error is None for error in errors)

        with contextlib.closing(in_parallel(errors_of, files, job.threads_for_whole_files())) as results:
            return np.flatnonzero(np.fromiter(does_each_load(results), bool))


_IN_USE: "weakref.WeakSet[RandomAccess]" = weakref.WeakSet()


def _end_all_uses() -> None:
    """A forked process is to inherit no file that is being written."""
    for access in list(_IN_USE):
        access.end_use()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_end_all_uses)
