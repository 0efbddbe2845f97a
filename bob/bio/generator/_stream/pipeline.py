"""One pass through all its stages: order, schedule, skip, label, transform, batch."""

import contextlib
import dataclasses
import logging
from collections.abc import Generator

from .._order.base import EpochInputs
from .._order.plan import Plan
from .._order.progress import Progress
from .._order.shard import RankShard
from .._readers.protocol import Epoch
from .batches import Batching, Delivery, batches, batches_in_step
from .budget import Budget
from .counting import RecordCounter
from .executors.choice import LoaderWorkers, Workers, may_choose_processes, thread_workers, workers_for
from .executors.keeper import WorkerKeeper
from .executors.processes import WorkerFailed
from .failures import FailurePolicy
from .finishing import KnownFiles, TransformClock, finish
from .job import Job
from .records import Records
from .schedule import Schedule
from .tasks import PassSettings

logger = logging.getLogger(__name__)


class Pipeline:
    """Reads what `progress` leaves for `shard`. While it runs, it owns the workers and the open files.

    It keeps no position and no epoch, so it runs alike in the trainer's process and in a `DataLoader` worker. It uses
    worker processes only if it has a `keeper` for them.
    """

    def __init__(
        self,
        job: Job,
        shard: RankShard,
        progress: Progress,
        keeper: WorkerKeeper | None = None,
        loader_workers: LoaderWorkers | None = None,
    ) -> None:
        *earlier, stage = progress.under(shard.layout).stages
        self._job, self._shard, self._start = job, shard, stage.position
        self._keeper, self._loader_workers, self._is_resumed = keeper, loader_workers, progress.has_begun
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
        if self._shard.layout.remainder == "shorten":
            ends = self.plan.batch_ends(self._start, batching.size)
            return batches_in_step(arriving, self._job.catalog, batching, ends)
        return batches(arriving, self._job.catalog, batching)

    def records(self, may_borrow: bool = False, batch_size: int | None = None) -> Generator[Records, None, None]:
        job = self._job
        known: KnownFiles = {}
        with job.in_use(), contextlib.ExitStack() as resources:
            schedule = self._schedule(resources, batch_size, may_borrow)
            self._counter.count_elsewhere = schedule.count
            resources.callback(setattr, self._counter, "count_elsewhere", None)
            self._log_remainder()
            clock = TransformClock(self._suggest_processes)
            has_records = self._is_resumed
            arriving = schedule.records(self.plan.windows(self._start))
            for records in FailurePolicy(job, self.plan, self._counter, schedule).without_failures(arriving):
                has_records = True
                yield finish(records, job, self._epoch, known, clock)
        job.report_all_skipped(has_records)

    def _schedule(self, resources: contextlib.ExitStack, batch_size: int | None, may_borrow: bool) -> Schedule:
        job, keeper = self._job, self._keeper
        if keeper is not None and not keeper.has_given_up:
            try:
                return self._schedule_on(workers_for(job, self._loader_workers), resources, batch_size, may_borrow)
            except (WorkerFailed, OSError) as error:
                if job.options.processes is not None or self._loader_workers is not None:
                    raise
                logger.warning("Reading on threads, which is slower, because worker processes did not start: %s", error)
                keeper.has_given_up = True
        return self._schedule_on(thread_workers(job), resources, batch_size, may_borrow)

    def _schedule_on(
        self, workers: Workers, resources: contextlib.ExitStack, batch_size: int | None, may_borrow: bool
    ) -> Schedule:
        job = self._job
        budget = Budget.of(job, workers, batch_size)
        is_on_demand = not budget.workers and budget.task_records == 1 and job.reads_in_order
        settings = PassSettings(
            self._epoch,
            budget.finished,
            budget.untransformed,
            makes_batches=batch_size is not None,
            memo_bytes=budget.memo_bytes,
            lends_buffers=may_borrow and is_on_demand and job.options.transform is None,
        )
        keeper = self._keeper or WorkerKeeper()
        workers = dataclasses.replace(workers, count=budget.workers)
        executor = resources.enter_context(keeper.executor(job, workers, settings))
        # Where each file is one record, the length is known without counting.
        length = self.plan.records_left(self._start) if job.one_record_per_file else None
        return Schedule(job, self._counter, executor, budget, not self._shard.layout.has_equal_ranks, length)

    def _suggest_processes(self, share: float) -> None:
        keeper = self._keeper
        is_undecided = self._job.options.processes is None and may_choose_processes()
        if keeper is not None and is_undecided and not keeper.has_suggested:
            keeper.has_suggested = True
            logger.warning(
                "Your transform takes %.0f%% of this pass's time, on one core. If it keeps no state from one record to "
                "the next, pass processes='auto' to run it on all cores. processes=0 turns this hint off.",
                100 * share,
            )

    def _log_remainder(self) -> None:
        layout = self._shard.layout
        if not layout.has_equal_ranks:
            return
        total = self._job.order.epoch_length(self.plan.inputs)
        if left_over := total % layout.ranks:
            logger.info(
                "To make %d ranks equally long, each epoch %s of %d records.",
                layout.ranks,
                f"repeats {layout.ranks - left_over}" if layout.remainder == "pad" else f"drops {left_over}",
                total,
            )
