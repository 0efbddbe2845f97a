"""Counts the records of files, once for as long as they do not change."""

import contextlib
import functools
import logging
import os
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from .._base.nested import Ints
from .._base.progress import progress_bar
from .._base.spec import Size, Sizes
from .._catalog.origin import Item
from .._media.video.versions import DECODER_VERSIONS
from .._order.shard import RankShard
from .._readers.protocol import Epoch, digest
from .._storage.index_folder import IndexTable
from .._storage.parts import Part
from .executors.threads import in_parallel
from .job import Job

logger = logging.getLogger(__name__)

T = TypeVar("T")

# Raise this when a correction changes what a loader counts, so that no index serves the old numbers.
_COUNTS_REVISION = 2
_SECONDS_BEFORE_PROGRESS = 3.0
_NO_FINGERPRINT = bytes(16)


class Counted(NamedTuple):
    """What counting one file gave."""

    file: int
    fingerprint: bytes
    size: Size
    error: Exception | None = None
    #: Another worker has counted it, and has reported what there was to report.
    is_known: bool = False


class RecordCounter:
    """The sizes of the files in one pass. It looks at each file once, so they stay the same for the whole pass.

    A size comes from the catalog's stats, else from the index folder, and only else from the file.
    """

    def __init__(self, job: Job, epoch: Epoch, shard: RankShard | None = None) -> None:
        self._job, self._epoch, self._shard = job, epoch, shard or RankShard()
        num_files = 0 if job.one_record_per_file else len(job.catalog)
        self._sizes = np.zeros((num_files, len(Size._fields)), np.int64)
        self._is_settled = np.zeros(num_files, bool)
        #: Set while a pass's workers do the counting.
        self.count_elsewhere: Callable[[list[int]], Generator[Counted, None, None]] | None = None

    def sizes(self, files: Ints) -> Sizes:
        if self._job.one_record_per_file:
            probe = self._job.probe
            return Sizes(*(np.full(len(files), value) for value in (1, probe.record_bytes, probe.open_bytes)))
        unsettled = np.unique(files[~self._is_settled[files]]).tolist()
        if missing := [file for file in unsettled if not self._take_from_stats(file)]:
            self._count_all(missing)
        self._is_settled[files] = True
        return Sizes(*self._sizes[files].T)

    def counts_where_sound(self, files: list[int]) -> list[int]:
        """The counts of some files. It is 0 for a file that fails, which is not reported: reading it will do that."""
        for counted in self._counted([file for file in files if not self._take_from_stats(file)]):
            self._sizes[counted.file] = counted.size
            if counted.size.records:
                self._note(counted)
        return self._sizes[files, 0].tolist()

    def count_of(self, file: int) -> int:
        """Of a file that `sizes` was asked about."""
        return 1 if self._job.one_record_per_file else int(self._sizes[file, 0])

    def record_bytes_of(self, file: int) -> int:
        """0 for a file that was not counted."""
        return int(self._sizes[file, 1])

    def distrust(self, file: int) -> None:
        """Make the next pass count a file again, because it turned out to have another number of records."""
        self._job.catalog.stats.forget_size(file)
        if self._job.uncached_reader.decodes_itself(self._job.catalog.item(file)):
            self._index.clear()

    def _take_from_stats(self, file: int) -> bool:
        stats = self._job.catalog.stats
        if not stats.was_counted(file):
            return False
        size = stats.size(file, self._fingerprint(self._job.catalog.item(file)), self._epoch.number)
        if size is not None:
            self._sizes[file] = size
        return size is not None

    def _count_all(self, files: list[int]) -> None:
        logger.info("Counting the records of %d files.", len(files))
        # Each rank starts elsewhere in the list, and finds the rest counted when it gets there.
        layout, rank = self._shard
        first = len(files) * rank // layout.ranks
        with contextlib.closing(self._counted(files[first:] + files[:first])) as results:
            for counted in results if rank else _with_progress_when_slow(results, len(files)):
                self._note(counted)

    def _counted(self, files: list[int]) -> Generator[Counted, None, None]:
        if self.count_elsewhere is not None:
            return self.count_elsewhere(files)
        return in_parallel(self.count_file, files, self._job.threads_for_whole_files())

    def _note(self, counted: Counted) -> None:
        job, (file, fingerprint, size, error, is_known) = self._job, counted
        self._sizes[file] = size
        if is_known:
            return
        if error is not None:
            job.report_failure(file, error)
        elif not size.records:
            job.report_empty(file)
        job.catalog.stats.note_size(file, fingerprint, size, None if error is None else self._epoch.number)

    def count_file(self, file: int) -> Counted:
        """This runs in a worker, and reports nothing."""
        job = self._job
        item = job.catalog.item(file)
        fingerprint = self._fingerprint(item)
        if (size := job.catalog.stats.size(file, fingerprint, self._epoch.number)) is not None:
            return Counted(file, fingerprint, size, is_known=True)
        with contextlib.suppress(Exception):
            return Counted(file, fingerprint, self._size_of(item, fingerprint))
        # A failure may be a passing one. If only this rank left the file out, the ranks would be unequally long.
        item = job.catalog.item(file)
        fingerprint = self._fingerprint(item)
        try:
            return Counted(file, fingerprint, self._size_of(item, fingerprint))
        except Exception as error:
            return Counted(file, fingerprint, Size(0, 0, 0), job.failure(error, item))

    def _size_of(self, item: Item, fingerprint: bytes) -> Size:
        key = self._index_key(item, fingerprint)
        if key is not None and (indexed := self._index.find(key)) is not None:
            return Size(*indexed)
        with self._job.reader.open(item, self._epoch) as cursor:
            size = cursor.size()
        if key is not None:
            self._index.add(key, size)
        return size

    def _fingerprint(self, item: Item) -> bytes:
        try:
            return self._job.uncached_reader.fingerprint(item)
        except Exception:  # Opening the file will fail too, and report it.
            return _NO_FINGERPRINT

    def _index_key(self, item: Item, fingerprint: bytes) -> bytes | None:
        """`None` where the count depends on something that no key could capture."""
        reader = self._job.uncached_reader
        if fingerprint == _NO_FINGERPRINT or not reader.decodes_itself(item):
            return None
        # A file can be replaced by one of the same size and modification time. Its change time cannot be set back.
        change_times = [os.stat(path).st_ctime_ns for path in reader.input_paths(item) if os.path.exists(path)]
        if not isinstance(stored := item.origin.stored, Part):
            return digest([fingerprint.hex(), change_times], 16)
        archive_key = stored.source.index_key()
        return archive_key and digest([fingerprint.hex(), change_times, archive_key], 16)

    @functools.cached_property
    def _index(self) -> IndexTable:
        name = digest([_COUNTS_REVISION, DECODER_VERSIONS, self._job.uncached_reader.recipe()], 8).hex()
        return IndexTable(f"counts-{name}", len(Size._fields))


def _with_progress_when_slow(results: Iterable[T], total: int) -> Iterator[T]:
    started, remaining = time.monotonic(), iter(results)
    for done, result in enumerate(remaining, 1):
        yield result
        if time.monotonic() - started > _SECONDS_BEFORE_PROGRESS and done < total:
            yield from progress_bar("Counting records", total, iterable=remaining, initial=done)
