"""Shares the process's file descriptors among all passes. Some systems allow only 256."""

import sys
import weakref
from typing import Any

from .locks import ProcessLock

_WITHOUT_A_LIMIT = 1 << 15
# The limit is fixed in the C runtime: 8,192 in that of Python, and this in the older one, which a library may use.
_ON_WINDOWS = 2048


def descriptor_limit() -> int:
    if sys.platform == "win32":
        return _ON_WINDOWS
    import resource

    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return _WITHOUT_A_LIMIT if limit == resource.RLIM_INFINITY else min(limit, _WITHOUT_A_LIMIT)


class DescriptorAllowance:
    """Lets a fraction of the process's descriptors stay open for speed. Whoever gets none must manage without."""

    def __init__(self, fraction: float) -> None:
        self._fraction = fraction
        self._holders: weakref.WeakSet[Any] = weakref.WeakSet()
        # The descriptors beyond the first, of the few holders that have several.
        self._further: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self._lock = ProcessLock()

    def has_room(self) -> bool:
        return len(self._holders) + sum(self._further.values()) < self._fraction * descriptor_limit()

    def grant(self, holder: Any, count: int = 1) -> bool:
        """Whether `holder` may keep its `count` descriptors. They count until it is given back or garbage-collected."""
        with self._lock:
            if holder not in self._holders and self.has_room():
                self._holders.add(holder)
                if count > 1:
                    self._further[holder] = count - 1
            return holder in self._holders

    def give_back(self, holder: Any) -> None:
        with self._lock:
            self._holders.discard(holder)
            self._further.pop(holder, None)


#: For videos that a shuffle keeps open between windows.
OPEN_FILES = DescriptorAllowance(3 / 8)
#: For the cache's memory maps, which each hold a descriptor.
MEMORY_MAPS = DescriptorAllowance(1 / 4)
