"""The number of the epoch, as a process and its `DataLoader` workers see it."""

import contextlib
import multiprocessing
import os
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._base.locks import ProcessLock
from .._base.shared import SharedArray, is_spawning
from .machine import is_loader_worker

_LOCK_SECONDS = 10
_COUNTER = np.dtype([(name, np.int64) for name in ("epoch", "times_set", "is_used", "is_chosen", "trainer_epoch")])
_NO_TRAINER = -1


class Mark(NamedTuple):
    """The epoch that a pass began in. Once the counter differs from it, that pass can no longer change the counter."""

    epoch: int
    times_set: int


class EpochCounter:
    """Holds the epoch. With `shared`, the workers that this process starts can read and advance it.

    A pass marks its epoch as used. The counter advances when that pass ends, or when another begins before that.
    """

    def __init__(self, shared: bool, epoch: int = 0) -> None:
        self._is_shared = shared
        self._counter = SharedArray((), _COUNTER, shared)
        self._counter.values["epoch"], self._counter.values["trainer_epoch"] = epoch, _NO_TRAINER
        # Unlike a fork context's lock, this one can go to a process of any kind. It is re-entrant, because the garbage
        # collector may end a pass at any moment.
        self._lock: Any = multiprocessing.get_context("spawn").RLock() if shared else ProcessLock()
        self._owner = os.getpid()
        if shared:
            _SHARED_COUNTERS.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        """Only a worker that is being started shares the counter. Any other copy counts on by itself."""
        if self._is_shared and is_spawning():
            self.claim()
            return _joined, (dict(vars(self)),)
        return EpochCounter, (self._is_shared, self.first_unused())

    def mark(self) -> Mark:
        with self._locked() as counter:
            return _mark(counter)

    def times_set(self) -> int:
        """This is asked for every record, and one number can be read without the lock."""
        return int(self._counter.values["times_set"])

    def is_chosen(self) -> bool:
        """Whether the user has set the epoch, and it has not advanced since."""
        with self._locked() as counter:
            return bool(counter["is_chosen"])

    def first_unused(self) -> int:
        with self._locked() as counter:
            return int(counter["epoch"] + counter["is_used"])

    def set(self, epoch: int, is_chosen: bool = True) -> None:
        with self._locked() as counter:
            _change(counter, epoch)
            counter["times_set"] += 1
            counter["is_chosen"] = is_chosen

    def begin(self, trainer_epoch: int | None = None) -> Mark:
        """The epoch of a new pass. Where a trainer tells its own, ours moves as far as that has moved.

        So a data set that is new to a run catches up with it, and a pass that is begun twice has one epoch. A run that
        starts from 0 goes on after the last one.
        """
        with self._locked() as counter:
            last = int(counter["trainer_epoch"])
            if not trainer_epoch or (counter["is_chosen"] and not counter["is_used"]):
                step = int(counter["is_used"])
            elif last == _NO_TRAINER:
                step = int(counter["is_used"]) + trainer_epoch
            else:
                # The last pass has advanced the counter already if it has ended.
                step = trainer_epoch - last - 1 + int(counter["is_used"])
            if step or counter["is_used"]:
                _change(counter, max(0, int(counter["epoch"]) + step))
            if trainer_epoch is not None:
                counter["trainer_epoch"], counter["is_used"] = trainer_epoch, True
            return _mark(counter)

    def use(self, begun: Mark) -> None:
        with self._locked() as counter:
            if begun == _mark(counter):
                counter["is_used"] = True

    def end(self, begun: Mark) -> bool:
        """Advance, if the pass that began at `begun` has used the present epoch."""
        with self._locked() as counter:
            if advances := begun == _mark(counter) and bool(counter["is_used"]):
                _change(counter, begun.epoch + 1)
            return advances

    def claim(self) -> None:
        """A child process that is no worker, such as a rank, counts its own epochs from here on."""
        if self._is_shared and self._owner != os.getpid() and not is_loader_worker():
            inherited = self._counter.values.copy()
            EpochCounter.__init__(self, shared=True)
            self._counter.values[...] = inherited

    @contextlib.contextmanager
    def _locked(self) -> Iterator[Any]:
        self.claim()
        if not self._lock.acquire(timeout=_LOCK_SECONDS):
            raise RuntimeError("A DataLoader worker was killed while it noted the epoch. Make a new data set.")
        try:
            yield self._counter.values
        finally:
            self._lock.release()


def _mark(counter: Any) -> Mark:
    return Mark(int(counter["epoch"]), int(counter["times_set"]))


def _change(counter: Any, epoch: int) -> None:
    counter["epoch"] = epoch
    counter["is_used"] = counter["is_chosen"] = False


def _joined(attributes: dict[str, Any]) -> EpochCounter:
    counter = EpochCounter.__new__(EpochCounter)
    vars(counter).update(attributes)
    _SHARED_COUNTERS.add(counter)
    return counter


_SHARED_COUNTERS: "weakref.WeakSet[EpochCounter]" = weakref.WeakSet()


def _claim_all() -> None:
    """A rank may fork its workers without having touched the data set."""
    for counter in list(_SHARED_COUNTERS):
        counter.claim()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_claim_all)
