"""What the stream needs of a loader: a reader that opens files, and a cursor that reads one of them."""

import abc
import contextlib
import contextvars
import dataclasses
import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from .._base.nested import Array, Ints, num_bytes
from .._base.rows import Rows
from .._base.spec import Size
from .._catalog.containers import Frame
from .._catalog.fingerprint import item_stamp
from .._catalog.origin import Item

#: What a cursor yields: the frame's number, or `None` for a file that is one record, and the data.
Record = tuple[Frame | None, Any]
#: The end of "all records", for a file whose count is unknown.
ENDLESS = 1 << 62


class Epoch(NamedTuple):
    """What a reader's random choices may depend on."""

    seed: int = 0
    number: int = 0


class RecordPlace(NamedTuple):
    """Where a record lies in its file. Each field is `None` where the file has no such thing."""

    #: A frame's number, or an array of them for a clip or a whole video.
    frames: Any = None
    #: The seconds from the file's first frame or sample, shaped as `frames` is. For a window of sound, to its start.
    times: Any = None
    start_sample: int | None = None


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

    def places(self, records: Sequence[int]) -> list[RecordPlace] | None:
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


class Gatherer(Protocol):
    """Hands over many records at once, without opening their files. Each method gives `None` where it cannot."""

    def count(self, file: int) -> int | None: ...

    def gather(self, files: Ints, numbers: Ints) -> tuple[list[Any], Rows] | None:
        """The frame numbers and the data of record `numbers[i]` of `files[i]`, for each i."""

    def times(self, files: Ints, frames: Any) -> Sequence[RecordPlace] | None:
        """Of the records whose `frames` came from `gather`."""


class Reader(abc.ABC):
    """Turns files into numbered records. It is pickled for workers, so it holds no open file."""

    one_record_per_file: bool
    #: Whether a file can be counted without loading its records.
    counts_cheaply = True
    thread_safe = True
    #: Whether it gives other records in each epoch. For a user's `load_data`, this is set once that was seen.
    draws_at_random = False
    #: Whether it reads a file's attributes, such as a manifest's `channel`, so that workers need more than names.
    needs_attributes = False

    @abc.abstractmethod
    def open(self, item: Item, epoch: Epoch) -> Cursor: ...

    @abc.abstractmethod
    def recipe(self) -> Any:
        """The options that decide the records, as JSON. `None` for a user's code. Caches and states store it."""

    def stamp(self, item: Item) -> Any:
        """JSON that changes when `item`'s records may have. Caches store its digest."""
        return item_stamp(item)

    def reads_only_the_file(self) -> bool:
        """Whether the records of a plain path depend on nothing but the bytes at that path."""
        return False

    def quick_stamp(self, item: Item) -> Any:
        """The part of `stamp` that calls no code of the user's. `None` if that is all of it."""
        return None

    def fingerprint(self, item: Item) -> bytes:
        """A digest of `stamp`. What only the user's code can tell is asked once in a run, not in each epoch."""
        quick = None if item.stats is None else self.quick_stamp(item)
        if item.stats is None or quick is None:
            return digest(self.stamp(item), 16)
        return item.stats.remembered_fingerprint(item.number, digest(quick, 8), lambda: digest(self.stamp(item), 16))

    def decodes_itself(self, item: Item) -> bool:
        """Whether our own code reads the file, so that `stamp` sees all that decides its number of records."""
        return False

    def runs_users_code(self, item: Item) -> bool:
        """Whether the records depend on code or files that `stamp` cannot see."""
        return not self.decodes_itself(item) or bool(item.origin.video and item.origin.video.transform)

    def input_paths(self, item: Item) -> list[str]:
        """The local files that the records are made from."""
        return [item.origin.path] if item.origin.path else []

    def varies_in_length(self, item: Item) -> bool:
        """Whether a record's first axis is time."""
        return False

    def through(self, wrap: Callable[["Reader"], "Reader"]) -> "Reader":
        """Apply `wrap` to the part of this reader that is the same in every epoch."""
        return wrap(self)

    def in_use(self) -> contextlib.AbstractContextManager[None]:
        """Entered around each pass."""
        return contextlib.nullcontext()

    def gatherer(self, item_of: Callable[[int], Item]) -> Gatherer | None:
        return None


def digest(value: Any, size: int) -> bytes:
    return hashlib.blake2b(json.dumps(value, sort_keys=True).encode(), digest_size=size).digest()
