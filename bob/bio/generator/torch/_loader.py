"""A `DataLoader` whose batches we build, and whose position is counted where they are consumed."""

import multiprocessing
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils.data import DataLoader

from .._base.nested import leaves
from .._order.progress import Progress
from .._stream.executors.choice import LoaderWorkers
from .._stream.passes import Pass
from .._stream.stream import Stream
from . import _accelerate
from ._lightning import LightningSampler
from ._tensors import Collate, as_pinned_tensors, as_tensors
from ._workers import loader_workers


class BioLoader(DataLoader):
    """What :meth:`BioIterableDataset.loader` returns. It yields ``(data, labels, keys)``: tensors, and a list.

    Its constructor takes what `DataLoader`'s does, because Lightning builds a loader anew from its attributes. But it
    starts none of torch's workers: the pass runs in this process, and `num_workers` are processes of ours.
    """

    def __init__(self, dataset: Any, collate_fn: Collate, **kwargs: Any) -> None:
        # Each pass draws a base seed. From torch's global generator, that would shift a resumed run's dropout.
        generator = torch.Generator().manual_seed((torch.initial_seed() + 1) % (1 << 63))
        stream, lightning_offset = dataset._stream, dataset._lightning_offset  # noqa: SLF001
        self._stream, self._batching = stream.with_own_position(), collate_fn.batching
        ours = {"batch_size": self._batching.size, "drop_last": self._batching.drop_last, "collate_fn": collate_fn}
        super().__init__(dataset, **{"generator": generator, **kwargs, **ours})
        self._lightning = LightningSampler(self._stream, lightning_offset)
        # `DataLoader` refuses a sampler for an iterable data set, and this one does not sample.
        object.__setattr__(self, "sampler", self._lightning)
        # The progress that was loaded, and how many batches had led to it, if its state told.
        self._loaded: tuple[Progress, int | None] | None = None
        self._has_told_length = self._was_prepared = False
        self._misled_accelerator: Any = None

    def __len__(self) -> int:
        """The number of batches in an epoch of this rank. A ``TypeError`` where skipping can shorten a pass.

        After a resume with other ranks or another batch size, it is that of the resumed epoch, while that has batches.
        """
        length = self.length_of(self._current_start())
        self._lightning.note_length(length)
        self._has_told_length = True
        return length

    def __iter__(self) -> Iterator[Any]:
        if self._misled_accelerator is not None:
            _accelerate.step_schedulers_once(self._misled_accelerator, self)
        self._lightning.before_pass()
        batches = BatchIterator(self, self._stream)
        self._lightning.watch(batches)
        return batches

    def set_epoch(self, epoch: int) -> None:
        """As :meth:`.BioIterableDataset.set_epoch`. Hugging Face's ``Trainer`` calls it."""
        self._stream.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch that was taken, as JSON. All ranks have the same."""
        run = self._stream.running
        if run is None:
            progress = self._stream.progress()
            steps = self._steps_before(progress)
        else:
            is_ahead = self._lightning.batches_ahead > 0 and run.steps > 0
            progress, steps = run.progress(without_last_step=is_ahead), self._steps_before(run.start)
            steps = None if steps is None else steps + run.steps - is_ahead
        return {**self._stream.state_of(progress), "steps": steps, **self._lightning.state()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Set the data set's epoch, and make the next pass go on from the saved position.

        The number of ranks, the number of workers and the batch size may all differ from those of the saved run.
        """
        progress = self._stream.progress_in(state)
        self._stream.go_to(progress)
        self._loaded = progress, state.get("steps")
        self._lightning.load_state(state, progress)

    @property
    def _is_accelerate_prepared(self) -> bool:
        """Accelerate's `prepare` asks this, and then leaves the loader alone. It gives each rank its share already."""
        if not self._was_prepared and (accelerator := _accelerate.preparing_accelerator()) is not None:
            self._was_prepared, self._misled_accelerator = True, accelerator if self._has_told_length else None
        return True

    @_is_accelerate_prepared.setter
    def _is_accelerate_prepared(self, _: bool) -> None:
        """`prepare` sets it on all that it returns."""

    # The rest is for `BatchIterator` and `LightningSampler`, and is no part of the public interface.

    def length_of(self, start: Progress) -> int:
        """The number of batches of the epoch that goes on from `start`, with those that were taken before."""
        if not self._stream.job.has_certain_length(self._stream.shard(self.drop_last).layout):
            raise TypeError("With on_error='skip', the length of a pass is not known before it ends.")
        if (steps := self._steps_before(start)) and (left := self.batches_left(start)):
            return steps + left
        return self.batches_left(Progress(start.epoch))

    def batches_left(self, progress: Progress) -> int:
        return self._stream.planned_batches(self._batching, progress)

    def begin_pass(self) -> tuple[Pass, Iterator[Any]]:
        run = self._stream.begin(self._stream.shard(self.drop_last), self._workers())
        convert = as_pinned_tensors if self.pin_memory and torch.cuda.is_available() else as_tensors
        return run, map(convert, run.items(self._batching))

    def _workers(self) -> LoaderWorkers | None:
        if not self.num_workers:
            return None
        method = (self.multiprocessing_context or multiprocessing).get_start_method(allow_none=True)
        may_fork = (method or multiprocessing.get_all_start_methods()[0]) == "fork"
        return loader_workers(self.dataset, self.num_workers, self.worker_init_fn, self.generator, may_fork)

    def _current_start(self) -> Progress:
        run = self._stream.running
        if run is None:
            return self._stream.progress()
        # Lightning asks for the next epoch's length before it starts that pass, and without ending the last one.
        is_used_up = run.start.has_begun and run.steps >= self.batches_left(run.start)
        return Progress(run.start.epoch + 1) if is_used_up else run.start

    def _steps_before(self, start: Progress) -> int | None:
        """`None` after a state that did not tell."""
        if not start.has_begun:
            return 0
        return self._loaded[1] if self._loaded and self._loaded[0].epoch == start.epoch else None


class BatchIterator(Iterator[Any]):
    """One pass of a `BioLoader`."""

    def __init__(self, loader: BioLoader, stream: Stream) -> None:
        self.loader, self._stream = loader, stream
        self.run, self._batches = loader.begin_pass()
        #: Whether the user, or a loaded state, has set the epoch of this pass.
        self.is_chosen = self._stream.epochs.is_chosen()
        self._first_batch: Any = None

    def __next__(self) -> Any:
        batch = next(self._batches)
        self._first_batch = batch if self.run.steps == 1 else None
        return batch

    def restart(self, start: Progress) -> None:
        """Go on as if the pass had begun at `start`. A first batch that the consumer holds is overwritten."""
        held = self._first_batch
        self._stream.go_to(start, is_chosen=False)
        self._batches = iter(())  # The old threads and workers stop before the new ones start.
        self.run, self._batches = self.loader.begin_pass()
        if held is not None:
            for old, new in zip(leaves(tuple(held)), leaves(tuple(next(self))), strict=True):
                if isinstance(old, list):
                    old[:] = new
                else:
                    old.set_(new)
            self._first_batch = held
