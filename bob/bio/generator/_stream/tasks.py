"""What a worker can be asked to do. Each task is called with the worker's `Workspace`, whichever executor runs it."""

import contextlib
import dataclasses
import itertools
from collections.abc import Generator, Iterator, Sequence
from typing import Any, NamedTuple

from .._base.nested import copy_arrays
from .._base.supervision import stop_if_cancelled
from .._catalog.origin import Item
from .._readers.protocol import Epoch
from .blocks import BlockAddress, BlockLayout, Memory
from .counting import Counted, RecordCounter
from .job import Job
from .reading import FileReader, Outcome
from .writing import BlockWriter, Destination, Loaded, TaskResult, transformed

#: For each record of a task, its index, its file's key, and what became of it.
_Outcomes = Generator[tuple[int, bytes, Outcome], None, None]


class PassSettings(NamedTuple):
    """What the tasks of one pass have in common, beside the job."""

    epoch: Epoch
    #: The blocks of finished records, and those of records that wait for a `Transform`.
    finished: BlockLayout | None = None
    untransformed: BlockLayout | None = None
    #: Whether the records go into batches, so that tensors and numbers may become arrays at once.
    makes_batches: bool = False
    memo_bytes: int = 0
    #: Whether the consumer is done with each record before the next is read, so that none needs a copy.
    lends_buffers: bool = False


class Workspace:
    """What one worker has during one pass."""

    def __init__(self, job: Job, settings: PassSettings, memory: Memory) -> None:
        self.job, self.epoch, self.lends_buffers = job, settings.epoch, settings.lends_buffers
        self.files = FileReader(job, settings.epoch, settings.memo_bytes)
        self.counter = RecordCounter(job, settings.epoch)
        self.finished = BlockWriter(memory, settings.finished, converts=settings.makes_batches)
        self.untransformed = BlockWriter(memory, settings.untransformed, converts=False)

    def close(self) -> None:
        self.files.close()


@dataclasses.dataclass(slots=True)
class Read:
    """Reads record `numbers[i]` of `files[i]` for each i, transforms it, and writes it to its row.

    The records of a file stand together, and their numbers ascend.
    """

    files: Sequence[int]
    numbers: Sequence[int]
    draws: Sequence[int]
    #: The number of records of each file that was counted. Any other file is read up to its end.
    counts: dict[int, int] = dataclasses.field(default_factory=dict)
    #: `None` leaves all records loose.
    destination: Destination | None = None
    transforms: bool = False
    keep_open: frozenset[int] = frozenset()
    #: Files that an earlier task has kept open, and that no later one wants.
    close: Sequence[int] = ()
    #: If set, the records leave in this order. The task then ends early once it holds so many loose bytes.
    most_loose_bytes: int | None = None

    def __call__(self, workspace: Workspace) -> TaskResult:
        result = TaskResult()
        workspace.files.close(self.close)
        is_late = self.destination is not None and self.destination.is_untransformed
        writer = workspace.untransformed if is_late else workspace.finished
        rows = None if self.transforms else writer.rows_of(self.destination)
        with contextlib.closing(self._loaded(workspace, rows, result)) as loaded:
            records = transformed(loaded, workspace.job, workspace.epoch, result) if self.transforms else loaded
            writer.write_all(records, self.destination, result)
        result.miscounted, workspace.files.miscounted = workspace.files.miscounted, set()
        return result

    def _loaded(self, workspace: Workspace, rows: list[Any] | None, result: TaskResult) -> Any:
        """Yields the records that are not in their row yet. All else goes into `result`."""
        job = workspace.job
        reading = self._of_whole_files if job.one_record_per_file else self._of_runs
        # The outcomes are taken to their end, because that closes the file or keeps it.
        with contextlib.closing(reading(workspace, rows)) as outcomes:
            for index, key, outcome in outcomes:
                stop_if_cancelled()
                result.frames.append(outcome.frame)
                result.keys.append(key)
                if outcome.time is not None:
                    result.times[index] = outcome.time
                if outcome.error is not None:
                    result.load_errors[index], result.has_file_ended = outcome.error, outcome.is_last
                elif rows is None or outcome.data is not rows[index]:
                    is_borrowed = outcome.is_borrowed and not workspace.lends_buffers
                    yield Loaded(index, outcome.data, is_borrowed, self.files[index], self.draws[index])
                if self.most_loose_bytes is not None and self._must_end(job, outcome, result):
                    result.is_cut_short = True
                    return

    def _must_end(self, job: Job, outcome: Outcome, result: TaskResult) -> bool:
        assert self.most_loose_bytes is not None
        ends_the_pass = outcome.error is not None and job.options.on_error == "raise"
        return result.loose_bytes >= self.most_loose_bytes or ends_the_pass

    def _of_whole_files(self, workspace: Workspace, rows: list[Any] | None) -> _Outcomes:
        catalog, files = workspace.job.catalog, workspace.files
        items = list(map(catalog.item, self.files))
        with files.fetching_ahead(items):
            for index, (item, key) in enumerate(zip(items, catalog.keys_of(self.files), strict=True)):
                item.draw = self.draws[index]
                yield index, key, files.read_whole(item, rows and [rows[index]])

    def _of_runs(self, workspace: Workspace, rows: list[Any] | None) -> _Outcomes:
        job, start = workspace.job, 0
        # A file that comes again in an epoch is opened again if that may give other records.
        draws = self.draws if job.draws_at_random else itertools.repeat(0)
        for (file, draw), run in itertools.groupby(zip(self.files, draws, strict=False)):
            item, key, stop = job.catalog.item(file), job.catalog.key(file), start + len(list(run))
            item.draw = draw
            for index, outcome in enumerate(self._of_run(workspace, item, slice(start, stop), rows), start):
                yield index, key, outcome
            start = stop

    def _of_run(self, workspace: Workspace, item: Item, chosen: slice, rows: list[Any] | None) -> Iterator[Outcome]:
        numbers, counted, keep_open = self.numbers[chosen], self.counts.get(item.number), item.number in self.keep_open
        if len(numbers) == 1 or counted is None or len(set(numbers)) == len(numbers):
            return workspace.files.read(item, numbers, counted, keep_open, rows and rows[chosen])
        return _repeated(workspace.files.read(item, sorted(set(numbers)), counted, keep_open), numbers)


def _repeated(outcomes: Iterator[Outcome], numbers: Sequence[int]) -> Iterator[Outcome]:
    """A record that is wanted several times is read once."""
    for outcome, (_, uses) in zip(outcomes, itertools.groupby(numbers), strict=True):
        for _ in uses:
            yield outcome._replace(data=copy_arrays(outcome.data), is_borrowed=False)


@dataclasses.dataclass(slots=True)
class Transform:
    """Transforms the records that a `Read` has left in the block `source`, and writes them to their rows."""

    source: BlockAddress
    first_row: int
    files: Sequence[int]
    frames: list[Any]
    draws: Sequence[int]
    #: By index, the data that is not in that block. It is `None` for a record that did not load.
    loose: dict[int, Any]
    destination: Destination | None

    def __call__(self, workspace: Workspace) -> TaskResult:
        result = TaskResult(self.frames, list(map(workspace.job.catalog.key, self.files)))
        records = transformed(self._loaded(workspace), workspace.job, workspace.epoch, result)
        workspace.finished.write_all(records, self.destination, result)
        return result

    def _loaded(self, workspace: Workspace) -> Iterator[Loaded]:
        read = workspace.untransformed.read
        for index, file in enumerate(self.files):
            data = self.loose[index] if index in self.loose else read(self.source, self.first_row + index)
            if data is not None:
                yield Loaded(index, data, False, file, self.draws[index])


class Count(NamedTuple):
    """Counts the records of some files."""

    files: list[int]

    def __call__(self, workspace: Workspace) -> list[Counted]:
        return list(map(workspace.counter.count_file, self.files))


class FindKeyFrames(NamedTuple):
    """Gives the records of a file from which another worker can start without decoding those before."""

    file: int

    def __call__(self, workspace: Workspace) -> list[int]:
        job = workspace.job
        # Reading the file will report what is wrong with it.
        with contextlib.suppress(Exception), job.reader.open(job.catalog.item(self.file), workspace.epoch) as cursor:
            return cursor.cheap_starts().tolist()
        return []
