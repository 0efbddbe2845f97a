"""How many worker processes a pass uses."""

import multiprocessing
import os

from ..._augment import Augment
from ..._base.workers import is_our_worker
from ..job import Job
from ..machine import cores_of_rank, is_loader_worker
from .arena import BlockLayout
from .shipping import runs_only_our_code

_MOST_AUTO_PROCESSES = 64
# Starting workers takes about a second. Below these sizes, an epoch on threads takes hardly longer.
_LEAST_DECODED_BYTES = 512 << 20
_LEAST_AUGMENTED_RECORDS = 4096
# An open decoder takes about the memory of this many frames, which tells how large a video's frames are.
_FRAMES_IN_DECODER = 12


def can_start_processes() -> bool:
    is_worker = is_loader_worker() or is_our_worker() or multiprocessing.current_process().daemon
    return os.name == "posix" and not is_worker


def wanted_processes(job: Job) -> int:
    """0 reads on threads. The memory budget may still lower the number."""
    processes = job.options.processes
    if processes == 0 or not can_start_processes():
        return 0
    if isinstance(processes, int):
        return processes
    cores = max(1, min(cores_of_rank(), _MOST_AUTO_PROCESSES))
    return cores if processes == "auto" or (cores > 1 and _pays_and_is_safe(job)) else 0


def _pays_and_is_safe(job: Job) -> bool:
    """A user's code may keep state, so it never moves to another process unasked."""
    options, probe = job.options, job.probe
    is_augmented = type(options.transform) is Augment
    if options.threads is not None or not (options.transform is None or is_augmented):
        return False
    # Cached records go into a batch faster than any worker could put them there.
    if (options.cache is not None and not is_augmented) or not BlockLayout.can_hold(probe.specs):
        return False
    records = len(job.catalog) * probe.records
    decoded_bytes = records * max(probe.record_bytes, probe.open_bytes // _FRAMES_IN_DECODER)
    is_large = decoded_bytes >= _LEAST_DECODED_BYTES or (is_augmented and records >= _LEAST_AUGMENTED_RECORDS)
    return is_large and runs_only_our_code(job)
