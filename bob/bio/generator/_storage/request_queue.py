"""Takes requests from any thread, and makes them on an event loop. That costs less than a thread for each."""

import asyncio
import collections
import concurrent.futures
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

T = TypeVar("T")
#: Some bytes of a file, and headers such as the ETag.
Answer = tuple[bytes, dict[str, str]]


class RequestQueue:
    """Starts the requests in their order, with up to `most_under_way` at a time.

    asyncio's `run_coroutine_threadsafe` would wake the loop and make a task for each. Here many requests share both.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop, most_under_way: int) -> None:
        self._loop, self._most_under_way = loop, most_under_way
        self._waiting: collections.deque[tuple[concurrent.futures.Future[Any], Any, Any]] = collections.deque()
        self._tasks: set[asyncio.Task[None]] = set()
        self._is_loop_told = False

    def submit(self, request: Callable[..., Awaitable[T]], *arguments: Any) -> "concurrent.futures.Future[T]":
        future: concurrent.futures.Future[T] = concurrent.futures.Future()
        self._waiting.append((future, request, arguments))
        if not self._is_loop_told:
            self._is_loop_told = True
            self._loop.call_soon_threadsafe(self._start_tasks)
        return future

    def _start_tasks(self) -> None:
        self._is_loop_told = False
        for _ in range(min(len(self._waiting), self._most_under_way - len(self._tasks))):
            self._tasks.add(self._loop.create_task(self._work()))

    async def _work(self) -> None:
        while self._waiting:
            future, request, arguments = self._waiting.popleft()
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(await request(*arguments))
                except BaseException as error:
                    future.set_exception(error)
        # A callback would come a turn of the loop later, and a request that came meanwhile might get no task.
        self._tasks.discard(asyncio.current_task())
