"""A lock for objects that are pickled and forked."""

import os
import threading
import weakref
from typing import Any


class ProcessLock:
    """Guards one process's threads. A copy, by pickle or by fork, starts unlocked."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        _ALL.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: Any) -> None:
        self._lock.release()

    def acquire(self, timeout: float = -1) -> bool:
        return self._lock.acquire(timeout=timeout)

    def release(self) -> None:
        self._lock.release()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return ProcessLock, ()


_ALL: "weakref.WeakSet[ProcessLock]" = weakref.WeakSet()


def _unlock_all() -> None:
    for lock in _ALL:
        lock._lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_all)
