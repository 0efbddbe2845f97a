"""What the pool's threads do: read files, and put an error in the place of each record that cannot be had."""

import concurrent.futures
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any, Protocol

from .._base.descriptors import OPEN_FILES
from .._base.errors import StateError, Unreadable
from .._base.memo import Memo
from .._base.nested import copy_arrays
from .._base.supervision import Promise, reserved, stop_if_cancelled
from .._catalog.origin import Item, stored_blob_of
from .._readers.choice import is_ours
from .._readers.protocol import Cursor, Epoch, Record
from .._storage.blob import Blob
from .._storage.fetching import fetching, is_remote
from .._storage.server import in_background
from .job import Job
from .records import NoRecords

#: A record's frame number and data, or else the error that took its place.
Outcome = tuple[Any, Any, Exception | None]
Outcomes = Generator[Outcome, None, None]
#: Carries an open file from one window's task to the next window's.
Handover = Promise[Cursor]


class Counts(Protocol):
    """What reading needs of a `RecordCounter`."""

    def count_of(self, file: int) -> int: ...

    def distrust(self, file: int) -> None: ...


class _Miscounted(Unreadable):
    """A file has another number of records than the order was told."""

    def __init__(self, counted: int) -> None:
        super().__init__(
            f"it no longer has the {counted} records that were counted",
            "Shuffling and sharding need a file, and a load_data, that give as many records each time.",
        )


class FileReader:
    """Reads the files of one pass, and closes those that are still open at its end.

    With `may_borrow`, a user's data is passed on without a copy. That is safe only where each record is used up before
    the next is read.
    """

    def __init__(self, job: Job, epoch: Epoch, counter: Counts, may_borrow: bool = False, memo_bytes: int = 0) -> None:
        self._job, self._epoch, self._counter, self._may_borrow = job, epoch, counter, may_borrow
        self._open_cursors: set[Cursor] = set()
        self._memo = Memo(memo_bytes)

    def read_one_record_files(self, files: Iterable[int]) -> Outcomes:
        items = list(map(self._job.catalog.item, files))
        with fetching(self._remote_blobs(items)):
            for item in items:
                stop_if_cancelled()
                try:
                    with self._job.reader.open(item, self._epoch) as cursor:
                        outcome = self._only_record(cursor)
                except Exception as error:
                    outcome = self._failed(error, item)
                yield outcome

    def _remote_blobs(self, items: list[Item]) -> list[Blob]:
        """Those that our own loader is going to read from a server."""
        job = self._job
        remote = [(item, blob) for item in items if (blob := stored_blob_of(item)) and is_remote(blob)]
        if not remote or not is_ours(job.load_data) or getattr(job.load_data, "source", None) is not None:
            return []
        if job.cache is None:
            return [blob for _, blob in remote]
        # To look into the cache, a file's version may have to be asked for.
        concurrent.futures.wait([in_background(blob.stamp) for _, blob in remote])
        return [blob for item, blob in remote if job.cache.entry(item) is None]

    def read_file(self, file: int, start: int = 0, announce: Callable[[int], None] = lambda count: None) -> Outcomes:
        """From record `start` to the end of a file that was not counted.

        Before the first record, `announce` is told how many will come, or 0 if that is unknown.
        """
        item = self._job.catalog.item(file)
        try:
            cursor = self._open(item)
        except Exception as error:
            announce(0)
            yield self._failed(error, item)
            return
        try:
            announce(max(0, (cursor.count or 0) - start))
            is_empty = not start
            with reserved(cursor.open_bytes):
                for outcome in self._read_past_damage(item, cursor, cursor.all_records(start), None):
                    is_empty = False
                    yield outcome
            if is_empty:
                yield None, None, NoRecords()
            elif cursor.count is not None and start > cursor.count:
                raise StateError(f"The state stands at record {start} of {item}, which has only {cursor.count}.")
        finally:
            self._close(cursor)

    def read_records(
        self, file: int, numbers: Sequence[int], before: Handover | None = None, after: Handover | None = None
    ) -> Outcomes:
        """One outcome for each of `numbers`, of a file that was counted.

        The open file comes from the task `before`, if there is one, and goes on to the task `after`.
        """
        item, counted = self._job.catalog.item(file), self._counter.count_of(file)
        cursor = None
        try:
            try:
                cursor = before.take() if before else None
                if not numbers:
                    return
                cursor = cursor or self._open(item)
                if cursor.count not in (None, counted):
                    raise _Miscounted(counted)
            except Exception as error:
                yield from [self._failed(error, item)] * len(numbers)
                return
            # The order has set memory aside for the files that stay open.
            with reserved(0 if before or after else cursor.open_bytes):
                yield from self._read_past_damage(item, cursor, numbers, counted)
        finally:
            # Where descriptors are scarce the file is closed after all, and the next task seeks to its place.
            if cursor is not None and not (after and OPEN_FILES.grant(cursor)):
                self._close(cursor)
                cursor = None
            if after:
                after.put(cursor)

    def close(self) -> None:
        for cursor in list(self._open_cursors):
            self._close(cursor)

    def _open(self, item: Item) -> Cursor:
        item.memo = self._memo
        cursor = self._job.reader.open(item, self._epoch)
        self._open_cursors.add(cursor)
        return cursor

    def _close(self, cursor: Cursor) -> None:
        self._open_cursors.discard(cursor)
        OPEN_FILES.give_back(cursor)
        cursor.close()

    def _only_record(self, cursor: Cursor) -> Outcome:
        if cursor.open_bytes:
            with reserved(cursor.open_bytes):
                ((frame, data),) = cursor.read((0,))
        else:  # This is the path of every still image, so it is spared the bookkeeping.
            ((frame, data),) = cursor.read((0,))
        return frame, self._owned(data, cursor), None

    def _owned(self, data: Any, cursor: Cursor) -> Any:
        return copy_arrays(data) if cursor.borrows_buffer and not self._may_borrow else data

    def _failed(self, error: Exception, item: Item) -> Outcome:
        if isinstance(error, _Miscounted):
            self._counter.distrust(item.number)
        return None, None, self._job.failure(error, item)

    def _read_past_damage(self, item: Item, cursor: Cursor, numbers: Sequence[int], counted: int | None) -> Outcomes:
        """Goes on after a damaged record, so that which records load does not depend on how they were asked for."""
        done = 0
        while done < len(numbers):
            try:
                for frame, data in _read(cursor, numbers[done:], counted):
                    done += 1
                    yield frame, self._owned(data, cursor), None
                return
            except Exception as error:
                failed = self._failed(error, item)
            if cursor.count is None or not self._job.will_skip(failed[2]):
                yield from [failed] * (1 if counted is None else len(numbers) - done)
                return
            done += 1
            yield failed


def _read(cursor: Cursor, numbers: Sequence[int], counted: int | None) -> Iterable[Record]:
    if counted is None or cursor.count == counted:
        return cursor.read(numbers)
    return _read_and_check_count(cursor, numbers, counted)


def _read_and_check_count(cursor: Cursor, numbers: Sequence[int], counted: int) -> Generator[Record, None, None]:
    """Read from a cursor of unknown length, which must end where it did when it was counted."""
    reaches_end = numbers[-1] == counted - 1
    arriving = cursor.read([*numbers, counted] if reaches_end else numbers)
    for number in numbers:
        record = next(arriving, None)
        if record is None:
            raise _Miscounted(counted)
        if number == counted - 1:
            # Looking for one more record may overwrite this one's buffer.
            record = record[0], copy_arrays(record[1])
            if next(arriving, None) is not None:
                raise _Miscounted(counted)
        yield record
