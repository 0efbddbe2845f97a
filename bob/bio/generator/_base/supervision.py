"""Lets code deep in a read answer to the pool whose thread it runs on. On other threads these do nothing."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Generic, Protocol, TypeVar

from .buffers import Recycler

T = TypeVar("T")


class Cancelled(BaseException):
    """The pass was closed. Not an `Exception`, so that no error policy takes it for a bad file."""


class Supervisor(Protocol):
    """What a pool offers to the code on its threads."""

    stopped: bool
    recyclers: dict[str, Recycler]

    def reserve(self, num_bytes: int) -> None: ...

    def release(self, num_bytes: int) -> None: ...


class _Current(threading.local):
    """The pool that this thread belongs to, if any."""

    supervisor: Supervisor | None = None


current = _Current()


def stop_if_cancelled() -> None:
    supervisor = current.supervisor
    if supervisor is not None and supervisor.stopped:
        raise Cancelled


def recycler(purpose: str) -> Recycler | None:
    return None if current.supervisor is None else current.supervisor.recyclers[purpose]


class Promise(Generic[T]):
    """Carries one value from a task to a later one."""

    def __init__(self) -> None:
        self._value: T | None = None
        self._ready = threading.Event()

    def put(self, value: T | None) -> None:
        self._value = value
        self._ready.set()

    def take(self) -> T | None:
        while not self._ready.wait(0.05):
            stop_if_cancelled()
        value, self._value = self._value, None
        return value


@contextlib.contextmanager
def reserved(num_bytes: int) -> Iterator[None]:
    """Wait until `num_bytes` fit in the pool's memory, and count them against it meanwhile."""
    supervisor = current.supervisor
    if supervisor is None or not num_bytes:
        yield
        return
    supervisor.reserve(num_bytes)
    try:
        yield
    finally:
        supervisor.release(num_bytes)
