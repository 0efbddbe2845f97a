"""A reader that decodes each file once, and then serves it from a `Store`."""

import contextlib
import dataclasses
import hashlib
import json
import os
import threading
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from .._base.errors import closed_on_failure
from .._base.spec import Size
from .._catalog.entries import PathLike
from .._catalog.origin import Item
from .._readers.protocol import Cursor, Epoch, Reader, Record
from .entry import Entry
from .layout import NotStorable
from .segment import VERSION
from .store import CannotWrite, ReadOnly, Store


@dataclasses.dataclass(frozen=True)
class Cache:
    """Where ``cache=`` keeps what ``load_data`` returned.

    :param folder: Made when first needed. Several loaders and databases may share it.
    :param version: Any text or number. A ``load_data`` of your own needs one: change it when that code changes.
    """

    folder: PathLike
    version: str | int | float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.folder, str | bytes | os.PathLike):
            raise TypeError(f"cache={self.folder!r} is not valid. Use a folder, or Cache(folder, version=...).")
        if not isinstance(self.version, str | int | float | None):
            raise TypeError(f"version={self.version!r} is not valid. Use text or a number.")
        folder = os.path.abspath(os.path.expanduser(os.fsdecode(self.folder)))
        if os.path.exists(folder) and not os.path.isdir(folder):
            raise ValueError(f"The cache {folder} is a file. Give a folder.")
        object.__setattr__(self, "folder", folder)


def _digest(value: Any, size: int) -> bytes:
    return hashlib.blake2b(json.dumps(value, sort_keys=True).encode(), digest_size=size).digest()


class CachedReader(Reader):
    def __init__(self, inner: Reader, cache: Cache) -> None:
        if inner.recipe() is None and cache.version is None:
            raise ValueError(
                "A cache cannot tell when your own load_data changes. "
                f"Pass cache=Cache({cache.folder!r}, version='1'), and change the version when you change the code."
            )
        self.inner = inner
        self.single, self.counts_cheaply, self.thread_safe = inner.single, inner.counts_cheaply, inner.thread_safe
        version = None if cache.version is None else str(cache.version)
        recipe = _digest([VERSION, inner.recipe(), inner.single, version], 8).hex()
        self.store = Store(Path(os.fsdecode(cache.folder)), recipe)
        self._unstorable: set[bytes] = set()
        self._filling: weakref.WeakValueDictionary[bytes, Any] = weakref.WeakValueDictionary()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_filling": None}

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Around each pass. One that ends well leaves its maps to the next: new ones double the cost of a copy."""
        self._unstorable, self._filling = set(), weakref.WeakValueDictionary()
        self.store.begin()
        ended_well = False
        try:
            yield
            ended_well = True
        finally:
            self.store.end(keep_maps=ended_well)

    def open(self, item: Item, epoch: Epoch) -> Cursor:
        digest = self._digest(item)
        if entry := self.store.find(digest):
            return _Stored(self.store, entry)
        return _Filling(self, digest, item, epoch)

    def entry(self, item: Item) -> Entry | None:
        try:
            return self.store.find(self._digest(item))
        except Exception:  # reading the file will report it
            return None

    def store_file(self, item: Item) -> None:
        """Raises what keeps the file from being stored."""
        if not self.store.find(digest := self._digest(item)):
            with self.inner.open(item, Epoch()) as cursor:
                self._add(digest, item, cursor)

    def recipe(self) -> Any:
        return self.inner.recipe()

    def stamp(self, item: Item) -> Any:
        return self.inner.stamp(item)

    def varies_in_length(self, item: Item) -> bool:
        return self.inner.varies_in_length(item)

    def _digest(self, item: Item) -> bytes:
        return _digest(self.inner.stamp(item), 16)

    def _add(self, digest: bytes, item: Item, cursor: Cursor) -> Entry:
        try:
            return self.store.add(digest, cursor)
        except NotStorable as error:
            raise CannotWrite(
                f"Cannot cache {item}: its data holds {error}. Return NumPy arrays, numbers or text, "
                "or dicts, tuples and lists of them."
            ) from None

    def fill(self, digest: bytes, item: Item, epoch: Epoch, cursor: Cursor) -> Cursor:
        """Take `cursor`, and give one that reads the same."""
        # Single records are left out: reading one may wait for memory, which must not happen under a lock.
        turn = contextlib.nullcontext() if self.single else self._filling.setdefault(digest, threading.RLock())
        with closed_on_failure(cursor), turn:
            entry = self.store.find(digest)
            if entry is None and (self.store.read_only or digest in self._unstorable):
                return cursor
            try:
                entry = entry or self._add(digest, item, cursor)
            except ReadOnly:
                return cursor
            except CannotWrite:
                raise
            except Exception:
                self._unstorable.add(digest)
        cursor.close()
        # A damaged file must give the same records, and the same error, as without a cache.
        return self.inner.open(item, epoch) if entry is None else _Stored(self.store, entry)


class _Stored(Cursor):
    def __init__(self, store: Store, entry: Entry) -> None:
        self._store, self._entry = store, entry
        self.count = entry.meta.size.records

    def read(self, records: Sequence[int]) -> Iterator[Record]:
        existing = (record for record in records[: self.count] if record < self._entry.meta.size.records)
        return self._entry.read(existing, self._store.memory(self._entry.segment, self._entry.stop))

    def size(self) -> Size:
        return self._entry.meta.size


class _Filling(Cursor):
    """Stores the whole file at its first read. Counting does not, where it costs less."""

    lends = True

    def __init__(self, reader: CachedReader, digest: bytes, item: Item, epoch: Epoch) -> None:
        self._reader, self._arguments = reader, (digest, item, epoch)
        self._cursor = reader.inner.open(item, epoch)
        self._settled = False
        self.count, self.open_bytes = self._cursor.count, self._cursor.open_bytes
        if self.count == 0:  # it will never be read
            self._settle()

    def _settle(self) -> Cursor:
        if not self._settled:
            self._cursor, self._settled = self._reader.fill(*self._arguments, self._cursor), True
            self.lends = self._cursor.lends
        return self._cursor

    def read(self, records: Sequence[int]) -> Iterator[Record]:
        return self._settle().read(records)

    def size(self) -> Size:
        is_cheap = self._reader.counts_cheaply and self.count is not None
        return (self._cursor if is_cheap else self._settle()).size()

    def close(self) -> None:
        self._cursor.close()
