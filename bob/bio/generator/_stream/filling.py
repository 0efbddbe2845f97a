"""Filling a cache without a consumer."""

from typing import NamedTuple

from .._base.errors import LoadError, blame
from .._base.supervision import stop_if_cancelled
from .job import Job

_GROUP_RECORDS = 256
_LEAST_GROUPS = 1024


class Filled(NamedTuple):
    """How many files a task has worked on, and the message for each that failed."""

    files: int
    failures: dict[int, str]


def missing_files(job: Job, may_read: bool = False) -> list[int]:
    """Without `may_read`, they include the files that must be read to tell."""
    assert job.cache is not None
    with job.cache.in_use():
        return [file for file in range(len(job.catalog)) if not job.cache.entry(job.catalog.item(file), may_read)]


def verify_files(job: Job, files: list[int]) -> Filled:
    """Compare the stored data of `files` with its checksums. Those whose data has changed count as failed."""
    assert job.cache is not None
    damaged = [file for file in files if not job.cache.is_stored_intact(job.catalog.item(file))]
    return Filled(len(files), dict.fromkeys(damaged, "Its cached data has changed."))


def groups_of(job: Job, files: list[int]) -> list[list[int]]:
    """Tasks that are worth scheduling, and many enough to keep a cluster busy."""
    step = max(1, min(_GROUP_RECORDS // job.probe.records, len(files) // _LEAST_GROUPS))
    return [files[first : first + step] for first in range(0, len(files), step)]


def fill_files(job: Job, files: list[int]) -> Filled:
    assert job.cache is not None
    failures = {}
    for file in files:
        stop_if_cancelled()
        item = job.catalog.item(file)
        try:
            job.cache.store_file(item)
        except Exception as error:
            if not isinstance(blamed := blame(error, str(item)), LoadError):
                raise
            failures[file] = str(blamed)
    return Filled(len(files), failures)
