"""What a worker does for each kind of task."""

import contextlib
import importlib
import itertools
import os
import sys
from collections.abc import Iterator
from typing import Any

from ..._base.nested import copy_arrays
from ..._base.supervision import stop_if_cancelled
from ..._order.shard import WorkerShard
from ..._readers.jpeg_rows import JpegRows
from ..counting import RecordCounter
from ..job import Job
from ..reading import FileReader, Handover
from .arena import SharedFile
from .messages import (
    BeginNextEpoch,
    BeginPass,
    CloseFiles,
    Count,
    EndPass,
    FileRun,
    FindCheapStarts,
    PackedError,
    PassSettings,
    ReadFiles,
    ReadRecords,
    Rehearse,
    Targets,
    TransformBlock,
    Written,
)
from .rehearsal import rehearse
from .shipping import unpickled_catalog, unpickled_job
from .writing import Blocks, Loaded, transformed


class Work:
    """Holds the job from one pass to the next, and hands each task to its pass."""

    def __init__(self, shared: SharedFile) -> None:
        self._shared = shared
        self._passes: dict[int, _PassWork] = {}

    def run(self, pass_number: int, task: Any) -> Any:
        if isinstance(task, BeginPass):
            self._take_over(task)
        if isinstance(task, BeginPass | BeginNextEpoch):
            self._passes[pass_number] = _PassWork(self._job, task.settings, self._shared)
        elif isinstance(task, EndPass):
            self._passes.pop(pass_number).end()
        else:
            return self._passes[pass_number].run(task)
        return None

    def _take_over(self, task: BeginPass) -> None:
        os.chdir(task.surroundings.directory)
        os.environ.update(task.surroundings.environment)
        # A notebook may add a folder, or write a module, between two passes.
        sys.path[:] = dict.fromkeys([*task.surroundings.import_path, *sys.path])
        importlib.invalidate_caches()
        if task.files is not None:
            self._catalog = unpickled_catalog(task.files, self._shared)
        if task.job is not None:
            self._job = unpickled_job(task.job, self._catalog)


class _PassWork:
    """Does the tasks of one pass, and holds the files that stay open from one task to the next."""

    def __init__(self, job: Job, settings: PassSettings, shared: SharedFile) -> None:
        self._job, self._catalog, self._epoch = job, job.catalog, settings.epoch
        self._memo_bytes = settings.memo_bytes
        self._finished = Blocks(shared, settings.finished, converts=settings.makes_batches)
        self._untransformed = Blocks(shared, settings.untransformed, converts=False)
        self._counter = RecordCounter(job, settings.epoch, WorkerShard())
        self._told_counts = _ToldCounts()
        self._open_files: dict[int, Handover] = {}
        self._reader = self._new_reader()
        self._resources = contextlib.ExitStack()
        self._resources.enter_context(job.reader.in_use())

    def run(self, task: Any) -> Any:
        match task:
            case ReadFiles():
                return self._read_files(task)
            case ReadRecords():
                return self._read_records(task)
            case TransformBlock():
                return self._transform_block(task)
            case Count():
                return [self._count(file) for file in task.files]
            case FindCheapStarts():
                return self._cheap_starts(task.file)
            case Rehearse():
                return rehearse(self._job)
            case CloseFiles():
                return self._close_files()

    def end(self) -> None:
        with self._resources:
            self._reader.close()

    def _new_reader(self) -> FileReader:
        return FileReader(self._job, self._epoch, self._told_counts, memo_bytes=self._memo_bytes)

    def _close_files(self) -> None:
        reader, self._reader = self._reader, self._new_reader()
        self._open_files.clear()
        reader.close()

    def _count(self, file: int) -> Any:
        stop_if_cancelled()
        counted = self._counter.count_file(file)
        return counted._replace(error=counted.error and PackedError.of(counted.error))  # type: ignore[arg-type]

    def _cheap_starts(self, file: int) -> list[int]:
        # Reading the file will report what is wrong with it.
        with contextlib.suppress(Exception), self._job.reader.open(self._catalog.item(file), self._epoch) as cursor:
            return cursor.cheap_starts().tolist()
        return []

    def _read_files(self, task: ReadFiles) -> Written:
        written = Written([None] * len(task.files), list(map(self._catalog.key, task.files)), {}, {}, {})
        first = self._decode_into_rows(task)
        self._finish(self._loaded_files(task, first, written), task.targets, written)
        return written

    def _decode_into_rows(self, task: ReadFiles) -> int:
        """Take the short cut for as long as the files allow it. It gives their number."""
        job, (slots, rows) = self._job, task.targets
        jpegs = JpegRows.of(job.reader, job.load_data, self._finished.arrays(slots[0]))
        if jpegs is None or job.options.transform is not None:
            return 0
        for place, item in enumerate(list(map(self._catalog.item, task.files))):
            stop_if_cancelled()
            if not jpegs.decode(item, rows[place]):
                return place
        return len(task.files)

    def _loaded_files(self, task: ReadFiles, first: int, written: Written) -> Iterator[Loaded]:
        for place, (frame, data, error) in enumerate(self._reader.read_one_record_files(task.files[first:]), first):
            written.frames[place] = frame
            if error is None:
                yield Loaded(place, data, task.files[place], written.keys[place], task.draws[place])
            else:
                written.load_errors[place] = PackedError.of(error)

    def _read_records(self, task: ReadRecords) -> Written:
        written = Written([], [], {}, {}, {})
        self._told_counts.distrusted.clear()
        records = itertools.chain.from_iterable(self._loaded_run(run, task.draws, written) for run in task.runs)
        if task.transform:
            self._finish(records, task.targets, written)
        else:
            self._untransformed.write_all(_places_and_data(records), task.targets, written)
        return written._replace(miscounted=tuple(self._told_counts.distrusted))

    def _loaded_run(self, run: FileRun, draws: list[int], written: Written) -> Iterator[Loaded]:
        stop_if_cancelled()
        before, after = self._open_files.pop(run.file, None), None
        if run.keep_open:
            after = self._open_files[run.file] = Handover()
        self._told_counts.count = run.counted
        key = self._catalog.key(run.file)
        uses = [(number, len(list(repeats))) for number, repeats in itertools.groupby(run.numbers)]
        outcomes = self._reader.read_records(run.file, [number for number, _ in uses], before, after)
        for (frame, data, error), (_, times) in zip(outcomes, uses, strict=True):
            for uses_left in reversed(range(times)):
                stop_if_cancelled()
                place = len(written.frames)
                written.frames.append(frame)
                if error is None:
                    yield Loaded(place, copy_arrays(data) if uses_left else data, run.file, key, draws[place])
                else:
                    written.load_errors[place] = PackedError.of(error)

    def _transform_block(self, task: TransformBlock) -> Written:
        written = Written(task.frames, [], {}, {}, {})
        self._finish(self._loaded_block(task), task.targets, written)
        return written

    def _loaded_block(self, task: TransformBlock) -> Iterator[Loaded]:
        for place, file in enumerate(task.files):
            data = task.loose[place] if place in task.loose else self._untransformed.read(task.slot, place)
            if data is not None:
                yield Loaded(place, data, file, self._catalog.key(file), task.draws[place])

    def _finish(self, records: Iterator[Loaded], targets: Targets, written: Written) -> None:
        """Transform the records, and write them to their rows."""
        if self._job.options.transform is None:
            self._finished.write_all(_places_and_data(records), targets, written)
        else:
            # A transform may use its buffer again for the next record, so what does not fit a row is copied.
            results = transformed(records, self._job, self._epoch, written)
            self._finished.write_all(results, targets, written, copies_loose=True)


def _places_and_data(records: Iterator[Loaded]) -> Iterator[tuple[int, Any]]:
    return ((record.place, record.data) for record in records)


class _ToldCounts:
    """Stands in for the trainer's `RecordCounter`, whose count comes with each task."""

    def __init__(self) -> None:
        self.count = 0
        self.distrusted: set[int] = set()

    def count_of(self, file: int) -> int:
        return self.count

    def distrust(self, file: int) -> None:
        self.distrusted.add(file)
