"""The files that our own databases list, and the base class of those databases."""

import copy
import dataclasses
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._base.errors import Unreadable, blame
from .._base.nested import Ints
from .._storage.blob import Blob, FileBlob
from .._storage.trees import local_path
from .cells import channel_number
from .segments import Segment, has_time

if TYPE_CHECKING:
    from .entry_table import EntryTable

PathLike = str | bytes | os.PathLike[str]


@dataclasses.dataclass(eq=False)
class DatabaseRoot:
    """What all entries of one database share."""

    #: A local folder, or else the name of an archive or a `Url`.
    folder: str
    annotations: str | None
    #: The place of each column among an entry's cells.
    columns: Mapping[str, int]
    #: The database, if its class overrides `annotations`. Other entries pickle without their database.
    annotator: "Database | None" = None
    #: Why its folders are not taken for identities, if they are not.
    identity_doubt: str | None = None
    #: Set where several rows name one file, each with another channel.
    keys_have_channel: bool = False
    #: Set where the columns `start` and `end` make some rows a part of their file.
    has_segments: bool = False
    #: Set where the column `key` holds the keys, as in Kaldi's folders.
    has_own_keys: bool = False

    @property
    def keys_are_paths(self) -> bool:
        """If not, an entry needs its cells to tell its key, and what is to be read."""
        return not (self.keys_have_channel or self.has_segments or self.has_own_keys)

    @classmethod
    def at(cls, folder: str, annotations: PathLike | None, columns: Iterable[str] = ()) -> "DatabaseRoot":
        annotation_folder = None if annotations is None else existing_folder("annotations", annotations)
        return cls(folder, annotation_folder, {name: place for place, name in enumerate(columns)})


def existing_folder(option: str, path: PathLike) -> str:
    folder = local_path(path)
    if not os.path.isdir(folder):
        raise FileNotFoundError(f"There is no folder {folder}. Check {option}.")
    return folder


#: An entry has these members of its own, so no attribute can have one of their names.
TAKEN_NAMES = ("path", "make_path", "read_bytes")


class TableRow(NamedTuple):
    """Where an entry came from."""

    table: "EntryTable"
    row: int


class UnknownIdentity(ValueError, AttributeError):
    """A file's folder does not tell its identity. Only code that asks for one meets this."""


class Entry:
    """A file. As in Bob, `path` has neither the database's folder nor the extension."""

    __slots__ = ("_cells", "_extension", "_root", "_stored", "client_id", "path")

    def __init__(
        self,
        root: DatabaseRoot,
        path: str,
        extension: str,
        client_id: str | None,
        cells: tuple[Any, ...] = (),
        stored: TableRow | Blob | None = None,
    ) -> None:
        self.path, self._extension = path, extension
        self._root, self._cells = root, cells
        if root.identity_doubt is None:
            self.client_id = client_id
        # `None` for a file of a local folder.
        self._stored = stored

    @classmethod
    def of_row(cls, table: "EntryTable", row: int, path: str, extension: str) -> "Entry":
        """Its identity and cells are taken from the table only when they are used, which reading it does not."""
        entry = cls.__new__(cls)
        entry.path, entry._extension, entry._root, entry._stored = path, extension, table.root, TableRow(table, row)
        return entry

    def make_path(self, directory: PathLike | None = None, extension: str | None = None) -> str:
        """The file's path below `directory`. The `extension` defaults to the file's own."""
        name = self.path + (self._extension if extension is None else extension)
        return os.path.join(os.fsdecode(directory), name) if directory else name

    def read_bytes(self) -> bytes:
        """The file's content, wherever it lies."""
        blob = stored_blob(self) or FileBlob(full_path(self))
        try:
            return blob.read()
        except Unreadable as error:
            raise blame(error, str(blob)) from error

    def __getattr__(self, name: str) -> Any:
        if name == "client_id" and self._root.identity_doubt is not None:
            raise UnknownIdentity(self._root.identity_doubt)
        if name == "key" and name not in self._root.columns:
            return entry_key(self)
        if name in ("client_id", "_cells") and isinstance(stored := self._stored, TableRow):
            setattr(self, name, (stored.table.identity if name == "client_id" else stored.table.cells)(stored.row))
            return getattr(self, name)
        if name.startswith("_") or name not in self._root.columns:
            raise AttributeError(f"This database has no column {name!r}.")
        return self._cells[self._root.columns[name]]

    def __eq__(self, other: object) -> bool:
        """A table makes a new object at each access, and all of those stand for one file."""
        return self is other or (
            type(other) is Entry and type(self._stored) is TableRow and self._stored == other._stored
        )

    def __hash__(self) -> int:
        return hash(self._stored) if type(self._stored) is TableRow else object.__hash__(self)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Entry, (self._root, self.path, self._extension, entry_identity(self), self._cells, stored_blob(self))

    def __repr__(self) -> str:
        return f"Entry({self.make_path()!r}, client_id={entry_identity(self)!r})"


def entry_key(entry: Entry) -> str:
    """The path without its extension, then a channel that sets the row apart, and then its segment."""
    root, key = entry._root, entry.path
    if root.has_own_keys:
        return entry._cells[root.columns["key"]]
    if root.keys_have_channel and (channel := channel_number(entry.channel)) is not None:
        key += f"#{channel}"
    return f"{key}@{segment}" if root.has_segments and (segment := entry_segment(entry)) else key


def entry_segment(entry: Entry) -> Segment | None:
    if entry._root.has_segments and has_time(entry.make_path()):
        return Segment.of_cells(entry.start, entry.end)
    return None


def entry_cells(entry: Entry) -> tuple[Any, ...]:
    return entry._cells


def entry_identity(entry: Entry) -> str | None:
    return getattr(entry, "client_id", None)


def full_path(entry: Entry) -> str:
    return os.path.join(entry._root.folder, entry.path + entry._extension)


def is_local(entry: Entry) -> bool:
    return entry._stored is None


def rows_in_table(entries: Sequence[Entry]) -> "tuple[EntryTable, Ints] | None":
    """The one table that all `entries` were taken from, and their rows in it."""
    places = [entry._stored for entry in entries if isinstance(entry._stored, TableRow)]
    if len(places) < len(entries) or len({place.table for place in places}) > 1:
        return None
    return places[0].table, np.array([place.row for place in places])


def stored_blob(entry: Entry) -> Blob | None:
    """`None` for a file of a local folder. Each call gives a new blob, because a blob may keep what it has fetched."""
    stored = entry._stored
    return stored.table.blob(stored.row) if isinstance(stored, TableRow) else stored and copy.copy(stored)


def common_root(entries: Sequence[Entry]) -> DatabaseRoot | None:
    """The root of all `entries`, if they have only one, and its annotations are plain files."""
    root = entries[0]._root
    return root if root.annotator is None and all(entry._root is root for entry in entries) else None


def columns(entry: Entry) -> dict[str, Any]:
    return {"client_id": entry_identity(entry), **dict(zip(entry._root.columns, entry._cells, strict=True))}


def annotation_name(entry: Entry) -> str:
    """Where in a folder of annotations the entry's belong, without the file's extension and without ``.json``."""
    return entry.path.removeprefix(entry._root.folder + "/").lstrip("/")


def annotation_stems(entry: Entry) -> tuple[str, ...]:
    """The paths, without ``.json``, at which the annotations may lie: ``a.mp4`` and then ``a`` for ``a.mp4``."""
    root = entry._root
    if root.annotations is None:
        return ()
    stem = os.path.join(root.annotations, annotation_name(entry))
    return (stem + entry._extension, stem) if entry._extension else (stem,)


def annotation_file(entry: Entry) -> str | None:
    for stem in annotation_stems(entry):
        if os.path.exists(path := stem + ".json"):
            return path
    return None


def read_annotations(entry: Entry) -> Any:
    path = annotation_file(entry)
    try:
        return None if path is None else json.loads(Path(path).read_bytes())
    except ValueError as error:
        raise Unreadable(f"its annotations, {path}, are not JSON ({error})", "Repair that file.") from error


class Database:
    """A list of entries, with the members that code written for Bob's databases expects."""

    #: Each entry has an extension of its own.
    original_extension = None

    def __init__(self, root: DatabaseRoot, entries: Sequence[Entry]) -> None:
        self._entries = entries
        self.original_directory = root.folder
        self.annotation_directory = root.annotations
        if _is_override(type(self).annotations):
            root.annotator = self

    def objects(self) -> Sequence[Entry]:
        """The files, with ``key``, ``path``, ``client_id``, ``make_path(directory, extension)`` and ``read_bytes()``.

        For a local folder it is a new list. Otherwise it is a sequence that makes each file as it is asked for. That
        also takes a slice, an array of numbers or a boolean mask, and gives another such sequence.
        """
        return list(self._entries) if isinstance(self._entries, list) else self._entries

    def annotations(self, entry: Entry) -> Any:
        """The contents of the file's annotations, or ``None``. Override it to read another format."""
        return read_annotations(entry)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self._entries)} files in {self.original_directory}>"


def overrides_annotations(database: Database) -> bool:
    """Whether `annotations` was replaced, by a subclass or on this one object."""
    return _is_override(database.annotations)


def _is_override(method: Any) -> bool:
    return callable(method) and getattr(method, "__func__", method) is not Database.annotations
