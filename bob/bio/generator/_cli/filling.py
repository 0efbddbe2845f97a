"""`bob-generator cache`."""

import contextlib
import dataclasses
import functools
from collections.abc import Generator
from typing import Any

from .._cache.reader import Cache
from .._stream.filling import Outcome, fill_files, groups_of, missing_files
from .._stream.job import Job
from .._stream.pool import run_all
from .inspection import whole_data
from .plumbing import counted, progress_bar, say


def run_fill(arguments: dict[str, Any], folder: str | None, dask_client: Any) -> bool:
    """Returns whether all files are cached, or those that are not may be skipped."""
    cache = arguments.get("cache")
    if folder is not None:
        cache = dataclasses.replace(cache, folder=folder) if isinstance(cache, Cache) else folder
    if cache is None:
        raise ValueError("Say where the cache goes: pass --cache FOLDER, or set cache in a config.")
    job = whole_data(arguments, cache=cache)._job
    missing = missing_files(job)
    if dask_client in (None, "single-threaded", "sync"):
        outcomes = _fill_here(job, missing)
    else:
        from .cluster import fill_on_dask

        outcomes = fill_on_dask(job, missing, dask_client)
    kept = len(job.files) - len(missing)
    failures: dict[int, str] = {}
    with contextlib.closing(outcomes), progress_bar("Caching", len(job.files), initial=kept) as bar:
        for outcome in outcomes:
            bar.update(outcome.files)
            failures |= outcome.failures
    if unseen := set(missing_files(job)) - set(failures):
        raise ValueError(
            f"{counted(len(unseen), 'file')} that were stored are not in {job.options.cache.folder}. They changed "
            "meanwhile, or the workers see other files and another cache under these paths."
        )
    stored = counted(len(missing) - len(failures), "file")
    say(*(failures[file] for file in sorted(failures)))
    say(f"Cached {stored} in {job.options.cache.folder}; {kept:,} were there already, and {len(failures):,} failed.")
    return not failures or arguments.get("on_error") == "skip"


def _fill_here(job: Job, files: list[int]) -> Generator[Outcome, None, None]:
    def fill(group: list[int]) -> Generator[tuple[Outcome, int], None, None]:
        yield fill_files(job, group), 0

    with job.readers.in_use():
        tasks = (functools.partial(fill, group) for group in groups_of(job, files))
        yield from run_all(job.threads(), job.options.memory, tasks)
