"""What the trainer's process and a worker process say to each other."""

import contextlib
import io
import pickle
from typing import Any, NamedTuple

import cloudpickle
from tblib import pickling_support

from ..tasks import Read


class Request(NamedTuple):
    """Wraps each task. A worker takes its requests in the order in which they sort."""

    #: The tasks that are not routine are urgent, and go first.
    is_routine: bool
    number: int
    task: Any


class Reply(NamedTuple):
    """Wraps each result."""

    number: int
    result: Any
    #: Set instead of the result, if the task itself failed.
    error: BaseException | None
    #: What the worker would have shown: a warning's category or a logger's name, and the message.
    notices: list[tuple[Any, str]]


class BeginPass(NamedTuple):
    """The first task of a pass."""

    #: The job without its files, and the files, both pickled. `None` stands for those that the worker has.
    job: bytes | None
    files: bytes | None
    #: Called with the job and the shared memory.
    new_workspace: Any
    directory: str
    import_path: list[str]
    environment: dict[str, str]


class EndPass(NamedTuple):
    """The last task of a pass. As soon as it arrives, the worker cancels all tasks before it."""


class _Pickler(cloudpickle.Pickler):
    """Keeps an exception's cause and traceback, which pickle alone would lose."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, BaseException):
            return _reduced_error(value)
        if type(value) is type and value.__module__.startswith("bob.bio.generator."):
            return NotImplemented  # Every message has our classes, and cloudpickle is slow to find that they import.
        return super().reducer_override(value)


def pickled(message: Request | Reply) -> bytes:
    """Records, layouts and errors may be of a user's own types, which only cloudpickle can send."""
    if type(message) is Request and type(message.task) is Read:
        return pickle.dumps(message, pickle.HIGHEST_PROTOCOL)  # It holds only numbers, and this takes half the time.
    with io.BytesIO() as file:
        _Pickler(file, pickle.HIGHEST_PROTOCOL).dump(message)
        return file.getvalue()


def _reduced_error(error: BaseException) -> Any:
    pickling_support.install(type(error))
    restore, arguments, *state = pickling_support.pickle_exception(error)
    with contextlib.suppress(Exception):
        # Its class and its attributes must survive the way. Its causes are tried in their turn.
        own = [value for value in arguments if not isinstance(value, BaseException)]
        pickle.loads(cloudpickle.dumps((own, state)))
        return restore, arguments, *state
    return RuntimeError, (f"{type(error).__name__}: {error}",)
