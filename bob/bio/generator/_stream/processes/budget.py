"""How a pass on worker processes spends `memory`: on the workers' decoders, and on blocks in shared memory."""

import dataclasses

import numpy as np

from ..._base.nested import leaves
from ..._base.spec import Spec
from ..job import Job
from .arena import BlockLayout

# Each task costs the trainer's process a fixed time, so a task should have this many records, or this many bytes.
_TASK_RECORDS = 256
_TASK_BYTES = 16 << 20
# Still images are so quick to read that their tasks must be this many times as large.
_STILL_IMAGE_FACTOR = 2
# A short epoch has smaller tasks, so that the workers end together.
_LEAST_TASKS_FOR_WORKER = 16
SMALL_TASK_RECORDS = 32
# A file that takes less memory while it is open has no video decoder. It is quick to open, so several share a task.
_LIGHT_FILE_BYTES = 1 << 20
_LIGHT_FILES_IN_TASK = 64
# A worker holds the record that it has read, the transformed one, and what it takes to get from one to the other.
_RECORDS_IN_HAND = 3
# A worker reads this many records before it transforms them, or as many as have this many bytes.
GROUP_RECORDS = 12
GROUP_BYTES = 512 << 10
# Smaller records of varying shape cost less to pickle than to pack.
_LEAST_PACKED_BYTES = 16 << 10
# A packed block has this many times the room that records as large as the first would need.
_PACKED_ROOM = 2
# The consumer's last batch is alive while it takes the next.
_BLOCKS_OF_CONSUMER = 2
# A window may begin and end inside a block. Two windows have four such blocks.
_PARTLY_FILLED_BLOCKS = 4


@dataclasses.dataclass(frozen=True)
class ProcessBudget:
    """The sizes of one pass's tasks and blocks."""

    processes: int
    task_records: int
    #: The most files of several records that one task reads.
    task_files: int
    block_rows: int
    #: A block is handed on in parts of this many rows.
    batch_rows: int
    finished: BlockLayout | None
    finished_bytes: int
    #: Whether a shuffled window is held as it was read, and transformed only as it leaves.
    transforms_late: bool
    untransformed: BlockLayout | None
    untransformed_bytes: int
    #: For all blocks that are being written, or wait for the consumer.
    block_bytes: int
    #: For each worker's indexes of videos.
    memo_bytes: int

    @classmethod
    def of(cls, job: Job, wanted: int, batch_size: int | None) -> "ProcessBudget":
        memory, probe = job.options.memory, job.probe
        finished_bytes = _record_bytes(job)
        factor = _STILL_IMAGE_FACTOR if job.one_record_per_file and not probe.open_bytes else 1
        records_that_fit = min(factor * _TASK_BYTES, memory // (8 * wanted)) // finished_bytes
        share_of_epoch = len(job.catalog) * probe.records // (_LEAST_TASKS_FOR_WORKER * wanted)
        task_records = max(1, min(factor * _TASK_RECORDS, records_that_fit, max(SMALL_TASK_RECORDS, share_of_epoch)))
        # A batch that is too large for a block is put together from several.
        fits_in_block = batch_size is not None and batch_size * finished_bytes <= memory // 4
        batch_rows = batch_size if batch_size and fits_in_block else task_records
        block_rows = batch_rows * max(1, task_records // batch_rows)

        is_shuffled = not (job.one_record_per_file or job.order.sequential)
        # The order sizes its windows by the records as they are read. Enlarged by a transform, they would not fit.
        transforms_late = is_shuffled and job.options.transform is not None and finished_bytes > probe.record_bytes
        # "mixed" plans its open files into half of the memory. Under the other orders each worker has one open.
        keeps_files_open = is_shuffled and not job.order.reopens_files
        one_worker = _RECORDS_IN_HAND * finished_bytes + (0 if keeps_files_open else probe.open_bytes)
        if job.options.transform is not None:
            one_worker += min(GROUP_BYTES, GROUP_RECORDS * probe.record_bytes)
        processes = max(1, min(wanted, memory // (4 if keeps_files_open else 2) // one_worker))
        memo_bytes = memory // 8 if is_shuffled and job.order.reopens_files else 0
        block_bytes = memory // 2 if keeps_files_open else memory - memo_bytes - processes * one_worker
        if not is_shuffled:
            block_bytes -= _BLOCKS_OF_CONSUMER * block_rows * finished_bytes
        return cls(
            processes=processes,
            task_records=task_records,
            task_files=_LIGHT_FILES_IN_TASK if probe.open_bytes < _LIGHT_FILE_BYTES else 1,
            block_rows=block_rows,
            batch_rows=batch_rows,
            finished=_layout(probe.specs, block_rows) or _packed_layout(job, block_rows),
            finished_bytes=block_rows * finished_bytes,
            transforms_late=transforms_late,
            untransformed=_layout(probe.loaded_specs, block_rows) if transforms_late else None,
            untransformed_bytes=block_rows * probe.record_bytes,
            block_bytes=block_bytes,
            memo_bytes=memo_bytes // processes,
        )

    def spare_bytes(self, memory: int, decoder_bytes: int) -> int:
        """What blocks may borrow from the half of `memory` that "mixed" keeps for decoders, if those need less.

        Without it, two windows never fit at once, and the workers would all stop at the end of each.
        """
        unused = memory // 2 - decoder_bytes - _BLOCKS_OF_CONSUMER * self.finished_bytes
        return max(0, min(unused, _PARTLY_FILLED_BLOCKS * self.finished_bytes))


def _layout(specs: object, rows: int) -> BlockLayout | None:
    return BlockLayout(specs, rows) if BlockLayout.can_hold(specs) else None


def _packed_layout(job: Job, rows: int) -> BlockLayout | None:
    """The budget counts only the room of records as large as the first. The rest takes no memory until it is used."""
    if not job.one_record_per_file or job.probe.record_bytes < _LEAST_PACKED_BYTES:
        return None
    return BlockLayout(Spec(np.dtype(np.uint8), (_PACKED_ROOM * job.probe.record_bytes,)), rows, is_packed=True)


def _record_bytes(job: Job) -> int:
    """After the transform. Records of varying shape are taken to be as large as the first was when it was read."""
    if not BlockLayout.can_hold(job.probe.specs):
        return max(1, job.probe.record_bytes)
    return max(1, sum(spec.num_bytes for spec in leaves(job.probe.specs)))
