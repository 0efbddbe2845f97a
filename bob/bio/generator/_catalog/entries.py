"""The files that a folder or a manifest lists, and the base class of those two databases."""

import dataclasses
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from .._base.errors import Unreadable
from .._base.kinds import split_extension

PathLike = str | bytes | os.PathLike[str]


@dataclasses.dataclass(eq=False)
class DatabaseRoot:
    """What all entries of one database share."""

    folder: str
    annotations: str | None
    #: The place of each column among an entry's cells.
    columns: Mapping[str, int]
    #: The database, if its class overrides `annotations`. Other entries pickle without their database.
    annotator: "Database | None" = None

    @classmethod
    def at(cls, root: PathLike, annotations: PathLike | None, columns: Iterable[str] = ()) -> "DatabaseRoot":
        return cls(
            _existing_folder("root", root),
            None if annotations is None else _existing_folder("annotations", annotations),
            {name: place for place, name in enumerate(columns)},
        )


def _existing_folder(option: str, path: PathLike) -> str:
    folder = os.path.abspath(os.path.expanduser(os.fsdecode(path)))
    if not os.path.isdir(folder):
        raise FileNotFoundError(f"There is no folder {folder}. Check {option}.")
    return folder


class Entry:
    """A file. As in Bob, `path` is its key, and has neither the database's folder nor the extension."""

    __slots__ = ("_cells", "_extension", "_root", "client_id", "path")

    def __init__(
        self, root: DatabaseRoot, path: str, extension: str, client_id: str, cells: tuple[str, ...] = ()
    ) -> None:
        self.path, self._extension = path, extension
        self.client_id = client_id
        self._root, self._cells = root, cells

    def make_path(self, directory: PathLike | None = None, extension: str | None = None) -> str:
        """The file's path below `directory`. The `extension` defaults to the file's own."""
        name = self.path + (self._extension if extension is None else extension)
        return os.path.join(os.fsdecode(directory), name) if directory else name

    def __getattr__(self, name: str) -> str:
        if name.startswith("_") or name not in self._root.columns:
            raise AttributeError(f"This database has no column {name!r}.")
        return self._cells[self._root.columns[name]]

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Entry, (self._root, self.path, self._extension, self.client_id, self._cells)

    def __repr__(self) -> str:
        return f"Entry({self.make_path()!r}, client_id={self.client_id!r})"


def full_path(entry: Entry) -> str:
    return os.path.join(entry._root.folder, entry.path + entry._extension)


def common_root(entries: Sequence[Entry]) -> DatabaseRoot | None:
    """The root of all `entries`, if they have only one, and its annotations are plain files."""
    root = entries[0]._root
    return root if root.annotator is None and all(entry._root is root for entry in entries) else None


def columns(entry: Entry) -> dict[str, str]:
    return {"client_id": entry.client_id, **dict(zip(entry._root.columns, entry._cells, strict=True))}


def annotation_stems(entry: Entry) -> tuple[str, ...]:
    """The paths, without ``.json``, at which the annotations may lie: ``a.mp4`` and then ``a`` for ``a.mp4``."""
    root = entry._root
    if root.annotations is None:
        return ()
    stem = os.path.join(root.annotations, entry.path.removeprefix(root.folder + "/").lstrip("/"))
    if entry._extension:
        return stem + entry._extension, stem
    # A manifest's row such as a.heic has its extension in its key.
    return stem, split_extension(stem)[0]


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

    def __init__(self, root: DatabaseRoot, entries: list[Entry]) -> None:
        self._entries = entries
        self.original_directory = root.folder
        self.annotation_directory = root.annotations
        if _is_override(type(self).annotations):
            root.annotator = self

    def objects(self) -> list[Entry]:
        """A new list of all files. Each has ``path``, ``client_id`` and ``make_path(directory, extension)``."""
        return list(self._entries)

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
