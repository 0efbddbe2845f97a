"""Workers that are processes. They write into shared memory, and send only what is small or loose."""

import contextlib
import functools
import itertools
import logging
import math
import multiprocessing
import os
import pickle
import signal
import subprocess
import time
import warnings
import weakref
from collections.abc import Callable
from typing import Any

from ..._base.errors import BioGeneratorError
from ..job import Job
from .base import Executor, Task
from .choice import Workers
from .messages import EndPass, Reply, Request, pickled
from .shared_memory import SharedPool
from .starting import Fork, start_interpreter

# A cancelled task stops after its record. Where that takes longer than this, new workers are quicker.
_SECONDS_TO_STOP = 3.0


class WorkerFailed(BioGeneratorError):
    """A worker died, or could not be given its job. That is no fault of a file, so it is never skipped."""


class _Worker:
    """One process, as its parent sees it."""

    process: "subprocess.Popen[bytes] | Fork"

    def __init__(self) -> None:
        self.channel, self.other_end = multiprocessing.Pipe()
        self._early_replies: dict[int, Reply] = {}

    def send(self, request: Request) -> None:
        with contextlib.suppress(OSError):  # The death is reported in its turn, after the records that came before.
            self.channel.send_bytes(pickled(request))

    def reply(self, number: int, deadline: float = math.inf) -> Reply | None:
        """`None` if the worker has died, or is silent past the deadline."""
        while number not in self._early_replies:
            try:
                # A process that the worker has forked may keep its end open, so the end of the pipe is not enough.
                while not self.channel.poll(1):
                    if not self.is_alive() or time.monotonic() > deadline:
                        return None
                message = self.channel.recv_bytes()
            except (EOFError, OSError):
                return None
            reply = pickle.loads(message)
            self._early_replies[reply.number] = reply
        return self._early_replies.pop(number)

    def drop_replies(self) -> None:
        self._early_replies.clear()

    def is_alive(self) -> bool:
        return self.process.poll() is None

    def death(self) -> WorkerFailed:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(5)
        status = self.process.returncode or 0
        how = f"was killed by {signal.Signals(-status).name}" if status < 0 else f"ended with status {status}"
        hint = " The system does that when it runs out of memory." if how.endswith("SIGKILL") else ""
        return WorkerFailed(
            f"A worker process {how}.{hint} All batches so far were right. Resume with fewer processes, or pass "
            "processes=0 to see a crash in this process."
        )


class ProcessExecutor(Executor):
    """Some workers and their shared memory. They can serve one pass after another."""

    pool: SharedPool

    def __init__(self, job: Job, workers: Workers) -> None:
        self.pool, self.workers = SharedPool(), workers.count
        self._workers: list[_Worker] = []
        self._stop = weakref.finalize(self, _stop, self._workers, self.pool, os.getpid())
        self._numbers = itertools.count()
        self._shown: set[tuple[Any, str]] = set()
        _LIVE.add(self)
        for number in range(workers.count):
            self._workers.append(worker := _Worker())
            with worker.other_end as channel:
                if workers.are_forks:
                    initialize = functools.partial(workers.initialize, number) if workers.initialize else None
                    worker.process = Fork(channel, self.pool.memory, job, initialize)
                else:
                    worker.process = start_interpreter(channel, self.pool.memory)

    def is_usable(self) -> bool:
        return self._stop.alive and all(worker.is_alive() for worker in self._workers)

    def submit(self, worker: int, task: Task | Any, is_urgent: bool = False) -> Callable[[], Any]:
        request = Request(not is_urgent, next(self._numbers), task)
        self._workers[worker].send(request)
        return functools.partial(self._result, self._workers[worker], request.number)

    def run_in_all(self, task: Any) -> None:
        for wait in [self.submit(worker, task) for worker in range(self.workers)]:
            wait()

    def end_pass(self) -> bool:
        """Cancel the tasks that are left, and have the files closed. Gives whether the workers can serve again."""
        number, deadline = next(self._numbers), time.monotonic() + _SECONDS_TO_STOP
        for worker in self._workers:
            worker.send(Request(True, number, EndPass()))
        # Until a worker has answered, it may write to blocks that are about to be used for other records.
        for worker in self._workers:
            if worker.reply(number, deadline) is None:
                return False
            worker.drop_replies()
        return True

    def close(self) -> None:
        self._stop()

    def forget(self) -> None:
        """In a forked child. The workers must see their pipes close when the true parent ends."""
        for worker in self._workers:
            worker.channel.close()
        self._stop.detach()

    def _result(self, worker: _Worker, number: int) -> Any:
        if not self._stop.alive:
            raise RuntimeError("A pass cannot go on in a forked process, or once the program is ending.")
        if (reply := worker.reply(number)) is None:
            raise worker.death()
        for origin, message in reply.notices:
            self._show(origin, message)
        if reply.error is not None:
            raise reply.error
        return reply.result

    def _show(self, origin: Any, message: str) -> None:
        if (origin, message) in self._shown:
            return
        self._shown.add((origin, message))
        if isinstance(origin, str):
            logging.getLogger(origin).warning("%s", message)
        else:
            warnings.warn(message, origin, stacklevel=1)


def _stop(workers: list[_Worker], pool: SharedPool, pid: int) -> None:
    if pid != os.getpid():
        return
    started = [worker.process for worker in workers if hasattr(worker, "process")]
    for worker in workers:
        worker.channel.close()
    for process in started:
        process.kill()
    for process in started:
        process.wait()
    pool.close()


_LIVE: "weakref.WeakSet[ProcessExecutor]" = weakref.WeakSet()


def _forget_all() -> None:
    for executor in list(_LIVE):
        executor.forget()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_all)
