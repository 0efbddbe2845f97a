"""Passes that a plain `DataLoader` runs. It takes single records from us, and makes the batches itself."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from torch.utils.data import get_worker_info

from .._base.callers import caller
from .._base.errors import StateError
from .._order.shard import RankShard
from .._stream.epochs import EpochCounter
from .._stream.passes import Pass
from .._stream.state_migration import of_one_worker
from .._stream.stream import Stream
from . import _accelerate, _lightning
from ._tensors import collatable_record
from ._workers import loader_workers

_LOADERS = ("torch.utils.data.dataloader", "torchdata.stateful_dataloader")


class Consumer(NamedTuple):
    """What we need to know of the loader and the trainer around a data set."""

    batch_size: int = 1
    drops_last: bool = False
    worker_init_fn: Callable[[int], None] | None = None
    splits_among_ranks: bool = False
    skips_batches: bool = False
    trainer_epoch: int | None = None
    needs_state: bool = False

    @classmethod
    def calling(cls) -> "Consumer":
        """The one that is beginning a pass, or asking for the length."""
        loader = caller(*_LOADERS, methods=("_get_iterator", "__len__"))
        epoch = _lightning.beginning_epoch()
        has_state = hasattr(loader, "load_state_dict")
        return cls(
            getattr(loader, "batch_size", None) or 1,
            getattr(loader, "drop_last", False),
            getattr(loader, "worker_init_fn", None),
            _accelerate.splits_among_ranks(),
            _accelerate.skips_batches(),
            epoch,
            epoch is not None and not has_state and _lightning.cannot_resume_without_state(),
        )

    def in_later_pass(self) -> "Consumer":
        """A persistent worker sees the trainer as it was when the worker started."""
        return self._replace(skips_batches=False, trainer_epoch=None, needs_state=False)

    def shard_of(self, stream: Stream) -> RankShard:
        if not self.splits_among_ranks:
            return stream.shard(self.drops_last)
        if (shard := stream.job.options.shard) and (shard.world_size or 1) > 1:
            raise ValueError(
                f"Accelerate splits a DataLoader among the ranks, so it would split {shard} once more, and use only a "
                "part of the data. Leave out the shard, or give it dataset.loader(...)."
            )
        return RankShard()

    def refusal(self, stream: Stream) -> StateError | None:
        """For a resume that would go wrong."""
        if self.needs_state:
            return StateError(
                "A plain DataLoader has no position in this checkpoint, so Lightning would train on some records twice "
                "and lose others. Train with dataset.loader(...), which can resume anywhere."
            )
        if self.skips_batches and not stream.epochs.first_unused() and not stream.epochs.is_chosen():
            return StateError(
                "Batches are being skipped to resume a run, but the data set was not told of which epoch. Call its "
                "set_epoch first, or resume dataset.loader(...) with load_state_dict."
            )
        return None


class PlainPass(Iterator[Any]):
    """A pass in the trainer's process, or in a `DataLoader`'s worker.

    The first worker carries the whole stream, and spends `num_workers` on processes of ours. The others yield nothing,
    so the order and the batches are those of a loader without workers.

    It is a class and not a generator for two reasons. A worker must fix the epoch when its pass starts, not when it is
    first asked. And torchdata's `StatefulDataLoader` saves and loads the state of each worker's iterator.
    """

    def __init__(self, stream: Stream, consumer: Consumer) -> None:
        self._stream, self._consumer, self._worker = stream, consumer, get_worker_info()
        self._run: Pass | None = None
        self._records: Iterator[Any] = iter(())
        # It waits for the first record. Lightning hides an error from `iter` behind one of its own.
        self._refusal: StateError | None = None
        if self._worker is None or self._worker.id == 0:
            self._refusal = consumer.refusal(stream)
            self._begin()

    def __next__(self) -> Any:
        if self._refusal is not None:
            raise self._refusal
        return collatable_record(next(self._records))

    def close(self) -> None:
        self._records = iter(())

    def state_dict(self) -> dict[str, Any]:
        return {"is_idle": True} if self._run is None else self._stream.state_of(self._run.progress())

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state.get("is_idle"):
            return
        if (worker := self._worker) is not None:
            state = of_one_worker(state, worker.id, worker.num_workers)
            if worker.id:  # It finishes its share of a state of release 1.0. The epoch is the first worker's business.
                self._stream = self._stream.with_own_position(EpochCounter(shared=False))
        self._stream.go_to(self._stream.progress_in(state))
        self._begin()

    def _begin(self) -> None:
        consumer, worker, workers = self._consumer, self._worker, None
        if worker is not None and worker.id == 0 and worker.num_workers > 1:
            workers = loader_workers(worker.dataset, worker.num_workers, consumer.worker_init_fn)
        self._run = run = self._stream.begin(consumer.shard_of(self._stream), workers, consumer.trainer_epoch)
        run.steps_of_look = consumer.batch_size
        # A worker is asked for several batches at once, so it cannot tell a look. torchdata drops a pass that it has
        # restored to its end, and then begins another.
        if worker is not None or run.start.has_begun or consumer.trainer_epoch is not None:
            run.use_epoch()
        self._records = run.items(None)
