"""What our own databases list."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from .._base.errors import Unreadable
from .._base.kinds import split_extension

PathLike = str | bytes | os.PathLike[str]


class Home(NamedTuple):
    """What all entries of a database share."""

    root: str
    annotations: str | None
    columns: Mapping[str, int]

    @classmethod
    def at(cls, root: PathLike, annotations: PathLike | None, columns: Iterable[str] = ()) -> "Home":
        return cls(
            _folder("root", root),
            None if annotations is None else _folder("annotations", annotations),
            {name: place for place, name in enumerate(columns)},
        )


def _folder(name: str, path: PathLike) -> str:
    folder = os.path.abspath(os.path.expanduser(os.fsdecode(path)))
    if not os.path.isdir(folder):
        raise FileNotFoundError(f"There is no folder {folder}. Check {name}.")
    return folder


class Entry:
    """A file. As in Bob, `path` has neither the database's folder nor an extension."""

    __slots__ = ("_cells", "_extension", "_home", "client_id", "path")

    def __init__(self, home: Home, name: str, client_id: str, cells: tuple[str, ...] = ()) -> None:
        self.path, self._extension = split_extension(name)
        self.client_id = client_id
        self._home, self._cells = home, cells

    def make_path(self, directory: PathLike | None = None, extension: str | None = None) -> str:
        """Without an `extension`, the file's own."""
        name = self.path + (self._extension if extension is None else extension)
        return os.path.join(os.fsdecode(directory), name) if directory else name

    def __getattr__(self, name: str) -> str:
        if name.startswith("_") or name not in self._home.columns:
            raise AttributeError(f"This database has no column {name!r}.")
        return self._cells[self._home.columns[name]]

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Entry, (self._home, self.make_path(), self.client_id, self._cells)

    def __repr__(self) -> str:
        return f"Entry({self.make_path()!r}, client_id={self.client_id!r})"


def full_path(entry: Entry) -> str:
    return os.path.join(entry._home.root, entry.path + entry._extension)


def columns(entry: Entry) -> dict[str, str]:
    return {"client_id": entry.client_id, **dict(zip(entry._home.columns, entry._cells, strict=True))}


def annotation_file(entry: Entry) -> str | None:
    """``a.json`` for ``a.mp4``, or ``a.mp4.json``, as some of Bob's databases name it."""
    if entry._home.annotations is None:
        return None
    stem = os.path.join(entry._home.annotations, entry.path.removeprefix(entry._home.root + "/").lstrip("/"))
    return next(filter(os.path.exists, (f"{stem}{entry._extension}.json", f"{stem}.json")), None)


def read_annotations(entry: Entry) -> Any:
    path = annotation_file(entry)
    try:
        return None if path is None else json.loads(Path(path).read_bytes())
    except ValueError as error:
        raise Unreadable(f"its annotations, {path}, are not JSON ({error})", "Repair that file.") from error


class Database:
    #: Each entry has its own.
    original_extension = None

    def __init__(self, home: Home, entries: list[Entry]) -> None:
        self._entries = entries
        self.original_directory = home.root
        self.annotation_directory = home.annotations

    def objects(self) -> list[Entry]:
        """A new list of all files. Each has ``path``, ``client_id`` and ``make_path(directory, extension)``."""
        return list(self._entries)

    def annotations(self, entry: Entry) -> Any:
        """The contents of the file's annotations, or ``None``."""
        return read_annotations(entry)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self._entries)} files in {self.original_directory}>"
