"""Which workers a pass uses."""

import dataclasses
import multiprocessing
import sys
from collections.abc import Callable

from ..._augment import Augment
from ..._base.workers import is_our_worker
from ..._readers.crops import AnnotationCrop
from ..blocks import has_rows
from ..job import Job
from ..machine import cores_of_rank, is_loader_worker
from .shipping import runs_only_our_code

_MOST_AUTO_PROCESSES = 64
# Starting workers takes about a second. Below these sizes, an epoch on threads takes hardly longer.
_LEAST_DECODED_BYTES = 512 << 20
# Augmenting and cropping by annotations run Python for each record, which threads cannot do side by side.
_LEAST_RECORDS_WITH_PYTHON = 4096
# An open decoder takes about the memory of this many frames, which tells how large a video's frames are.
_FRAMES_IN_DECODER = 12


@dataclasses.dataclass(frozen=True)
class LoaderWorkers:
    """What a `DataLoader` was asked for, and spends on our executor."""

    count: int
    #: Whether they may be forks, which have all the state that the user's code has set up, as torch's own do.
    may_fork: bool = True
    #: Called in each process with its number, before its first task.
    initialize: Callable[[int], None] | None = None


@dataclasses.dataclass(frozen=True)
class Workers:
    """With a `count` of 0, the tasks run inline. The memory budget may still lower it."""

    count: int
    are_processes: bool = False
    are_forks: bool = False
    initialize: Callable[[int], None] | None = None


def thread_workers(job: Job) -> Workers:
    """One thread is the consumer's own."""
    return Workers(threads if (threads := job.threads()) > 1 else 0)


def workers_for(job: Job, loader: LoaderWorkers | None = None) -> Workers:
    processes = job.options.processes
    cores = max(1, min(cores_of_rank(), _MOST_AUTO_PROCESSES))
    if is_our_worker() or (processes == 0 and loader is None):
        return thread_workers(job)
    if loader is not None and loader.count:
        count = cores if processes == "auto" else processes or loader.count
        # macOS has `fork`, but its system libraries crash after one.
        return Workers(count, True, loader.may_fork and sys.platform == "linux", loader.initialize)
    if processes is not None:
        return Workers(cores if processes == "auto" else processes, are_processes=True)
    return (
        Workers(cores, are_processes=True) if may_choose_processes() and _pays_and_is_safe(job) else thread_workers(job)
    )


def may_choose_processes() -> bool:
    """A process that is a worker itself has the cores that its parent has meant for it."""
    is_worker = is_loader_worker() or is_our_worker() or multiprocessing.current_process().daemon
    return cores_of_rank() > 1 and not is_worker


def _pays_and_is_safe(job: Job) -> bool:
    """A user's code may keep state, so it never moves to another process unasked."""
    options, probe = job.options, job.probe
    is_augmented = type(options.transform) is Augment
    if options.threads is not None or not (options.transform is None or is_augmented):
        return False
    # Cached records go into a batch faster than any worker could put them there.
    if (options.cache is not None and not is_augmented) or not has_rows(probe.specs):
        return False
    records = len(job.catalog) * probe.records
    decoded_bytes = records * max(probe.record_bytes, probe.open_bytes // _FRAMES_IN_DECODER)
    runs_python = is_augmented or isinstance(getattr(job.load_data, "crop", None), AnnotationCrop)
    is_large = decoded_bytes >= _LEAST_DECODED_BYTES or (runs_python and records >= _LEAST_RECORDS_WITH_PYTHON)
    return is_large and runs_only_our_code(job)
