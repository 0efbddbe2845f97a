"""Keeps `loader()` in step with Lightning's epochs, also across a resume.

Lightning loads a loader's state only from a checkpoint in the middle of an epoch, and it never asks for the end of a
pass whose length it knows. What it always does is to call `loader.sampler.set_epoch(n)` before each epoch. For the
training loader, the first such call comes after `iter(loader)`, so it must be able to move a pass that has begun.
"""

import dataclasses
import itertools
import warnings
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from torch.utils.data import Sampler

from .._order.progress import Progress


@dataclasses.dataclass
class EpochOffset:
    """How far a data set's epoch is ahead of Lightning's, for instance after a look at one batch."""

    epochs: int | None = None


class LightningSampler(Sampler):
    """Stands where a `DataLoader` has its sampler, to hear Lightning's epoch. It samples nothing."""

    def __init__(self, offset: EpochOffset) -> None:
        self._offset = offset
        #: Lightning reads one batch ahead of training where a loader has no length.
        self.batches_ahead = 0
        self._epoch: int | None = None  # Lightning's own number. It is `None` under any other trainer.
        self._epoch_in_state: int | None = None
        self._open_pass: Callable[[], Any] = _no_pass
        self._last_length: int | None = None
        self._length_before_pass: int | None = None
        self._most_batches: int | None = None

    def __iter__(self) -> Iterator[None]:
        return itertools.repeat(None)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_open_pass": _no_pass}

    @property
    def set_epoch(self) -> Callable[[int], None]:
        """Only a training loader offers this. One for testing must not depend on how long the model has trained."""
        if self._epoch is None and self._unused_pass() is None:
            raise AttributeError("This sampler has no set_epoch. Call that of the loader, or of the data set.")
        return self._on_epoch_start

    def state(self) -> dict[str, int]:
        return {} if self._epoch is None else {"trainer_epoch": self._epoch}

    def load_state(self, state: dict[str, Any]) -> None:
        self._epoch_in_state, self._open_pass = state.get("trainer_epoch"), _no_pass

    def note_length(self, length: int) -> None:
        self._last_length = length

    def before_pass(self) -> None:
        """Lightning sometimes starts a pass and drops it unused. That must not use up an epoch or a state."""
        if self._epoch is not None and (unused := self._unused_pass()):
            unused.give_back()
        self._length_before_pass = self._last_length

    def watch(self, batches: Any) -> None:
        self._open_pass = weakref.ref(batches)

    def _unused_pass(self) -> Any:
        """The open `BatchIterator`, if no batch of it has been trained on."""
        batches = self._open_pass()
        if batches is None or batches.run.has_ended or batches.run.is_overruled():
            return None
        has_length = self._last_length is not None
        return batches if batches.run.steps <= (0 if has_length else 1) else None

    def _on_epoch_start(self, epoch: int) -> None:
        if batches := self._unused_pass():
            self.batches_ahead, self._most_batches = batches.run.steps, self._length_before_pass
            start = self._start_for(batches, epoch)
            self._offset.epochs = start.epoch - epoch
            if start.epoch != batches.run.start.epoch:
                batches.restart(start)
            self._check_length(batches.loader, start)
        elif batches := self._open_pass():
            self._check_length(batches.loader, Progress(batches.run.start.epoch + 1))
        self._epoch = epoch

    def _start_for(self, batches: Any, epoch: int) -> Progress:
        start = batches.run.start
        if start.has_begun:
            # After a checkpoint at an epoch's last batch, Lightning expects the next epoch, not the empty rest.
            if self._epoch_in_state is None:
                is_over = not batches.loader.batches_left(start)
            else:
                is_over = epoch > self._epoch_in_state
            return Progress(start.epoch + 1) if is_over else start
        if batches.is_chosen or not epoch:
            return start
        return Progress(epoch + (start.epoch if self._offset.epochs is None else self._offset.epochs))

    def _check_length(self, loader: Any, start: Progress) -> None:
        """Lightning takes no more batches in an epoch than `len` said when it set the loader up."""
        if self._most_batches is not None and (needed := loader.length_of(start)) > self._most_batches:
            warnings.warn(
                f"This epoch has {needed} batches, but Lightning will stop after {self._most_batches} and leave out "
                "the records of the rest. To resume with other ranks or another batch size, let a LightningDataModule "
                "hand on the loader's state_dict and load_state_dict, and set reload_dataloaders_every_n_epochs=1.",
                stacklevel=2,
            )


def _no_pass() -> None:
    return None
