"""A pass over a source's files that gives each record once, in order. It leaves the source's epoch alone."""

import contextlib
import dataclasses
import sys
from collections.abc import Generator
from typing import Any

import numpy as np

from .._base.nested import copy_arrays, leaves, map_leaves, nesting, same_data
from .._catalog.labeller import no_label
from .._catalog.tables import LazyFiles
from .._order.progress import Progress
from .._readers.protocol import Epoch
from .._stream.batches import as_arrays
from .._stream.finishing import run_transform
from .._stream.job import Arguments, Job
from .._stream.machine import distributed_rank
from .._stream.stream import Stream
from ..generator import BioGenerator, stream_of

_TRANSFORM_TRIES = 12


@dataclasses.dataclass(frozen=True)
class Source:
    """What `collect` needs of a generator or a data set."""

    job: Job
    wants_tensors: bool
    #: Set if the ranks of `torch.distributed` share the work.
    rank_and_ranks: tuple[int, int] | None = None

    @classmethod
    def of(cls, source: Any) -> "Source":
        adapter: Any = sys.modules.get("bob.bio.generator.torch")
        if isinstance(source, BioGenerator):
            _refuse_own_records(source, BioGenerator, "__call__", "__iter__", "batches")
            stream = stream_of(source)
        elif adapter is not None and isinstance(source, adapter.BioIterableDataset):
            _refuse_own_records(source, adapter.BioIterableDataset, "__iter__")
            stream = source._stream
        elif adapter is not None and isinstance(source, adapter.BioDataset):
            _refuse_own_records(source, adapter.BioDataset, "__getitem__", "__getitems__")
            return cls(source._access.job, wants_tensors=True)
        else:
            raise TypeError(
                f"source is a {type(source).__name__}. Give a BioGenerator, a BioIterableDataset or a BioDataset "
                "itself. For a loop of your own, use Outputs(keys, values)."
            )
        world = distributed_rank()
        is_split = world is not None and stream.shard().layout.ranks == world[1]
        return cls(stream.job, not isinstance(source, BioGenerator), world if is_split else None)


def _refuse_own_records(source: Any, base: type, *methods: str) -> None:
    for name in methods:
        if getattr(type(source), name) is not getattr(base, name):
            raise TypeError(
                f"{type(source).__name__} has a {name} of its own, which collect would get around. Move what that "
                "does into transform=, or make Outputs(keys, values) in a loop of your own."
            )


def job_for_test(job: Job, files: list[int]) -> Job:
    """`job` for some of its files, unshuffled and without labels, as a test set's identities may have none."""
    biofiles, keys = job.catalog.biofiles, job.catalog.keys
    chosen = biofiles[files] if isinstance(biofiles, LazyFiles) else [biofiles[file] for file in files]
    arguments = Arguments(job.catalog.database, chosen, job.load_data, no_label, not job.one_record_per_file)
    options = dataclasses.replace(job.options, shuffle=False, shard=None, record_to_target=None)
    test = Job.of(arguments, options, reader=job.uncached_reader).with_catalog(keys=keys and [keys[n] for n in files])
    return dataclasses.replace(test, probe=job.probe._replace(first_target=None))


def alike_batches(job: Job, batch_size: int) -> Generator[tuple[list[int], Any], None, None]:
    """Each record's file, and the stacked records. A batch ends where the shape changes, so nothing is padded."""
    files: list[int] = []
    held: list[Any] = []
    form, stream = None, Stream(job)
    # The epoch is always 0, so that random choices are the same at each test during a training.
    with contextlib.closing(stream.pipeline(stream.shard(), Progress(0)).records()) as arriving:
        for records in arriving:
            for row, file in enumerate(records.files):
                data = records.data[row]
                if type(data) is not np.ndarray or data.dtype.kind not in "biuf" or not data.dtype.isnative:
                    data = as_arrays(data, job.catalog.item(file))
                previous, form = form, _form_of(data)
                if held and (form != previous or len(held) == batch_size):
                    yield files, map_leaves(_stacked, *held)
                    files, held = [], []
                files.append(file)
                held.append(data)
    if held:
        yield files, map_leaves(_stacked, *held)


def _form_of(data: Any) -> Any:
    if type(data) is np.ndarray:
        return data.shape, data.dtype
    return nesting(data), [(array.shape, array.dtype) for array in leaves(data)]


def _stacked(*arrays: Any) -> Any:
    return np.stack(arrays)


def randomness_notes(job: Job, file: int) -> list[str]:
    """What a report must say of a source that was set up for training. `file` is one that loads."""
    notes = []
    if job.uncached_reader.traits.draws_at_random:
        notes.append("The loader takes random parts of each file, so the rest of it was not scored.")
    if job.options.transform is not None:
        with job.uncached_reader.open(job.catalog.item(file), Epoch(job.options.seed)) as cursor:
            loaded = copy_arrays(next(cursor.read(cursor.all_records()[:1]))[1])
        generators = map(np.random.default_rng, range(_TRANSFORM_TRIES))
        results = (as_arrays(run_transform(job, copy_arrays(loaded), rng, file), file) for rng in generators)
        first = copy_arrays(next(results))
        if not all(same_data(first, other) for other in results):
            notes.append("The transform changes the records at random, so these are not the test set's own rates.")
    return notes
