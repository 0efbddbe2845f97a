"""Makes records what users get: transformed, with their labels and keys."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from .._base.errors import raise_from_users_code
from .._base.rows import Rows
from .._catalog.biofiles import as_key
from .._order.seeds import record_random
from .._readers.protocol import Epoch
from .job import Job
from .records import Records
from .targets import Targets

_SLOW_SECONDS = 3.0
_SLOW_SHARE = 0.3

#: The label and the key of each file that a pass has met.
KnownFiles = dict[int, tuple[int, bytes]]


def finish(
    records: Records, job: Job, epoch: Epoch, known: KnownFiles, clock: "TransformClock | None" = None
) -> Records:
    attach_labels(records, job, known)
    if job.options.record_to_target is not None:
        records.labels = Targets(job, records.files, records.labels, records.times)
    apply_transform(records, job, epoch, clock)
    # This comes last, because a transform's random numbers depend on the file's own key.
    if job.options.frame_keys and not job.one_record_per_file:
        records.keys = [
            b"%s_%s" % (key, as_key(frame)) for key, frame in zip(records.keys, records.frames, strict=True)
        ]
    return records


def attach_labels(records: Records, job: Job, known: KnownFiles) -> None:
    catalog = job.catalog
    if job.one_record_per_file:
        records.labels = catalog.labels_of(records.files)
        records.keys = records.keys or catalog.keys_of(records.files)
        return
    # `biofile_to_label` is asked once for each file, so that all its records have one label.
    for file in dict.fromkeys(records.files):
        if file not in known:
            known[file] = catalog.label(file), catalog.key(file)
    records.labels = [known[file][0] for file in records.files]
    records.keys = [known[file][1] for file in records.files]


def apply_transform(records: Records, job: Job, epoch: Epoch, clock: "TransformClock | None" = None) -> None:
    if job.options.transform is not None and not records.is_transformed:
        records.data = _TransformedRows(records, job, epoch, clock)


def transformed(job: Job, epoch: Epoch, data: Any, file: int, key: bytes, frame: Any, draw: int) -> Any:
    return run_transform(job, data, record_random(epoch.seed, epoch.number, key, frame, draw), file)


def run_transform(job: Job, data: Any, rng: np.random.Generator, file: int) -> Any:
    transform = job.options.transform
    assert transform is not None
    try:
        data = transform(data, rng)
        if data is None:
            raise TypeError("transform returned None. Make it return the data.")
    except Exception as error:
        raise_from_users_code(error, "transform(data, rng)", str(job.catalog.item(file)))
    return data


class TransformClock:
    """Calls `on_slow` once, if a transform on the consumer's thread is what a pass spends much of its time on."""

    def __init__(self, on_slow: Callable[[float], None]) -> None:
        self._on_slow: Callable[[float], None] | None = on_slow
        self._started, self._seconds = time.perf_counter(), 0.0

    def note(self, since: float) -> None:
        now = time.perf_counter()
        self._seconds += now - since
        share = self._seconds / (now - self._started)
        if self._on_slow is not None and self._seconds > _SLOW_SECONDS and share > _SLOW_SHARE:
            on_slow, self._on_slow = self._on_slow, None
            on_slow(share)


class _TransformedRows(Rows):
    """Transforms a record when it is asked for, on the consumer's thread, so a user's code need not be thread-safe."""

    def __init__(self, records: Records, job: Job, epoch: Epoch, clock: TransformClock | None) -> None:
        self._data, self._files, self._keys = records.data, records.files, records.keys
        self._frames, self._draws = records.frames, records.draws
        self._job, self._epoch, self._clock = job, epoch, clock

    def __getitem__(self, row: int) -> Any:
        identity = self._files[row], self._keys[row], self._frames[row], self._draws[row]
        data, since = self._data[row], time.perf_counter()
        data = transformed(self._job, self._epoch, data, *identity)
        if self._clock is not None:
            self._clock.note(since)
        return data
