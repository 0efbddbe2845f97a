"""One worker's share of one epoch, through all stages: order, read, skip, label, transform, batch."""

import contextlib
import logging
from collections.abc import Generator

from .._order.base import EpochInputs
from .._order.plan import Plan
from .._order.progress import Progress
from .._order.shard import WorkerShard
from .._readers.protocol import Epoch
from .batches import Batching, Delivery, batches
from .budget import MemoryBudget
from .counting import RecordCounter
from .failures import FailurePolicy
from .finishing import KnownFiles, finish
from .job import Job
from .pool import make_pool
from .reading import FileReader
from .records import Records
from .schedule import Schedule

logger = logging.getLogger(__name__)


class Pipeline:
    """Reads what `progress` leaves for `shard`. While it runs, it owns the threads and the open files.

    It keeps no position and no epoch, so it runs alike in the trainer's process and in a `DataLoader` worker.
    """

    def __init__(self, job: Job, shard: WorkerShard, progress: Progress) -> None:
        *earlier, stage = progress.under(shard.layout).stages
        self._job, self._shard, self._start = job, shard, stage.positions[shard.worker]
        self._epoch = Epoch(job.options.seed, progress.epoch)
        job.leave_parents_archives()
        self._counter = RecordCounter(job, self._epoch, shard)
        inputs = EpochInputs(
            num_files=len(job.catalog),
            one_record_per_file=job.one_record_per_file,
            sizes=self._counter.sizes,
            classes=job.catalog.classes,
            seed=job.options.seed,
            epoch=progress.epoch,
            memory=job.options.memory,
        )
        self.plan = Plan(job.order, inputs, shard, tuple(earlier))

    def single_records(self, may_borrow: bool = False) -> Generator[Delivery, None, None]:
        """With `may_borrow`, the caller is done with each record before it asks for the next."""
        with contextlib.closing(self.records(may_borrow=may_borrow)) as arriving:
            for records in arriving:
                section, offset = records.start
                for row, key in enumerate(records.keys):
                    yield (records.data[row], records.labels[row], key), (section, offset + row + 1)

    def batches(self, batching: Batching) -> Generator[Delivery, None, None]:
        arriving = self.records(batch_size=batching.size if batching.pad is None else None)
        return batches(arriving, self._job.catalog, batching)

    def records(self, may_borrow: bool = False, batch_size: int | None = None) -> Generator[Records, None, None]:
        job = self._job
        budget = MemoryBudget.for_reading(job, self._shard.layout.workers, batch_size)
        may_borrow = may_borrow and budget.reads_on_demand and job.options.transform is None
        known: KnownFiles = {}
        with (
            job.reader.in_use(),
            contextlib.closing(FileReader(job, self._epoch, self._counter, may_borrow, budget.memo_bytes)) as reader,
            contextlib.closing(make_pool(budget)) as pool,
        ):
            self._log_remainder()
            read = Schedule(job, reader, pool, budget, batch_size).records(self.plan.windows(self._start))
            for records in FailurePolicy(job, self.plan, self._counter, reader).without_failures(read):
                yield finish(records, job, self._epoch, known)

    def _log_remainder(self) -> None:
        layout = self._shard.layout
        if not layout.has_equal_ranks or self._shard.worker:
            return
        total = self._job.order.epoch_length(self.plan.inputs)
        if left_over := total % layout.ranks:
            logger.log(
                logging.INFO if self._epoch.number else logging.WARNING,
                "To make %d ranks equally long, each epoch %s of %d records. Evaluate with Shard(remainder='keep').",
                layout.ranks,
                f"repeats {layout.ranks - left_over}" if layout.remainder == "pad" else f"drops {left_over}",
                total,
            )
