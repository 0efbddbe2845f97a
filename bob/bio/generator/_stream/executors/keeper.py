"""Gives each pass its executor. Worker processes are kept between passes, so that no epoch waits for them."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from typing import Any

import cloudpickle

from ..._base.errors import BioGeneratorError
from ..._base.locks import ProcessLock
from ..blocks import BlockPool, Memory
from ..job import Job
from ..tasks import PassSettings, Workspace
from .augment_check import augment_digest, has_augment
from .base import Executor, NewWorkspace
from .choice import Workers
from .messages import BeginPass
from .processes import ProcessExecutor, WorkerFailed
from .shipping import ShippedFiles, pickled_job
from .starting import import_path
from .threads import ThreadExecutor

_PASSED_ON = ("BOB_GENERATOR_INDEX",)


class WorkerKeeper:
    """Lends a stream's worker processes to one pass at a time. A pass that runs beside another gets new ones."""

    def __init__(self) -> None:
        self._idle: _KeptWorkers | None = None
        self._idle_blocks: dict[str, BlockPool] = {}
        self._lock = ProcessLock()
        #: Set once processes that nobody asked for could not be given the job.
        self.has_given_up = False
        #: Set once the user was told that processes would help.
        self.has_suggested = False

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return WorkerKeeper, ()

    def executor(
        self, job: Job, workers: Workers, settings: PassSettings
    ) -> contextlib.AbstractContextManager[Executor]:
        if workers.are_processes:
            return self._lent_processes(job, workers, settings)
        new_workspace = functools.partial(Workspace, job, settings)
        if workers.count:
            return self._new_threads(new_workspace, workers.count, (settings.finished, settings.untransformed))
        return contextlib.closing(Executor(new_workspace))

    @contextlib.contextmanager
    def _new_threads(self, new_workspace: NewWorkspace, count: int, layouts: Any) -> Iterator[Executor]:
        """A whole pass leaves its blocks to the next, because fresh pages cost as much as decoding into them."""
        with self._lock:
            pools, self._idle_blocks = self._idle_blocks, {}
        pool = pools.get(str(layouts)) or BlockPool(Memory())
        try:
            with contextlib.closing(ThreadExecutor(new_workspace, count, pool)) as executor:
                yield executor
        except BaseException:
            pool.close()
            raise
        self._idle_blocks = {str(layouts): pool}

    @contextlib.contextmanager
    def _lent_processes(self, job: Job, workers: Workers, settings: PassSettings) -> Iterator[Executor]:
        """They are kept if the pass ends, or if its consumer leaves it. Forks are not, as they hold an old state.

        An error or Ctrl-C inside the pass stops them, because it may have come in the middle of a message.
        """
        with self._lock:
            kept, self._idle = self._idle, None
        if kept is None or workers.are_forks or not kept.executor.is_usable() or kept.executor.workers != workers.count:
            kept = _KeptWorkers(job, workers)
        can_serve_again = False
        try:
            kept.begin_pass(job, workers, settings)
            try:
                yield kept.executor
            except GeneratorExit:
                can_serve_again = kept.executor.is_usable() and kept.executor.end_pass()
                raise
            can_serve_again = kept.executor.end_pass()
        finally:
            if can_serve_again and not workers.are_forks:
                self._idle = kept
            else:
                kept.executor.close()


class _KeptWorkers:
    """Worker processes, with what they have kept from the last pass."""

    def __init__(self, job: Job, workers: Workers) -> None:
        self.executor = ProcessExecutor(job, workers)
        self._files = ShippedFiles()
        self._job_pickle: bytes | None = None
        self._layouts: Any = None

    def begin_pass(self, job: Job, workers: Workers, settings: PassSettings) -> None:
        """All is compared anew, so that the workers see what the user has changed since the last pass."""
        executor, is_first = self.executor, self._layouts is None
        if self._layouts != (layouts := (settings.finished, settings.untransformed)):
            self._layouts = layouts
            executor.pool.release_free_parts()
        # This comes before pickling, because it leaves a transform's own generators in the same state each time.
        digest = augment_digest(job) if has_augment(job) and not workers.are_forks else None
        with _explaining_failure():
            files = job_pickle = None
            if not workers.are_forks:
                files, present = self._files.if_changed(job, executor.pool), pickled_job(job)
                job_pickle = None if files is None and present == self._job_pickle else present
                self._job_pickle = present
            new_workspace = cloudpickle.dumps(functools.partial(_new_workspace, settings))
            environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
            executor.run_in_all(BeginPass(job_pickle, files, new_workspace, os.getcwd(), import_path(), environment))
            if is_first and workers.initialize is not None and not workers.are_forks:
                for number in range(workers.count):
                    executor.submit(number, functools.partial(_initialize, workers.initialize, number))()
        if digest is not None:
            self._check_augment(job, digest)

    def _check_augment(self, job: Job, here: bytes) -> None:
        waits = [self.executor.submit(worker, _augment_digest) for worker in range(min(2, self.executor.workers))]
        there, *in_another = [wait() for wait in waits]
        if there == here:
            return
        if augment_digest(job) == here:
            raise WorkerFailed(
                "Your Augment gives other pixels in a worker process. Workers import libraries anew, so they miss what "
                "was set in one at run time. Make such settings inside the function, or pass processes=0."
            )
        # It does not even repeat itself here, so it has random numbers of its own. Those must differ between workers.
        if there in in_another:
            raise WorkerFailed(
                "Your Augment draws from a generator of its own, and each worker process has a copy that gives the "
                "same numbers. Draw from the global generators of random, NumPy or torch, or pass processes=0."
            )


def _new_workspace(settings: PassSettings, job: Job, memory: Memory) -> Workspace:
    return Workspace(job, settings, memory)


def _initialize(initialize: Callable[[int], None], number: int, _: Workspace) -> None:
    initialize(number)


def _augment_digest(workspace: Workspace) -> bytes:
    return augment_digest(workspace.job)


@contextlib.contextmanager
def _explaining_failure() -> Iterator[None]:
    """For the errors of pickling the job here, and of unpickling it in a worker."""
    try:
        yield
    except BioGeneratorError:
        raise
    except Exception as error:
        if isinstance(error, ImportError):
            remedy = "Each worker imports your modules anew, so they must be on sys.path. Put them there"
        else:
            remedy = "Open files and connections inside the function that uses them"
        raise WorkerFailed(
            f"The worker processes cannot be given load_data, transform or the files ({type(error).__name__}: "
            f"{error}). {remedy}, or pass processes=0."
        ) from error
