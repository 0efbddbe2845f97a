"""Sends a job to the workers. The files go apart from the rest, because they are many and seldom change."""

import contextlib
import dataclasses
import io
import os
import pickle
import types
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

import cloudpickle
import numpy as np

from ..._base.columns import Coded, Texts
from ..._catalog.biofiles import one_of_each_kind
from ..._catalog.catalog import Catalog
from ..._catalog.combined import CombinedTable
from ..._catalog.entries import (
    Database,
    DatabaseRoot,
    Entry,
    common_root,
    is_local,
    overrides_annotations,
    rows_in_table,
)
from ..._catalog.labeller import Labeller, no_label
from ..._catalog.stats import FileStats
from ..._catalog.tables import LazyFiles
from ..._readers.choice import is_ours
from ..._storage.column_files import Columns
from ..job import Job
from .arena import Arena, SharedFile


def runs_only_our_code(job: Job) -> bool:
    """Whether reading the files calls nothing that a user has written."""
    loader, catalog = job.load_data, job.catalog
    callables = getattr(loader, "source", None), getattr(getattr(loader, "crop", None), "read_annotations", None)
    return (
        is_ours(loader)
        and not any(callables)
        and catalog.keys is None
        and _are_ours(catalog.database, catalog.biofiles)
    )


def _are_ours(database: Any, biofiles: Sequence[Any]) -> bool:
    if isinstance(biofiles, LazyFiles) and isinstance(biofiles.table, CombinedTable):
        return all(_are_ours(domain.database, domain.files) for domain in biofiles.table.domains)
    examples = one_of_each_kind(biofiles)
    if all(type(file) is Entry for file in examples):
        is_overridden = isinstance(database, Database) and overrides_annotations(database)
        return not is_overridden and common_root(examples if isinstance(biofiles, LazyFiles) else biofiles) is not None
    return all(type(file) is str or isinstance(file, PurePath) for file in examples)


def pickled_job(job: Job) -> bytes:
    """It is pickled anew for each pass, so that workers see what the user has changed in a transform."""
    # Workers follow no order and make no targets, and those two may not pickle.
    options = dataclasses.replace(job.options, shuffle=False, record_to_target=None)
    return cloudpickle.dumps({**vars(job), "catalog": None, "order": None, "options": options})


def pickled_files(job: Job, arena: Arena) -> tuple[bytes, Any]:
    """Also gives the shared memory that must be kept for as long as the workers use these files.

    A list of objects in each worker would take gigabytes for a large database. So all workers share its columns.
    """
    catalog = job.catalog
    database, biofiles = catalog.database, catalog.biofiles
    buffers: list[pickle.PickleBuffer] = []
    is_ours_alone = runs_only_our_code(job)
    if is_ours_alone:
        database = types.SimpleNamespace(original_directory=getattr(database, "original_directory", None))
        biofiles = _as_columns(biofiles, job.uncached_reader.needs_attributes)
    with io.BytesIO() as file:
        # The arrays of a user's own objects are not shared, because the user's code may write to them.
        _Pickler(file, 5, buffer_callback=buffers.append if is_ours_alone else None).dump(
            (database, biofiles, catalog.keys)
        )
        slots = [(*arena.take(len(buffer.raw())), buffer.raw()) for buffer in buffers]
        for _, memory, content in slots:
            memory[: len(content)] = np.frombuffer(content, np.uint8)
        places = [(start, len(content)) for start, _, content in slots]
        return pickle.dumps((file.getvalue(), places)), [memory for _, memory, _ in slots]


def unpickled_catalog(pickled: bytes, shared: SharedFile) -> Catalog:
    files, places = pickle.loads(pickled)
    database, biofiles, keys = pickle.loads(files, buffers=[shared.bytes_at(*place) for place in places])
    stats = FileStats(len(biofiles), has_counts=True, has_fingerprints=True, shared=False)
    return Catalog(database, biofiles, no_label, Labeller(), stats, keys=keys)


def unpickled_job(pickled: bytes, catalog: Catalog) -> Job:
    return Job(**{**pickle.loads(pickled), "catalog": catalog, "pid": os.getpid()})


class _Pickler(cloudpickle.Pickler):
    """Sends a listing that lies in the index folder as the name of its file."""

    def reducer_override(self, value: Any) -> Any:
        return (type(value) is Columns and value.by_reference()) or super().reducer_override(value)


def _as_columns(biofiles: Sequence[Any], needs_attributes: bool) -> Sequence[Any]:
    """What our own readers need of `biofiles`, in a few arrays. It is `biofiles` itself where that cannot be had."""
    if isinstance(biofiles, LazyFiles):
        return biofiles
    with contextlib.suppress(ValueError):  # A name holds a NUL, or is no text that a file system could have given.
        if type(biofiles[0]) is not Entry:
            return Texts.of(list(map(os.fspath, biofiles)))
        root = common_root(biofiles)
        assert root is not None
        if root.keys_have_channel or (needs_attributes and root.columns):
            return biofiles
        paths = Texts.of([entry.path for entry in biofiles])
        if is_local(biofiles[0]):
            return _LocalEntries(root, paths, Coded.of(entry.make_path()[len(entry.path) :] for entry in biofiles))
        if (chosen := rows_in_table(biofiles)) is not None:
            files = LazyFiles(*chosen)
            if b"".join(files.joined_keys()) == paths.buffer.tobytes():  # The user has changed no entry's path.
                return files
    return biofiles


class _LocalEntries(Sequence[Entry]):
    """Entries without their attributes, made on demand."""

    def __init__(self, root: DatabaseRoot, paths: Texts, extensions: Coded) -> None:
        self._root, self._paths, self._extensions = root, paths, extensions

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, file: Any) -> Any:
        return Entry(self._root, self._paths[file], self._extensions.cell(file), "")
