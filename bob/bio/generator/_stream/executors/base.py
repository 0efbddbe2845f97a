"""What a schedule needs of an executor, and the executor that has no workers."""

import functools
from collections.abc import Callable
from typing import Any

from ..blocks import BlockPool, Memory

#: It is called with the worker's workspace.
Task = Callable[[Any], Any]
#: Makes a worker's workspace, which has a method `close`, for the memory that the blocks lie in.
NewWorkspace = Callable[[Memory], Any]


class Executor:
    """Runs each task on the consumer's thread, when its result is asked for. Subclasses have workers."""

    #: How many tasks can run beside the consumer.
    workers = 0

    def __init__(self, new_workspace: NewWorkspace) -> None:
        self.pool = BlockPool(Memory())
        self._workspace = new_workspace(self.pool.memory)

    def submit(self, worker: int, task: Task, is_urgent: bool = False) -> Callable[[], Any]:
        """Gives the function that waits for the result. A worker runs its tasks in order, but the urgent ones first."""
        return functools.partial(task, self._workspace)

    def close(self) -> None:
        """Cancel the tasks that are left, and close the workers' files."""
        self._workspace.close()
        del self._workspace
        self.pool.close()
