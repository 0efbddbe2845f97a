"""Decodes the next files on threads, while an annotator that is not thread-safe works on the present one."""

import collections
import concurrent.futures
import contextlib
import queue
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any

# One annotator keeps only a few decoders busy. These two bound the frames that wait for it.
_MOST_THREADS = 4
_FRAMES_AHEAD = 8
_END = object()


def decoded_ahead(
    parts_of: Callable[[int], Generator[Any, None, None]], files: Iterable[int], threads: int
) -> Generator[tuple[int, Iterator[Any]], None, None]:
    """Each file with its parts, which can be taken until the next file is asked for."""
    threads = min(threads, _MOST_THREADS)
    waiting: collections.deque[_Decoding] = collections.deque()
    with concurrent.futures.ThreadPoolExecutor(threads, "bob.bio.generator") as executor:
        try:
            for file in files:
                waiting.append(_Decoding(file, parts_of(file), executor))
                yield from _hand_on(waiting, keep=threads)
            yield from _hand_on(waiting, keep=0)
        finally:
            for decoding in waiting:
                decoding.is_wanted = False


def _hand_on(waiting: "collections.deque[_Decoding]", keep: int) -> Iterator[tuple[int, Iterator[Any]]]:
    while len(waiting) > keep:
        yield waiting[0].file, waiting[0].parts()
        waiting.popleft().is_wanted = False


class _Decoding:
    """One file's parts, on their way from a thread."""

    def __init__(self, file: int, parts: Generator[Any, None, None], executor: concurrent.futures.Executor) -> None:
        self.file, self.is_wanted = file, True
        self._queue: queue.Queue[Any] = queue.Queue(_FRAMES_AHEAD)
        self._future = executor.submit(self._decode, parts)

    def parts(self) -> Iterator[Any]:
        while (part := self._queue.get()) is not _END:
            yield part
        self._future.result()

    def _decode(self, parts: Generator[Any, None, None]) -> None:
        try:
            with contextlib.closing(parts):
                while self.is_wanted and (part := next(parts, _END)) is not _END:
                    self._put(part)
        finally:
            self._put(_END)

    def _put(self, part: Any) -> None:
        while self.is_wanted:
            with contextlib.suppress(queue.Full):
                return self._queue.put(part, timeout=0.1)
