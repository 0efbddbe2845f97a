"""What a worker does for each kind of task."""

import contextlib
import importlib
import itertools
import os
import sys
from typing import Any

import numpy as np

from ..._base.nested import copy_arrays, leaves, leaves_like, map_leaves, to_arrays
from ..._base.spec import fits
from ..._base.supervision import stop_if_cancelled
from ..._order.shard import WorkerShard
from ..counting import RecordCounter
from ..finishing import transformed
from ..job import Job
from ..reading import FileReader, Handover
from .arena import BlockLayout, SharedFile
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
        self._finished = _Blocks(shared, settings.finished, converts=settings.makes_batches)
        self._untransformed = _Blocks(shared, settings.untransformed, converts=False)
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
        written = Written([None] * len(task.files), [self._catalog.key(file) for file in task.files], {}, {}, {})
        for place, (frame, data, error) in enumerate(self._reader.read_one_record_files(task.files)):
            written.frames[place] = frame
            if error is None:
                self._finish(written, place, data, task.files[place], written.keys[place], task.draws, task.targets)
            else:
                written.load_errors[place] = PackedError.of(error)
        return written

    def _read_records(self, task: ReadRecords) -> Written:
        written = Written([], [], {}, {}, {})
        self._told_counts.distrusted.clear()
        for run in task.runs:
            self._read_run(run, task, written)
        return written._replace(miscounted=tuple(self._told_counts.distrusted))

    def _read_run(self, run: FileRun, task: ReadRecords, written: Written) -> None:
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
                own_data = copy_arrays(data) if uses_left else data
                if error is not None:
                    written.load_errors[place] = PackedError.of(error)
                elif task.transform:
                    self._finish(written, place, own_data, run.file, key, task.draws, task.targets)
                elif not self._untransformed.write(data, task.targets, place):
                    written.loose[place] = own_data

    def _transform_block(self, task: TransformBlock) -> Written:
        written = Written(task.frames, [], {}, {}, {})
        for place, file in enumerate(task.files):
            stop_if_cancelled()
            data = task.loose[place] if place in task.loose else self._untransformed.read(task.slot, place)
            if data is not None:
                self._finish(written, place, data, file, self._catalog.key(file), task.draws, task.targets)
        return written

    def _finish(
        self, written: Written, place: int, data: Any, file: int, key: bytes, draws: list[int], targets: Targets
    ) -> None:
        """Transform a record, and write it to its row."""
        has_transform = self._job.options.transform is not None
        if has_transform:
            try:
                data = transformed(self._job, self._epoch, data, file, key, written.frames[place], draws[place])
            except Exception as error:
                written.transform_errors[place] = PackedError.of(error)
                return
        if not self._finished.write(data, targets, place):
            # A transform may use its buffer again for the next record.
            written.loose[place] = copy_arrays(data) if has_transform else data


class _ToldCounts:
    """Stands in for the trainer's `RecordCounter`, whose count comes with each task."""

    def __init__(self) -> None:
        self.count = 0
        self.distrusted: set[int] = set()

    def count_of(self, file: int) -> int:
        return self.count

    def distrust(self, file: int) -> None:
        self.distrusted.add(file)


class _Blocks:
    """The blocks of one layout in shared memory. With `converts`, a record may be made of arrays to fit."""

    def __init__(self, shared: SharedFile, layout: BlockLayout | None, converts: bool) -> None:
        self._shared, self._layout, self._converts = shared, layout, converts
        self._arrays_by_slot: dict[int, Any] = {}

    def read(self, slot: int, row: int) -> Any:
        return map_leaves(lambda array: np.array(array[row], order="K"), self._arrays(slot))

    def write(self, data: Any, targets: Targets, place: int) -> bool:
        """Whether the record fitted its row."""
        if self._layout is None:
            return False
        arrays, row = self._arrays(targets.slots[place]), targets.rows[place]
        if type(data) is type(arrays) is np.ndarray and data.shape == arrays.shape[1:] and data.dtype == arrays.dtype:
            arrays[row] = data
            return True
        data = self._as_arrays(data, self._layout.specs)
        if data is None or not fits(self._layout.specs, data):
            return False
        for array, part in zip(leaves(arrays), leaves_like(arrays, data), strict=True):
            array[row] = part
        return True

    def _as_arrays(self, data: Any, specs: Any) -> Any:
        """`None` if the record could not be given back from a block as it is."""
        if self._converts:
            with contextlib.suppress(TypeError, ValueError):  # The batch will say what is wrong with it.
                return to_arrays(data)
            return None
        is_plain = all(type(part) is np.ndarray for part in leaves(data))
        return data if is_plain and _containers(data) == _containers(specs) else None

    def _arrays(self, slot: int) -> Any:
        if slot not in self._arrays_by_slot:
            assert self._layout is not None
            self._arrays_by_slot[slot] = self._layout.arrays(self._shared.bytes_at(slot, self._layout.num_bytes))
        return self._arrays_by_slot[slot]


def _containers(data: Any) -> Any:
    """The types of a record's dicts and tuples, and the order of their parts."""
    if isinstance(data, dict):
        return type(data), [(name, _containers(part)) for name, part in data.items()]
    return (type(data), [_containers(part) for part in data]) if isinstance(data, tuple) else None
