"""Learns the types and shapes of a stream from the first record that loads."""

import dataclasses
from typing import Any

import numpy as np

from .._base.errors import LoadError, blame
from .._base.nested import copy_arrays, leaves, map_leaves, num_bytes
from .._base.rows import ListedRows
from .._base.spec import Spec, declare
from .._readers.protocol import Epoch, Record
from .batches import as_arrays
from .finishing import apply_transform
from .job import FirstTarget, Job, Probe
from .reading import time_of
from .records import Records


def probed(job: Job) -> Job:
    """The job with its `probe` filled in. The files that are passed over here are reported by the passes."""
    first_failure = None
    with job.in_use():
        for file in range(len(job.catalog)):
            try:
                if probe := _probe(job, file):
                    return dataclasses.replace(job, probe=probe)
            except LoadError as error:
                if not job.will_skip(error):
                    raise
                first_failure = first_failure or error
    no_records = f"{job.catalog.item(0)} has none. Check the selection, the clip length and the annotations."
    raise LoadError(
        f"None of the {len(job.catalog)} files yields a record. {first_failure or no_records}"
    ) from first_failure


def _probe(job: Job, file: int) -> Probe | None:
    item = job.catalog.item(file)
    # A cache stores a whole file when it is first read, which is too much work for one record.
    is_cached = job.cache is not None and job.cache.entry(item) is not None
    has_targets = job.options.record_to_target is not None
    try:
        with (job.reader if is_cached else job.uncached_reader).open(item, Epoch(job.options.seed)) as cursor:
            record = next(cursor.read(cursor.all_records()[:1]), None)
            first_target = FirstTarget(file, time_of(cursor, 0, record[0])) if has_targets and record else None
            open_bytes, count = cursor.open_bytes, cursor.count or 1
    except Exception as error:
        raise blame(error, str(item))  # noqa: B904 (`blame` sets the cause)
    if record is None:
        return None
    loaded = record[1]
    is_arrays = all(type(part) is np.ndarray for part in leaves(loaded))
    loaded_specs = map_leaves(Spec.of, loaded) if is_arrays else None
    return Probe(_specs(job, file, record), num_bytes(loaded), open_bytes, count, loaded_specs, first_target)


def _specs(job: Job, file: int, record: Record) -> Any:
    item, (frame, loaded) = job.catalog.item(file), record
    data = loaded
    if job.options.transform is not None:
        records = Records([frame], ListedRows([copy_arrays(loaded)]), files=[file], draws=[0], keys=[item.key])
        apply_transform(records, job, Epoch(job.options.seed))
        data = records.data[0]
    specs = map_leaves(Spec.of, as_arrays(data, item))
    if job.options.shape is not None:
        return declare(specs, job.options.shape, str(item))
    if not job.reader.varies_in_length(item):
        return specs
    # A transform may have made something else of the time axis. An array that kept its length is taken to have it.
    return map_leaves(lambda spec: spec.with_any_length() if spec.shape[:1] == (len(loaded),) else spec, specs)
