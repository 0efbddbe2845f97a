"""Threads that run tasks ahead of their consumer, in order, within a budget of bytes."""

import atexit
import collections
import contextlib
import functools
import os
import threading
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, TypeVar

from .._base.buffers import Recycler
from .._base.supervision import Cancelled, current
from .budget import MemoryBudget

T = TypeVar("T")
#: Yields results, each with the bytes that it holds.
Produce = Callable[[], Generator[tuple[Any, int], None, None]]


class Task:
    """Some work for a pool, and the results that its consumer has not taken yet."""

    def __init__(self, produce: Produce) -> None:
        self.produce = produce
        self.results: collections.deque[tuple[Any, int]] = collections.deque()
        self.done = False
        self.error: BaseException | None = None
        #: Bytes that were counted for it before it could tell what it needs.
        self.deposit = 0


class Pool:
    """Runs each task on the consumer's thread, as its results are asked for."""

    #: How many tasks are worth submitting before their results are asked for.
    lookahead = 0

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


def make_pool(budget: MemoryBudget) -> Pool:
    return _ThreadPool(budget) if budget.threads else Pool()


def run_all(budget: MemoryBudget, work: Callable[[Any], T], arguments: Iterable[Any]) -> Generator[T, None, None]:
    """The result of `work` for each of `arguments`, in order."""

    def produce(argument: Any) -> Generator[tuple[T, int], None, None]:
        yield work(argument), 0

    pending: collections.deque[Task] = collections.deque()
    with contextlib.closing(make_pool(budget)) as pool:
        for argument in arguments:
            pending.append(pool.submit(functools.partial(produce, argument)))
            if len(pending) > pool.lookahead:
                yield from (result for result, _ in pool.results(pending.popleft()))
        for task in pending:
            yield from (result for result, _ in pool.results(task))


class _ThreadPool(Pool):
    """Runs tasks on threads. A thread waits while what it asks for does not fit in the budget.

    The *head* is the task that the consumer waits for. It may always make one more result, so the pass cannot stall.
    """

    def __init__(self, budget: MemoryBudget) -> None:
        self.lookahead = 8 * budget.threads
        self.stopped = False
        self.recyclers: dict[str, Recycler] = collections.defaultdict(Recycler)
        self._most_threads, self._budget = budget.threads, budget.pool_bytes
        self._largest_request = budget.task_bytes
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
            self._largest_request = max(self._largest_request, num_bytes)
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
        # An eighth is kept for the head, so that it can run ahead of the consumer too.
        return self._used + num_bytes <= self._budget * 7 // 8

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
            # A task knows what it needs only once it has opened its file, so the worst case is counted until then.
            self.reserve(deposit := self._largest_request)
            task.deposit = deposit
            with contextlib.closing(task.produce()) as results:
                for result in results:
                    with self._has_result:
                        self.reserve(result[1])
                        task.results.append(result)
                        if task is self._head:
                            self._has_result.notify()
                    # Otherwise this name would keep the result alive, uncounted, while the next one is made.
                    del result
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
