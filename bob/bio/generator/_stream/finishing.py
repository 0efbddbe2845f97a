"""Makes records what users get: transformed, with their labels and keys."""

from typing import Any

from .._base.errors import raise_from_users_code
from .._base.rows import Rows
from .._catalog.biofiles import as_key
from .._order.seeds import record_random
from .._readers.protocol import Epoch
from .job import Job
from .records import Records

#: The label and the key of each file that a pass has met.
KnownFiles = dict[int, tuple[int, bytes]]


def finish(records: Records, job: Job, epoch: Epoch, known: KnownFiles) -> Records:
    attach_labels(records, job, known)
    apply_transform(records, job, epoch)
    # This comes last, because a transform's random numbers depend on the file's own key.
    if job.options.frame_keys and not job.one_record_per_file:
        records.keys = [
            b"%s_%s" % (key, as_key(frame)) for key, frame in zip(records.keys, records.frames, strict=True)
        ]
    return records


def attach_labels(records: Records, job: Job, known: KnownFiles) -> None:
    catalog = job.catalog
    if job.one_record_per_file:
        records.labels = [catalog.label(file) for file in records.files]
        records.keys = [catalog.key(file) for file in records.files]
        return
    # `biofile_to_label` is asked once for each file, so that all its records have one label.
    for file in dict.fromkeys(records.files):
        if file not in known:
            known[file] = catalog.label(file), catalog.key(file)
    records.labels, records.keys = zip(*[known[file] for file in records.files], strict=True)


def apply_transform(records: Records, job: Job, epoch: Epoch) -> None:
    if job.options.transform is not None:
        records.data = _TransformedRows(records, job, epoch)


class _TransformedRows(Rows):
    """Transforms a record when it is asked for, on the consumer's thread, so a user's code need not be thread-safe."""

    def __init__(self, records: Records, job: Job, epoch: Epoch) -> None:
        self._data, self._files, self._keys = records.data, records.files, records.keys
        self._frames, self._draws = records.frames, records.draws
        self._job, self._epoch = job, epoch

    def __getitem__(self, row: int) -> Any:
        transform = self._job.options.transform
        assert transform is not None
        random = record_random(*self._epoch, self._keys[row], self._frames[row], self._draws[row])
        try:
            data = transform(self._data[row], random)
            if data is None:
                raise TypeError("transform returned None. Make it return the data.")
        except Exception as error:
            raise_from_users_code(error, "transform(data, rng)", str(self._job.catalog.item(self._files[row])))
        return data
