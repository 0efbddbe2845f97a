"""The tasks of one pass, on workers that may have those of another pass too."""

from typing import Any

from ..._base.nested import Array
from .messages import CloseFiles, EndPass
from .pass_setup import PassSetup
from .pool import Ticket, WorkerPool

#: Where a block starts in the arena, and its memory.
Block = tuple[int, Array]


class PassTasks:
    """How a schedule uses the workers: it takes blocks, submits tasks that fill them, and takes the answers."""

    def __init__(self, pool: WorkerPool, setup: PassSetup, number: int | None = None) -> None:
        self.pool, self.setup = pool, setup
        #: The workers know the pass by this number.
        self.number = pool.new_number() if number is None else number
        #: Set once the workers have started on the next epoch.
        self.next_epoch: PassTasks | None = None
        #: The tasks whose answers have not been taken, each with its number of records.
        self.unanswered: dict[Ticket, int] = {}
        self._loads = [0] * len(pool)

    def __len__(self) -> int:
        """The number of workers."""
        return len(self.pool)

    def least_busy(self) -> int:
        return self._loads.index(min(self._loads))

    def take_block(self, num_bytes: int) -> Block:
        return self.pool.arena.take(num_bytes)

    def submit(self, worker: int, task: Any, records: int = 0, is_urgent: bool = False) -> Ticket:
        """A worker runs its tasks in order, but the urgent ones first."""
        return self._expect(self.pool.submit(worker, self.number, task, is_urgent), records)

    def answer(self, ticket: Ticket) -> Any:
        self._settle(ticket)
        return self.pool.answer(ticket)

    def ask_all(self, task: Any) -> None:
        for ticket in [self.submit(worker, task) for worker in range(len(self))]:
            self.answer(ticket)

    def close_files(self) -> None:
        """Each worker closes the files of this pass, after the tasks that it has so far."""
        self.pool.tell_all(self.number, CloseFiles())

    def end(self, seconds: float, waits: bool) -> bool:
        """Cancel the tasks that are left. It gives `False` if the workers have not stopped within `seconds`.

        With `waits`, it returns only once the workers have closed the files and the cache.
        """
        if not self.pool.cancel(self.unanswered, seconds):
            return False
        if waits:
            self.ask_all(EndPass())
        else:
            self.pool.tell_all(self.number, EndPass())
        return True

    def _expect(self, ticket: Ticket, records: int) -> Ticket:
        self.unanswered[ticket] = records
        self._loads[ticket.worker] += records
        return ticket

    def _settle(self, ticket: Ticket) -> None:
        self._loads[ticket.worker] -= self.unanswered.pop(ticket)
