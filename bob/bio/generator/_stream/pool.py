"""Threads that run tasks ahead of their consumer, in order, within a budget of bytes."""

import atexit
import collections
import contextlib
import itertools
import os
import threading
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any

from .._base.buffers import Recycler
from .._base.supervision import Cancelled, current

#: Yields results, each with the bytes that it holds.
Produce = Callable[[], Generator[tuple[Any, int], None, None]]


class Task:
    def __init__(self, produce: Produce) -> None:
        self.produce = produce
        self.results: collections.deque[tuple[Any, int]] = collections.deque()
        self.done = False
        self.error: BaseException | None = None
        self.deposit = 0


class Pool:
    """Runs each task on the consumer's thread, as its results are asked for."""

    lookahead = 0  # how many tasks are worth submitting early

    def submit(self, produce: Produce) -> Task:
        return Task(produce)

    def results(self, task: Task, hold: bool = False) -> Iterator[tuple[Any, int]]:
        """Tasks must be asked in the order of their submission. With `hold`, bytes count until `release`."""
        with contextlib.closing(task.produce()) as results:
            yield from results

    def release(self, num_bytes: int) -> None:
        pass

    def close(self) -> None:
        pass


def make_pool(threads: int, budget: int, expected_bytes: int = 0) -> Pool:
    return Pool() if threads == 1 else _ThreadPool(threads, budget, expected_bytes)


def run_all(threads: int, budget: int, tasks: Iterable[Produce]) -> Generator[Any, None, None]:
    """The results of all `tasks`, in order."""
    pending: collections.deque[Task] = collections.deque()
    with contextlib.closing(make_pool(threads, budget)) as pool:
        for produce in itertools.chain(tasks, [None]):
            if produce is not None:
                pending.append(pool.submit(produce))
            while len(pending) > (0 if produce is None else pool.lookahead):
                yield from (result for result, _ in pool.results(pending.popleft()))


class _ThreadPool(Pool):
    """The task that the consumer waits for may always make one more result, so the budget cannot stall it."""

    def __init__(self, threads: int, budget: int, expected_bytes: int) -> None:
        self.lookahead = 8 * threads
        self.stopped = False
        self.recyclers: dict[str, Recycler] = collections.defaultdict(Recycler)
        self._most_threads, self._budget = threads, budget
        self._dearest = expected_bytes  # the most that a task has asked for at once
        self._used = 0
        self._waiting: collections.deque[Task] = collections.deque()
        self._head: Task | None = None
        lock = threading.RLock()
        self._has_work, self._has_room, self._has_result = (threading.Condition(lock) for _ in range(3))
        self._threads: list[threading.Thread] = []
        self._local = threading.local()
        self._pid = os.getpid()
        _LIVE.add(self)

    def submit(self, produce: Produce) -> Task:
        task = Task(produce)
        with self._has_work:
            self._waiting.append(task)
            self._has_work.notify()
        if len(self._threads) < self._most_threads:
            self._threads.append(threading.Thread(target=self._work, name="bob.bio.generator", daemon=True))
            self._threads[-1].start()
        return task

    def results(self, task: Task, hold: bool = False) -> Iterator[tuple[Any, int]]:
        if self._pid != os.getpid():
            raise RuntimeError("A pass cannot go on in a forked process. Start a new one there.")
        while True:
            with self._has_result:
                self._head = task
                self._has_room.notify_all()
                while not (task.results or task.done or self.stopped):
                    self._has_result.wait()
                if self.stopped:
                    raise RuntimeError("This pass was closed, as the program is ending.")
                if not task.results:
                    break
                result = task.results.popleft()
                self.release(0 if hold else result[1])
            yield result
        if task.error is not None:
            raise task.error

    def reserve(self, num_bytes: int) -> None:
        task = self._local.task
        with self._has_room:
            self._used -= task.deposit
            task.deposit = 0
            self._dearest = max(self._dearest, num_bytes)
            while not (self.stopped or self._admits(task, num_bytes)):
                self._has_room.wait()
            if self.stopped:
                raise Cancelled
            self._used += num_bytes

    def release(self, num_bytes: int) -> None:
        with self._has_room:
            self._used -= num_bytes
            self._has_room.notify_all()

    def close(self) -> None:
        if self._pid != os.getpid():
            return
        with self._has_work:
            self.stopped, self._head = True, None
            self._waiting.clear()
            for condition in (self._has_work, self._has_room, self._has_result):
                condition.notify_all()
        # The garbage collector may close an abandoned pass from one of its own threads.
        if all(thread.ident != threading.get_ident() for thread in self._threads):
            for thread in filter(threading.Thread.is_alive, self._threads):
                thread.join()

    def _admits(self, task: Task, num_bytes: int) -> bool:
        if task is self._head:
            return not task.results or self._used + num_bytes <= self._budget
        return self._used + num_bytes <= self._budget * 7 // 8  # the rest keeps the head running ahead too

    def _work(self) -> None:
        current.supervisor = self
        while True:
            with self._has_work:
                while not (self._waiting or self.stopped):
                    self._has_work.wait()
                if self.stopped:
                    return
                self._local.task = self._waiting.popleft()
            self._run(self._local.task)

    def _run(self, task: Task) -> None:
        try:
            # What a task will take is known only once it has loaded it, so it pays in advance.
            self.reserve(deposit := self._dearest)
            task.deposit = deposit
            with contextlib.closing(task.produce()) as results:
                for result in results:
                    with self._has_result:
                        self.reserve(result[1])
                        task.results.append(result)
                        if task is self._head:
                            self._has_result.notify()
                    del result  # or it would outlive its release, while the next one is made
        except BaseException as error:
            task.error = error
        with self._has_result:
            self.release(task.deposit)
            task.done = True
            if task is self._head:
                self._has_result.notify()


_LIVE: "weakref.WeakSet[_ThreadPool]" = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    """A thread that is still inside FFmpeg when Python ends can crash it."""
    for pool in list(_LIVE):
        pool.close()
