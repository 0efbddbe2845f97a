"""The table behind the databases of archives, shards and servers."""

import functools
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

from .._base.columns import Coded, Decimals, JsonTexts, Texts
from .._base.nested import Array, Ints
from .._storage.blob import Blob, FrameFolder
from .._storage.column_files import Columns
from .._storage.parts import Refused
from .entries import DatabaseRoot, Entry, entry_key
from .tables import Table

IDENTITY = "_identity"
_EXTENSION = "_extension"
_as_json = json.JSONEncoder().encode


class Members(Protocol):
    """Where a table's files lie, such as a `Tree`."""

    def blob(self, member: int) -> Blob: ...

    def total_bytes(self, members: Ints) -> int: ...


def pack_rows(
    keys: Sequence[str], extensions: Iterable[str], identities: Iterable[Any], cells: Mapping[str, Iterable[Any]]
) -> dict[str, Array]:
    """The arrays that `EntryTable` reads. The cells may be of any type that JSON has."""
    arrays = Texts.of(keys).as_arrays("keys")
    for name, column in {_EXTENSION: extensions, **cells, IDENTITY: identities}.items():
        values, codes = Coded.of(map(_as_json, column))
        arrays |= Texts.of(values).as_arrays(f"values/{name}") | {f"codes/{name}": codes}
    return arrays


class EntryTable(Table):
    """Entries from the arrays of `pack_rows`.

    Row i is member i. With an array `members` it is member `members[i]`, where -1 is one that the archive lacks. With
    `bounds` too, a row that has no extension is a folder of the frames `members[bounds[i] : bounds[i + 1]]`.
    """

    def __init__(self, root: DatabaseRoot, stored: Columns, members: Members) -> None:
        self.root, self._stored, self._members = root, stored, members

    def __getstate__(self) -> dict[str, Any]:
        # These refer to the arrays of `_stored`, which a process on this machine can map instead of copying them.
        return {name: value for name, value in vars(self).items() if name not in ("_keys", "_columns", "_extensions")}

    def __len__(self) -> int:
        return len(self._keys)

    def file(self, row: int) -> Entry:
        extensions, codes = self._extensions
        return Entry.of_row(self, row, self._keys[row], extensions[codes.item(row) if len(extensions) > 1 else 0])

    def identity(self, row: int) -> Any:
        return self._columns[IDENTITY].cell(row)

    def cells(self, row: int) -> tuple[Any, ...]:
        return tuple(self._columns[name].cell(row) for name in self.root.columns)

    def blob(self, row: int) -> Blob:
        members, bounds = self._stored.arrays.get("members"), self._stored.arrays.get("bounds")
        if members is None:
            return self._members.blob(row)
        if bounds is None and members.item(row) >= 0:
            return self._members.blob(members.item(row))
        entry = self.file(row)
        name = f"{self.root.folder}/{entry.make_path()}"
        if bounds is None:
            remedy = "Check the listed path, root= and add_extension=."
            return Refused(name, f"{self.root.folder} has no member {entry.make_path()}", remedy)
        frames = _Frames(self._members, members[bounds[row] : bounds[row + 1]])
        return FrameFolder(name, frames) if entry.make_path() == entry.path else frames[0]

    def joined_keys(self, rows: Ints) -> bytes:
        if not self.root.keys_are_paths:
            return Texts.of([entry_key(self.file(row)) for row in rows.tolist()]).buffer.tobytes()
        return self._keys.joined(rows)

    def column(self, name: str | None) -> Coded | None:
        if name in (None, "client_id"):
            return None if self.root.identity_doubt else self._columns[IDENTITY]
        return None if name == "path" else self._columns.get(str(name))

    def total_bytes(self, rows: Ints) -> int:
        members, bounds = self._stored.arrays.get("members"), self._stored.arrays.get("bounds")
        if members is None:
            return self._members.total_bytes(rows)
        if bounds is None:
            return self._members.total_bytes(members[rows][members[rows] >= 0])
        # A folder counts by its number of frames, because each frame's size would take a system call.
        return int((bounds[rows + 1] - bounds[rows]).sum())

    def examples(self) -> list[Any]:
        return [self.file(0)]

    @functools.cached_property
    def _keys(self) -> Texts | Decimals:
        return Texts.stored_in(self._stored.arrays, "keys")

    @functools.cached_property
    def _columns(self) -> dict[str, Coded]:
        return self._stored_columns()

    def _stored_columns(self) -> dict[str, Coded]:
        arrays = self._stored.arrays
        names = [name.removeprefix("codes/") for name in arrays if name.startswith("codes/")]
        return {name: Coded(JsonTexts.stored_in(arrays, f"values/{name}"), arrays[f"codes/{name}"]) for name in names}

    @functools.cached_property
    def _extensions(self) -> Coded:
        values, codes = self._columns[_EXTENSION]
        return Coded(list(values), codes)


class _Frames(Sequence[Blob]):
    """The blobs of some members, made as they are asked for."""

    def __init__(self, members: Members, numbers: Array) -> None:
        self._members, self._numbers = members, numbers

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, frame: Any) -> Any:
        return self._members.blob(self._numbers.item(frame))
