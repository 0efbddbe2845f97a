"""Workers that are threads. Decoders let go of Python's lock, so they run in parallel."""

import atexit
import collections
import concurrent.futures
import contextlib
import itertools
import os
import queue
import threading
import weakref
from collections.abc import Callable, Generator, Iterable
from typing import Any, TypeVar

from ..._base.supervision import Cancelled, Supervisor, current, stop_if_cancelled
from ..blocks import BlockPool
from .base import Executor, NewWorkspace, Task

T = TypeVar("T")

_THREAD_NAME = "bob.bio.generator"
_CALLS_AHEAD_FOR_THREAD = 8


class ThreadExecutor(Executor):
    """Each thread has a queue and a workspace of its own."""

    def __init__(self, new_workspace: NewWorkspace, workers: int, pool: BlockPool) -> None:
        self.pool, self.workers = pool, workers
        self._new_workspace, self._supervisor, self._pid = new_workspace, Supervisor(), os.getpid()
        self._queues: list[queue.PriorityQueue[Any]] = [queue.PriorityQueue() for _ in range(workers)]
        self._threads: dict[int, threading.Thread] = {}
        self._numbers = itertools.count()
        _LIVE.add(self)

    def submit(self, worker: int, task: Task, is_urgent: bool = False) -> Callable[[], Any]:
        future: concurrent.futures.Future[Any] = concurrent.futures.Future()
        self._queues[worker].put((not is_urgent, next(self._numbers), task, future))
        if worker not in self._threads:
            arguments = self._queues[worker], self._new_workspace(self.pool.memory), self._supervisor
            self._threads[worker] = threading.Thread(target=_work, args=arguments, name=_THREAD_NAME, daemon=True)
            self._threads[worker].start()

        def result() -> Any:
            if self._pid != os.getpid():
                raise RuntimeError("A pass cannot go on in a forked process. Start a new one there.")
            if self._supervisor.stopped:
                raise RuntimeError("This pass was closed, as the program is ending.")
            return future.result()

        return result

    def close(self) -> None:
        if self._pid != os.getpid():
            return
        self._supervisor.stopped = True
        for tasks in self._queues:
            tasks.put((True, next(self._numbers), None, None))
        # The garbage collector may close an abandoned pass from one of its own threads.
        if threading.current_thread() not in self._threads.values():
            for thread in self._threads.values():
                thread.join()


def _work(tasks: "queue.PriorityQueue[Any]", workspace: Any, supervisor: Supervisor) -> None:
    current.supervisor = supervisor
    with contextlib.closing(workspace):
        while _run_next(tasks, workspace):
            pass


def _run_next(tasks: "queue.PriorityQueue[Any]", workspace: Any) -> bool:
    """A function of its own, so that no name keeps a result alive while the thread waits."""
    _, _, task, future = tasks.get()
    if task is None:
        return False
    try:
        stop_if_cancelled()
        future.set_result(task(workspace))
    except Cancelled:
        future.set_exception(RuntimeError("This pass was closed, as the program is ending."))
    except BaseException as error:
        future.set_exception(error)
    return True


def in_parallel(work: Callable[[Any], T], arguments: Iterable[Any], threads: int) -> Generator[T, None, None]:
    """The result of `work` for each of `arguments`, in order. It serves counting, checking and caching whole files."""
    if threads <= 1:
        yield from map(work, arguments)
        return
    supervisor = Supervisor()
    waiting: collections.deque[concurrent.futures.Future[T]] = collections.deque()
    executor = concurrent.futures.ThreadPoolExecutor(
        threads, _THREAD_NAME, setattr, (current, "supervisor", supervisor)
    )
    try:
        for argument in arguments:
            waiting.append(executor.submit(work, argument))
            if len(waiting) > _CALLS_AHEAD_FOR_THREAD * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        supervisor.stopped = True
        executor.shutdown(cancel_futures=True)


_LIVE: "weakref.WeakSet[ThreadExecutor]" = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    """A thread that is still inside FFmpeg when Python ends can crash it."""
    for executor in list(_LIVE):
        executor.close()
