"""`Stream`: the core that `BioGenerator`, the adapters and the commands all wrap."""

import logging
from collections.abc import Generator
from typing import Any

from .._base.checks import whole_number
from .._base.errors import StateError
from .._base.shared import is_spawning
from .._order.progress import Progress
from .._order.shard import Layout, RankShard, Shard
from .batches import Batching
from .epochs import EpochCounter
from .executors.choice import LoaderWorkers
from .executors.keeper import WorkerKeeper
from .job import Arguments, Job
from .machine import environment_rank
from .options import Options
from .passes import Pass
from .pipeline import Pipeline
from .probe import probed
from .ranks import data_parallel_rank
from .state import check_can_move, counts_digest, describe_stream, load_state, save_state

logger = logging.getLogger(__name__)


class Stream:
    """A job, the number of its epoch, and the position in that epoch.

    With `for_torch`, it follows `torch.distributed` unless it has a `shard`, and shares its epoch with `DataLoader`
    workers. Several streams may have one `EpochCounter`, as the loaders of one data set do. Each has its own position.
    """

    def __init__(
        self, job: Job, epochs: EpochCounter | None = None, for_torch: bool = False, keeper: WorkerKeeper | None = None
    ) -> None:
        self.job = job
        self.epochs = epochs or EpochCounter(shared=for_torch)
        self._for_torch = for_torch
        self._keeper = keeper or WorkerKeeper()
        self._loaded: Progress | None = None
        self._last_pass: Pass | None = None
        # Both look at every file, and some trainers ask for the state after each step.
        self._described: tuple[Job, dict[str, Any]] | None = None
        self._counts_digests: dict[Any, str | None] = {}
        self._parents_rank: tuple[int, int] | None = None

    @classmethod
    def open(cls, arguments: Arguments, options: Options, for_torch: bool = False) -> "Stream":
        """Check the arguments, and load one record to learn the types and shapes."""
        job = probed(Job.of(arguments, options, shared=for_torch))
        logger.info("Initializing a data set of %d files.", len(job.catalog))
        return cls(job, for_torch=for_torch)

    def with_own_position(self, epochs: EpochCounter | None = None) -> "Stream":
        stream = Stream(self.job, epochs or self.epochs, self._for_torch, self._keeper)
        stream._parents_rank = self._parents_rank
        return stream

    def __getstate__(self) -> dict[str, Any]:
        # torch.distributed does not run in a spawned worker, so that is told its rank here.
        rank = data_parallel_rank() if is_spawning() else None
        return {**vars(self), "_described": None, "_parents_rank": rank}

    @property
    def epoch(self) -> int:
        return self.epochs.mark().epoch

    def set_epoch(self, epoch: int) -> None:
        """A loaded state of that same epoch stays in force."""
        self.epochs.set(whole_number("epoch", epoch, 0))

    def shard(self, drops_last: bool = False) -> RankShard:
        """This process's share. The ranks are looked up anew, as they may start after the stream."""
        shard, distributed = self.job.options.shard, data_parallel_rank() or self._parents_rank
        if shard is None:
            shard = Shard() if self._for_torch and distributed else Shard(0, 1)
        if shard.rank is not None and shard.world_size is not None:
            rank, ranks = shard.rank, shard.world_size
        else:
            rank, ranks = distributed or environment_rank()
            Shard(rank, ranks)  # This refuses a rank that is out of range.
        # An unshuffled pass repeats nothing. Where its batches must be whole, it drops what cannot be shortened.
        default = "pad" if self.job.order.name is not False else "drop" if drops_last else "shorten"
        return RankShard(Layout.of(ranks, shard.remainder or default), rank)

    def records(self) -> Generator[Any, None, None]:
        """A pass in this process. It begins when its first record is asked for."""
        yield from self.begin(self.shard()).items(None, may_borrow=True)

    def batches(self, batching: Batching) -> Generator[Any, None, None]:
        yield from self.begin(self.shard(batching.drop_last)).items(batching)

    def pipeline(self, shard: RankShard, start: Progress, loader_workers: LoaderWorkers | None = None) -> Pipeline:
        return Pipeline(self.job, shard, start, self._keeper, loader_workers)

    def begin(self, shard: RankShard, workers: LoaderWorkers | None = None, trainer_epoch: int | None = None) -> Pass:
        mark = self.epochs.begin(trainer_epoch)
        self._loaded = start = self.start_of(mark.epoch)
        shard = self._going_on(shard, start)
        check_can_move(self.job, start, shard.layout)
        self._counts_digests.clear()
        self._last_pass = Pass(self.pipeline(shard, start, workers), shard, start, self.epochs, mark)
        return self._last_pass

    def start_of(self, epoch: int) -> Progress:
        """Where a pass of `epoch` would start. A loaded state holds until a pass has used up its epoch."""
        is_used_up = self._last_pass is not None and self._last_pass.has_used_epoch
        return self._loaded if self._loaded and self._loaded.epoch == epoch and not is_used_up else Progress(epoch)

    @property
    def running(self) -> Pass | None:
        """The last pass, even if it was broken off, unless it has ended or the epoch was set since its last step."""
        run = self._last_pass
        return None if run is None or run.has_ended or run.is_overruled() else run

    def progress(self) -> Progress:
        """Where the running pass stands, or else where the next one would start."""
        if (run := self.running) is None:
            return self.start_of(self.epochs.first_unused())
        if run.is_prefetched:
            raise StateError(
                "The trainer takes batches before it needs them, so a run that resumed from this position would lose "
                "those. Save the epoch and the step instead, as the manual's recipe for Keras does."
            )
        return run.progress()

    def go_to(self, progress: Progress, is_chosen: bool = True) -> None:
        """Make the next pass start from `progress`. It `is_chosen` by the user, unless we only follow a trainer."""
        self._loaded, self._last_pass = progress, None
        self._counts_digests.clear()
        self.epochs.set(progress.epoch, is_chosen)

    def state_of(self, progress: Progress) -> dict[str, Any]:
        if self._described is None or self._described[0] is not self.job:
            self._described = self.job, describe_stream(self.job)
        # The running pass knows the sizes that its position counts in, even if the files have changed since.
        pipeline = self.running and self.running.pipeline
        counts = counts_digest(self.job, progress, self._counts_digests, pipeline.plan if pipeline else None)
        return save_state(self._described[1], counts, self.shard(), progress)

    def progress_in(self, state: Any) -> Progress:
        """Raises a `StateError` for a state that is not of this stream."""
        self._described = self.job, describe_stream(self.job)
        return load_state(self.job, self._described[1], self.shard(), state)

    def planned_records(self, shard: RankShard | None = None) -> int:
        """The length of this rank's whole epoch, if nothing is skipped on the way. It counts the files."""
        with self.job.in_use():
            return Pipeline(self.job, shard or self.shard(), Progress(self.epoch)).plan.rank_length()

    def planned_batches(self, batching: Batching, progress: Progress) -> int:
        """The number of batches from `progress` on, if nothing is skipped on the way. It counts the files."""
        shard = self._going_on(self.shard(batching.drop_last), progress)
        plan = Pipeline(self.job, shard, progress).plan
        position = progress.under(shard.layout).stages[-1].position
        with self.job.in_use():
            records = plan.records_left(position)
            if shard.layout.remainder == "shorten":
                return min(records, batching.count(plan.of_rank(0).records_left(position)))
        return batching.count(records)

    def num_records(self) -> int:
        """The exact length of this rank's whole epoch. Where skipping can shorten it, only reading it all can tell."""
        shard = self.shard()
        if self.job.has_certain_length(shard.layout):
            return self.planned_records()
        return sum(map(len, self.pipeline(shard, Progress(self.epoch)).records()))

    def _going_on(self, shard: RankShard, start: Progress) -> RankShard:
        """Ranks that began an epoch padded keep their shares, unless they were told another remainder."""
        padded = Layout(shard.layout.ranks, "pad")
        is_default = (self.job.options.shard or Shard()).remainder is None
        is_padded = start.has_begun and start.stages[-1].layout == padded
        return shard._replace(layout=padded) if is_default and is_padded else shard
