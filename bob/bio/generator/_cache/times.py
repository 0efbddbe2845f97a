"""Where cached records lie in their source files: their frame numbers, times and first samples.

An entry holds only one frame number for each record. The rest is asked of the source file when it is first needed, and
is then stored as an entry of its own. So a cache of any age can tell it, and a stream that never asks pays nothing.
"""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._base.errors import Unreadable
from .._base.locks import ProcessLock
from .._catalog.fingerprint import digest
from .._catalog.origin import Item
from .._readers.protocol import Cursor, Epoch, OneRecord, Reader, RecordTime
from .._storage.index_folder import index_folder
from .cursors import StoredCursor
from .entry import Entry
from .layout import NotStorable
from .permissions import PRIVATE
from .store import CannotWrite, Store

# Raise this when the stored columns change, or when a correction changes what a reader tells.
_TIMES_VERSION = 1

#: A column for each field of `RecordTime` that a file has. It is empty if the reader knows only the frame numbers.
Columns = dict[str, Any]


class TimeStore:
    """The times of one recipe's entries. It keeps them in the cache's folder, or else in the index folder."""

    def __init__(self, reader: Reader, folder: Path, recipe: str, run: str) -> None:
        self._reader, self._folder, self._recipe, self._run = reader, folder, recipe, run
        self._lock = ProcessLock()
        self._stores: list[Store] = []
        self._has_begun = False

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return TimeStore, (self._reader, self._folder, self._recipe, self._run)

    def begin(self) -> None:
        """Start a pass. The folders are looked at only if it asks for a time."""
        self._has_begun = False

    def end(self) -> None:
        for store in self._stores:
            store.end(keep_maps=False)

    def known(self, entry: Entry, item: Item) -> Columns | None:
        """`None` if only the source file can tell."""
        if entry.times is None:
            entry.times = self._stored(entry) if self._reader_has_times(item) else {}
        return entry.times

    def times(self, entry: Entry, item: Item, records: Sequence[int]) -> list[RecordTime] | None:
        columns = self.known(entry, item)
        if columns is None:
            with self._reader.open(item, Epoch()) as source:
                columns = self._learn(entry, source)
        return [time_in(columns, record) for record in records] if columns else None

    def add(self, entry: Entry, item: Item, source: Cursor) -> None:
        """Take the times from a file that is open in any case."""
        if self.known(entry, item) is None:
            self._learn(entry, source)

    def _reader_has_times(self, item: Item) -> bool:
        """A still image and a user's `load_data` have none, and opening them would load their data."""
        is_image = self._reader.traits.one_record_per_file and not self._reader.varies_in_length(item)
        return not is_image and self._reader.recipe() is not None

    def _learn(self, entry: Entry, source: Cursor) -> Columns:
        count = entry.description.size.records
        if source.count not in (None, count):
            raise Unreadable(
                f"it has {source.count} records now, but the cache {self._folder} holds {count}",
                "Give the cache a new Cache(version=...), so that it is built again.",
            )
        columns = _as_columns(source.times(range(count)) or [])
        for store in self._begun_stores():
            if _is_writable(store.folder):
                with contextlib.suppress(CannotWrite, NotStorable):  # They can be learnt again.
                    store.add(
                        _digest_for(entry),
                        OneRecord(columns),
                        entry.segment.mode() if store.folder == self._folder else PRIVATE,
                    )
                    break
        entry.times = columns
        return columns

    def _stored(self, entry: Entry) -> Columns | None:
        for store in self._begun_stores():
            wanted = _digest_for(entry)
            for candidate in store.candidates(wanted):
                if candidate.row.digest == wanted and store.is_intact(candidate, check_data=True):
                    with contextlib.suppress(FileNotFoundError), StoredCursor(candidate) as cursor:
                        return next(cursor.read([0]))[1]
        return None

    def _begun_stores(self) -> list[Store]:
        with self._lock:
            if not self._stores:
                recipe, index = digest([self._recipe, "places", _TIMES_VERSION], 8).hex(), index_folder()
                folders = [self._folder] if index is None else [self._folder, index / "places"]
                self._stores = [Store(folder, recipe, self._run) for folder in folders]
            if not self._has_begun:
                for store in self._stores:
                    store.begin()
                self._has_begun = True
            return self._stores


def time_in(columns: Columns, record: int) -> RecordTime:
    return RecordTime(*[columns[name][record] if name in columns else None for name in RecordTime._fields])


def _as_columns(times: list[RecordTime]) -> Columns:
    columns: Columns = {}
    for name, values in zip(RecordTime._fields, zip(*times, strict=True), strict=False):
        if any(value is not None for value in values):
            # The frames of a stored array may have names, which one array would not give back as they were.
            array = np.array(values)
            columns[name] = array if array.dtype.kind in "iuf" else list(values)
    return columns


def _digest_for(entry: Entry) -> bytes:
    """The checksum ties the times to this very data, because a file's entry may be built again with other records."""
    return digest([entry.row.digest.hex(), entry.row.checksum], 16)


def _is_writable(folder: Path) -> bool:
    return os.access(folder, os.W_OK) or not folder.exists()
