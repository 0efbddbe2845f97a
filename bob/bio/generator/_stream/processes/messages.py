"""What the trainer's process asks of a worker, and what the worker answers."""

import contextlib
import pickle
import traceback
from typing import Any, NamedTuple

import cloudpickle

from ..._readers.protocol import Epoch
from .arena import BlockLayout


class Request(NamedTuple):
    """Wraps each task. A worker takes its requests in the order in which they sort."""

    #: The tasks that are not routine are urgent, and go first.
    is_routine: bool
    number: int
    #: The pass that the task belongs to. A worker has two while it starts on the next epoch.
    pass_number: int
    task: Any
    wants_reply: bool = True


class Cancel(NamedTuple):
    """Stop these requests after the record that they are at. Each still gets a reply."""

    numbers: list[int]


class PassSettings(NamedTuple):
    """What the tasks of one pass have in common, beside the job."""

    epoch: Epoch
    #: The blocks of finished records, and those of records that wait for a `TransformBlock`.
    finished: BlockLayout | None
    untransformed: BlockLayout | None
    #: Whether the records go into batches, so that tensors and numbers may become arrays at once.
    makes_batches: bool
    memo_bytes: int


class Surroundings(NamedTuple):
    """What a worker takes over from the trainer's process for each pass."""

    directory: str
    import_path: list[str]
    environment: dict[str, str]


class BeginPass(NamedTuple):
    """The first task of a pass that was asked for."""

    #: The job without its files, and the files, both pickled. `None` stands for those of the last pass.
    job: bytes | None
    files: bytes | None
    surroundings: Surroundings
    settings: PassSettings


class BeginNextEpoch(NamedTuple):
    """The first task of a pass that is read ahead. It has the job and the surroundings of the last one."""

    settings: PassSettings


class CloseFiles(NamedTuple):
    """Close the files that the pass has open, and forget their indexes."""


class EndPass(NamedTuple):
    """The last task of a pass."""


class Rehearse(NamedTuple):
    """The answer is that of `rehearse`."""


class Count(NamedTuple):
    """The answer is a `Counted` for each file."""

    files: list[int]


class FindCheapStarts(NamedTuple):
    """The answer is the file's `Cursor.cheap_starts`."""

    file: int


class Targets(NamedTuple):
    """Record i of a task goes into row `rows[i]` of the block that starts at `slots[i]`."""

    slots: list[int]
    rows: list[int]


class ReadFiles(NamedTuple):
    """Read and transform files that are one record each. The answer is `Written`."""

    files: list[int]
    draws: list[int]
    targets: Targets


class FileRun(NamedTuple):
    """Some records of one file. Their numbers ascend, and may repeat."""

    file: int
    #: The number of records that the file was counted to have.
    counted: int
    numbers: list[int]
    keep_open: bool


class ReadRecords(NamedTuple):
    """Read the records of `runs`, one run after the other. The answer is `Written`."""

    runs: list[FileRun]
    draws: list[int]
    targets: Targets
    transform: bool = True

    @property
    def files(self) -> list[int]:
        return [run.file for run in self.runs]


class TransformBlock(NamedTuple):
    """Transform records that were read into the block at `slot`. The answer is `Written`."""

    slot: int
    files: list[int]
    frames: list[Any]
    draws: list[int]
    #: By record, the data that is not in that block. It is `None` for a record that did not load.
    loose: dict[int, Any]
    targets: Targets


class Written(NamedTuple):
    """What became of a task's records. The dicts go by a record's place in the task."""

    frames: list[Any]
    #: Only for files that are one record.
    keys: list[bytes]
    #: The data that did not fit its block.
    loose: dict[int, Any]
    load_errors: "dict[int, PackedError]"
    transform_errors: "dict[int, PackedError]"
    #: The files that had another number of records than was counted.
    miscounted: tuple[int, ...] = ()


class Reply(NamedTuple):
    """Wraps each answer."""

    number: int
    answer: Any
    #: Set in place of the answer, if the task itself failed.
    error: "PackedError | None"
    #: What the worker would have shown: a warning's category or a logger's name, and the message.
    notices: list[tuple[Any, str]]


class PackedError(NamedTuple):
    """An exception on its way to the trainer's process. Pickle alone would lose its cause and its traceback."""

    error: bytes
    cause: bytes | None
    trace: str | None

    @classmethod
    def of(cls, error: BaseException) -> "PackedError":
        has_trace = error.__traceback__ is not None or error.__cause__ is not None
        trace = "".join(traceback.format_exception(error)) if has_trace else None
        return cls(_pickled(error), None if error.__cause__ is None else _pickled(error.__cause__), trace)

    def unpacked(self) -> Any:
        error = pickle.loads(self.error)
        if self.cause is not None:
            error.__cause__ = pickle.loads(self.cause)
        if self.trace is not None:
            error.add_note(f"In a worker process:\n{self.trace}")
        return error


def _pickled(error: BaseException) -> bytes:
    # Pickle calls the class with `args`, which fails where a class has a constructor of its own.
    for candidate in (error, _WithoutConstructor(error)):
        with contextlib.suppress(Exception):
            pickled = cloudpickle.dumps(candidate)
            if str(pickle.loads(pickled)) == str(error):
                return pickled
    return pickle.dumps(RuntimeError(f"{type(error).__name__}: {error}"))


class _WithoutConstructor:
    """Unpickles as a copy of `error`."""

    def __init__(self, error: BaseException) -> None:
        self._error = error

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (type(self._error), self._error.args, vars(self._error))


def _rebuilt(kind: type[BaseException], arguments: tuple[Any, ...], attributes: dict[str, Any]) -> BaseException:
    error = kind.__new__(kind)
    error.args = arguments
    vars(error).update(attributes)
    return error
