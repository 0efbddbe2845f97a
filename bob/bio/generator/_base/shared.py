"""Numbers that a process shares with the workers it starts."""

import ctypes
import multiprocessing.context
import multiprocessing.sharedctypes
from typing import Any

import numpy as np

from .nested import Array


def is_spawning() -> bool:
    """Whether this pickle is made to start a process: the only time that shared memory and locks can be pickled."""
    return multiprocessing.context.get_spawning_popen() is not None


class SharedArray:
    """Zeros at first. Forked and spawned children share it; any other copy has the values, but its own memory."""

    def __init__(self, shape: tuple[int, ...], dtype: Any = np.int64, shared: bool = True) -> None:
        self._memory: Any = None
        self.values: Array = np.zeros(shape, dtype)
        if shared:
            self._memory = multiprocessing.sharedctypes.RawArray(ctypes.c_byte, self.values.nbytes + 1)
            self.values = np.ndarray(shape, dtype, self._memory)

    def __getstate__(self) -> tuple[Any, ...]:
        shared = self._memory is not None
        return self.values.shape, self.values.dtype, shared, self._memory if shared and is_spawning() else self.values

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, dtype, shared, content = state
        if isinstance(content, np.ndarray):
            SharedArray.__init__(self, shape, dtype, shared)
            self.values[...] = content
        else:
            self._memory, self.values = content, np.ndarray(shape, dtype, content)
