"""A `DataLoader` whose batches we build, and whose position is counted where they are consumed."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from ._base.nested import Array, map_leaves
from ._base.shared import SharedArray
from ._order.order import needs_counts
from ._order.shard import Part
from ._stream.batches import Batching
from ._stream.census import planned_records
from ._stream.job import Job
from ._stream.passes import Pass
from ._stream.state import Progress, load_state, save_state
from ._torch_epochs import EpochBoard, Mark

_OURS = ("shuffle", "sampler", "batch_sampler", "collate_fn")


class _Batches(IterableDataset):
    """A ticket says what the next pass is: epoch, turn, rank, ranks, then each worker's position."""

    def __init__(self, job: Job, how: Batching, remainder: str, workers: int) -> None:
        self._job, self._how, self._remainder, self._workers = job, how, remainder, workers
        self._ticket: list[int] | None = None  # goes to new workers with their copy
        self._posted = SharedArray((4 + 2 * workers,))  # for persistent workers, whose copy is old

    def issue(self, progress: Progress, part: Part) -> None:
        positions = (number for worker in range(self._workers) for number in progress.position(worker))
        self._ticket = [progress.epoch, progress.turn, part.rank, part.ranks, *positions]
        self._posted.values[:] = self._ticket

    def __iter__(self) -> Iterator[Any]:
        epoch, turn, rank, ranks, *positions = self._ticket or self._posted.values.tolist()
        self._ticket = None
        info = get_worker_info()
        # A DataLoader always asks its first worker first, so that one takes the share whose turn it is.
        worker = ((info.id if info else 0) + turn) % self._workers
        part = Part(rank, ranks, self._remainder, worker, self._workers, self._how.size)
        start = Progress(epoch, tuple(zip(positions[::2], positions[1::2], strict=True))).position(worker)
        return self._tensors(Pass(self._job, epoch, part, start), worker)

    def _tensors(self, run: Pass, worker: int) -> Iterator[Any]:
        with contextlib.closing(run.batches(self._how)) as placed:
            for (data, labels, keys), position in placed:
                yield (map_leaves(_tensor, data), torch.from_numpy(labels), keys.tolist()), worker, position


def _tensor(array: Array) -> Any:
    return array.tolist() if array.dtype.hasobject else torch.from_numpy(array)


def _unchanged(batch: Any) -> Any:
    return batch


class BioLoader(DataLoader):
    """What :meth:`BioIterableDataset.loader` returns. It yields ``(data, labels, keys)``: tensors, and a list."""

    def __init__(self, job: Job, board: EpochBoard, part: Callable[[], Part], how: Batching, **kwargs: Any) -> None:
        if refused := [name for name in _OURS if kwargs.get(name)] or ["in_order"] * (not kwargs.get("in_order", True)):
            raise TypeError(
                f"loader() orders and builds its batches itself, so takes no {refused[0]}. "
                "Give the data set a shuffle or a transform, or use a plain DataLoader."
            )
        self._job, self._board, self._rank, self._how = job, board, part, how
        self._workers = max(1, kwargs.get("num_workers", 0))
        self._batches = _Batches(job, how, part().remainder, self._workers)
        self._progress, self._resume = Progress(0), Progress(0)
        self._running: Mark | None = None
        self._times_set = 0  # `_progress` holds until the running pass ends, or the epoch is set again
        # Each pass draws a base seed. From torch's global generator, that would shift a resumed run's dropout.
        generator = torch.Generator().manual_seed((torch.initial_seed() + 1) % (1 << 63))
        super().__init__(
            self._batches, **{"generator": generator, **kwargs, "batch_size": None, "collate_fn": _unchanged}
        )

    def __len__(self) -> int:
        """The number of batches of this rank. A ``TypeError`` where skipping can shorten a pass."""
        if not self._job.has_certain_length(part := self._part()):
            raise TypeError("With on_error='skip', the length of a pass is not known before it ends.")
        return self._how.count(planned_records(self._job, dataclasses.replace(part, workers=1)))

    def __iter__(self) -> Iterator[Any]:
        part, mark = self._part(), self._board.take()
        progress, self._times_set = self._start(mark.epoch), self._board.times_set()
        if self.num_workers and needs_counts(self._job.mode, part, self._job.single):
            planned_records(self._job, Part())  # here, on all cores, and not in each worker
        self._resume, self._progress, self._running = Progress(0), progress, mark
        self._batches.issue(progress, part)
        return _Iterator(self, super().__iter__(), mark)

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch that was taken, as JSON. Equally long ranks have the same."""
        if self._running is not None and self._times_set == self._board.times_set():
            return save_state(self._job, self._part(), self._progress)
        return save_state(self._job, self._part(), self._start(self._board.first_untaken()))

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Set the data set's epoch, and make the next pass go on from the saved position."""
        self._resume = load_state(self._job, self._part(), state)
        self._board.set(self._resume.epoch)

    def _start(self, epoch: int) -> Progress:
        return self._resume if self._resume.epoch == epoch else Progress(epoch)

    def _part(self) -> Part:
        return dataclasses.replace(self._rank(), workers=self._workers, batch_size=self._how.size)

    def _note(self, begun: Mark, worker: int, position: tuple[int, int]) -> None:
        if self._running == begun:
            positions = [tuple(self._progress.position(other)) for other in range(self._workers)]
            positions[worker] = tuple(position)
            self._progress = Progress(begun.epoch, tuple(positions), (worker + 1) % self._workers)  # type: ignore[arg-type]

    def _end(self, begun: Mark) -> None:
        if self._running == begun:
            self._board.advance(begun)
            self._running = None


class _Iterator(Iterator[Any]):
    def __init__(self, loader: BioLoader, inner: Iterator[Any], begun: Mark) -> None:
        self._loader, self._inner, self._begun = loader, inner, begun

    def __next__(self) -> Any:
        try:
            batch, worker, position = next(self._inner)
        except StopIteration:
            self._loader._end(self._begun)
            raise
        self._loader._note(self._begun, worker, position)
        return batch
