"""Lists of millions of files. They are held as columns, and a file's object is made only when it is asked for."""

import abc
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .._base.columns import Coded
from .._base.nested import Array, Ints

_CHUNK_ROWS = 1 << 16


class Table(abc.ABC):
    """All files of a database, by row. It never changes."""

    #: Set where no two rows can have one key, which spares comparing millions of them.
    has_distinct_keys = False

    @abc.abstractmethod
    def __len__(self) -> int: ...

    @abc.abstractmethod
    def file(self, row: int) -> Any:
        """A new object for that file."""

    @abc.abstractmethod
    def joined_keys(self, rows: Ints) -> bytes:
        """The keys of these files, each followed by a NUL."""

    @abc.abstractmethod
    def column(self, name: str | None) -> Coded | None:
        """An attribute of all files, or with `None` their identity. `None` if only the files' objects can tell."""

    @abc.abstractmethod
    def total_bytes(self, rows: Ints) -> int:
        """The size of these files together, as far as it is known without asking a server."""

    @abc.abstractmethod
    def examples(self) -> list[Any]:
        """A file of each class that it holds."""


class LazyFiles(Sequence[Any]):
    """Some rows of a table, as a list that cannot be changed.

    A slice, an array of numbers or a boolean mask gives another such list.
    """

    def __init__(self, table: Table, rows: range | Array | None = None) -> None:
        self.table = table
        self._rows = range(len(table)) if rows is None else rows

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, which: Any) -> Any:
        if isinstance(which, int | np.integer):
            return self.table.file(operator.index(self._rows[which]))
        if isinstance(which, slice):
            return LazyFiles(self.table, self._rows[which])
        chosen = np.asarray(which) if np.size(which) else np.zeros(0, np.int64)
        if chosen.ndim != 1 or chosen.dtype.kind not in "biu":
            raise TypeError(f"{which!r} chooses no files. Use a number, a slice, numbers or a boolean mask.")
        return LazyFiles(self.table, self.rows()[chosen])

    def __iter__(self) -> Iterator[Any]:
        for rows in self._chunks():
            yield from map(self.table.file, rows.tolist())

    def __add__(self, other: Sequence[Any]) -> Sequence[Any]:
        if isinstance(other, LazyFiles) and other.table is self.table:
            return LazyFiles(self.table, np.concatenate([self.rows(), other.rows()]))
        return [*self, *other]

    def __radd__(self, other: Sequence[Any]) -> Sequence[Any]:
        return [*other, *self]

    def __repr__(self) -> str:
        return f"<{len(self):,} files, such as {self[0]!r}>" if self else "<no files>"

    def rows(self, places: Any = None) -> Ints:
        """The table's rows for some places of this list, or for all."""
        rows = self._rows
        if not isinstance(rows, range):
            return rows if places is None else rows[places]
        return rows.start + rows.step * (np.arange(len(rows)) if places is None else np.asarray(places, np.int64))

    def joined_keys(self) -> Iterator[bytes]:
        """All keys, in a few pieces. Each key is followed by a NUL."""
        return map(self.table.joined_keys, self._chunks())

    def has_distinct_keys(self) -> bool:
        """`False` where only the keys can tell."""
        if not self.table.has_distinct_keys or isinstance(self._rows, range):
            return self.table.has_distinct_keys
        is_listed = np.zeros(len(self.table), bool)
        is_listed[self._rows] = True
        return np.count_nonzero(is_listed) == len(self)

    def column(self, name: str | None) -> Coded | None:
        """As `Table.column`. Some of its values may be of no file in this list."""
        column = self.table.column(name)
        if column is None or (isinstance(self._rows, range) and self._rows == range(len(self.table))):
            return column
        return Coded(column.values, column.codes[self.rows()])

    def _chunks(self) -> Iterator[Ints]:
        for begin in range(0, len(self), _CHUNK_ROWS):
            yield self.rows(np.arange(begin, min(begin + _CHUNK_ROWS, len(self))))
