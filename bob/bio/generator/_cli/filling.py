"""`bob-generator cache`."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Generator
from typing import Any

from .._base.progress import progress_bar
from .._cache.options import Cache
from .._stream.executors.threads import in_parallel
from .._stream.filling import Filled, fill_files, groups_of, missing_files, verify_files
from .._stream.job import Job
from .._stream.probe import probed
from .jobs import whole_data
from .plumbing import counted, say


def run_fill(arguments: dict[str, Any], folder: str | None, dask_client: Any, verify: bool) -> bool:
    """Returns whether all files are cached, or those that are not may be skipped."""
    cache = arguments.get("cache")
    if folder is not None:
        cache = dataclasses.replace(cache, folder=folder) if isinstance(cache, Cache) else folder
    if cache is None:
        raise ValueError("Say where the cache goes: pass --cache FOLDER, or set cache in a config.")
    job = probed(whole_data(arguments, cache=cache))
    missing = missing_files(job)
    if verify:
        missing = sorted({*missing, *_damaged_files(job, missing)})
    if dask_client in (None, "single-threaded", "sync"):
        outcomes = _run_here(job, fill_files, missing)
    else:
        from .cluster import fill_on_dask

        outcomes = fill_on_dask(job, missing, dask_client)
    kept = len(job.catalog) - len(missing)
    failures: dict[int, str] = {}
    with contextlib.closing(outcomes), progress_bar("Caching", len(job.catalog), initial=kept) as bar:
        for outcome in outcomes:
            bar.update(outcome.files)
            failures |= outcome.failures
    if unseen := set(missing_files(job, may_read=True)) - set(failures):
        raise ValueError(
            f"{counted(len(unseen), 'file')} that were stored are not in {job.options.cache.folder}. They changed "
            "meanwhile, or the workers see other files and another cache under these paths."
        )
    stored = counted(len(missing) - len(failures), "file")
    say(*(failures[file] for file in sorted(failures)))
    say(f"Cached {stored} in {job.options.cache.folder}; {kept:,} were there already, and {len(failures):,} failed.")
    return not failures or arguments.get("on_error") == "skip"


def _damaged_files(job: Job, missing: list[int]) -> list[int]:
    stored = sorted(set(range(len(job.catalog))).difference(missing))
    damaged: list[int] = []
    with progress_bar("Verifying", len(stored)) as bar:
        for verified in _run_here(job, verify_files, stored):
            bar.update(verified.files)
            damaged += verified.failures
    say(f"Verified the cached data of {counted(len(stored) - len(damaged), 'file')}. All others are built again.")
    return damaged


def _run_here(job: Job, work: Callable[[Job, list[int]], Filled], files: list[int]) -> Generator[Filled, None, None]:
    with job.in_use():
        yield from in_parallel(functools.partial(work, job), groups_of(job, files), job.threads_for_whole_files())
