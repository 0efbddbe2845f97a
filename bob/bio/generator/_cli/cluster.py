"""Caching and annotating on Dask. The workers write to the folder themselves, so no data crosses the network."""

import contextlib
import pickle
import secrets
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any

import cloudpickle

from .._annotate.files import AnnotationJob, Outcome
from .._base.errors import needs_extra
from .._config import load_chain
from .._stream.filling import Filled, fill_files, groups_of
from .._stream.job import Job

with needs_extra("dask", "distributed"):
    import distributed

_PENDING_TASKS = 4096


def fill_on_dask(job: Job, files: list[int], given: Any) -> Generator[Filled, None, None]:
    is_safe = job.reader.traits.thread_safe or (job.options.threads or 1) > 1
    return _run("cache", (job, fill_files, is_safe), groups_of(job, files), given)


def annotate_on_dask(
    job: AnnotationJob, groups: Iterable[list[int]], given: Any
) -> Generator[list[Outcome], None, None]:
    is_safe = job.detector.thread_safe and job.reads_in_parallel
    return _run("annotate", (job, _annotate_files, is_safe), groups, given)


def _annotate_files(job: AnnotationJob, files: list[int]) -> list[Outcome]:
    # A task runs again if its worker dies, and then finds some of its files done.
    return [job.earlier_outcome(file) or job.annotate_file(file) for file in files]


#: A job, what to do with it and some of its files, and whether several threads may do that at once.
_Work = tuple[Any, Callable[[Any, list[int]], Any], bool]


def _run(name: str, work: _Work, groups: Iterable[list[int]], given: Any) -> Generator[Any, None, None]:
    """The result for each group of files, as they arrive."""
    token = f"{name}-{secrets.token_hex(8)}"
    waiting = iter(groups)
    with _client(given) as client:
        client.register_plugin(_Delivery(token, cloudpickle.dumps(work)), name=token)
        pending = distributed.as_completed(loop=client.loop)
        try:
            while True:
                while pending.count() < _PENDING_TASKS and (group := next(waiting, None)):
                    pending.add(client.submit(_task, token, group, key=f"{token}-{group[0]}"))
                if (done := next(pending, None)) is None:
                    return
                yield done.result()
        finally:
            client.cancel(list(pending.futures))
            with contextlib.suppress(OSError):  # A worker that has just died cannot answer.
                client.unregister_worker_plugin(token)


@contextlib.contextmanager
def _client(given: Any) -> Iterator[Any]:
    if isinstance(given, str) and ":" not in given:
        variables = load_chain([given], groups=("dask.client",), options=["dask_client"])
        if "dask_client" not in variables:
            raise ValueError(f"{given} does not set dask_client.")
        given = variables["dask_client"]
    if isinstance(given, distributed.Client):
        yield given
        return
    with distributed.Client(given, set_as_default=False) as client:
        yield client


class _Delivery(distributed.WorkerPlugin):
    """Brings the job to every worker, also to those that join later.

    Tasks could depend on it instead. But some versions of Dask's scheduler fail, and leave the run waiting for ever,
    when the only worker that holds what queued tasks depend on dies.
    """

    def __init__(self, token: str, pickled: bytes) -> None:
        self.token, self.pickled = token, pickled

    def teardown(self, worker: Any) -> None:
        if resident := _RESIDENTS.pop(self.token, None):
            resident.stack.close()


class _Resident:
    """A worker process's copy of the job.

    It stays between tasks, so that they append to the same few files of a cache, and a model is loaded only once.
    """

    def __init__(self, pickled: bytes) -> None:
        self.job, self.work, is_safe = pickle.loads(pickled)
        self.stack = contextlib.ExitStack()
        if isinstance(self.job, Job):
            self.stack.enter_context(self.job.in_use())
        self.turn = contextlib.nullcontext() if is_safe else threading.Lock()


_RESIDENTS: dict[str, _Resident] = {}
_ARRIVAL = threading.Lock()


def _task(token: str, files: list[int]) -> Any:
    pickled = distributed.get_worker().plugins[token].pickled
    with _ARRIVAL:
        resident = _RESIDENTS.get(token) or _RESIDENTS.setdefault(token, _Resident(pickled))
    with resident.turn:
        return resident.work(resident.job, files)
