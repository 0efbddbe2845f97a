"""What the stream needs of a loader: a reader that opens files, and a cursor that reads one of them."""

import abc
import contextvars
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base.errors import Unreadable
from .._base.nested import Array, Ints, num_bytes
from .._base.spec import Size
from .._catalog.containers import Frame
from .._catalog.inputs import Inputs
from .._catalog.origin import Item

#: What a cursor yields: the frame's number, or `None` for a file that is one record, and the data.
Record = tuple[Frame | None, Any]
#: The end of "all records", for a file whose count is unknown.
ENDLESS = 1 << 62


class Epoch(NamedTuple):
    """What a reader's random choices may depend on."""

    seed: int = 0
    number: int = 0


class RecordTime(NamedTuple):
    """Where a record lies in its file. Each field is `None` where the file has no such thing."""

    #: A frame's number, or an array of them for a clip or a whole video.
    frames: Any = None
    #: The seconds from the file's first frame or sample, shaped as `frames` is. For a window of sound, to its start.
    times: Any = None
    start_sample: int | None = None
    #: How fast a window of sound is played, or an array of that for all of a file's windows.
    speed: Any = None


@dataclasses.dataclass
class UserCall:
    """Links a user's `load_data` with those of our loaders that it calls."""

    epoch: Epoch
    #: The `Item.draw` of the file that is being loaded.
    draw: int = 0
    #: Set by a loader whose result depends on the epoch.
    drew_at_random: bool = False


running_call: contextvars.ContextVar[UserCall | None] = contextvars.ContextVar("running_call", default=None)


class Cursor(abc.ABC):
    """An open file. Its records are numbered from 0."""

    #: `None` while only reading to the end can tell.
    count: int | None = None
    #: The memory that it holds between reads.
    open_bytes = 0
    #: How many files it holds open.
    open_files = 1
    #: Whether yielded data may be overwritten later, or may keep a larger array alive. The stream then copies it.
    borrows_buffer = False

    @abc.abstractmethod
    def read(self, records: Sequence[int]) -> Iterator[Record]:
        """These records, whose numbers ascend. Where `count` is unknown, it stops at the file's end."""

    def read_into(self, records: Sequence[int], rows: Sequence[Array]) -> Iterator[Record]:
        """As `read`, but a record that fits its one of `rows` may be written there. Its data is then that row."""
        return self.read(records)

    @abc.abstractmethod
    def size(self) -> Size:
        """Counts the records, by reading them if it must."""

    def times(self, records: Sequence[int]) -> list[RecordTime] | None:
        """Where these records lie. `None` if nothing is known but the frame numbers that `read` yields.

        It must not disturb a `read` that is under way, and should decode nothing where it can avoid that.
        """
        return None

    def cheap_starts(self) -> Ints:
        """The records from which reading can start without decoding many before them. It may leave some out."""
        return np.zeros(0, np.int64)

    def close(self) -> None:  # noqa: B027 (most cursors hold nothing)
        pass

    def all_records(self, start: int = 0) -> range:
        return range(start, ENDLESS if self.count is None else self.count)

    def __enter__(self) -> "Cursor":
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()


class OneRecord(Cursor):
    """A file that is one record, and is loaded already."""

    count = 1

    def __init__(self, data: Any, borrows_buffer: bool = False) -> None:
        self._data, self.borrows_buffer = data, borrows_buffer

    def read(self, records: Sequence[int]) -> Iterator[Record]:
        return iter([(None, self._data)] if records else ())

    def size(self) -> Size:
        return Size(1, num_bytes(self._data), 0)


class Traits(NamedTuple):
    """What holds for all files of a reader."""

    one_record_per_file: bool
    #: Whether a file can be counted without loading its records.
    counts_cheaply: bool = True
    thread_safe: bool = True
    #: Whether it gives other records in each epoch. For a user's `load_data`, this is set once that was seen.
    draws_at_random: bool = False
    #: Whether it reads a file's attributes, such as a manifest's `channel`, so that workers need more than names.
    needs_attributes: bool = False
    #: Whether a plain path is its own only input, so that one system call tells a cache that its entry still holds.
    reads_only_the_file: bool = False


class Reader(abc.ABC):
    """Turns files into numbered records. It is pickled for workers, so it holds no open file."""

    traits: Traits

    @abc.abstractmethod
    def open(self, item: Item, epoch: Epoch) -> Cursor: ...

    @abc.abstractmethod
    def recipe(self) -> Any:
        """The options that decide the records, as JSON. `None` for a user's code. Caches and states store it."""

    @abc.abstractmethod
    def inputs(self, item: Item) -> Inputs:
        """All else that decides the records of `item`. A `Fingerprint` of it tells when they may have changed."""

    def varies_in_length(self, item: Item) -> bool:
        """Whether a record's first axis is time."""
        return False

    def through(self, wrap: Callable[["Reader"], "Reader"]) -> "Reader":
        """Apply `wrap` to the part of this reader that is the same in every epoch."""
        return wrap(self)


def decodes_itself(reader: Reader, item: Item) -> bool:
    try:
        return reader.inputs(item).is_decoded_by_us
    except Unreadable:  # Our own code has found fault with the file, and reading it will report that.
        return True
