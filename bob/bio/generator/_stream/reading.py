"""One worker's open files. It reads records from them, and gives an error for each record that cannot be had."""

import contextlib
from collections.abc import Generator, Iterator, Sequence
from typing import Any, NamedTuple

from .._base.descriptors import OPEN_FILES
from .._base.errors import StateError, Unreadable
from .._base.memo import Memo
from .._base.nested import Array, copy_arrays
from .._catalog.origin import Item, stored_blob_of
from .._readers.choice import is_ours
from .._readers.protocol import Cursor, Epoch, Record, RecordTime
from .._storage.fetching import fetching, is_remote, learn_versions
from .job import Job
from .records import NoRecords


class Outcome(NamedTuple):
    """A record, or the error that stands for it."""

    frame: Any = None
    data: Any = None
    time: RecordTime | None = None
    #: Whether `data` may be overwritten when the next record is read.
    is_borrowed: bool = False
    error: Exception | None = None
    #: Set where nothing can be read after this error.
    is_last: bool = False


class _Miscounted(Unreadable):
    """A file has another number of records than the order was told."""

    def __init__(self, counted: int) -> None:
        super().__init__(
            f"it no longer has the {counted} records that were counted",
            "Shuffling and sharding need a file, and a load_data, that give as many records each time.",
        )


class FileReader:
    """Reads for one worker in one pass. A file that later tasks go on with stays open between them."""

    def __init__(self, job: Job, epoch: Epoch, memo_bytes: int = 0) -> None:
        self._job, self._epoch, self._memo = job, epoch, Memo(memo_bytes)
        self._needs_times = job.options.record_to_target is not None
        self._kept: dict[int, tuple[Cursor, int]] = {}
        #: The files that turned out to have another number of records than was counted.
        self.miscounted: set[int] = set()

    def read(
        self,
        item: Item,
        numbers: Sequence[int],
        counted: int | None = None,
        keep_open: bool = False,
        rows: Sequence[Array] | None = None,
    ) -> Generator[Outcome, None, None]:
        """An outcome for each of `numbers`, which ascend. Without `counted`, they stop at the file's end.

        The cursor may write a record straight into its one of `rows`. The outcome's data is then that very array.
        """
        try:
            cursor = self._take(item, counted)
        except Exception as error:
            yield from _ending(self._failed(error, item), len(numbers), counted)
            return
        try:
            done = 0
            for outcome in self._read_past_damage(item, cursor, numbers, counted, rows):
                done, keep_open = done + 1, keep_open and not outcome.is_last
                yield outcome
            if counted is None and done < len(numbers):
                keep_open = False
                if not done and not numbers[0]:
                    yield Outcome(error=NoRecords(), is_last=True)
                elif cursor.count is not None and numbers[0] > cursor.count:
                    raise StateError(
                        f"The state stands at record {numbers[0]} of {item}, which has only {cursor.count}."
                    )
        finally:
            # Where descriptors are scarce a counted file is closed after all, and the next task seeks to its record.
            if keep_open and (counted is None or OPEN_FILES.grant(cursor, cursor.open_files)):
                self._kept[item.number] = cursor, item.draw
            else:
                cursor.close()

    def read_whole(self, item: Item, rows: Sequence[Array] | None = None) -> Outcome:
        """As `read`, for a file that is one record. A small image is too quick to decode for all that `read` does."""
        try:
            with self._take(item, 1) as cursor:
                [(frame, data)] = _read(cursor, [0], 1, rows)
                return Outcome(
                    frame, data, time_of(cursor, 0, frame) if self._needs_times else None, cursor.borrows_buffer
                )
        except Exception as error:
            return self._failed(error, item)

    def close(self, files: Sequence[int] | None = None) -> None:
        for file in list(self._kept) if files is None else files:
            if kept := self._kept.pop(file, None):
                OPEN_FILES.give_back(kept[0])
                kept[0].close()

    def fetching_ahead(self, items: list[Item]) -> contextlib.AbstractContextManager[None]:
        """Requests all those of `items` at once that our own loader is going to read from a server."""
        job = self._job
        remote = [(item, blob) for item in items if (blob := stored_blob_of(item)) and is_remote(blob)]
        if not remote or not is_ours(job.load_data) or getattr(job.load_data, "source", None) is not None:
            return contextlib.nullcontext()
        if job.cache is None:
            return fetching([blob for _, blob in remote])
        # To look into the cache, a file's version may have to be asked for.
        learn_versions(blob for _, blob in remote)
        return fetching([blob for item, blob in remote if job.cache.entry(item) is None])

    def _take(self, item: Item, counted: int | None) -> Cursor:
        if (kept := self._kept.get(item.number)) and kept[1] == item.draw:
            del self._kept[item.number]
            OPEN_FILES.give_back(kept[0])
            return kept[0]
        if kept:
            self.close([item.number])
        item.memo = self._memo
        cursor = self._job.reader.open(item, self._epoch)
        if counted is not None and cursor.count not in (None, counted):
            cursor.close()
            raise _Miscounted(counted)
        return cursor

    def _read_past_damage(
        self, item: Item, cursor: Cursor, numbers: Sequence[int], counted: int | None, rows: Sequence[Array] | None
    ) -> Iterator[Outcome]:
        """Goes on after a damaged record, so that which records load does not depend on how they were asked for."""
        if counted is None and cursor.count is not None:
            numbers = numbers[: max(0, cursor.count - numbers[0])]
        done, has_all = 0, cursor.count is not None
        while done < len(numbers):
            try:
                for frame, data in _read(cursor, numbers[done:], counted, rows and rows[done:]):
                    # The time is asked for after the record, because only reading may show that the record is there.
                    time = time_of(cursor, numbers[done], frame) if self._needs_times else None
                    done += 1
                    yield Outcome(frame, data, time, cursor.borrows_buffer)
                if has_all and done < len(numbers):
                    raise Unreadable(f"it gives fewer than the {cursor.count} records that it says it has")
                return
            except Exception as error:
                failed = self._failed(error, item)
            if cursor.count is None or not self._job.will_skip(failed.error):
                yield from _ending(failed, len(numbers) - done, counted)
                return
            done += 1
            yield failed

    def _failed(self, error: Exception, item: Item) -> Outcome:
        if isinstance(error, _Miscounted):
            self.miscounted.add(item.number)
        return Outcome(error=self._job.failure(error, item))


def _ending(failed: Outcome, records_left: int, counted: int | None) -> list[Outcome]:
    """Each record that was counted has a row to account for."""
    return [failed._replace(is_last=True)] * (1 if counted is None else records_left)


def time_of(cursor: Cursor, number: int, frame: Any) -> RecordTime:
    times = cursor.times([number])
    return RecordTime(frame) if times is None else times[0]


def _read(
    cursor: Cursor, numbers: Sequence[int], counted: int | None, rows: Sequence[Array] | None
) -> Iterator[Record]:
    if counted is not None and cursor.count is None:
        return _read_and_check_count(cursor, numbers, counted)
    return cursor.read_into(numbers, rows) if rows else cursor.read(numbers)


def _read_and_check_count(cursor: Cursor, numbers: Sequence[int], counted: int) -> Iterator[Record]:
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
