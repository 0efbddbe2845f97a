"""How a pass spends `memory`: on the workers' open files, and on the records that are read ahead.

Nothing here may change the order of the records. The order plans its windows and its open files by itself.
"""

import dataclasses

from .._base.nested import leaves
from .._readers.choice import is_ours
from .blocks import BlockLayout, has_rows
from .executors.choice import Workers
from .job import Job

# Each task costs the trainer's process a fixed time, so a task should have this many records, or this many bytes.
_TASK_RECORDS = 256
_TASK_BYTES = 16 << 20
# Still images are so quick to read that the tasks of processes must be this many times as large.
_STILL_IMAGE_FACTOR = 4
# A short epoch has smaller tasks, so that the workers end together.
_LEAST_TASKS_FOR_WORKER = 16
SMALL_TASK_RECORDS = 32
# Small batches share a block, because each block has a fixed cost too. A batch that is kept keeps its block.
_LEAST_BLOCK_BYTES = 1 << 20
# A file that takes less memory while it is open has no video decoder. It is quick to open, so several share a task.
_LIGHT_FILE_BYTES = 1 << 20
_LIGHT_FILES_IN_TASK = 64
# A worker holds the record that it has read, the transformed one, and what it takes to get from one to the other.
_RECORDS_IN_HAND = 3
#: A worker reads this many records before it transforms them, or as many as have this many bytes.
GROUP_RECORDS, GROUP_BYTES = 12, 512 << 10
# The consumer's last batch is alive while it takes the next.
_BLOCKS_OF_CONSUMER = 2
# A window may begin and end inside a block. Two windows have four such blocks.
_PARTLY_FILLED_BLOCKS = 4


@dataclasses.dataclass(frozen=True)
class Budget:
    """The sizes of one pass's tasks and blocks."""

    #: Fewer than were wanted, where each could not have a file open and its records in hand.
    workers: int
    #: Whether the tasks run the transform. If not, the consumer's thread does, so it need not be thread-safe.
    transforms: bool
    #: What a finished record is expected to take.
    record_bytes: int
    task_records: int
    task_bytes: int
    #: The most files of several records that one task reads.
    task_files: int
    block_rows: int
    #: A block is handed on in parts of this many rows.
    batch_rows: int
    #: The blocks of finished records. `None` if the records are loose.
    finished: BlockLayout | None
    #: Whether a shuffled window is held as it was read, in blocks of `untransformed`, and transformed as it leaves.
    transforms_late: bool
    untransformed: BlockLayout | None
    #: For all records that are being read, or wait for the consumer.
    ahead_bytes: int
    #: For each worker's indexes of videos.
    memo_bytes: int

    @classmethod
    def of(cls, job: Job, wanted: Workers, batch_size: int | None) -> "Budget":
        memory, probe = job.options.memory, job.probe
        transforms = job.options.transform is not None and wanted.are_processes
        is_finished_in_task = transforms or job.options.transform is None
        # Within one process, a record that no batch is waiting for is handed on as the object that it is.
        uses_rows = is_finished_in_task and has_rows(probe.specs) and (wanted.are_processes or batch_size is not None)
        specs = probe.specs if uses_rows else None
        record_bytes = max(1, sum(spec.num_bytes for spec in leaves(specs)) if uses_rows else probe.record_bytes)

        are_images = job.one_record_per_file and not probe.open_bytes and is_ours(job.load_data)
        factor = _STILL_IMAGE_FACTOR if are_images and wanted.are_processes else 1
        task_bytes = min(factor * _TASK_BYTES, memory // (8 * max(1, wanted.count)))
        share_of_epoch = len(job.catalog) * probe.records // (_LEAST_TASKS_FOR_WORKER * max(1, wanted.count))
        task_records = max(SMALL_TASK_RECORDS, factor * min(_TASK_RECORDS, share_of_epoch))
        task_records = min(task_records, task_bytes // record_bytes)
        if not wanted.count:
            # A user's `load_data` may have side effects, so it is called for no file before that is asked for.
            calls_for_each_record = job.one_record_per_file and not job.reader.traits.thread_safe
            task_records = batch_size or (1 if calls_for_each_record else min(SMALL_TASK_RECORDS, task_records))
        task_records = max(1, min(task_records, memory // (4 * record_bytes)))
        # A batch that is too large for a block is put together from several.
        batch_rows = batch_size if batch_size and batch_size * record_bytes <= memory // 4 else task_records
        batches_in_block = min(task_records // batch_rows, _LEAST_BLOCK_BYTES // (batch_rows * record_bytes))
        block_rows = batch_rows * max(1, batches_in_block)

        is_shuffled = not job.reads_in_order
        # The order sizes its windows by the records as they are read. Enlarged by a transform, they would not fit.
        transforms_late = is_shuffled and transforms and record_bytes > probe.record_bytes
        # "mixed" plans its open files into half of the memory. Under the other orders each worker has one open.
        keeps_files_open = is_shuffled and not job.order.reopens_files
        one_worker = _RECORDS_IN_HAND * record_bytes + (0 if keeps_files_open else probe.open_bytes)
        one_worker += min(GROUP_BYTES, GROUP_RECORDS * probe.record_bytes) if transforms else 0
        workers = min(wanted.count, max(1, memory // (4 if keeps_files_open else 2) // one_worker))
        memo_bytes = memory // 8 if is_shuffled and job.order.reopens_files else 0
        ahead_bytes = memory // 2 if keeps_files_open else memory - memo_bytes - workers * one_worker
        if not is_shuffled:
            ahead_bytes -= _BLOCKS_OF_CONSUMER * block_rows * record_bytes
        return cls(
            workers=workers,
            transforms=transforms,
            record_bytes=record_bytes,
            task_records=task_records,
            task_bytes=task_bytes,
            task_files=_LIGHT_FILES_IN_TASK if probe.open_bytes < _LIGHT_FILE_BYTES else 1,
            block_rows=block_rows,
            batch_rows=batch_rows,
            finished=BlockLayout.of(specs, block_rows),
            transforms_late=transforms_late,
            untransformed=BlockLayout.of(probe.loaded_specs, block_rows) if transforms_late else None,
            ahead_bytes=ahead_bytes,
            memo_bytes=memo_bytes // max(1, workers),
        )

    @property
    def block_bytes(self) -> int:
        return self.block_rows * self.record_bytes

    def spare_bytes(self, memory: int, decoder_bytes: int) -> int:
        """What blocks may borrow from the half of `memory` that "mixed" keeps for decoders, if those need less.

        Without it, two windows never fit at once, and the workers would all stop at the end of each.
        """
        unused = memory // 2 - decoder_bytes - _BLOCKS_OF_CONSUMER * self.block_bytes
        return max(0, min(unused, _PARTLY_FILLED_BLOCKS * self.block_bytes))
