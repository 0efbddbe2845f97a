"""What a pass has learnt about files that it opens again and again."""

from collections.abc import Hashable
from typing import Any

from .locks import ProcessLock


class Memo:
    """A dict of limited size. Once it is full it takes nothing more, because a shuffle favours no file over another."""

    def __init__(self, most_bytes: int) -> None:
        self._room = most_bytes
        self._values: dict[Hashable, Any] = {}
        self._lock = ProcessLock()

    def get(self, key: Hashable) -> Any:
        return self._values.get(key)

    def offer(self, key: Hashable, value: Any, num_bytes: int) -> None:
        with self._lock:
            if num_bytes <= self._room and key not in self._values:
                self._values[key] = value
                self._room -= num_bytes
