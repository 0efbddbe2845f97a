"""A reader that decodes each file once, and then serves it from a `Store`."""

import contextlib
import functools
import os
import secrets
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from .._base.errors import ServerError, closed_on_failure
from .._base.spec import Size
from .._catalog.fingerprint import Fingerprint, digest
from .._catalog.inputs import Inputs
from .._catalog.origin import Item
from .._readers.protocol import Cursor, Epoch, Reader, Record, RecordTime
from .cursors import StoredCursor
from .entry import DamagedEntry, Entry
from .format import VERSION
from .gatherer import Gatherer
from .layout import NotStorable
from .options import Cache
from .permissions import Permissions
from .store import CannotWrite, ReadOnly, Store
from .table import CheckedEntryTable, EntryTable, Files
from .times import TimeStore
from .validation import EntryValidator

# The first part of every recipe's digest. It stays 1 in all formats, so that older segments keep their names.
_RECIPE_VERSION = 1


class CachedReader(Reader):
    """Gives the records of `inner`, from the cache where it has them.

    With `needs_times`, it stores the records' times along with them, which saves opening their file a second time.
    """

    def __init__(self, inner: Reader, cache: Cache, needs_times: bool = False) -> None:
        if inner.recipe() is None and cache.version is None:
            raise ValueError(
                "A cache cannot tell when your own load_data changes. "
                f"Pass cache=Cache({cache.folder!r}, version='1'), and change the version when you change the code."
            )
        self.inner, self.traits = inner, inner.traits
        version = None if cache.version is None else str(cache.version)
        recipe = digest([_RECIPE_VERSION, inner.recipe(), inner.traits.one_record_per_file, version], 8).hex()
        folder, run = Path(os.fsdecode(cache.folder)), secrets.token_hex(4)
        self.store = Store(folder, recipe, run)
        self._validator = EntryValidator(inner, folder, recipe, run, cache.allow_random)
        self._permissions, self._has_version = Permissions(folder), version is not None
        self._times, self._needs_times = TimeStore(inner, folder, recipe, run), needs_times
        self._unstorable: set[bytes] = set()
        self._filling: weakref.WeakValueDictionary[bytes, Any] = weakref.WeakValueDictionary()
        # Files of one record keep their table from pass to pass, unless the store has dropped an entry meanwhile.
        self._table: CheckedEntryTable | None = None
        self._table_drops = 0
        self._pid = os.getpid()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_filling": None, "_table": None}

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        self._unstorable, self._filling = set(), weakref.WeakValueDictionary()
        if self._pid != os.getpid():  # The store starts afresh in a forked process.
            self._pid, self._table = os.getpid(), None
        self.store.begin()
        self._times.begin()
        is_complete = False
        try:
            yield
            is_complete = True
        finally:
            # Keep the memory maps after a complete pass. Copying from a fresh map takes twice as long.
            self.store.end(keep_maps=is_complete)
            self._times.end()

    def open(self, item: Item, epoch: Epoch) -> Cursor:
        fingerprint = Fingerprint(item, self.inputs(item), will_read=True)
        return _CachedCursor(self, fingerprint, epoch)

    def gatherer(self, item_of: Callable[[int], Item]) -> Gatherer:
        files = Files(item_of, self.entry)
        if not self.traits.one_record_per_file:
            return Gatherer(EntryTable(), files, self.store, self._times)
        if self._table is None or self._table_drops != self.store.drops:
            self._table = CheckedEntryTable(self.traits.reads_only_the_file)
            self._table_drops = self.store.drops
        return Gatherer(self._table, files, self.store, self._times)

    def entry(self, item: Item, may_read: bool = False) -> Entry | None:
        """Without `may_read`, it is `None` where only reading the source could tell. `open` does that, on a worker."""
        try:
            fingerprint = Fingerprint(item, self.inputs(item), will_read=True)
        except Exception:  # Reading the file will report it.
            return None
        return self._find(fingerprint, may_read)

    def is_stored_intact(self, item: Item) -> bool:
        """As `entry`, but all the data is compared with its checksum."""
        while entry := self.entry(item):
            if self.store.is_intact(entry, check_data=True):
                return True
        return False

    def store_file(self, item: Item) -> None:
        """Raises what keeps the file from being stored."""
        fingerprint = Fingerprint(item, self.inputs(item), will_read=True)
        if not self._find(fingerprint):
            fingerprint.renew()
            with self.inner.open(item, Epoch()) as cursor:
                self._add(fingerprint, cursor)

    def recipe(self) -> Any:
        return self.inner.recipe()

    def inputs(self, item: Item) -> Inputs:
        return self.inner.inputs(item)

    def varies_in_length(self, item: Item) -> bool:
        return self.inner.varies_in_length(item)

    def fill(self, fingerprint: Fingerprint, epoch: Epoch, cursor: Cursor) -> Cursor:
        """Store the records of `cursor`, and give a cursor that reads the same."""
        fingerprint.renew()
        # Threads that need the same video take turns, so that it is stored once. A file that is one record may have to
        # wait for memory, which must not happen under a lock.
        turn: Any = contextlib.nullcontext()
        if not self.traits.one_record_per_file:
            turn = self._filling.setdefault(fingerprint.digest, threading.RLock())
        with closed_on_failure(cursor), turn:
            if self._find(fingerprint) is None:
                if self.store.is_read_only or fingerprint.digest in self._unstorable:
                    return cursor
                try:
                    self._add(fingerprint, cursor)
                except ReadOnly:
                    return cursor
                except (CannotWrite, ServerError):
                    raise
                except Exception:
                    self._unstorable.add(fingerprint.digest)
        cursor.close()
        # A damaged file must give the same records, and the same error, as without a cache.
        return self.open_stored(fingerprint) or self.inner.open(fingerprint.item, epoch)

    def open_stored(self, fingerprint: Fingerprint) -> StoredCursor | None:
        while entry := self._find(fingerprint):
            try:
                return StoredCursor(entry, functools.partial(self._times.times, entry, fingerprint.item))
            except FileNotFoundError:
                self.store.drop_damaged(entry)
        return None

    def _find(self, fingerprint: Fingerprint, may_read: bool = True) -> Entry | None:
        entries = self.store.candidates(fingerprint.digest)
        for entry in entries:
            if entry.holds_for == fingerprint.digest and self._approves(entry, fingerprint):
                return entry
        others = [entry for entry in entries if entry.holds_for != fingerprint.digest]
        return self._find_among(others, fingerprint, may_read) or self._find_earlier_version(fingerprint, may_read)

    def _find_earlier_version(self, fingerprint: Fingerprint, may_read: bool) -> Entry | None:
        if not self.store.has_earlier_versions:
            return None
        wanted = fingerprint.digest_without_inodes()
        entries = [entry for entry in self.store.candidates(wanted) if entry.row.digest == wanted]
        for entry in entries:
            if not entry.is_approved:
                entry.segment.restrict_to(self._permissions.for_entry_of(fingerprint))
        return self._find_among(entries, fingerprint, may_read)

    def _find_among(self, entries: list[Entry], fingerprint: Fingerprint, may_read: bool) -> Entry | None:
        """Each of `entries` may have been made from the same bytes."""
        for entry in entries:
            if entry.holds_for == fingerprint.digest or self._validator.is_known_to_hold(entry, fingerprint):
                entry.holds_for = fingerprint.digest
                if self._approves(entry, fingerprint):
                    return entry
        for entry in entries if may_read else ():
            if entry.holds_for != fingerprint.digest and self._holds(entry, fingerprint):
                entry.holds_for = fingerprint.digest
                if self._approves(entry, fingerprint):
                    return entry
        return None

    def _holds(self, entry: Entry, fingerprint: Fingerprint) -> bool:
        with contextlib.suppress(FileNotFoundError):  # The segment has gone.
            if self.store.is_intact(entry) and self._validator.holds(entry, fingerprint):
                return True
        if entry.segment.version < VERSION:  # To compare it again would decode its file again.
            self.store.drop(entry)
        return False

    def _approves(self, entry: Entry, fingerprint: Fingerprint) -> bool:
        """An entry that fails is dropped."""
        if not entry.is_approved:
            validator = self._validator
            try:
                is_sound = not validator.is_rejected(entry) and self.store.is_intact(entry)
                entry.is_approved = is_sound and validator.accepts(entry, fingerprint)
            except (FileNotFoundError, DamagedEntry):
                entry.segment.is_damaged = True
            if not entry.is_approved:
                self.store.drop(entry)
        return entry.is_approved

    def _add(self, fingerprint: Fingerprint, cursor: Cursor) -> None:
        item = fingerprint.item
        if not (self._has_version or fingerprint.has_sure_stamps()):
            raise CannotWrite(
                f"Cannot cache {item}: its server tells no version or time, so a change would go unseen. Pass "
                "Cache(..., version='1'), and change the version when the files change."
            )
        self._validator.check_can_store(cursor, fingerprint)
        mode = self._permissions.for_entry_of(fingerprint)
        try:
            entry = self.store.add(fingerprint.digest, cursor, mode, fingerprint.digest_of_contents)
        except NotStorable as error:
            raise CannotWrite(
                f"Cannot cache {item}: its data holds {error}. Return NumPy arrays, numbers or text, "
                "or dicts, tuples and lists of them."
            ) from None
        if self._needs_times:
            self._times.add(entry, item, cursor)


class _CachedCursor(Cursor):
    """A file's entry. If there is none, the first read stores all of it. Counting does not, where that costs less."""

    def __init__(self, reader: CachedReader, fingerprint: Fingerprint, epoch: Epoch) -> None:
        self._reader, self._fingerprint, self._epoch = reader, fingerprint, epoch
        self._open()
        self.count, self.open_bytes = self._cursor.count, self._cursor.open_bytes
        self.open_files = self._cursor.open_files
        if self.count == 0:  # Nobody will read it.
            self._filled()

    def read(self, records: Sequence[int]) -> Iterator[Record]:
        done = 0
        while True:
            cursor = self._filled()
            try:
                for record in cursor.read(records[done:]):
                    done += 1
                    yield record
                return
            except DamagedEntry:
                self._start_over(cursor)

    def times(self, records: Sequence[int]) -> list[RecordTime] | None:
        return self._cursor.times(records)

    def size(self) -> Size:
        is_cheap = self._reader.traits.counts_cheaply and self.count is not None
        return (self._cursor if is_cheap else self._filled()).size()

    def close(self) -> None:
        self._cursor.close()

    def _open(self) -> None:
        stored = self._reader.open_stored(self._fingerprint)
        self._cursor: Cursor = stored or self._reader.inner.open(self._fingerprint.item, self._epoch)
        self._is_filled, self.borrows_buffer = stored is not None, stored is None

    def _filled(self) -> Cursor:
        if not self._is_filled:
            self._cursor, self._is_filled = self._reader.fill(self._fingerprint, self._epoch, self._cursor), True
            self.borrows_buffer = self._cursor.borrows_buffer
        return self._cursor

    def _start_over(self, damaged: Cursor) -> None:
        assert isinstance(damaged, StoredCursor)
        self._reader.store.drop_damaged(damaged.entry)
        self._open()
        damaged.close()
