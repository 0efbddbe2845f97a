"""The epoch of a data set, as its process and all `DataLoader` workers see it."""

import contextlib
import multiprocessing
import os
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from torch.utils.data import get_worker_info

from ._base.nested import Array
from ._base.shared import SharedArray, is_spawning

_PASSES = 16  # that can be under way at once
_LOCK_SECONDS = 10
_EPOCH, _REVISION, _SERIAL, _SEED, _CALL, _JOINED, _FINISHED, _TIMES_SET, _TAKEN = _COLUMNS = range(9)


class Mark(NamedTuple):
    """The board at some time. Every change of the epoch makes a new revision, also one to the same number."""

    epoch: int
    revision: int


class EpochBoard:
    """Row 0 has the epoch. The others are passes: the first worker latches the epoch, and the last advances it."""

    def __init__(self, mark: Mark = Mark(0, 0)) -> None:  # noqa: B008
        self._shared = SharedArray((1 + _PASSES, len(_COLUMNS)))
        self._shared.values[0, : _REVISION + 1] = mark
        # Unlike a fork context's lock, this one can go to a process of any kind.
        self._lock = multiprocessing.get_context("spawn").Lock()
        self._owner = os.getpid()
        _BOARDS.add(self)

    def __getstate__(self) -> Any:
        mark = self.mark()
        return dict(vars(self)) if is_spawning() else mark

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, Mark):
            EpochBoard.__init__(self, state)
        else:
            vars(self).update(state)
            _BOARDS.add(self)

    def mark(self) -> Mark:
        with self._rows() as rows:
            return _mark(rows[0])

    def set(self, epoch: int) -> Mark:
        with self._rows() as rows:
            rows[0, _EPOCH] = epoch
            rows[0, [_REVISION, _TIMES_SET]] += 1
            rows[0, _TAKEN] = False
            return _mark(rows[0])

    def times_set(self) -> int:
        with self._rows() as rows:
            return int(rows[0, _TIMES_SET])

    def first_untaken(self) -> int:
        with self._rows() as rows:
            return int(rows[0, _EPOCH] + rows[0, _TAKEN])

    def take(self) -> Mark:
        """An epoch for a pass of any `loader()`. One that an unfinished pass took is over."""
        with self._rows() as rows:
            if rows[0, _TAKEN]:
                _next_epoch(rows[0])
            rows[0, _TAKEN] = True
            return _mark(rows[0])

    def advance(self, begun: Mark) -> Mark | None:
        """End the epoch that began at `begun`, unless the epoch was set since."""
        with self._rows() as rows:
            if _mark(rows[0]) != begun:
                return None
            _next_epoch(rows[0])
            return _mark(rows[0])

    def join(self, base_seed: int, call: int, workers: int) -> tuple[Mark, int]:
        """The mark and serial number of the pass that a worker's base seed and its count of passes stand for."""
        with self._rows() as rows:
            passes = rows[1:]
            # A program that seeds torch before each epoch repeats base seeds. A pass that all have joined is another.
            found = (passes[:, _SEED] == base_seed) & (passes[:, _CALL] == call) & (passes[:, _JOINED] < workers)
            if found.any():
                row = passes[np.argmax(found)]
            else:
                rows[0, _SERIAL] += 1
                row = passes[rows[0, _SERIAL] % _PASSES]
                row[: _FINISHED + 1] = *rows[0, : _SERIAL + 1], base_seed, call, 0, 0
            row[_JOINED] += 1
            return _mark(row), int(row[_SERIAL])

    def is_last_to_finish(self, serial: int, workers: int) -> bool:
        with self._rows() as rows:
            row = rows[1 + serial % _PASSES]
            row[_FINISHED] += row[_SERIAL] == serial
            return bool(row[_SERIAL] == serial and row[_FINISHED] == workers)

    def claim(self) -> None:
        """A child that is no worker, such as a rank, counts its own epochs."""
        if self._owner != os.getpid() and get_worker_info() is None:
            EpochBoard.__init__(self, _mark(self._shared.values[0]))

    @contextlib.contextmanager
    def _rows(self) -> Iterator[Array]:
        self.claim()
        if not self._lock.acquire(timeout=_LOCK_SECONDS):
            raise RuntimeError("A DataLoader worker was killed while it noted the epoch. Make a new data set.")
        try:
            yield self._shared.values
        finally:
            self._lock.release()


def _mark(row: Array) -> Mark:
    return Mark(int(row[_EPOCH]), int(row[_REVISION]))


def _next_epoch(row: Array) -> None:
    row[[_EPOCH, _REVISION]] += 1
    row[_TAKEN] = False


_BOARDS: "weakref.WeakSet[EpochBoard]" = weakref.WeakSet()


def _claim_all() -> None:
    """A rank may fork its workers without having touched the data set."""
    for board in list(_BOARDS):
        board.claim()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_claim_all)
