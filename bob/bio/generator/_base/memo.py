"""What a pass has learnt about files that it opens again and again."""

import collections
from collections.abc import Hashable
from typing import Any

from .locks import ProcessLock


class Memo:
    """A dict of limited size. Once it is full it takes nothing more, because a shuffle favours no file over another.

    The latest value that found no room is kept too: the parts of a long video are opened one after the other.
    """

    def __init__(self, most_bytes: int) -> None:
        self._room = most_bytes
        self._values: dict[Hashable, Any] = {}
        self._latest: dict[Hashable, Any] = {}
        self._lock = ProcessLock()

    def get(self, key: Hashable) -> Any:
        return self._values.get(key, self._latest.get(key))

    def offer(self, key: Hashable, value: Any, num_bytes: int) -> None:
        with self._lock:
            if key in self._values:
                return
            if num_bytes <= self._room:
                self._values[key] = value
                self._room -= num_bytes
            else:
                self._latest = {key: value}


class RecentMemo(Memo):
    """For a memo that outlives a pass, and so must forget: the oldest values make room for a new one."""

    def __init__(self, most_bytes: int) -> None:
        super().__init__(most_bytes)
        self._sizes: collections.deque[tuple[Hashable, int]] = collections.deque()

    def offer(self, key: Hashable, value: Any, num_bytes: int) -> None:
        with self._lock:
            if key in self._values:
                return
            while self._sizes and num_bytes > self._room:
                oldest, freed = self._sizes.popleft()
                del self._values[oldest]
                self._room += freed
            self._values[key] = value
            self._sizes.append((key, num_bytes))
            self._room -= num_bytes
