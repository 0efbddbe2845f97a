"""The data set inside `loader()`. Its items are whole batches."""

import functools
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.data import IterableDataset, get_worker_info

from .._base.nested import Array, map_leaves
from .._base.shared import SharedArray
from .._order.progress import Progress
from .._order.shard import Layout, Shard, WorkerShard
from .._stream.batches import Batching
from .._stream.pipeline import Pipeline
from .._stream.stream import Stream
from ._foreign import ForeignPass
from ._lightning import EpochOffset


class BatchDataset(IterableDataset):
    """Under our own loader, it reads what that has assigned, and tells with each batch where its worker stands.

    Accelerate's `skip_first_batches` puts another `DataLoader` around it. Under such a one it yields plain batches.
    """

    def __init__(self, stream: Stream, batching: Batching, lightning_offset: EpochOffset) -> None:
        self.stream, self.batching, self.lightning_offset = stream, batching, lightning_offset
        # A new worker finds its assignment in its copy of this object.
        self._assignment: tuple[WorkerShard, Progress] | None = None
        # A persistent worker's copy is old, so the epoch and the ranks of its later passes are in shared memory.
        self._posted = SharedArray((3,))
        self._passes_in_worker = 0

    def assign(self, shard: WorkerShard, start: Progress) -> None:
        self._assignment = shard, start
        self._posted.values[:] = start.epoch, shard.rank, shard.layout.ranks

    def unassign(self) -> None:
        self._assignment = None

    def __iter__(self) -> Iterator[Any]:
        info = get_worker_info()
        if info is not None:
            self._passes_in_worker += 1
        if self._assignment is None:
            return self._for_another_loader(is_in_worker=info is not None)
        shard, start = self._assignment
        if self._passes_in_worker > 1:
            epoch, rank, ranks = self._posted.values.tolist()
            remainder = (self.stream.job.options.shard or Shard()).remainder
            layout = Layout.of(ranks, remainder, shard.layout.workers, self.batching.size)
            shard, start = WorkerShard(layout, rank), Progress(epoch).under(layout)
        # A DataLoader always asks its first worker first, so that one takes the share whose turn it is.
        worker = ((info.id if info else 0) + start.stages[-1].turn) % shard.layout.workers
        deliveries = self.stream.pipeline(shard._replace(worker=worker), start).batches(self.batching)
        return ((_as_tensors(batch), worker, tuple(position)) for batch, position in deliveries)

    def _for_another_loader(self, is_in_worker: bool) -> Iterator[Any]:
        stream = self.stream
        if not stream.epoch and not stream.epochs.is_chosen():
            warnings.warn(
                "Another DataLoader was built around the one from loader(), as Accelerate and Hugging Face's Trainer "
                "do to skip batches when they resume. It reads epoch 0. To resume a later one, first call set_epoch.",
                stacklevel=2,
            )
        if is_in_worker:
            read = functools.partial(Pipeline.batches, batching=self.batching)
            return ForeignPass(stream, self._passes_in_worker, read, _as_tensors, self.batching.size)
        run = stream.begin(stream.shard(), new_epoch_after_break=True)
        return map(_as_tensors, run.follow(stream.pipeline(run.shard, run.start).batches(self.batching), stream.finish))


def _as_tensors(batch: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple([_as_tensor(part) if type(part) is np.ndarray else map_leaves(_as_tensor, part) for part in batch])


def _as_tensor(array: Array) -> Any:
    return array.tolist() if array.dtype.hasobject else torch.from_numpy(array)
