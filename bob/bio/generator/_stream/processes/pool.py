"""Starts, talks to and stops the worker processes."""

import contextlib
import itertools
import json
import logging
import os
import pickle
import signal
import socket
import subprocess
import sys
import warnings
import weakref
from typing import Any, NamedTuple

import cloudpickle

from ..._base.errors import BioGeneratorError
from ..._base.locks import ProcessLock
from ..job import Job
from .arena import Arena
from .channel import Channel
from .messages import BeginPass, EndPass, Rehearse, Reply
from .rehearsal import has_augment, rehearse
from .shipping import pickled_files, pickled_job

# A worker is a new interpreter that imports only us. Unlike a fork, it is safe after CUDA or TensorFlow has started.
# Unlike `multiprocessing`'s spawn, it does not run the user's script again.
_PROGRAM = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    f"from {__package__}.worker import main; main(int(sys.argv[2]), int(sys.argv[3]))"
)
# Each worker has one core, so the libraries that a transform calls must not start threads for all.
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
)
_PASSED_ON = ("BOB_GENERATOR_INDEX",)


def _import_path() -> list[str]:
    return list(map(os.fspath, sys.path))


class WorkerFailed(BioGeneratorError):
    """A worker died, or could not be given its job. That is no fault of a file, so it is never skipped."""


class Ticket(NamedTuple):
    """Stands for a task whose answer has not been taken yet."""

    worker: int
    number: int
    records: int


class _Worker:
    """One process, as its parent sees it."""

    def __init__(self, arena_descriptor: int) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            descriptors = theirs.fileno(), arena_descriptor
            self.process = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, json.dumps(_import_path()), *map(str, descriptors)],
                stdin=subprocess.DEVNULL,
                env={**os.environ, **_ONE_THREAD},
                pass_fds=descriptors,
                # Ctrl-C is for the trainer's process, which then stops the workers.
                start_new_session=True,
            )
        self.channel = Channel(ours)
        self.early_replies: dict[int, Reply] = {}
        #: The records of its tasks whose answers have not been taken.
        self.load = 0
        self.replies_due = 0

    def receive_reply(self) -> None:
        reply = pickle.loads(self.channel.receive(self.is_alive))
        self.early_replies[reply.number] = reply
        self.replies_due -= 1

    def is_alive(self) -> bool:
        return self.process.poll() is None

    def death(self) -> WorkerFailed:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(5)
        status = self.process.returncode or 0
        how = f"was killed by {signal.Signals(-status).name}" if status < 0 else f"ended with status {status}"
        hint = " The system does that when it runs out of memory." if status == -signal.SIGKILL else ""
        return WorkerFailed(
            f"A worker process {how}.{hint} All batches so far were right. Resume with fewer processes, or pass "
            "processes=0 to see a crash in this process."
        )


class WorkerPool:
    """Some workers and their shared memory. It serves one pass at a time."""

    def __init__(self, size: int) -> None:
        self.arena = Arena()
        self._workers: list[_Worker] = []
        self.close = weakref.finalize(self, _stop, self._workers, self.arena, os.getpid())
        _LIVE_POOLS.add(self)
        for _ in range(size):
            self._workers.append(_Worker(self.arena.file.descriptor))
        self._numbers = itertools.count()
        self._open_tickets = 0
        #: Whether the open tickets may be dropped, because `wait_until_idle` has received all their answers.
        self._is_idle = False
        self._shown: set[tuple[Any, str]] = set()
        self._sent_job: bytes | None = None
        self._sent_files: tuple[Any, ...] = ()
        self._names_memory: Any = None
        self._layouts: Any = None

    def __len__(self) -> int:
        return len(self._workers)

    def is_usable(self) -> bool:
        has_no_work = self._is_idle or not self._open_tickets
        return self.close.alive and has_no_work and all(worker.is_alive() for worker in self._workers)

    def begin_pass(self, job: Job, **settings: Any) -> None:
        """`settings` are those of `BeginPass` that the schedule decides."""
        if (layouts := (settings["finished"], settings["untransformed"])) != self._layouts:
            self._layouts = layouts
            self.arena.release_free_slots()
        catalog = job.catalog
        files = catalog.biofiles, catalog.database, catalog.keys, job.load_data
        has_new_files = not self._sent_files or any(a is not b for a, b in zip(files, self._sent_files, strict=True))
        files_pickle = None
        try:
            job_pickle = pickled_job(job)
            if has_new_files:
                files_pickle, self._names_memory = pickled_files(job, self.arena)
            is_known = job_pickle == self._sent_job and not has_new_files
            environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
            task = BeginPass(
                None if is_known else job_pickle,
                files_pickle,
                directory=os.getcwd(),
                import_path=_import_path(),
                environment=environment,
                **settings,
            )
            self._ask_all(task)
        except WorkerFailed:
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
        self._sent_job, self._sent_files = job_pickle, files
        if has_augment(job):
            self._compare_augment(job)

    def _compare_augment(self, job: Job) -> None:
        ticket, here = self.submit(0, Rehearse()), rehearse(job)
        # One that does not even repeat itself here has random numbers of its own, and cannot be compared.
        if self.answer(ticket) != here and rehearse(job) == here:
            raise WorkerFailed(
                "Your Augment gives other pixels in a worker process. Workers import modules anew, so they miss what "
                "was set in one at run time. Pass such settings to the function as arguments, or pass processes=0."
            )

    def wait_until_idle(self) -> None:
        """Receive all answers. They can still be taken, but the workers stay usable even if they never are."""
        with contextlib.suppress(EOFError):  # A death is reported in its turn.
            for worker in self._workers:
                while worker.replies_due:
                    worker.receive_reply()
            self._is_idle = True

    def end_pass(self) -> None:
        self._open_tickets = 0
        for worker in self._workers:
            worker.early_replies.clear()
            worker.load = 0
        self._ask_all(EndPass())

    def least_busy(self) -> int:
        loads = [worker.load for worker in self._workers]
        return loads.index(min(loads))

    def submit(self, worker: int, task: Any, records: int = 0, is_urgent: bool = False) -> Ticket:
        """A worker runs its tasks in order, but the urgent ones first."""
        ticket, receiver = Ticket(worker, next(self._numbers), records), self._workers[worker]
        self._open_tickets += 1
        self._is_idle = False
        receiver.load += records
        receiver.replies_due += 1
        # The layouts of a `BeginPass` may hold a user's named tuples.
        dumps = cloudpickle.dumps if isinstance(task, BeginPass) or getattr(task, "loose", None) else pickle.dumps
        with contextlib.suppress(EOFError):  # The death is reported in its turn, after the records that came before.
            receiver.channel.send(dumps((0 if is_urgent else 1, ticket.number, task)))
        return ticket

    def answer(self, ticket: Ticket) -> Any:
        worker = self._workers[ticket.worker]
        while ticket.number not in worker.early_replies:
            try:
                worker.receive_reply()
            except EOFError:
                raise worker.death() from None
        reply = worker.early_replies.pop(ticket.number)
        for notice in reply.notices:
            self._show(*notice)
        if reply.error is not None:
            self._is_idle = False
            raise reply.error.unpacked()
        self._open_tickets -= 1
        worker.load -= ticket.records
        return reply.answer

    def forget(self) -> None:
        """In a forked child. The workers must see their sockets close when the true parent ends."""
        for worker in self._workers:
            worker.channel.close()
        self.close.detach()

    def _ask_all(self, task: Any) -> None:
        for ticket in [self.submit(worker, task) for worker in range(len(self))]:
            self.answer(ticket)

    def _show(self, origin: Any, message: str) -> None:
        if (origin, message) in self._shown:
            return
        self._shown.add((origin, message))
        if isinstance(origin, str):
            logging.getLogger(origin).warning("%s", message)
        else:
            warnings.warn(message, origin, stacklevel=1)


def _stop(workers: list[_Worker], arena: Arena, pid: int) -> None:
    if pid != os.getpid():
        return
    for worker in workers:
        worker.channel.close()
        worker.process.kill()
    for worker in workers:
        worker.process.wait()
    arena.close()


class PoolKeeper:
    """Keeps a stream's workers from one pass to the next, so that an epoch does not wait for them to start."""

    def __init__(self) -> None:
        self._idle: WorkerPool | None = None
        self._lock = ProcessLock()
        #: Set once workers that nobody asked for could not be given the job.
        self.has_given_up = False
        #: Set once the user was told that workers would help.
        self.has_suggested = False

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return PoolKeeper, ()

    def take(self, size: int) -> WorkerPool:
        with self._lock:
            pool, self._idle = self._idle, None
        return pool if pool is not None and pool.is_usable() and len(pool) == size else WorkerPool(size)

    def give_back(self, pool: WorkerPool) -> None:
        """Workers that still have tasks, because their pass was stopped early, are stopped too."""
        try:
            if pool.is_usable():
                pool.end_pass()
                self._idle = pool
        finally:
            if self._idle is not pool:
                pool.close()


_LIVE_POOLS: "weakref.WeakSet[WorkerPool]" = weakref.WeakSet()


def _forget_all() -> None:
    for pool in list(_LIVE_POOLS):
        pool.forget()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_all)
