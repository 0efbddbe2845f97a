"""One worker's share of one epoch, through all stages: order, read, skip, label, transform, batch."""

import contextlib
import dataclasses
import logging
from collections.abc import Generator, Iterator

from .._order.base import EpochInputs
from .._order.plan import Plan
from .._order.progress import Progress
from .._order.shard import WorkerShard
from .._order.window import Position
from .._readers.protocol import Epoch
from .batches import Batching, Delivery, batches
from .budget import MemoryBudget
from .counting import RecordCounter
from .failures import FailurePolicy
from .finishing import KnownFiles, TransformClock, finish
from .job import Job
from .machine import cores_of_rank
from .pool import Pool, make_pool
from .processes.ahead import NotReadAhead, ReadAhead, is_worth_reading_ahead, without_counting
from .processes.budget import ProcessBudget
from .processes.choice import can_start_processes, wanted_processes
from .processes.keeper import PoolKeeper
from .processes.messages import PassSettings
from .processes.pool import WorkerFailed
from .processes.schedule import ProcessSchedule
from .processes.tasks import PassTasks
from .reading import FileReader
from .records import Records
from .schedule import Schedule

logger = logging.getLogger(__name__)

#: A reader for the records that stand in for damaged ones, and the records of the pass.
_Reading = tuple[FileReader, Iterator[Records]]


class Pipeline:
    """Reads what `progress` leaves for `shard`. While it runs, it owns the threads and the open files.

    It keeps no position and no epoch, so it runs alike in the trainer's process and in a `DataLoader` worker. It uses
    worker processes only if it has a `keeper` for them.
    """

    def __init__(self, job: Job, shard: WorkerShard, progress: Progress, keeper: PoolKeeper | None = None) -> None:
        *earlier, stage = progress.under(shard.layout).stages
        self._job, self._shard, self._start = job, shard, stage.positions[shard.worker]
        self._keeper, self._is_resumed = keeper, progress.has_begun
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
        known: KnownFiles = {}
        with job.reader.in_use(), contextlib.ExitStack() as resources:
            reader, read = self._on_processes(resources, batch_size) or self._on_threads(
                resources, batch_size, may_borrow
            )
            self._log_remainder()
            clock = TransformClock(self._suggest_processes)
            has_records = self._is_resumed
            for records in FailurePolicy(job, self.plan, self._counter, reader).without_failures(read):
                has_records = True
                yield finish(records, job, self._epoch, known, clock)
        if not self._shard.worker:
            job.report_all_skipped(has_records)

    def _on_threads(self, resources: contextlib.ExitStack, batch_size: int | None, may_borrow: bool) -> _Reading:
        job = self._job
        budget = MemoryBudget.for_reading(job, self._shard.layout.workers, batch_size)
        may_borrow = may_borrow and budget.reads_on_demand and job.options.transform is None
        reader = FileReader(job, self._epoch, self._counter, may_borrow, budget.memo_bytes)
        resources.callback(reader.close)
        pool = resources.enter_context(contextlib.closing(make_pool(budget)))
        return reader, Schedule(job, reader, pool, budget, batch_size).records(self.plan.windows(self._start))

    def _on_processes(self, resources: contextlib.ExitStack, batch_size: int | None) -> _Reading | None:
        """`None` if this pass is to run on threads."""
        job, keeper = self._job, self._keeper
        if keeper is None or keeper.has_given_up or not (wanted := wanted_processes(job)):
            return None
        budget = ProcessBudget.of(job, wanted, batch_size)
        settings = PassSettings(
            self._epoch, budget.finished, budget.untransformed, batch_size is not None, budget.memo_bytes
        )
        try:
            tasks = resources.enter_context(
                keeper.running_pass(job, budget.processes, settings, self._shard, self._is_resumed)
            )
        except (WorkerFailed, OSError) as error:
            if job.options.processes is not None:
                raise
            logger.warning("Reading on threads, which is slower, because worker processes did not start: %s", error)
            keeper.has_given_up = True
            return None
        reader = FileReader(job, self._epoch, self._counter)
        resources.callback(reader.close)
        here = Schedule(job, reader, Pool(), MemoryBudget(threads=0, pool_bytes=0, task_bytes=0), None)
        may_shorten, length = not self._shard.layout.has_equal_ranks, _known_length(job, self.plan, self._start)
        schedule = ProcessSchedule(job, self._counter, tasks, budget, here, may_shorten, length)
        self._counter.count_elsewhere = schedule.count
        resources.callback(setattr, self._counter, "count_elsewhere", None)
        next_epoch = self._next_epoch(schedule, tasks, budget, here)
        return reader, schedule.records(self.plan.windows(self._start), next_epoch)

    def _next_epoch(
        self, running: ProcessSchedule, tasks: PassTasks, budget: ProcessBudget, here: Schedule
    ) -> Iterator[None]:
        """Each step of it gives the workers as much of the next epoch as fits beside the rest of this one."""
        job = self._job
        if not is_worth_reading_ahead(job):
            return
        counter = without_counting(self._counter)
        inputs = dataclasses.replace(self.plan.inputs, sizes=counter.sizes, epoch=self._epoch.number + 1, memo={})
        plan = Plan(job.order, inputs, self._shard)
        with contextlib.suppress(NotReadAhead, OSError):  # This epoch must not fail for want of memory for the next.
            length = _known_length(job, plan, Position())
            schedule = ProcessSchedule(job, counter, ReadAhead.after(tasks, job), budget, here, False, length)
            yield from schedule.start_ahead(plan.windows(Position()), running)

    def _suggest_processes(self, share: float) -> None:
        keeper = self._keeper
        is_undecided = self._job.options.processes is None and can_start_processes() and cores_of_rank() > 1
        if keeper is not None and is_undecided and not keeper.has_suggested:
            keeper.has_suggested = True
            logger.warning(
                "Your transform takes %.0f%% of this pass's time, on one core. If it keeps no state from one record to "
                "the next, pass processes='auto' to run it on all cores. processes=0 turns this hint off.",
                100 * share,
            )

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


def _known_length(job: Job, plan: Plan, start: Position) -> int | None:
    """The number of records from `start` on, where no file must be counted to tell it."""
    return plan.records_left(start) if job.one_record_per_file else None
