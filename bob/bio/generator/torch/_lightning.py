"""Keeps passes in step with Lightning's epochs, also across a resume.

Lightning loads a loader's state from only some checkpoints, and it never asks for the end of a pass whose length it
knows. What it always does is to call `loader.sampler.set_epoch(n)` before each epoch. For the training loader, the
first such call comes after `iter(loader)`, so it must be able to move a pass that has begun.

A plain `DataLoader` has no such sampler. There we read the epoch from the trainer when a pass begins.
"""

import dataclasses
import itertools
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from torch.utils.data import Sampler

from .._base.callers import caller
from .._base.errors import StateError
from .._order.progress import Progress
from .._stream.passes import Pass
from .._stream.ranks import LIGHTNING, lightning_trainer
from .._stream.stream import Stream

_FETCHERS = tuple(f"{package}.loops.fetchers" for package in LIGHTNING)


def beginning_epoch() -> int | None:
    """Lightning's number for the training epoch that it is making an iterator for, if it is doing that."""
    trainer = lightning_trainer()
    if trainer is None or (fetcher := caller(*_FETCHERS, methods=("__iter__",))) is None:
        return None
    loop = trainer.fit_loop
    if fetcher is not loop._data_fetcher:  # noqa: SLF001
        return None
    # After a checkpoint at an epoch's last batch, that epoch does not count as processed yet.
    return loop.epoch_progress.current.processed + _has_trained_in_epoch(loop)


def cannot_resume_without_state() -> bool:
    """Whether Lightning goes on within an epoch, or asks for the data before it has read its checkpoint."""
    if (trainer := lightning_trainer()) is None or trainer.ckpt_path is None:
        return False
    is_early = caller(*LIGHTNING, methods=("estimated_stepping_batches",)) is not None
    loop = trainer.fit_loop
    return is_early or (_has_trained_in_epoch(loop) and not loop.epoch_loop.batch_progress.is_last_batch)


def _has_trained_in_epoch(loop: Any) -> bool:
    epochs = loop.epoch_progress.current
    return epochs.started > epochs.processed and loop.epoch_loop.batch_progress.current.ready > 0


@dataclasses.dataclass
class EpochOffset:
    """How far a data set's epoch is ahead of Lightning's, for instance after an earlier run."""

    epochs: int | None = None


class LightningSampler(Sampler):
    """Stands where a `DataLoader` has its sampler, to hear Lightning's epoch. It samples nothing."""

    def __init__(self, stream: Stream, offset: EpochOffset) -> None:
        self._stream, self._offset = stream, offset
        #: Lightning reads one batch ahead of training where a loader has no length.
        self.batches_ahead = 0
        # Lightning's own numbers for the running epoch and for that of the loaded state. Other trainers give none.
        self._epoch: int | None = None
        self._epoch_in_state: int | None = None
        self._steps_in_state = 0
        self._first_pass_after_state: Pass | None = None
        self._open_iterator: Callable[[], Any] = _no_iterator
        # What `len` has said last, what it had said before the last pass, and the limit that Lightning has set by it.
        self._last_length: int | None = None
        self._length_before_pass: int | None = None
        self._most_batches: int | None = None

    def __iter__(self) -> Iterator[None]:
        return itertools.repeat(None)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_open_iterator": _no_iterator}

    @property
    def set_epoch(self) -> Callable[[int], None]:
        """Only a training loader offers this. One for testing must not depend on how long the model has trained."""
        if self._epoch is None and self._unused_iterator() is None:
            raise AttributeError("This sampler has no set_epoch. Call that of the loader, or of the data set.")
        return self._on_epoch_start

    def state(self) -> dict[str, int]:
        return {} if self._epoch is None else {"trainer_epoch": self._epoch}

    def load_state(self, state: dict[str, Any], progress: Progress) -> None:
        self._epoch_in_state, self._steps_in_state = state.get("trainer_epoch"), state.get("steps") or 0
        if progress.has_begun:
            self._offset.epochs = 0 if self._epoch_in_state is None else progress.epoch - self._epoch_in_state

    def note_length(self, length: int) -> None:
        self._last_length = length

    def before_pass(self) -> None:
        """Make up for the passes that Lightning drops, so that they use up no epoch and no loaded state."""
        self._length_before_pass = self._last_length
        if (run := self._stream.running) is None:
            return
        is_lightning = self._epoch is not None or self._epoch_in_state is not None
        if is_lightning and self._is_unused(run):
            self._stream.go_to(run.start, is_chosen=False)
        elif run is self._first_pass_after_state and run.steps == 1 < self._steps_in_state:
            # Under `max_steps`, Lightning ends the first epoch after a checkpoint of an epoch's end after one step.
            assert self._epoch is not None
            self._epoch_in_state = self._epoch + 1
            self._stream.go_to(run.progress(), is_chosen=False)

    def watch(self, iterator: Any) -> None:
        self._open_iterator = weakref.ref(iterator)
        if self._epoch is not None:
            iterator.run.steps_of_look = self._steps_before_training()

    def _steps_before_training(self) -> int:
        """Any step after these is no look, even if `limit_train_batches` makes it the only one."""
        return 1 if self._last_length is None else 0

    def _is_unused(self, run: Pass) -> bool:
        """Whether no batch of the pass has been trained on."""
        return run.steps <= self._steps_before_training()

    def _unused_iterator(self) -> Any:
        iterator = self._open_iterator()
        is_open = iterator is not None and iterator.run is self._stream.running
        return iterator if is_open and self._is_unused(iterator.run) else None

    def _on_epoch_start(self, epoch: int) -> None:
        if iterator := self._unused_iterator():
            self.batches_ahead, self._most_batches = iterator.run.steps, self._length_before_pass
            start, ends_a_state = self._start_for(iterator, epoch), iterator.run.start.has_begun
            if self._epoch is None and not start.has_begun and cannot_resume_without_state():
                raise StateError(
                    "Lightning resumes within an epoch, but has not given this loader its position, as happens after "
                    "estimated_stepping_batches. Let a LightningDataModule hand on state_dict and load_state_dict."
                )
            self._offset.epochs, iterator.is_chosen = start.epoch - epoch, False
            if start.epoch != iterator.run.start.epoch:
                iterator.restart(start)
                self._first_pass_after_state = iterator.run if ends_a_state else None
            iterator.run.steps_of_look = self._steps_before_training()
            self._refuse_a_short_epoch(iterator.loader, start)
        elif iterator := self._open_iterator():
            self._refuse_a_short_epoch(iterator.loader, Progress(iterator.run.start.epoch + 1))
        self._epoch = epoch

    def _start_for(self, iterator: Any, epoch: int) -> Progress:
        start = iterator.run.start
        if start.has_begun:
            # After a checkpoint at an epoch's last batch, Lightning expects the next epoch, and not the empty rest.
            if self._epoch_in_state is None:
                is_over = not iterator.loader.batches_left(start)
            else:
                is_over = epoch > self._epoch_in_state
            return Progress(start.epoch + 1) if is_over else start
        if iterator.is_chosen or not epoch:
            return start
        return Progress(epoch + (start.epoch if self._offset.epochs is None else self._offset.epochs))

    def _refuse_a_short_epoch(self, loader: Any, start: Progress) -> None:
        """Lightning takes no more batches in an epoch than `len` said when it set the loader up."""
        if self._most_batches is not None and (needed := loader.length_of(start)) > self._most_batches:
            raise StateError(
                f"This epoch has {needed} batches, but Lightning would stop after {self._most_batches} and leave out "
                "the records of the rest. To resume with other ranks or another batch size, let a LightningDataModule "
                "hand on the loader's state_dict and load_state_dict, and set reload_dataloaders_every_n_epochs=1."
            )


def _no_iterator() -> None:
    return None
