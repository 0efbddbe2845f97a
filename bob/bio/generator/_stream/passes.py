"""One pass over a job. It owns the threads and the open files, and applies the error policy."""

import contextlib
import functools
import logging
from collections.abc import Generator, Iterator
from typing import Any

import numpy as np

from .._base.errors import LoadError
from .._base.nested import Ints
from .._cache.gather import Mapped
from .._order.balanced import Balanced
from .._order.order import Plan
from .._order.seeds import stable_random
from .._order.shard import Part
from .._order.window import Position
from .._readers.protocol import Epoch
from .batches import Batching, batches
from .blocks import Block, Namer, Placed, records
from .census import Census
from .job import Job
from .pool import make_pool
from .reading import Failure, Reading
from .schedule import Piece, Schedule

logger = logging.getLogger(__name__)

_CHUNK_BYTES = 2 << 20


class Pass:
    def __init__(self, job: Job, epoch: int, part: Part, start: Position = Position()) -> None:  # noqa: B008
        self._job, self._part, self._start = job, part, start
        self._epoch = Epoch(job.options.seed, epoch)
        self._census = Census(job, self._epoch, part)
        self._reported: set[int] = set()

    def blocks(self, lend: bool = False, batch_size: int | None = None) -> Generator[Block, None, None]:
        """With `lend`, the caller is done with each record before it asks for the next."""
        job, options = self._job, self._job.options
        plan = Plan(
            job.mode,
            len(job.files),
            job.single,
            self._census.measure,
            lambda: self._classes,
            *self._epoch,
            options.memory,
            self._part,
        )
        threads = job.threads(self._part.workers)
        in_order = job.single or job.mode in (False, "files")
        # A user's code on one thread runs no further than its consumer has asked.
        is_lazy = threads == 1 and in_order and not job.readers.plain.thread_safe
        chunk_bytes = 0 if is_lazy else min(_CHUNK_BYTES, options.memory // (16 * threads))
        batch_bytes = (batch_size or 0) * job.record_bytes
        is_plain = in_order and not (job.single or options.transform or options.cache)
        if not (is_plain and threads > 1 and _CHUNK_BYTES < batch_bytes < options.memory // (4 * threads)):
            batch_size, batch_bytes = None, 0
        # Each thread has a chunk in hand, and the consumer two, that the pool does not count.
        in_hand = (threads + 2) * (max(chunk_bytes, batch_bytes) + job.record_bytes)
        budget = max(plan.read_ahead_bytes - in_hand, plan.read_ahead_bytes // 2)
        namer = Namer(job, self._epoch)
        with (
            job.readers.in_use(),
            contextlib.closing(Reading(job, self._epoch, lend and is_lazy and not options.transform)) as reading,
            contextlib.closing(make_pool(threads, budget, job.record_bytes)) as pool,
        ):
            self._log_remainder()
            schedule = Schedule(job, self._census, reading, pool, chunk_bytes, batch_size)
            for piece in schedule.pieces(plan.windows(self._start)):
                if isinstance(piece.data, Mapped) or Failure not in map(type, piece.data):
                    yield namer.block(*piece)
                else:
                    yield from (namer.block(*sound) for sound in self._mended(piece, reading))

    def records(self, lend: bool = False) -> Generator[Placed, None, None]:
        return records(self.blocks(lend))

    def batches(self, how: Batching) -> Generator[Placed, None, None]:
        return batches(self.blocks(batch_size=how.size if how.pad is None else None), self._job.files, how)

    @functools.cached_property
    def _classes(self) -> Ints:
        mode = self._job.mode
        return self._job.files.classes(mode.by) if isinstance(mode, Balanced) else np.zeros(len(self._job.files), int)

    def _log_remainder(self) -> None:
        part = self._part
        if part.equal_ranks and not part.worker and (rest := (total := self._census.epoch_records()) % part.ranks):
            what = f"repeats {part.ranks - rest}" if part.remainder == "pad" else f"drops {rest}"
            logger.log(
                logging.INFO if self._epoch.number else logging.WARNING,
                "To make %d ranks equally long, each epoch %s of %d records. Evaluate with Shard(remainder='keep').",
                *(part.ranks, what, total),
            )

    def _mended(self, piece: Piece, reading: Reading) -> Iterator[Piece]:
        for place, (file, draw, frame, data) in enumerate(zip(*piece[:4], strict=True)):
            start = Position(piece.start.section, piece.start.offset + place)
            if type(data) is Failure:
                self._report(file, data)
                if not self._part.equal_ranks:
                    continue
                file, frame, data = self._substitute(file, start, reading)
                draw = -1 - start.offset
            yield Piece([file], [draw], [frame], [data], start)

    def _report(self, file: int, failure: Failure) -> None:
        job = self._job
        if failure.error is None:
            job.ledger.note_empty(file, job.files.item(file))
        elif file not in self._reported or not isinstance(failure.error, LoadError):
            job.ledger.note_failure(file, failure.error, job.options.on_error)
            self._reported.add(file)

    def _substitute(self, failed: int, place: Position, reading: Reading) -> tuple[int, Any, Any]:
        """Another record, of the same class if classes are balanced. It depends on the place alone."""
        random = stable_random(*self._epoch, "substitute", self._part.rank, self._part.worker, place.offset)
        same_class = self._classes == self._classes[failed]
        for candidates in (np.flatnonzero(same_class), np.flatnonzero(~same_class)):
            for file in map(int, np.roll(candidates, random.randint(len(candidates) + 1))):
                if count := self._census.count_of(file):
                    record = [int(random.randint(count))]
                    ((frame, data),) = (
                        reading.singles([file]) if self._job.single else reading.some(file, record, count)
                    )
                    if type(data) is not Failure:
                        return file, frame, data
                    self._report(file, data)
        raise LoadError(f"No record loads that could stand in for {self._job.files.item(failed)}. Check the files.")
