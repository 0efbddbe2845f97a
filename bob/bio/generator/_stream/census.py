"""Counting the records of files, once for as long as they do not change."""

import contextlib
import functools
import logging
from collections.abc import Generator

import numpy as np

from .._base.nested import Ints
from .._base.spec import Size
from .._base.supervision import reserved
from .._order.order import epoch_length, run_length
from .._order.seeds import mix
from .._order.shard import Part
from .._readers.protocol import Epoch
from .job import Job
from .pool import run_all

logger = logging.getLogger(__name__)


class Census:
    """One pass's view of the ledger. It looks once at each file that it is asked about."""

    def __init__(self, job: Job, epoch: Epoch, part: Part) -> None:
        self._job, self._epoch, self._part = job, epoch, part
        self._table = job.ledger.sizes.values
        self._checked = np.zeros(len(self._table), bool)

    def measure(self, files: Ints) -> Ints:
        """A row of `Size` for each file."""
        stamps = ((file, self._stamp(file)) for file in np.unique(files[~self._checked[files]]).tolist())
        if stale := [(file, stamp) for file, stamp in stamps if self._table[file, -1] != stamp]:
            logger.info("Counting the records of %d files.", len(stale))
            # Workers share the ledger. Each starts elsewhere, and finds the rest done.
            first = len(stale) * self._part.worker // self._part.workers
            self._count(stale[first:] + stale[:first])
        self._checked[files] = True
        return self._table[files, :-1]

    def count_of(self, file: int) -> int:
        return 1 if self._job.single else int(self._table[file, 0])

    def epoch_records(self) -> int:
        """Of all ranks together, before padding."""
        job = self._job
        total = len(job.files) if job.single else int(self.measure(np.arange(len(job.files)))[:, 0].sum())
        return epoch_length(job.mode, total)

    def _stamp(self, file: int) -> int:
        try:
            return mix(ascii(self._job.readers.plain.stamp(self._job.files.item(file)))) >> 65 | 1
        except Exception:  # counting will report it
            return 1

    def _count(self, stale: list[tuple[int, int]]) -> None:
        tasks = (functools.partial(self._size, file, stamp) for file, stamp in stale)
        threads = self._job.threads(self._part.workers)
        with contextlib.closing(run_all(threads, self._job.options.memory, tasks)) as outcomes:
            for outcome in outcomes:
                self._note(*outcome)

    def _size(self, file: int, stamp: int) -> Generator[tuple[tuple[int, int, Size | Exception], int], None, None]:
        if self._table[file, -1] == stamp:
            return
        item = self._job.files.item(file)
        outcome: Size | Exception
        try:
            with self._job.readers.best.open(item, self._epoch) as cursor, reserved(cursor.open_bytes):
                outcome = cursor.size()
        except Exception as error:
            outcome = self._job.failure(error, item)
        yield (file, stamp, outcome), 0

    def _note(self, file: int, stamp: int, outcome: Size | Exception) -> None:
        job = self._job
        if isinstance(outcome, Exception):
            job.ledger.note_failure(file, outcome, job.options.on_error)
            outcome = Size(0, 0, 0)
        elif not outcome.records:
            job.ledger.note_empty(file, job.files.item(file))
        job.ledger.note_size(file, outcome, stamp)


def planned_records(job: Job, part: Part) -> int:
    """The length of a rank's pass, if nothing is skipped on the way."""
    with job.readers.in_use():
        return len(part.rank_span(Census(job, Epoch(job.options.seed), part).epoch_records(), run_length(job.mode)))
