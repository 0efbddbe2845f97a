"""What the pool's threads do: read files, and put a `Failure` where a record cannot be had."""

from collections.abc import Callable, Generator, Iterable, Sequence
from typing import NamedTuple

from .._base.errors import LoadError, Unreadable
from .._base.nested import copy_arrays
from .._base.supervision import Promise, reserved, stop_if_cancelled
from .._catalog.origin import Item
from .._readers.protocol import Cursor, Epoch, Record
from .job import Job

Records = Generator[Record, None, None]
#: Carries an open file from one window's task to the next one's.
Handover = Promise[Cursor]


class Failure(NamedTuple):
    error: Exception | None  # `None`: the file is sound, but has no record


class Reading:
    """With `lend`, a callable's data is passed on as it is, as nothing else is read before it was used."""

    def __init__(self, job: Job, epoch: Epoch, lend: bool = False) -> None:
        self._job, self._reader, self._epoch, self._lend = job, job.readers.best, epoch, lend
        self._open: set[Cursor] = set()

    def singles(self, files: Iterable[int]) -> Records:
        for file in files:
            stop_if_cancelled()
            item = self._job.files.item(file)
            try:
                with self._reader.open(item, self._epoch) as cursor:
                    ((frame, data),) = cursor.read((0,))
                    record = frame, copy_arrays(data) if cursor.lends and not self._lend else data
            except Exception as error:
                record = None, Failure(self._job.failure(error, item))
            yield record

    def whole(self, file: int, start: int, announce: Callable[[int], None] = lambda count: None) -> Records:
        """From record `start` to the end of a file that was not counted. It announces how many, or else 0."""
        item = self._job.files.item(file)
        try:
            cursor = self._opened(item)
        except Exception as error:
            announce(0)
            yield None, Failure(self._job.failure(error, item))
            return
        try:
            announce(max(0, (cursor.count or 0) - start))
            is_empty = not start
            with reserved(cursor.open_bytes):
                for record in self._salvaged(item, cursor, cursor.all_records(start), None):
                    is_empty = False
                    yield record
            if is_empty:
                yield None, Failure(None)
        finally:
            self._close(cursor)

    def some(
        self,
        file: int,
        records: Sequence[int],
        counted: int,
        before: Handover | None = None,
        after: Handover | None = None,
    ) -> Records:
        """One outcome for each of `records`, of a file that was counted."""
        item = self._job.files.item(file)
        cursor = None
        try:
            try:
                cursor = (before.take() if before else None) or self._opened(item)
                if cursor.count not in (None, counted):
                    raise _miscounted(counted)
            except Exception as error:
                yield from [(None, Failure(self._job.failure(error, item)))] * len(records)
                return
            # The plan has set memory aside for the files that stay open.
            with reserved(0 if before or after else cursor.open_bytes):
                yield from self._salvaged(item, cursor, records, counted)
        finally:
            if after is not None:
                after.put(cursor)
            elif cursor is not None:
                self._close(cursor)

    def close(self) -> None:
        while self._open:
            self._open.pop().close()

    def _opened(self, item: Item) -> Cursor:
        cursor = self._reader.open(item, self._epoch)
        self._open.add(cursor)
        return cursor

    def _close(self, cursor: Cursor) -> None:
        self._open.discard(cursor)
        cursor.close()

    def _salvaged(self, item: Item, cursor: Cursor, records: Sequence[int], counted: int | None) -> Records:
        """Goes on past a damaged record, so that which ones load does not depend on how they were asked for."""
        done = 0
        while done < len(records):
            try:
                for frame, data in self._checked(cursor, records[done:], counted):
                    done += 1
                    yield frame, copy_arrays(data) if cursor.lends and not self._lend else data
                return
            except Exception as error:
                failure = Failure(self._job.failure(error, item))
            if (
                cursor.count is None
                or self._job.options.on_error == "raise"
                or not isinstance(failure.error, LoadError)
            ):
                yield from [(None, failure)] * (1 if counted is None else len(records) - done)
                return
            done += 1
            yield None, failure

    def _checked(self, cursor: Cursor, records: Sequence[int], counted: int | None) -> Iterable[Record]:
        if counted is None or cursor.count == counted:
            return cursor.read(records)
        return _as_counted(cursor, records, counted)


def _as_counted(cursor: Cursor, records: Sequence[int], counted: int) -> Records:
    """An iterator must end where it did when it was counted, or records would be lost unseen."""
    arriving = cursor.read([*records, counted] if records[-1] == counted - 1 else records)
    for wanted in records:
        record = next(arriving, None)
        if record is not None and wanted == counted - 1:
            record = record[0], copy_arrays(record[1])
            record = None if next(arriving, None) else record
        if record is None:
            raise _miscounted(counted)
        yield record


def _miscounted(counted: int) -> Unreadable:
    return Unreadable(
        f"it no longer has the {counted} records that were counted",
        "Shuffling and sharding need a file, and a load_data, that give as many records each time.",
    )
