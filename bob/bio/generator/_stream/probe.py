"""Types and shapes, from the first record that loads."""

import dataclasses
from typing import Any

from .._base.errors import LoadError, blame
from .._base.nested import copy_arrays, map_leaves, num_bytes
from .._base.spec import Spec, declare
from .._order.window import Position
from .._readers.protocol import Epoch, Record
from .batches import as_arrays
from .blocks import Namer
from .files import no_label
from .job import Job


def probed(job: Job) -> Job:
    """The job with its `specs`. The files passed over here are reported by the passes."""
    epoch = Epoch(job.options.seed)
    failure = None
    with job.readers.in_use():
        for file in range(len(job.files)):
            try:
                if record := _first_record(job, file, epoch):
                    return dataclasses.replace(job, specs=_specs(job, file, record), record_bytes=num_bytes(record[1]))
            except LoadError as error:
                if job.options.on_error == "raise":
                    raise
                failure = failure or error
    cause = failure or f"{job.files.item(0)} has none. Check the selection, the clip length and the annotations."
    raise LoadError(f"None of the {len(job.files)} files yields a record. {cause}") from failure


def _first_record(job: Job, file: int, epoch: Epoch) -> Record | None:
    item, readers = job.files.item(file), job.readers
    # A cache stores whole files, which one record is not worth.
    reader = readers.best if readers.cached and readers.cached.entry(item) else readers.plain
    try:
        with reader.open(item, epoch) as cursor:
            return next(cursor.read(cursor.all_records()[:1]), None)
    except Exception as error:
        raise blame(error, str(item))  # noqa: B904 (`blame` sets the cause)


def _specs(job: Job, file: int, record: Record) -> Any:
    item, (frame, data) = job.files.item(file), record
    if job.options.transform is not None:
        unlabelled = dataclasses.replace(job, files=dataclasses.replace(job.files, biofile_to_label=no_label))
        data = Namer(unlabelled, Epoch(job.options.seed)).block([file], [0], [frame], [copy_arrays(data)], Position())[
            0
        ][0]
    specs = map_leaves(Spec.of, as_arrays(data, item))
    if job.options.shape is not None:
        return declare(specs, job.options.shape, str(item))
    # A transform may have made something else of the time axis. It is still there if its length is.
    if job.readers.plain.varies_in_length(item):
        return map_leaves(lambda spec: spec.with_any_length() if spec.shape[:1] == (len(record[1]),) else spec, specs)
    return specs
