"""The number of the epoch, as a process and all its `DataLoader` workers see it."""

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
_MOST_OPEN_PASSES = 16


def _integers(*names: str) -> np.dtype[Any]:
    return np.dtype([(name, np.int64) for name in names])


_COUNTER = _integers("epoch", "revision", "times_set", "is_taken", "is_chosen", "passes")
# A pass of a `DataLoader` that is not ours. Its workers know it by their base seed and by their own count of passes.
_PASS = _integers("serial", "epoch", "revision", "base_seed", "call", "joined", "finished")


class Mark(NamedTuple):
    """The epoch at some time. Every change makes a new revision, even a change to the same number."""

    epoch: int
    revision: int


class EpochCounter:
    """Holds the epoch of the next pass. With `shared`, the workers that this process starts can read and advance it."""

    def __init__(self, shared: bool, epoch: int = 0) -> None:
        self._is_shared = shared
        self._counter = SharedArray((), _COUNTER, shared)
        self._counter.values["epoch"] = epoch
        self._passes = SharedArray((_MOST_OPEN_PASSES,), _PASS, shared)
        # Unlike a fork context's lock, this one can go to a process of any kind.
        self._lock: Any = multiprocessing.get_context("spawn").Lock() if shared else ProcessLock()
        self._owner = os.getpid()
        if shared:
            _SHARED_COUNTERS.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        """Only a worker that is being started shares the counter. Any other copy counts on by itself."""
        if self._is_shared and is_spawning():
            self.claim()
            return _joined, (dict(vars(self)),)
        return EpochCounter, (self._is_shared, self.mark().epoch)

    def mark(self) -> Mark:
        with self._locked() as counter:
            return _mark(counter)

    def times_set(self) -> int:
        """This is asked for every record, and one number can be read without the lock."""
        return int(self._counter.values["times_set"])

    def is_chosen(self) -> bool:
        """Whether the epoch was set, and has not advanced since."""
        with self._locked() as counter:
            return bool(counter["is_chosen"])

    def first_untaken(self) -> int:
        """The epoch that `take` would give."""
        with self._locked() as counter:
            return int(counter["epoch"] + counter["is_taken"])

    def set(self, epoch: int) -> None:
        with self._locked() as counter:
            _change(counter, epoch)
            counter["times_set"] += 1
            counter["is_chosen"] = True

    def take(self) -> Mark:
        """An epoch that no other call has got. One that an unfinished pass took counts as over."""
        with self._locked() as counter:
            if counter["is_taken"]:
                _change(counter, counter["epoch"] + 1)
            counter["is_taken"] = True
            return _mark(counter)

    def advance(self, begun: Mark | None = None) -> bool:
        """Go to the next epoch. With `begun`, do so only if the epoch has not changed since then."""
        with self._locked() as counter:
            if begun not in (None, _mark(counter)):
                return False
            _change(counter, counter["epoch"] + 1)
            return True

    def join(self, base_seed: int, call: int, workers: int) -> tuple[Mark, int]:
        """A worker's pass, with its serial number. The first worker fixes the epoch for those that start later."""
        with self._locked() as counter:
            passes = self._passes.values
            # A program that seeds torch before each epoch repeats its base seeds, so a full pass is never joined.
            is_ours = (passes["base_seed"] == base_seed) & (passes["call"] == call) & (passes["joined"] < workers)
            if is_ours.any():
                place = int(np.argmax(is_ours))
            else:
                counter["passes"] += 1
                place = int(counter["passes"]) % _MOST_OPEN_PASSES
                passes[place] = int(counter["passes"]), *_mark(counter), base_seed, call, 0, 0
            passes["joined"][place] += 1
            return _mark(passes[place]), int(passes["serial"][place])

    def is_last_to_finish(self, serial: int, workers: int) -> bool:
        with self._locked():
            joined = self._passes.values[serial % _MOST_OPEN_PASSES]
            if joined["serial"] != serial:
                return False
            joined["finished"] += 1
            return bool(joined["finished"] == workers)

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


def _mark(row: Any) -> Mark:
    return Mark(int(row["epoch"]), int(row["revision"]))


def _change(counter: Any, epoch: int) -> None:
    counter["epoch"] = epoch
    counter["revision"] += 1
    counter["is_taken"] = counter["is_chosen"] = False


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
