"""Lets code deep in a read notice that its pass was closed. On the consumer's own thread these do nothing."""

import threading

from .buffers import Recycler


class Cancelled(BaseException):
    """The pass was closed. Not an `Exception`, so that no error policy takes it for a bad file."""


class Supervisor:
    """What the workers of one executor share."""

    def __init__(self) -> None:
        self.stopped = False
        #: For the frames that decoders make.
        self.recycler = Recycler()


class _Current(threading.local):
    """The supervisor of this thread, if it is a worker."""

    supervisor: Supervisor | None = None


current = _Current()


def stop_if_cancelled() -> None:
    supervisor = current.supervisor
    if supervisor is not None and supervisor.stopped:
        raise Cancelled


def frame_recycler() -> Recycler | None:
    return None if current.supervisor is None else current.supervisor.recycler
