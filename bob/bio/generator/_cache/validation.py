"""Decides whether an entry holds what its file would load now, where the fingerprint cannot tell."""

import collections
import functools
import itertools
import os
import sys
import warnings
from pathlib import Path

from .._base.errors import BioGeneratorError, LoadError
from .._base.nested import copy_arrays, same_data
from .._catalog.fingerprint import Fingerprint, digest
from .._catalog.origin import Item
from .._readers.protocol import Cursor, Epoch, Reader, Record
from .._storage.index_folder import IndexTable
from .cursors import StoredCursor
from .entry import DamagedEntry, Entry
from .format import VERSION
from .store import CannotWrite

_FILES_TO_COMPARE = 3
# A step that is taken for every second file then goes unseen once in 65,000 runs.
_FILES_TO_LOAD_TWICE = 16


class EntryValidator:
    """Compares entries with a fresh load of their files.

    Two loaders with one `version`, or two databases with the same keys, look alike to a fingerprint. So the first few
    entries that are used of each earlier run are compared. If one differs, nothing of that run is served.

    An entry of an earlier format was made by another release of our loaders, and knows too little about its source.
    So each of those is compared once. An entry whose source was copied, moved or touched needs only its contents read.
    """

    def __init__(self, reader: Reader, folder: Path, recipe: str, own_run: str, allow_random: bool) -> None:
        self._reader, self._folder, self._recipe, self._allow_random = reader, folder, recipe, allow_random
        self._comparisons = collections.Counter({own_run: _FILES_TO_COMPARE})
        self._loaded_twice = 0
        self._rejected_runs: set[str] = set()
        self._warnings: set[str] = set()

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_confirmed"}

    def is_rejected(self, entry: Entry) -> bool:
        return entry.segment.run in self._rejected_runs

    def is_known_to_hold(self, entry: Entry, fingerprint: Fingerprint) -> bool:
        """As `holds`, as far as that can be told without reading the source."""
        if entry.segment.version < VERSION and self._reader.recipe() is None and _predates(fingerprint, entry):
            return True
        return self._confirmed.find(self._key_of(entry, fingerprint)) is not None

    def holds(self, entry: Entry, fingerprint: Fingerprint) -> bool:
        """Whether an entry that was made from another state of the source, or by another release, is still right."""
        if entry.segment.version == VERSION:
            is_same = entry.row.contents == fingerprint.digest_of_contents()
        else:
            is_same = self._equals_its_file(entry, fingerprint.item)
        if is_same:
            self._confirmed.add(self._key_of(entry, fingerprint))
        return is_same

    def accepts(self, entry: Entry, fingerprint: Fingerprint) -> bool:
        """Whether the entry's run had the code that we have."""
        item = fingerprint.item
        run = entry.segment.run
        if self._comparisons[run] >= _FILES_TO_COMPARE or not fingerprint.runs_users_code:
            return True
        if self._is_outdated(entry, item):
            self._rejected_runs.add(run)
            return False
        self._comparisons[run] += 1
        return True

    def check_can_store(self, cursor: Cursor, fingerprint: Fingerprint) -> None:
        """Raises if the cache would freeze what should differ from epoch to epoch."""
        if self._rejected_runs:
            self._warn(
                "The cache {folder} holds other data for these files than they load now, so it is built again. Another "
                "load_data or database may share it, or the code has changed. Give each its own Cache(version=...)."
            )
        if self._allow_random or not fingerprint.runs_users_code:
            return
        item, is_random = fingerprint.item, self._reader.traits.draws_at_random
        if self._loaded_twice < _FILES_TO_LOAD_TWICE and not is_random:
            first = _some_records(cursor, count := cursor.count)
            is_random = not same_data((count, first), self._fresh(item))
            self._loaded_twice += not is_random
        if is_random or self._reader.traits.draws_at_random:
            raise self._random_data(item)

    def _is_outdated(self, entry: Entry, item: Item) -> bool:
        with StoredCursor(entry) as cursor:
            try:
                fresh_count, fresh = self._fresh(item)
                is_same = fresh_count in (None, cursor.count) and same_data(fresh, _some_records(cursor, fresh_count))
                is_repeatable = is_same or same_data(fresh, self._fresh(item)[1])
            except DamagedEntry:
                raise
            except Exception as error:
                self._warn(
                    "The cache {folder} is used unchecked, because a file that it holds does not load now.",
                    f" {item}: {type(error).__name__}: {error}",
                )
                return False
        if is_repeatable and not self._reader.traits.draws_at_random:
            return not is_same
        if not self._allow_random:
            raise self._random_data(item)
        return False

    def _equals_its_file(self, entry: Entry, item: Item) -> bool:
        with StoredCursor(entry) as stored:
            try:
                with self._reader.open(item, Epoch()) as source:
                    pairs = itertools.zip_longest(*(one.read(one.all_records()) for one in (stored, source)))
                    return all(itertools.starmap(same_data, pairs)) and source.size() == stored.size()
            except Exception as error:
                if isinstance(error, BioGeneratorError) and not isinstance(error, LoadError):
                    raise
                return False  # Loading the file will report it.

    def _fresh(self, item: Item) -> tuple[int | None, list[Record]]:
        with self._reader.open(item, Epoch()) as cursor:
            count = cursor.count
            return count, _some_records(cursor, count)

    def _random_data(self, item: Item) -> CannotWrite:
        return CannotWrite(
            f"Your load_data gives other data each time for {item}, and the cache {self._folder} would keep the first "
            "for all epochs. Do what is random in a transform, or in one of our loaders that is the load_data itself. "
            "To keep the first on purpose, pass Cache(..., allow_random=True)."
        )

    def _key_of(self, entry: Entry, fingerprint: Fingerprint) -> bytes:
        return digest([self._recipe, entry.row.digest.hex(), entry.row.checksum, fingerprint.digest.hex()], 16)

    @functools.cached_property
    def _confirmed(self) -> IndexTable:
        return IndexTable(f"confirmed-entries-{VERSION}", 0)

    def _warn(self, message: str, detail: str = "") -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            warnings.warn(message.format(folder=self._folder) + detail, stacklevel=1)


def _predates(fingerprint: Fingerprint, entry: Entry) -> bool:
    """Whether nothing has happened to the source's files since the entry was written."""
    if sys.platform == "win32":
        return False  # Its `st_ctime` is when the file was created, which stays if it is overwritten or renamed.
    paths = [path for path in fingerprint.paths() if path and os.path.exists(path)]
    return all(os.stat(path).st_ctime_ns < entry.segment.modified_ns for path in paths)


def _some_records(cursor: Cursor, count: int | None) -> list[Record]:
    """The first, the middle and the last. Of an iterator, the first two, because the rest could take long."""
    numbers = [0, 1] if count is None else sorted({0, count // 2, count - 1}) if count else []
    return [(frame, copy_arrays(data)) for frame, data in cursor.read(numbers)]
