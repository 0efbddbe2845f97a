"""Keeps a stream's workers from one pass to the next, so that no epoch waits for them to start."""

import contextlib
from collections.abc import Iterator
from typing import Any

from ..._base.locks import ProcessLock
from ..._order.shard import WorkerShard
from ..job import Job
from .ahead import Adoption, ReadAhead
from .messages import BeginPass, PassSettings, Rehearse
from .pass_setup import PassSetup, explaining_failure
from .pool import WorkerFailed, WorkerPool
from .rehearsal import rehearse
from .shipping import pickled_files
from .tasks import PassTasks

# A cancelled task stops after its record. Where that takes longer than this, new workers are quicker.
_SECONDS_TO_STOP = 3.0


class PoolKeeper:
    """Lends a stream's workers to one pass at a time. A pass that runs beside another gets new ones."""

    def __init__(self) -> None:
        self._idle: _Workers | None = None
        self._lock = ProcessLock()
        #: Set once workers that nobody asked for could not be given the job.
        self.has_given_up = False
        #: Set once the user was told that workers would help.
        self.has_suggested = False

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return PoolKeeper, ()

    @contextlib.contextmanager
    def running_pass(
        self, job: Job, size: int, settings: PassSettings, shard: WorkerShard, is_resumed: bool
    ) -> Iterator[PassTasks]:
        """The workers are kept if the pass ends, or if its consumer leaves it.

        An error or Ctrl-C inside the pass stops them, because it may have come in the middle of a message.
        """
        with self._lock:
            workers, self._idle = self._idle, None
        if workers is None or not workers.pool.is_usable() or len(workers.pool) != size:
            workers = _Workers(size)
        is_kept = False
        try:
            setup = PassSetup.of(job, settings, shard, is_resumed)
            if not workers.drop_unless_wanted(setup, job):
                workers.pool.close()
                workers = _Workers(size)
            tasks = workers.begin_pass(setup, job)
            try:
                yield tasks
            except GeneratorExit:
                is_kept = workers.end_pass(tasks)
                raise
            is_kept = workers.end_pass(tasks)
        finally:
            if is_kept:
                self._idle = workers
            else:
                workers.pool.close()


class _Workers:
    """A pool, with what its workers have kept from the last pass."""

    def __init__(self, size: int) -> None:
        self.pool = WorkerPool(size)
        self._last_setup: PassSetup | None = None
        self._ahead: ReadAhead | None = None
        #: The shared memory in which the workers find the files' names.
        self._names_memory: Any = None

    def drop_unless_wanted(self, setup: PassSetup, job: Job) -> bool:
        """Cancel what was read ahead for another pass than this. It gives `False` if the workers did not stop."""
        if self._ahead is None or self._ahead.serves(setup, job):
            return True
        ahead, self._ahead = self._ahead, None
        return ahead.discard(_SECONDS_TO_STOP)

    def begin_pass(self, setup: PassSetup, job: Job) -> PassTasks:
        if self._ahead is not None:
            ahead, self._ahead = self._ahead, None
            return Adoption(ahead)
        last, tasks = self._last_setup, PassTasks(self.pool, setup)
        if last is not None and _layouts(last) != _layouts(setup):
            self.pool.arena.release_free_slots()
        with explaining_failure():
            job_pickle, files_pickle = None, None
            if last is None or last.files != setup.files:
                files_pickle, self._names_memory = pickled_files(job, self.pool.arena)
            if last is None or last.job != setup.job or files_pickle is not None:
                job_pickle = setup.job
            tasks.ask_all(BeginPass(job_pickle, files_pickle, setup.surroundings, setup.settings))
        self._last_setup = setup
        if setup.rehearsal is not None:
            _compare_augment(tasks, job)
        return tasks

    def end_pass(self, tasks: PassTasks) -> bool:
        """Whether the workers can serve another pass."""
        assert tasks.next_epoch is None or isinstance(tasks.next_epoch, ReadAhead)
        self._ahead = tasks.next_epoch
        # With the next epoch under way, an answer would come only after all its tasks.
        return self.pool.is_usable() and tasks.end(_SECONDS_TO_STOP, waits=self._ahead is None)


def _layouts(setup: PassSetup) -> tuple[Any, Any]:
    return setup.settings.finished, setup.settings.untransformed


def _compare_augment(tasks: PassTasks, job: Job) -> None:
    tickets = [tasks.submit(worker, Rehearse()) for worker in range(min(2, len(tasks)))]
    here, (there, *in_another) = tasks.setup.rehearsal, [tasks.answer(ticket) for ticket in tickets]
    if there == here:
        return
    if rehearse(job) == here:
        raise WorkerFailed(
            "Your Augment gives other pixels in a worker process. Workers import modules anew, so they miss what "
            "was set in one at run time. Pass such settings to the function as arguments, or pass processes=0."
        )
    # It does not even repeat itself here, so it has random numbers of its own. Those must differ between workers.
    if there in in_another:
        raise WorkerFailed(
            "Your Augment draws from a generator of its own, and each worker process has a copy that gives the same "
            "numbers. Draw from the global generators of random, NumPy or torch, or pass processes=0."
        )
