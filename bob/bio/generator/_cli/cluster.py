"""Filling a cache on Dask. The workers write to the folder themselves, so no record crosses the network."""

import contextlib
import pickle
import secrets
import threading
from collections.abc import Generator, Iterator
from typing import Any

import cloudpickle

from .._base.errors import needs_extra
from .._config import load_chain
from .._stream.filling import Filled, fill_files, groups_of
from .._stream.job import Job

with needs_extra("dask", "distributed"):
    import distributed

_PENDING_TASKS = 4096


def fill_on_dask(job: Job, files: list[int], given: Any) -> Generator[Filled, None, None]:
    token = secrets.token_hex(8)
    groups = iter(groups_of(job, files))
    with _client(given) as client:
        # A task's result, unlike scattered data, is made again when the workers that hold it die.
        pickled = client.submit(bytes, cloudpickle.dumps(job), key=f"job-{token}")
        pending = distributed.as_completed(loop=client.loop)
        try:
            while True:
                while pending.count() < _PENDING_TASKS and (group := next(groups, None)):
                    pending.add(client.submit(_fill, token, pickled, group, key=f"cache-{token}-{group[0]}"))
                if (done := next(pending, None)) is None:
                    return
                yield done.result()
        finally:
            client.cancel([*pending.futures, pickled])
            client.run(_finish, token, on_error="ignore")


@contextlib.contextmanager
def _client(given: Any) -> Iterator[Any]:
    if isinstance(given, str) and ":" not in given:
        variables = load_chain([given], groups=("dask.client",))
        if "dask_client" not in variables:
            raise ValueError(f"{given} does not set dask_client.")
        given = variables["dask_client"]
    if isinstance(given, distributed.Client):
        yield given
        return
    with distributed.Client(given, set_as_default=False) as client:
        yield client


class _Resident:
    """A worker process's copy of the job. It stays between tasks, so that they append to the same few files."""

    def __init__(self, pickled: bytes) -> None:
        self.job: Job = pickle.loads(pickled)
        self.stack = contextlib.ExitStack()
        self.stack.enter_context(self.job.reader.in_use())
        is_safe = self.job.reader.thread_safe or (self.job.options.threads or 1) > 1
        self.turn = contextlib.nullcontext() if is_safe else threading.Lock()


_RESIDENTS: dict[str, _Resident] = {}
_ARRIVAL = threading.Lock()


def _fill(token: str, pickled: bytes, files: list[int]) -> Filled:
    with _ARRIVAL:
        resident = _RESIDENTS.get(token) or _RESIDENTS.setdefault(token, _Resident(pickled))
    with resident.turn:
        return fill_files(resident.job, files)


def _finish(token: str) -> None:
    if resident := _RESIDENTS.pop(token, None):
        resident.stack.close()
