"""Applies `on_error` to the records that did not load."""

import functools
from collections.abc import Iterable, Iterator

import numpy as np

from .._base.errors import LoadError
from .._base.nested import Ints
from .._order.plan import Plan
from .counting import RecordCounter
from .job import Job
from .records import NoRecords, Records
from .schedule import Schedule


class FailurePolicy:
    """Raises a failed record's error, or reports it and leaves the record out.

    Where ranks must stay equally long, another record stands in for it.
    """

    def __init__(self, job: Job, plan: Plan, counter: RecordCounter, schedule: Schedule) -> None:
        self._job, self._plan, self._counter, self._schedule = job, plan, counter, schedule
        self._reported: set[int] = set()

    def without_failures(self, arriving: Iterable[Records]) -> Iterator[Records]:
        for records in arriving:
            if not records.errors:
                yield records
                continue
            for row in range(len(records)):
                if (error := records.errors.get(row)) is None:
                    yield records.only(row)
                    continue
                self._report(records.files[row], error)
                if self._plan.shard.layout.has_equal_ranks:
                    yield self._stand_in(records.only(row))

    def _report(self, file: int, error: Exception) -> None:
        if isinstance(error, NoRecords):
            self._job.report_empty(file)
        elif file not in self._reported or not self._job.will_skip(error):
            self._job.report_failure(file, error)
            self._reported.add(file)

    def _stand_in(self, failed: Records) -> Records:
        """A random record that loads. It depends only on the failed one's place in its rank."""
        offset = failed.start.offset
        random = self._plan.inputs.random("substitute", self._plan.shard.rank, 0, offset)
        in_same_group = self._groups == self._groups[failed.files[0]]
        for candidates in (np.flatnonzero(in_same_group), np.flatnonzero(~in_same_group)):
            for file in map(int, np.roll(candidates, random.randint(len(candidates) + 1))):
                if not (count := self._counter.count_of(file)):
                    continue
                stand_in = self._schedule.read_now(file, int(random.randint(count)))
                if not stand_in.errors:
                    # Planned records have no negative draw, so a stand-in gets random numbers of its own.
                    stand_in.draws, stand_in.start = [-1 - offset], failed.start
                    return stand_in
                self._report(file, stand_in.errors[0])
        item = self._job.catalog.item(failed.files[0])
        raise LoadError(f"No record loads that could stand in for {item}. Check the files.")

    @functools.cached_property
    def _groups(self) -> Ints:
        return self._plan.order.stand_in_groups(self._plan.inputs)
