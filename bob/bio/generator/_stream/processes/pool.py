"""Starts, talks to and stops the worker processes."""

import contextlib
import itertools
import json
import logging
import math
import os
import pickle
import signal
import socket
import subprocess
import sys
import time
import warnings
import weakref
from collections.abc import Collection
from typing import Any, NamedTuple

import cloudpickle

from ..._base.errors import BioGeneratorError
from .arena import Arena
from .channel import Channel
from .messages import BeginNextEpoch, BeginPass, Cancel, Reply, Request

# A worker is a new interpreter that imports only us. Unlike a fork, it is safe after CUDA or TensorFlow has started.
# Unlike `multiprocessing`'s spawn, it does not run the user's script again.
_PROGRAM = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    f"from {__package__}.worker import main; main(int(sys.argv[2]), int(sys.argv[3]))"
)
# Each worker has one core, so the libraries that a transform calls must not start threads for all.
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
)


def import_path() -> list[str]:
    return list(map(os.fspath, sys.path))


class WorkerFailed(BioGeneratorError):
    """A worker died, or could not be given its job. That is no fault of a file, so it is never skipped."""


class Ticket(NamedTuple):
    """Stands for a task whose answer has not been taken yet."""

    worker: int
    number: int


class _Worker:
    """One process, as its parent sees it."""

    def __init__(self, arena_descriptor: int) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            descriptors = theirs.fileno(), arena_descriptor
            self.process = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, json.dumps(import_path()), *map(str, descriptors)],
                stdin=subprocess.DEVNULL,
                env={**os.environ, **_ONE_THREAD},
                pass_fds=descriptors,
                # Ctrl-C is for the trainer's process, which then stops the workers.
                start_new_session=True,
            )
        self.channel = Channel(ours)
        self._early_replies: dict[int, Reply] = {}

    def send(self, message: Request | Cancel) -> None:
        # The layouts of a pass, and loose records, may hold a user's named tuples.
        task = getattr(message, "task", None)
        has_users_types = isinstance(task, BeginPass | BeginNextEpoch) or getattr(task, "loose", None)
        with contextlib.suppress(EOFError):  # The death is reported in its turn, after the records that came before.
            self.channel.send(cloudpickle.dumps(message) if has_users_types else pickle.dumps(message))

    def reply(self, number: int, deadline: float = math.inf) -> Reply:
        """Raises `EOFError` if the worker has died, or is silent past the deadline."""
        while number not in self._early_replies:
            reply = pickle.loads(self.channel.receive(lambda: self.is_alive() and time.monotonic() < deadline))
            self._early_replies[reply.number] = reply
        return self._early_replies.pop(number)

    def is_alive(self) -> bool:
        return self.process.poll() is None

    def death(self) -> WorkerFailed:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(5)
        status = self.process.returncode or 0
        how = f"was killed by {signal.Signals(-status).name}" if status < 0 else f"ended with status {status}"
        hint = " The system does that when it runs out of memory." if status == -signal.SIGKILL else ""
        return WorkerFailed(
            f"A worker process {how}.{hint} All batches so far were right. Resume with fewer processes, or pass "
            "processes=0 to see a crash in this process."
        )


class WorkerPool:
    """Some workers and their shared memory."""

    def __init__(self, size: int) -> None:
        self.arena = Arena()
        self._workers: list[_Worker] = []
        self.close = weakref.finalize(self, _stop, self._workers, self.arena, os.getpid())
        _LIVE_POOLS.add(self)
        for _ in range(size):
            self._workers.append(_Worker(self.arena.file.descriptor))
        self._numbers = itertools.count()
        self._shown: set[tuple[Any, str]] = set()

    def __len__(self) -> int:
        return len(self._workers)

    def is_usable(self) -> bool:
        return self.close.alive and all(worker.is_alive() for worker in self._workers)

    def new_number(self) -> int:
        return next(self._numbers)

    def submit(self, worker: int, pass_number: int, task: Any, is_urgent: bool = False) -> Ticket:
        """A worker runs its tasks in order, but the urgent ones first."""
        request = Request(not is_urgent, self.new_number(), pass_number, task)
        self._workers[worker].send(request)
        return Ticket(worker, request.number)

    def tell_all(self, pass_number: int, task: Any, is_urgent: bool = False) -> None:
        """Give each worker a task that it does not answer."""
        for worker in self._workers:
            worker.send(Request(not is_urgent, self.new_number(), pass_number, task, wants_reply=False))

    def answer(self, ticket: Ticket, shows_notices: bool = True) -> Any:
        worker = self._workers[ticket.worker]
        try:
            reply = worker.reply(ticket.number)
        except EOFError:
            raise worker.death() from None
        if shows_notices:
            for notice in reply.notices:
                self._show(*notice)
        if reply.error is not None:
            raise reply.error.unpacked()
        return reply.answer

    def cancel(self, tickets: Collection[Ticket], seconds: float = math.inf) -> bool:
        """Stop some tasks, and drop their answers, errors and warnings.

        It gives `False` if a worker has died or has not stopped within `seconds`. The pool is then of no more use.
        """
        deadline = time.monotonic() + seconds
        for place, worker in enumerate(self._workers):
            if numbers := [ticket.number for ticket in tickets if ticket.worker == place]:
                worker.send(Cancel(numbers))
        try:
            # Until a task has answered, it may write to its blocks, which are about to be used for other records.
            for ticket in tickets:
                self._workers[ticket.worker].reply(ticket.number, deadline)
        except EOFError:
            return False
        return True

    def death(self) -> WorkerFailed:
        """The error for a pool that has lost a worker."""
        return min(self._workers, key=_Worker.is_alive).death()

    def forget(self) -> None:
        """In a forked child. The workers must see their sockets close when the true parent ends."""
        for worker in self._workers:
            worker.channel.close()
        self.close.detach()

    def _show(self, origin: Any, message: str) -> None:
        if (origin, message) in self._shown:
            return
        self._shown.add((origin, message))
        if isinstance(origin, str):
            logging.getLogger(origin).warning("%s", message)
        else:
            warnings.warn(message, origin, stacklevel=1)


def _stop(workers: list[_Worker], arena: Arena, pid: int) -> None:
    if pid != os.getpid():
        return
    for worker in workers:
        worker.channel.close()
        worker.process.kill()
    for worker in workers:
        worker.process.wait()
    arena.close()


_LIVE_POOLS: "weakref.WeakSet[WorkerPool]" = weakref.WeakSet()


def _forget_all() -> None:
    for pool in list(_LIVE_POOLS):
        pool.forget()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_all)
