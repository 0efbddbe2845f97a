"""Lets workers that have finished an epoch start on the next, which may never come or may come otherwise.

The running pass guesses the next epoch's plan, and starts a schedule for it. `ReadAhead` notes each block and task that
this schedule asks for. The next pass takes nothing on trust: it counts, plans and schedules as it always does. For as
long as it asks for the very same blocks and tasks, `Adoption` hands it those that are already under way.
"""

import collections
import contextlib
import copy
import os
from collections.abc import Generator
from typing import Any

from ..._augment import Augment
from ..._storage.blob import Blob, FrameFolder
from ..._storage.parts import Part
from ..counting import Counted, RecordCounter
from ..job import Job
from .messages import BeginNextEpoch, Count, FindCheapStarts
from .pass_setup import PassSetup
from .pool import Ticket, WorkerPool
from .tasks import Block, PassTasks


class NotReadAhead(Exception):
    """Ends the reading ahead, at a file that must wait until its epoch is asked for."""


def is_worth_reading_ahead(job: Job) -> bool:
    """Cached records and still images come at once. A plain transform may have side effects, so it must wait."""
    transform = job.options.transform
    opens_decoders = not job.one_record_per_file or job.probe.open_bytes > 0
    is_harmless = (transform is None or type(transform) is Augment) and _stamp(job, 0) is not None
    return opens_decoders and job.cache is None and is_harmless


def without_counting(counter: RecordCounter) -> RecordCounter:
    """It has the sizes that `counter` knows. Counting other files would report their errors too early."""

    def refuse(files: list[int]) -> Generator[Counted, None, None]:
        if files:
            raise NotReadAhead
        yield from ()

    guessing = copy.copy(counter)
    guessing.count_elsewhere = refuse
    return guessing


def _stamp(job: Job, file: int) -> Any:
    """It changes when the file's records may have. `None` if that is unknown, or reading runs the user's code."""
    reader, item = job.uncached_reader, job.catalog.item(file)
    with contextlib.suppress(Exception):  # The pass that reads the file will report what is wrong with it.
        stored_paths = _local_paths(item.origin.stored)
        if stored_paths is None or reader.runs_users_code(item) or reader.quick_stamp(item) is not None:
            return None
        # A file can be replaced by one of the same size and modification time. Its change time cannot be set back.
        statuses = [os.stat(path) for path in [*reader.input_paths(item), *stored_paths] if os.path.exists(path)]
        return reader.stamp(item), [(status.st_ino, status.st_ctime_ns) for status in statuses]
    return None


def _local_paths(stored: Blob | None) -> list[str] | None:
    """The files that hold an archive's member or a folder's frames. `None` for what lies on a server."""
    if stored is None:
        return []
    parts = stored.frames if isinstance(stored, FrameFolder) else [stored]
    paths = dict.fromkeys(part.source.path if isinstance(part, Part) else part.path for part in parts)
    return None if None in paths else [path for path in paths if path]


class ReadAhead(PassTasks):
    """The first tasks of an epoch that nobody has asked for yet. Their errors and warnings wait in their answers."""

    def __init__(self, pool: WorkerPool, setup: PassSetup, job: Job) -> None:
        super().__init__(pool, setup)
        #: In their order, what was asked for and what was given: a size and a block, or a task and a ticket.
        self.journal: collections.deque[tuple[Any, Any]] = collections.deque()
        self._job = job
        self._stamps: dict[int, Any] = {}

    @classmethod
    def after(cls, running: PassTasks, job: Job) -> "ReadAhead":
        """For when `running` has submitted all its reading."""
        running.close_files()
        running.next_epoch = ahead = cls(running.pool, running.setup.of_next_epoch(), job)
        running.pool.tell_all(ahead.number, BeginNextEpoch(ahead.setup.settings), is_urgent=True)
        return ahead

    def serves(self, setup: PassSetup, job: Job) -> bool:
        return setup == self.setup and all(_stamp(job, file) == stamp for file, stamp in self._stamps.items())

    def take_block(self, num_bytes: int) -> Block:
        block = super().take_block(num_bytes)
        self.journal.append((num_bytes, block))
        return block

    def submit(self, worker: int, task: Any, records: int = 0, is_urgent: bool = False) -> Ticket:
        if isinstance(task, FindCheapStarts):
            self._note_stamp(task.file)
            return super().submit(worker, task, records, is_urgent)
        for file in task.files:
            self._note_stamp(file)
        ticket = super().submit(worker, task, records, is_urgent)
        self.journal.append(((worker, task), ticket))
        return ticket

    def answer(self, ticket: Ticket) -> Any:
        self._settle(ticket)
        return self.pool.answer(ticket, shows_notices=False)

    def discard(self, seconds: float) -> bool:
        """It gives `False` if the workers have not stopped within `seconds`."""
        self.journal.clear()
        return self.end(seconds, waits=False)

    def _note_stamp(self, file: int) -> None:
        """This comes before the file is read, so that no change can fall between the two unseen."""
        if file not in self._stamps:
            if (stamp := _stamp(self._job, file)) is None:
                raise NotReadAhead
            self._stamps[file] = stamp


class Adoption(PassTasks):
    """The tasks of a pass whose setup and files are those of `ahead`."""

    def __init__(self, ahead: ReadAhead) -> None:
        super().__init__(ahead.pool, ahead.setup, ahead.number)
        self._journal = ahead.journal
        self.unanswered = dict.fromkeys(ahead.unanswered, 0)

    def take_block(self, num_bytes: int) -> Block:
        return self._adopted(num_bytes) or super().take_block(num_bytes)

    def submit(self, worker: int, task: Any, records: int = 0, is_urgent: bool = False) -> Ticket:
        is_in_journal = not isinstance(task, Count | FindCheapStarts)
        if is_in_journal and (ticket := self._adopted((worker, task))):
            return self._expect(ticket, records)
        return super().submit(worker, task, records, is_urgent)

    def end(self, seconds: float, waits: bool) -> bool:
        self._journal.clear()
        return super().end(seconds, waits)

    def _adopted(self, wanted: Any) -> Any:
        """What was given for `wanted`, if that was asked for next. At the first difference, all the rest is dropped."""
        if not self._journal:
            return None
        if self._journal[0][0] == wanted:
            return self._journal.popleft()[1]
        tickets = [given for _, given in self._journal if isinstance(given, Ticket)]
        for ticket in tickets:
            self._settle(ticket)
        if not self.pool.cancel(tickets):
            raise self.pool.death()
        self._journal.clear()
        self.close_files()  # The dropped tasks have left some open.
        return None
