"""Sends a job to the workers. The files go apart from the rest, because they are many and seldom change."""

import contextlib
import dataclasses
import hashlib
import io
import os
import pickle
import site
import sys
import types
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any

import cloudpickle
import numpy as np

from ..._augment import Augment
from ..._base.columns import Coded, Texts
from ..._base.nested import Array
from ..._catalog.biofiles import one_of_each_kind
from ..._catalog.catalog import Catalog
from ..._catalog.combined import CombinedTable
from ..._catalog.entries import (
    Database,
    DatabaseRoot,
    Entry,
    common_root,
    entry_cells,
    is_local,
    overrides_annotations,
    rows_in_table,
)
from ..._catalog.labeller import Labeller, no_label
from ..._catalog.stats import FileStats
from ..._catalog.tables import LazyFiles
from ..._readers.choice import calls_users_code
from ..._storage.column_files import Columns
from ..blocks import BlockPool, Memory
from ..job import Job


def runs_only_our_code(job: Job) -> bool:
    """Whether reading the files calls nothing that a user has written."""
    catalog = job.catalog
    return (
        not calls_users_code(job.load_data) and catalog.keys is None and _are_ours(catalog.database, catalog.biofiles)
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
    """The job without its files."""
    # Workers follow no order and make no targets, and those two may not pickle.
    options = dataclasses.replace(job.options, shuffle=False, record_to_target=job.options.record_to_target and repr)
    rest = {**vars(job), "catalog": None, "order": None, "options": options}
    if type(options.transform) is Augment and options.processes is None:
        # Nobody has asked for processes, so they must see all that the user's modules hold now.
        with _by_value(_modules_of_the_user()):
            return cloudpickle.dumps(rest)
    return cloudpickle.dumps(rest)


def _modules_of_the_user() -> list[types.ModuleType]:
    """Those that are neither installed, nor ours."""
    installed = (sys.prefix, sys.base_prefix, *site.getsitepackages(), site.getusersitepackages())
    return [
        module
        for name, module in list(sys.modules.items())
        if type(module) is types.ModuleType and name == module.__name__ and name.partition(".")[0] != "bob"
        if (path := vars(module).get("__file__")) and path.endswith(".py") and not path.startswith(installed)
    ]


@contextlib.contextmanager
def _by_value(modules: list[types.ModuleType]) -> Iterator[None]:
    """Their functions are pickled with the globals that they use, and not by their names."""
    added = [module for module in modules if module.__name__ not in cloudpickle.list_registry_pickle_by_value()]
    for module in added:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)


class ShippedFiles:
    """The files as the workers have them. A list of objects in each would take gigabytes, so all share its columns."""

    def __init__(self) -> None:
        self._digest: Any = None
        self._table: Any = None
        # The shared memory in which the workers find the columns.
        self._columns: list[Array] = []

    def if_changed(self, job: Job, pool: BlockPool) -> bytes | None:
        """The pickled files, or `None` if the workers have these."""
        catalog, is_ours_alone = job.catalog, runs_only_our_code(job)
        database, biofiles = catalog.database, catalog.biofiles
        if is_ours_alone:
            database = types.SimpleNamespace(original_directory=getattr(database, "original_directory", None))
            biofiles = _as_columns(biofiles, job.uncached_reader.traits.needs_attributes)
        buffers: list[pickle.PickleBuffer] = []
        with io.BytesIO() as file:
            # The arrays of a user's own objects are not shared, because the user's code may write to them.
            _Pickler(file, 5, buffer_callback=buffers.append if is_ours_alone else None).dump(
                (database, biofiles, catalog.keys)
            )
            files = file.getvalue()
        # A table never changes, so its millions of rows need not be compared.
        is_same_table = isinstance(catalog.biofiles, LazyFiles) and catalog.biofiles is self._table
        digest = [_digest(files), *(self._digest[1:] if is_same_table else map(_digest, buffers))]
        if digest == self._digest:
            return None
        self._digest, self._table, self._columns, parts = digest, catalog.biofiles, [], []
        for content in map(pickle.PickleBuffer.raw, buffers):
            address, memory = pool.take(max(1, len(content)))
            memory[: len(content)] = np.frombuffer(content, np.uint8)
            self._columns.append(memory)
            parts.append((address, len(content)))
        return pickle.dumps((files, parts))


def _digest(content: Any) -> bytes:
    return hashlib.sha256(content).digest()


def unpickled_catalog(pickled: bytes, shared: Memory) -> Catalog:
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
        needs_cells = not root.keys_are_paths or (needs_attributes and root.columns)
        paths = Texts.of([entry.path for entry in biofiles])
        if all(map(is_local, biofiles)):
            cells = list(zip(*map(entry_cells, biofiles), strict=True)) if needs_cells else []
            if all(type(cell) is str for column in cells for cell in column):
                extensions = Coded.of(entry.make_path()[len(entry.path) :] for entry in biofiles)
                return _LocalEntries(root, paths, extensions, list(map(Texts.of, cells)))
        elif not needs_cells and (chosen := rows_in_table(biofiles)) is not None:
            files = LazyFiles(*chosen)
            if b"".join(files.joined_keys()) == paths.buffer.tobytes():  # The user has changed no entry's path.
                return files
    return biofiles


class _LocalEntries(Sequence[Entry]):
    """Entries that are made on demand. They have no identity, and `cells` only where the readers need those."""

    def __init__(self, root: DatabaseRoot, paths: Texts, extensions: Coded, cells: list[Texts]) -> None:
        self._root, self._paths, self._extensions, self._cells = root, paths, extensions, cells

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, file: Any) -> Any:
        cells = tuple(column[file] for column in self._cells)
        return Entry(self._root, self._paths[file], self._extensions.cell(file), "", cells)
