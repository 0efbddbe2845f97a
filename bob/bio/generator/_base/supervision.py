"""Lets code deep in a read answer to the pool whose thread it runs on. On other threads these do nothing."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Protocol

from .buffers import Recycler


class Cancelled(BaseException):
    """The pass was closed. Not an `Exception`, so that no error policy takes it for a bad file."""


class Supervisor(Protocol):
    stopped: bool
    recycler: Recycler

    def reserve(self, num_bytes: int) -> None: ...

    def release(self, num_bytes: int) -> None: ...


class _Current(threading.local):
    supervisor: Supervisor | None = None


current = _Current()


def stop_if_cancelled() -> None:
    supervisor = current.supervisor
    if supervisor is not None and supervisor.stopped:
        raise Cancelled


def recycler() -> Recycler | None:
    return current.supervisor and current.supervisor.recycler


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
