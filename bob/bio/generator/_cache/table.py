"""Where the files of a stream lie in the cache, as columns, so that a window needs no loop over its files."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._base.locks import ProcessLock
from .._base.nested import Array, Ints
from .._catalog.origin import Item, plain_path, stored_blob_of
from .._storage.blob import status_fields
from .._storage.fetching import learn_versions
from .entry import Entry
from .segment import Segment

_MOST_ASKED_AT_ONCE = 512
_NUMBERS = np.dtype(
    [
        ("is_known", np.bool_),
        # These two index the table's lists.
        ("segment", np.int32),
        ("layout", np.int32),
        ("count", np.int64),
        ("start", np.int64),
        ("stop", np.int64),
        # A hash of what the system said about the source file before its entry was found.
        ("status", np.int64),
    ],
    align=True,
)


class Files(NamedTuple):
    """How a table learns about the files. It does not keep this, which would tie the reader in a reference cycle."""

    item_of: Callable[[int], Item]
    entry_of: Callable[[Item], Entry | None]


class EntryTable:
    """Looks each file's entry up once, so it is good for one pass. Its rows go by the files' numbers."""

    def __init__(self) -> None:
        self._numbers, self._entries = np.zeros(0, _NUMBERS), np.empty(0, object)
        self.segments: list[Segment] = []
        #: The entries' `even_layout`s.
        self.layouts: list[str | None] = []
        self._segment_numbers: dict[Segment, int] = {}
        self._layout_numbers: dict[str | None, int] = {}

    def find(self, files: Ints, source: Files) -> tuple[Array, Array] | None:
        """The numbers and the entry of each of `files`. `None` if one of them is not cached."""
        self._make_room(int(files.max()) + 1)
        for file, item in _items(list(dict.fromkeys(files[~self._still_holds(files)].tolist())), source):
            if not self._look_up(file, item, source):
                return None
        return self._numbers.take(files), self._entries[files]

    def forget(self, file: int) -> None:
        self._numbers[file] = 0

    def _still_holds(self, files: Ints) -> Array:
        return self._numbers["is_known"][files]

    def _look_up(self, file: int, item: Item, source: Files, status: int = 0) -> bool:
        if (entry := source.entry_of(item)) is None:
            self.forget(file)
            return False
        segment = _numbered(entry.segment, self.segments, self._segment_numbers)
        layout = _numbered(entry.description.even_layout, self.layouts, self._layout_numbers)
        count = entry.description.size.records
        self._numbers[file] = True, segment, layout, count, entry.row.start, entry.row.stop, status
        self._entries[file] = entry
        return True

    def _make_room(self, length: int) -> None:
        self._numbers, self._entries = _grown(self._numbers, length), _grown(self._entries, length)


class CheckedEntryTable(EntryTable):
    """For files of one record, where a fingerprint would cost more than copying the record. It outlives a pass.

    Each time a file is wanted, the system is asked whether it has changed. With `trusts_status`, a plain path or an
    archive's member whose status is the same keeps its entry. Every other file is looked up again.
    """

    def __init__(self, trusts_status: bool) -> None:
        super().__init__()
        self._trusts_status = trusts_status
        self._paths = np.empty(0, object)
        self._example: int | None = None
        self._lock = ProcessLock()  # Two passes may run at once.

    def find(self, files: Ints, source: Files) -> tuple[Array, Array] | None:
        with self._lock:
            # The paths are remembered, but the user may have given the database another directory.
            if self._example is not None and self._path(source.item_of(self._example)) != self._paths[self._example]:
                self._numbers[:] = 0
                self._example = None
            return super().find(files, source)

    def _still_holds(self, files: Ints) -> Array:
        holds = super()._still_holds(files)
        known = files[holds]
        paths = self._paths[known].tolist()
        try:
            statuses = np.fromiter(map(hash, map(status_fields, map(os.stat, paths))), np.int64, len(paths))
        except OSError:  # One of them has gone.
            return np.zeros(len(files), bool)
        holds[holds] = statuses == self._numbers["status"][known]
        return holds

    def _look_up(self, file: int, item: Item, source: Files, status: int = 0) -> bool:
        path, status = self._path(item), self._status(item)
        is_unchanged = bool(status) and status == self._numbers["status"][file]
        if not (is_unchanged or super()._look_up(file, item, source, status)):
            return False
        # Only a local path can be checked without its item, so every other file comes here each time.
        self._numbers["is_known"][file] = path is not None and bool(status)
        if path is not None:
            self._paths[file], self._example = path, file
        return True

    def _status(self, item: Item) -> int:
        """0 if only a fingerprint can tell whether the file has changed."""
        with contextlib.suppress(Exception):  # Reading the file will report it.
            if (path := self._path(item)) is not None:
                return hash(status_fields(os.stat(path)))
            if self._trusts_status and (blob := stored_blob_of(item)) is not None:
                return hash(blob.stamp())
        return 0

    def _path(self, item: Item) -> str | None:
        return plain_path(item.database, item.biofile) if self._trusts_status else None

    def _make_room(self, length: int) -> None:
        super()._make_room(length)
        self._paths = _grown(self._paths, length)


def _items(files: list[int], source: Files) -> Iterator[tuple[int, Item]]:
    """A server is asked for many versions at once. The groups grow, since the first miss ends a look-up."""
    begin = 0
    while group := files[begin : begin + min(begin + 1, _MOST_ASKED_AT_ONCE)]:
        items = list(map(source.item_of, group))
        learn_versions(filter(None, map(stored_blob_of, items)))
        yield from zip(group, items, strict=True)
        begin += len(group)


def _numbered(value: object, values: list[Any], numbers: dict[Any, int]) -> int:
    """The index of `value` in `values`, to which it is added if it is new."""
    if value not in numbers:
        numbers[value] = len(values)
        values.append(value)
    return numbers[value]


def _grown(column: Array, length: int) -> Array:
    if length <= len(column):
        return column
    grown = np.zeros(max(length, len(column) * 5 // 4), column.dtype)
    grown[: len(column)] = column
    return grown
