"""Decides whether an entry holds what its file would load now, where the fingerprint cannot tell."""

import collections
import warnings
from pathlib import Path

from .._base.nested import copy_arrays, same_data
from .._catalog.origin import Item
from .._readers.protocol import Cursor, Epoch, Reader, Record
from .cursors import StoredCursor
from .store import Entry

_FILES_TO_COMPARE = 3


class Trust:
    """Two loaders with one `version`, or two databases with the same keys, look alike to a fingerprint.

    So the first few entries that are used of each earlier run are compared with a fresh load. If one differs, nothing
    of that run is served.
    """

    def __init__(self, reader: Reader, folder: Path, recipe: str, own_run: str) -> None:
        self._reader, self._folder, self._recipe = reader, folder, recipe
        self._comparisons = collections.Counter({own_run: _FILES_TO_COMPARE})
        self._rejected_runs: set[str] = set()
        self._warnings: set[str] = set()

    def is_rejected(self, entry: Entry) -> bool:
        return entry.segment.run in self._rejected_runs

    def accepts(self, entry: Entry, item: Item) -> bool:
        run = entry.segment.run
        if entry.segment.version == 1:
            return False
        if self._comparisons[run] >= _FILES_TO_COMPARE or not self._reader.runs_users_code(item):
            return True
        if self._is_outdated(entry, item):
            self._rejected_runs.add(run)
            return False
        self._comparisons[run] += 1
        return True

    def check_randomness(self) -> None:
        if self._reader.draws_at_random:
            self._warn(
                "Your load_data draws other frames in each epoch, but the cache {folder} keeps the first draw for all. "
                "Pass the LoadVideo itself as load_data, and do the rest in a transform."
            )

    def warn_of_rebuild(self) -> None:
        if self._rejected_runs:
            self._warn(
                "The cache {folder} holds other data for these files than they load now, so it is built again. Another "
                "load_data or database may share it, or the code has changed. Give each its own Cache(version=...)."
            )

    def _is_outdated(self, entry: Entry, item: Item) -> bool:
        with StoredCursor(entry) as cursor:
            count = cursor.count
            try:
                fresh_count, fresh = self._fresh(item)
                if self._reader.draws_at_random:
                    self.check_randomness()
                    return False
                if fresh_count in (None, count) and same_data(fresh, _some_records(cursor, fresh_count)):
                    return False
                is_repeatable = same_data(fresh, self._fresh(item)[1])
            except Exception as error:
                self._warn(
                    "The cache {folder} is used unchecked, because a file that it holds does not load now.",
                    f" {item}: {type(error).__name__}: {error}",
                )
                return False
        if not is_repeatable:
            self._warn(
                "Your load_data gives other data each time, but the cache {folder} keeps the first for all epochs. "
                "Do what is random in a transform."
            )
        return is_repeatable

    def _fresh(self, item: Item) -> tuple[int | None, list[Record]]:
        with self._reader.open(item, Epoch()) as cursor:
            count = cursor.count
            return count, _some_records(cursor, count)

    def _warn(self, message: str, detail: str = "") -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            warnings.warn(message.format(folder=self._folder) + detail, stacklevel=1)


def _some_records(cursor: Cursor, count: int | None) -> list[Record]:
    """The first, the middle and the last. Of an iterator, the first two, because the rest could take long."""
    numbers = [0, 1] if count is None else sorted({0, count // 2, count - 1}) if count else []
    return [(frame, copy_arrays(data)) for frame, data in cursor.read(numbers)]
