"""What the stream needs of a loader."""

import abc
import contextvars
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from .._base.nested import num_bytes
from .._base.spec import Size
from .._catalog.containers import Frame
from .._catalog.fingerprint import item_stamp
from .._catalog.origin import Item

#: A frame number, or `None` for a file that is one record, and the data.
Record = tuple[Frame | None, Any]
#: The end of "all records", for a file whose count is unknown.
ENDLESS = 1 << 62


class Epoch(NamedTuple):
    seed: int = 0
    number: int = 0


#: Lets a loader that a user's `load_data` calls draw anew in each epoch.
running_epoch = contextvars.ContextVar("running_epoch", default=Epoch())  # noqa: B039 (it is immutable)


class Cursor(abc.ABC):
    """An open file."""

    count: int | None = None  # `None` while only reading can tell
    open_bytes = 0  # held between reads
    lends = False  # the data may change, or pin more memory, after it was yielded

    @abc.abstractmethod
    def read(self, records: Sequence[int]) -> Iterator[Record]:
        """These records, which ascend. Where `count` is unknown, it stops at the file's end."""

    @abc.abstractmethod
    def size(self) -> Size:
        """Counts the records, by reading them if it must."""

    def close(self) -> None:  # noqa: B027 (most hold nothing)
        pass

    def all_records(self, start: int = 0) -> range:
        return range(start, ENDLESS if self.count is None else self.count)

    def __enter__(self) -> "Cursor":
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()


class OneRecord(Cursor):
    count = 1

    def __init__(self, data: Any, lends: bool = False) -> None:
        self._data, self.lends = data, lends

    def read(self, records: Sequence[int]) -> Iterator[Record]:
        return iter([(None, self._data)] if records else ())

    def size(self) -> Size:
        return Size(1, num_bytes(self._data), 0)


class Reader(abc.ABC):
    single: bool  # each file is exactly one record
    counts_cheaply = True
    thread_safe = True

    @abc.abstractmethod
    def open(self, item: Item, epoch: Epoch) -> Cursor: ...

    @abc.abstractmethod
    def recipe(self) -> Any:
        """The options that decide the records, as JSON. `None` for a user's code. Caches and states store it."""

    def stamp(self, item: Item) -> Any:
        """Changes when `item`'s records may have."""
        return item_stamp(item)

    def varies_in_length(self, item: Item) -> bool:
        """Whether a record's first axis is time."""
        return False

    def through(self, wrap: Callable[["Reader"], "Reader"]) -> "Reader":
        """Apply `wrap` to the part of this reader that is the same in every epoch."""
        return wrap(self)
