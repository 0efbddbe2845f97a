"""Filling a cache without a consumer."""

from typing import NamedTuple

from .._base.errors import LoadError, blame
from .._base.supervision import stop_if_cancelled
from .job import Job

_GROUP_FILES = 256
_LEAST_GROUPS = 1024


class Outcome(NamedTuple):
    files: int
    failures: dict[int, str]


def missing_files(job: Job) -> list[int]:
    cached = job.readers.cached
    assert cached is not None
    with cached.in_use():
        return [file for file in range(len(job.files)) if cached.entry(job.files.item(file)) is None]


def groups_of(job: Job, files: list[int]) -> list[list[int]]:
    """Tasks that are worth scheduling, and many enough to keep a cluster busy."""
    step = max(1, min(_GROUP_FILES, len(files) // _LEAST_GROUPS)) if job.single else 1
    return [files[first : first + step] for first in range(0, len(files), step)]


def fill_files(job: Job, files: list[int]) -> Outcome:
    assert job.readers.cached is not None
    failures = {}
    for file in files:
        stop_if_cancelled()
        item = job.files.item(file)
        try:
            job.readers.cached.store_file(item)
        except Exception as error:
            if not isinstance(blamed := blame(error, str(item)), LoadError):
                raise
            failures[file] = str(blamed)
    return Outcome(len(files), failures)
