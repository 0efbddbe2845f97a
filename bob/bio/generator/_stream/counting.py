"""Counts the records of files, once for as long as they do not change."""

import contextlib
import functools
import logging
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from .._base.nested import Ints
from .._base.progress import progress_bar
from .._base.spec import Size, Sizes
from .._catalog.fingerprint import Fingerprint, digest
from .._catalog.origin import Item
from .._media.video.versions import DECODER_VERSIONS
from .._order.shard import RankShard
from .._readers.protocol import Epoch, decodes_itself
from .._storage.index_folder import IndexTable
from .executors.threads import in_parallel
from .job import Job

logger = logging.getLogger(__name__)

T = TypeVar("T")

# Raise this when a correction changes what a loader counts, so that no index serves the old numbers.
_COUNTS_REVISION = 2
_SECONDS_BEFORE_PROGRESS = 3.0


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
            values = 1, probe.record_bytes, probe.open_bytes
            return Sizes(*(np.full(len(files), value, np.int64) for value in values))
        unsettled = np.unique(files[~self._is_settled[files]]).tolist()
        if missing := [file for file in unsettled if not self._take_from_stats(file)]:
            self._count_all(missing)
        self._is_settled[files] = True
        return Sizes(*self._sizes[files].T)

    def counts_where_sound(self, files: list[int]) -> list[int]:
        """The counts of some files. It is 0 for a file that fails, which is not reported: reading it will do that."""
        for counted in self._counted([file for file in files if not self._take_from_stats(file, will_read=True)]):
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
        if decodes_itself(self._job.uncached_reader, self._job.catalog.item(file)):
            self._index.clear()

    def _take_from_stats(self, file: int, will_read: bool = False) -> bool:
        stats = self._job.catalog.stats
        if not stats.was_counted(file):
            return False
        fingerprint = self._fingerprint(self._job.catalog.item(file), will_read)
        size = stats.size(file, _digest_of(fingerprint), self._epoch.number)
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
        if (size := job.catalog.stats.size(file, _digest_of(fingerprint), self._epoch.number)) is not None:
            return Counted(file, _digest_of(fingerprint), size, is_known=True)
        with contextlib.suppress(Exception):
            return Counted(file, _digest_of(fingerprint), self._size_of(item, fingerprint))
        # A failure may be a passing one. If only this rank left the file out, the ranks would be unequally long.
        item = job.catalog.item(file)
        fingerprint = self._fingerprint(item)
        try:
            return Counted(file, _digest_of(fingerprint), self._size_of(item, fingerprint))
        except Exception as error:
            return Counted(file, _digest_of(fingerprint), Size(0, 0, 0), job.failure(error, item))

    def _size_of(self, item: Item, fingerprint: Fingerprint | None) -> Size:
        # The count of a user's code depends on more than any fingerprint can see.
        is_lasting = fingerprint is not None and fingerprint.is_decoded_by_us and fingerprint.has_sure_stamps()
        if is_lasting and (indexed := self._index.find(_digest_of(fingerprint))) is not None:
            return Size(*indexed)
        with self._job.reader.open(item, self._epoch) as cursor:
            size = cursor.size()
        if fingerprint is not None and is_lasting:
            fingerprint.renew()
            self._index.add(fingerprint.digest, size)
        return size

    def _fingerprint(self, item: Item, will_read: bool = False) -> Fingerprint | None:
        try:
            return self._job.fingerprint(item, will_read)
        except Exception:  # Opening the file will fail too, and report it.
            return None

    @functools.cached_property
    def _index(self) -> IndexTable:
        name = digest([_COUNTS_REVISION, DECODER_VERSIONS, self._job.uncached_reader.recipe()], 8).hex()
        return IndexTable(f"counts-{name}", len(Size._fields))


def _digest_of(fingerprint: Fingerprint | None) -> bytes:
    return bytes(16) if fingerprint is None else fingerprint.digest


def _with_progress_when_slow(results: Iterable[T], total: int) -> Iterator[T]:
    started, remaining = time.monotonic(), iter(results)
    for done, result in enumerate(remaining, 1):
        yield result
        if time.monotonic() - started > _SECONDS_BEFORE_PROGRESS and done < total:
            yield from progress_bar("Counting records", total, iterable=remaining, initial=done)
