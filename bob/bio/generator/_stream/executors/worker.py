"""A worker process. It runs one task after another, and ends as soon as its parent does."""

import contextlib
import importlib
import logging
import os
import pickle
import queue
import sys
import threading
import warnings
from multiprocessing import connection
from typing import Any, NoReturn

from ..._base.supervision import Cancelled, Supervisor, current, stop_if_cancelled
from ..._base.workers import become_our_worker
from ..job import Job
from .messages import BeginPass, EndPass, Reply, Request, pickled
from .shared_memory import SharedMemory
from .shipping import unpickled_catalog, unpickled_job


def main(handle: int, descriptor: int, memory_name: str) -> NoReturn:
    """The program of a worker that is a new interpreter."""
    if sys.platform == "win32":
        os.set_handle_inheritable(handle, False)
        channel = connection.PipeConnection(handle)
    else:
        os.set_inheritable(handle, False)
        channel = connection.Connection(handle)
    serve(channel, SharedMemory.joined(descriptor, memory_name))


def serve(channel: Any, memory: SharedMemory, job: Job | None = None) -> NoReturn:
    """A fork has its `job` already."""
    become_our_worker()
    worker = _Worker(memory, job)
    current.supervisor = supervisor = Supervisor()
    requests: queue.PriorityQueue[Request] = queue.PriorityQueue()
    replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    # With a thread for each direction, neither side ever waits for the other to read.
    threading.Thread(target=_receive, args=(channel, requests, supervisor), daemon=True).start()
    threading.Thread(target=_send, args=(channel, replies), daemon=True).start()
    while True:
        replies.put(worker.reply_to(requests.get(), supervisor))


class _Worker:
    """Holds the job from one pass to the next, and the workspace during a pass."""

    def __init__(self, memory: SharedMemory, job: Job | None) -> None:
        self._memory, self._job, self._notices = memory, job, _Notices()
        self._resources = contextlib.ExitStack()

    def reply_to(self, request: Request, supervisor: Supervisor) -> bytes:
        try:
            result = self._run(request.task, supervisor)
            return pickled(Reply(request.number, result, None, self._notices.take()))
        except Cancelled:
            return pickled(Reply(request.number, None, None, []))
        except BaseException as error:
            return pickled(Reply(request.number, None, error, self._notices.take()))

    def _run(self, task: Any, supervisor: Supervisor) -> Any:
        if isinstance(task, EndPass):
            supervisor.stopped, self._workspace = False, None
            return self._resources.close()
        stop_if_cancelled()
        return self._begin(task) if isinstance(task, BeginPass) else task(self._workspace)

    def _begin(self, task: BeginPass) -> None:
        os.chdir(task.directory)
        os.environ.update(task.environment)
        # A notebook may add a folder, or write a module, between two passes.
        sys.path[:] = dict.fromkeys([*task.import_path, *sys.path])
        importlib.invalidate_caches()
        if task.files is not None:
            self._catalog = unpickled_catalog(task.files, self._memory)
        if task.job is not None:
            self._job = unpickled_job(task.job, self._catalog)
        assert self._job is not None
        self._resources.enter_context(self._job.in_use())
        new_workspace = pickle.loads(task.new_workspace)
        self._workspace = self._resources.enter_context(contextlib.closing(new_workspace(self._job, self._memory)))
        self._notices.take()  # These come from importing modules, which the trainer's process has imported before.


def _receive(channel: Any, requests: "queue.PriorityQueue[Request]", supervisor: Supervisor) -> None:
    try:
        while True:
            request = pickle.loads(channel.recv_bytes())
            if isinstance(request.task, EndPass):
                supervisor.stopped = True
            requests.put(request)
    finally:
        os._exit(0)


def _send(channel: Any, replies: "queue.SimpleQueue[bytes]") -> None:
    try:
        while True:
            channel.send_bytes(replies.get())
    finally:
        os._exit(0)


class _Notices(logging.Handler):
    """Collects warnings and our log messages, so that the trainer's process shows each once and by its own rules."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._collected: list[tuple[Any, str]] = []
        logger = logging.getLogger("bob.bio.generator")
        logger.handlers, logger.propagate = [self], False
        warnings.showwarning = lambda message, category, *_, **__: self._collected.append((category, str(message)))

    def emit(self, record: logging.LogRecord) -> None:
        self._collected.append((record.name, record.getMessage()))

    def take(self) -> list[tuple[Any, str]]:
        collected, self._collected = self._collected, []
        return collected
