"""Sends a job to the workers. The files go apart from the rest, because they are many and seldom change."""

import dataclasses
import os
import pickle
import types
from collections.abc import Iterable, Sequence
from pathlib import PurePath
from typing import Any

import cloudpickle
import numpy as np

from ..._base.nested import Array
from ..._catalog.catalog import Catalog
from ..._catalog.entries import Database, Entry, common_root, overrides_annotations
from ..._catalog.labeller import Labeller, no_label
from ..._catalog.stats import FileStats
from ..._readers.choice import is_ours
from ..job import Job
from .arena import Arena, SharedFile


def needs_only_names(job: Job) -> bool:
    """Whether our own code reads all files, and needs nothing of them but their paths."""
    catalog = job.catalog
    if not is_ours(job.load_data) or getattr(job.load_data, "source", None) is not None or catalog.keys is not None:
        return False
    kinds = set(map(type, catalog.biofiles))
    if kinds == {Entry}:
        is_overridden = isinstance(catalog.database, Database) and overrides_annotations(catalog.database)
        return not is_overridden and common_root(catalog.biofiles) is not None
    return all(kind is str or issubclass(kind, PurePath) for kind in kinds)


def pickled_job(job: Job) -> bytes:
    """It is pickled anew for each pass, so that workers see what the user has changed in a transform."""
    options = dataclasses.replace(job.options, shuffle=False)  # Workers follow no order, and this may not pickle.
    return cloudpickle.dumps({**vars(job), "catalog": None, "order": None, "options": options})


def pickled_files(job: Job, arena: Arena) -> tuple[bytes, Any]:
    """Also gives the shared memory that must be kept for as long as the workers use these files."""
    catalog = job.catalog
    if not needs_only_names(job):
        return cloudpickle.dumps((catalog.database, catalog.biofiles, catalog.keys)), None
    # A list of objects in each worker would take gigabytes for a large database. So all workers share one text.
    root = common_root(catalog.biofiles) if type(catalog.biofiles[0]) is Entry else None
    if root is None:
        names: Iterable[str] = map(os.fspath, catalog.biofiles)
    else:
        names = (part for entry in catalog.biofiles for part in (entry.path, entry.make_path()[len(entry.path) :]))
    text = np.frombuffer("\0".join(["", *names, ""]).encode("utf-8", "surrogatepass"), np.uint8)
    bounds = np.flatnonzero(text == 0)
    if len(bounds) != 1 + len(catalog) * (1 if root is None else 2):  # A name holds a NUL.
        return cloudpickle.dumps((catalog.database, catalog.biofiles, None)), None
    start, memory = arena.take(bounds.nbytes + len(text))
    memory[: bounds.nbytes], memory[bounds.nbytes :][: len(text)] = bounds.view(np.uint8), text
    database = types.SimpleNamespace(original_directory=getattr(catalog.database, "original_directory", None))
    return pickle.dumps((database, _SharedNames(start, len(bounds), len(text), root), None)), memory


def unpickled_catalog(pickled: bytes, shared: SharedFile) -> Catalog:
    database, biofiles, keys = pickle.loads(pickled)
    if isinstance(biofiles, _SharedNames):
        biofiles.attach(shared)
    stats = FileStats(len(biofiles), has_counts=True, has_fingerprints=True, shared=False)
    return Catalog(database, biofiles, no_label, Labeller(), stats, keys=keys)


def unpickled_job(pickled: bytes, catalog: Catalog) -> Job:
    return Job(**{**pickle.loads(pickled), "catalog": catalog, "pid": os.getpid()})


class _SharedNames(Sequence[Any]):
    """Paths, or with a `root` entries, that are made on demand from names in shared memory."""

    def __init__(self, start: int, num_bounds: int, text_bytes: int, root: Any) -> None:
        self._start, self._num_bounds, self._text_bytes, self._root = start, num_bounds, text_bytes, root

    def attach(self, shared: SharedFile) -> None:
        bounds: Array = shared.bytes_at(self._start, 8 * self._num_bounds).view(np.int64)
        self._bounds: Any = bounds.data
        self._text: Any = shared.bytes_at(self._start + bounds.nbytes, self._text_bytes).data

    def __len__(self) -> int:
        return (self._num_bounds - 1) // (1 if self._root is None else 2)

    def __getitem__(self, file: Any) -> Any:
        if self._root is None:
            return self._name(file)
        return Entry(self._root, self._name(2 * file), self._name(2 * file + 1), "")

    def _name(self, number: int) -> str:
        return str(self._text[self._bounds[number] + 1 : self._bounds[number + 1]], "utf-8", "surrogatepass")
