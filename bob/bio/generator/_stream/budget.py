"""How a pass spends `memory`.

The order sets its part aside first, for the window that it shuffles and the files that it keeps open. The rest is for
reading ahead. Of that, some is always in the hands of the threads and the consumer. The pool counts all else as it is
used: open decoders, and records that wait for their turn. Nothing here may change the order of the records.
"""

import dataclasses

from .job import Job

# Each handover between threads costs a thread switch, so records are handed over in chunks of about this size.
_CHUNK_BYTES = 2 << 20
# A thread holds the record that it hands over, and makes the next. Borrowed data is there once more, as the original.
_RECORDS_IN_HAND = 3
# The consumer holds the chunk that it works on, and still the last one while it takes the next.
_CONSUMER_HANDS = 2


@dataclasses.dataclass(frozen=True)
class MemoryBudget:
    """The shares of `memory` for one worker's pass."""

    #: 0 reads on the consumer's thread.
    threads: int
    #: What the pool may count at once.
    pool_bytes: int
    #: What a task is expected to ask for, before any has told.
    task_bytes: int
    chunk_bytes: int = 0
    #: Whether the threads stack the batches that lie within one file.
    stacks_batches: bool = False
    #: For the indexes of videos that the order opens again and again.
    memo_bytes: int = 0
    #: Whether a record is read only when the consumer asks for it.
    reads_on_demand: bool = False

    @classmethod
    def for_reading(cls, job: Job, workers: int, batch_size: int | None) -> "MemoryBudget":
        options, record_bytes = job.options, job.probe.record_bytes
        in_file_order = job.one_record_per_file or job.order.sequential
        read_ahead = options.memory if in_file_order else int(options.memory * job.order.read_ahead_fraction)
        memo_bytes = 0 if job.one_record_per_file or not job.order.reopens_files else read_ahead // 4
        read_ahead -= memo_bytes
        threads = _affordable_threads(job, job.threads(workers), read_ahead)
        if not threads and in_file_order and not job.reader.thread_safe:
            # A user's `load_data` may have side effects, so it runs no further than its consumer has asked.
            return cls(0, read_ahead, record_bytes, reads_on_demand=True)

        chunk_bytes = min(_CHUNK_BYTES, options.memory // (16 * max(1, threads)))
        batch_bytes = (batch_size or 0) * record_bytes
        is_unchanged = job.order.sequential and not (job.one_record_per_file or options.transform or options.cache)
        stacks = is_unchanged and threads > 1 and _CHUNK_BYTES < batch_bytes < options.memory // (4 * threads)
        one_hand = max(chunk_bytes, batch_bytes if stacks else 0) + _RECORDS_IN_HAND * record_bytes
        pool_bytes = max(read_ahead - (threads + _CONSUMER_HANDS) * one_hand, read_ahead // 4)
        return cls(threads, pool_bytes, max(record_bytes, job.probe.open_bytes), chunk_bytes, stacks, memo_bytes)

    @classmethod
    def for_whole_files(cls, job: Job, workers: int = 1) -> "MemoryBudget":
        """For counting, checking and caching files, where no record waits for a consumer."""
        memory = job.options.memory
        return cls(_affordable_threads(job, job.threads(workers), memory), memory, job.probe.open_bytes)


def _affordable_threads(job: Job, wanted: int, memory: int) -> int:
    """Fewer than `wanted` where each could not have a file open and its records in hand."""
    if wanted == 1:
        return 0
    records_in_hand = 1 if job.one_record_per_file else 2 * _RECORDS_IN_HAND
    one_thread = job.probe.open_bytes + records_in_hand * job.probe.record_bytes
    return max(1, min(wanted, memory // max(1, one_thread)))
