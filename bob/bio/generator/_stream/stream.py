"""`Stream`: the core that `BioGenerator`, the adapters and the commands all wrap."""

import logging
from collections.abc import Generator
from typing import Any

from .._base.checks import whole_number
from .._base.shared import is_spawning
from .._order.progress import Progress
from .._order.shard import Layout, Shard, WorkerShard
from .batches import Batching
from .epochs import EpochCounter
from .executors.choice import LoaderWorkers
from .executors.keeper import WorkerKeeper
from .job import Arguments, Job
from .machine import distributed_rank, environment_rank, has_several_tensorflow_devices
from .options import Options
from .passes import Pass
from .pipeline import Pipeline
from .probe import probed
from .state import check_can_move, describe_stream, load_state, save_state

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
        self._running: Pass | None = None
        self._loads = 0
        self._may_be_prefetched = False
        self._described: tuple[Job, dict[str, Any]] | None = None
        self._parents_rank: tuple[int, int] | None = None

    @classmethod
    def open(cls, arguments: Arguments, options: Options, for_torch: bool = False) -> "Stream":
        """Check the arguments, and load one record to learn the types and shapes."""
        job = probed(Job.of(arguments, options, shared=for_torch))
        logger.info("Initializing a data set of %d files.", len(job.catalog))
        return cls(job, for_torch=for_torch)

    def with_own_position(self) -> "Stream":
        return Stream(self.job, self.epochs, self._for_torch, self._keeper)

    def __getstate__(self) -> dict[str, Any]:
        # torch.distributed does not run in a spawned worker, so that is told its rank here.
        rank = distributed_rank() if is_spawning() else None
        return {**vars(self), "_described": None, "_parents_rank": rank}

    @property
    def epoch(self) -> int:
        return self.epochs.mark().epoch

    def set_epoch(self, epoch: int) -> None:
        """A loaded state of that same epoch stays in force."""
        self.epochs.set(whole_number("epoch", epoch, 0))

    def shard(self, workers: int = 1, batch_size: int | None = None) -> WorkerShard:
        """The first worker of this process's rank. The ranks are looked up anew, as they may start after the stream."""
        shard, distributed = self.job.options.shard, distributed_rank() or self._parents_rank
        if shard is None:
            shard = Shard() if self._for_torch and distributed else Shard(0, 1)
        if shard.rank is not None and shard.world_size is not None:
            rank, ranks = shard.rank, shard.world_size
        else:
            rank, ranks = distributed or environment_rank()
            Shard(rank, ranks)  # This refuses a rank that is out of range.
        return WorkerShard(Layout.of(ranks, shard.remainder, workers, batch_size), rank)

    def records(self) -> Generator[Any, None, None]:
        """A pass in this process. It begins when its first record is asked for."""
        run = self.begin(self.shard())
        yield from run.follow(self.pipeline(run.shard, run.start).single_records(may_borrow=True), self.finish)

    def batches(self, batching: Batching, for_tensorflow: bool = False) -> Generator[Any, None, None]:
        """As `records`. Keras looks at a batch before it trains, and never asks for the one after the last."""
        follows_a_look = self.running is not None
        run = self.begin(self.shard(), keep_loaded=for_tensorflow)
        self._may_be_prefetched = for_tensorflow and (follows_a_look or self._may_be_prefetched)
        yield from run.follow(
            self.pipeline(run.shard, run.start).batches(batching), self.finish, end_early=for_tensorflow
        )

    def pipeline(self, shard: WorkerShard, start: Progress, loader_workers: LoaderWorkers | None = None) -> Pipeline:
        return Pipeline(self.job, shard, start, self._keeper, loader_workers)

    def begin(self, shard: WorkerShard, new_epoch_after_break: bool = False, keep_loaded: bool = False) -> Pass:
        """Start a pass. With `keep_loaded`, a loaded state stays in force until a pass from it has run to its end."""
        mark = self.epochs.take() if new_epoch_after_break else self.epochs.mark()
        start = self.start_of(mark.epoch)
        check_can_move(self.job, start, shard.layout)
        self._loaded = start if keep_loaded else None
        self._running = Pass(shard, start, self.epochs, mark, self._loads)
        return self._running

    def start_of(self, epoch: int) -> Progress:
        """Where a pass of `epoch` would start."""
        return self._loaded if self._loaded is not None and self._loaded.epoch == epoch else Progress(epoch)

    def finish(self, run: Pass) -> None:
        """End the epoch, because `run` has delivered all its records."""
        if run.has_ended or run.loads != self._loads:
            return  # If a state was loaded meanwhile, the pass is a leftover.
        run.has_ended, self._loaded = True, None
        # `BioGenerator.epoch` counts every finished pass. Under torch, workers prefetch, so a pass may well end after
        # the user has set the next epoch, which must then stand.
        if self.epochs.advance(run.mark if self._for_torch else None):
            logger.info("Elapsed %d epoch(s).", self.epoch)

    @property
    def running(self) -> Pass | None:
        """The last pass, unless it has ended or the epoch was set since its last step."""
        run = self._running
        return None if run is None or run.has_ended or run.is_overruled() else run

    def progress(self) -> Progress:
        """Where the running pass stands, or else where the next one would start."""
        return self.running.progress() if self.running else self.start_of(self.epochs.first_untaken())

    def may_be_ahead(self) -> bool:
        """Whether `tf.distribute` may have taken more batches than were trained on.

        We cannot see it. Its signs are several devices, and the look that Keras then takes at one batch.
        """
        return self._may_be_prefetched and self.running is not None and has_several_tensorflow_devices()

    def go_to(self, progress: Progress) -> None:
        """Make the next pass start from `progress`."""
        self._loaded, self._running = progress, None
        self._loads += 1
        self.epochs.set(progress.epoch)

    def state_of(self, progress: Progress) -> dict[str, Any]:
        return save_state(self._description(), self.shard(), progress)

    def progress_in(self, state: Any) -> Progress:
        """Raises a `StateError` for a state that is not of this stream."""
        return load_state(self.job, self._description(), self.shard(), state)

    def planned_records(self) -> int:
        """The length of this rank's whole epoch, if nothing is skipped on the way. It counts the files."""
        with self.job.in_use():
            return Pipeline(self.job, self.shard(), Progress(self.progress().epoch)).plan.rank_length()

    def records_left(self, progress: Progress, shard: WorkerShard) -> int:
        """What `progress` leaves for all workers of a rank, if nothing is skipped on the way."""
        plan = Pipeline(self.job, shard, progress).plan
        positions = progress.under(shard.layout).stages[-1].positions
        with self.job.in_use():
            return sum(
                plan.of(shard._replace(worker=worker)).records_left(position)
                for worker, position in enumerate(positions)
            )

    def num_records(self) -> int:
        """The exact length of this rank's whole epoch. Where skipping can shorten it, only reading it all can tell."""
        shard = self.shard()
        if self.job.has_certain_length(shard.layout):
            return self.planned_records()
        return sum(map(len, self.pipeline(shard, Progress(self.epoch)).records()))

    def _description(self) -> dict[str, Any]:
        """It looks at every file, and some trainers ask for the state after each step."""
        if self._described is None or self._described[0] is not self.job:
            self._described = self.job, describe_stream(self.job)
        return self._described[1]
