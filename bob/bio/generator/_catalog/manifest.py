"""A database that is a table, a row a file."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from .._base.checks import flag
from .._base.kinds import split_extension
from .._storage.column_files import Columns
from .._storage.trees import Archive, RemoteTree, Tree, archive_in, local_path
from .._storage.urls import Url, moved_to, place_of
from .cells import as_identity, channel_number, is_empty
from .entries import Database, DatabaseRoot, Entry, PathLike, TableRow, existing_folder
from .entry_table import EntryTable, pack_rows
from .listing import is_visible, members_by_name
from .manifest_text import IDENTITY_NAMES, PATH_NAMES, ColumnNames, ManifestText, column_names, column_of
from .segments import Segment, has_time
from .tables import LazyFiles


class ManifestDatabase(Database):
    """The files that a table or a plain list names, in its order.

    It needs a column ``path`` (or ``filename``). A column ``subject_id`` (or ``subject``, ``client_id``) is the
    identity. Each column becomes an attribute of the entries, in lower case with ``_`` for spaces. Values stay text.
    With the columns ``start`` and ``end``, in seconds, a row is that part of a recording or a video.

    :param csv_path: A UTF-8 file, separated by commas, semicolons or tabs.
    :param root: Where the paths start: a folder, an archive or a URL, as for :class:`FolderDatabase`. Default: the
        table's folder.
    :param annotations: A local folder of Bob's JSON annotations, laid out as ``root`` is.
    :param columns: For a list with no header, its columns' names, with ``None`` for one to ignore. For a header with
        other names, a dict from those to ours. With either, spaces may separate the columns too.
    :param add_extension: Added to each path, for tables that list files without their extension, as Bob's do.
    :param allow_repeats: Several rows may name the same file, channel and part. They then have the same key.
    """

    def __init__(
        self,
        csv_path: PathLike,
        root: PathLike | None = None,
        annotations: PathLike | None = None,
        *,
        columns: ColumnNames = None,
        add_extension: str | None = None,
        allow_repeats: bool = False,
    ) -> None:
        added = _checked_extension(add_extension)
        text = ManifestText(Path(local_path(csv_path)), columns)
        listing = _Listing(str(text.path), "line", text.names, added, allow_repeats)
        for line, cells in text.rows():
            identity = None if text.identity_column is None else cells[text.identity_column]
            listing.add(line, cells[text.path_column], identity, cells)
        if not listing.rows:
            raise text.error(text.header_line, "no row follows. List a file on each line.")
        super().__init__(*listing.below(text.path.parent if root is None else root, annotations, is_text=True))

    @classmethod
    def from_rows(
        cls,
        rows: Iterable[Mapping[str, Any]] | Any,
        root: PathLike | None = None,
        annotations: PathLike | None = None,
        *,
        allow_repeats: bool = False,
    ) -> Self:
        """From dicts or a pandas ``DataFrame``, with the columns of a manifest.

        The identity becomes text. All other values keep their type. ``root`` defaults to the working directory.
        """
        listed = list(rows.to_dict("records") if hasattr(rows, "to_dict") else rows)
        if not listed or not all(isinstance(row, Mapping) for row in listed):
            raise ValueError(
                "from_rows takes a DataFrame, or a dict for each file: [{'path': ..., 'subject_id': ...}]."
            )
        given = list(dict.fromkeys(name for row in listed for name in row))
        names = column_names(list(map(str, given)))
        path_column, identity_column = column_of(names, PATH_NAMES), column_of(names, IDENTITY_NAMES)
        if path_column is None or len(set(names)) < len(names):
            raise ValueError(f"The rows need a 'path' (or 'filename'), and each name once. They have {given}.")
        listing = _Listing("The table", "row", names, "", allow_repeats)
        for number, row in enumerate(listed):
            cells = tuple(map(row.get, given))
            for column in (path_column, identity_column):
                if column is not None and is_empty(cells[column]):
                    raise ValueError(f"Row {number} has no {names[column]!r}. Fill it in, or remove the row.")
            path = cells[path_column]
            identity = None if identity_column is None else cells[identity_column]
            listing.add(
                number, os.fsdecode(path) if isinstance(path, bytes | os.PathLike) else str(path), identity, cells
            )
        database = cls.__new__(cls)
        Database.__init__(database, *listing.below("." if root is None else root, annotations, is_text=False))
        return database


class _Row(NamedTuple):
    """What becomes an entry."""

    path: str
    extension: str
    identity: str | None
    cells: tuple[Any, ...]


class _Listing:
    """The rows of a table called `title`, in which each has a `unit` with a number."""

    def __init__(self, title: str, unit: str, names: list[str], added_extension: str, allow_repeats: bool) -> None:
        self._title, self._unit, self._names, self._added = title, unit, names, added_extension
        self._allow_repeats = flag("allow_repeats", allow_repeats)
        self._channel_column = column_of(names, ("channel",))
        self._bound_columns = {name: names.index(name) for name in ("start", "end") if name in names}
        # The number of the first row for each file, channel and segment.
        self._first_numbers: dict[tuple[str, int | None, Segment | None], int] = {}
        # For each cell of a bound that has a comma, the first row with it.
        self._commas: dict[str, int] = {}
        self.rows: list[_Row] = []

    def add(self, number: int, path: str, identity: Any, cells: tuple[Any, ...]) -> None:
        name = posixpath.normpath(path.replace("\\", "/"))
        channel = None if self._channel_column is None else channel_number(cells[self._channel_column])
        part = name, channel, self._segment(number, name + self._added, cells)
        if (first := self._first_numbers.setdefault(part, number)) != number and not self._allow_repeats:
            raise ValueError(
                f"{self._title} lists {name} twice, in {self._unit}s {first} and {number}, so it would count twice. "
                "Remove one, or pass allow_repeats=True."
            )
        key, extension = (name, self._added) if self._added else split_extension(name)
        self.rows.append(_Row(key, extension, None if identity is None else as_identity(identity), cells))

    def _segment(self, number: int, name: str, cells: tuple[Any, ...]) -> Segment | None:
        if not self._bound_columns or not has_time(name):
            return None
        bounds = [cells[column] for column in self._bound_columns.values()]
        if len(bounds) == 1:
            raise ValueError(
                f"{self._title} has only one of the columns 'start' and 'end', which bound a part of a file. Add the "
                "other, in seconds. If the column means something else, rename it, as columns= can."
            )
        for cell in bounds:
            if isinstance(cell, str) and "," in cell:
                self._commas.setdefault(cell, number)
        try:
            return Segment.of_cells(*bounds)
        except ValueError as error:
            raise ValueError(f"{self._title}, {self._unit} {number}: {error}") from None

    def _refuse_doubtful_commas(self) -> None:
        """One cell such as 0,125 or 2,5 shows that the table's commas are decimal."""
        if self._commas and all(re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell) for cell in self._commas):
            cell, number = next(iter(self._commas.items()))
            raise ValueError(
                f"{self._title}, {self._unit} {number}: {cell} may be {cell.replace(',', '.')} or "
                f"{cell.replace(',', '')} seconds. Write start and end with a decimal point, and no other mark."
            )

    def below(
        self, root: PathLike, annotations: PathLike | None, is_text: bool
    ) -> tuple[DatabaseRoot, Sequence[Entry]]:
        """Only cells of text go into columns. Others stay the objects that they are."""
        self._refuse_doubtful_commas()
        root = place_of(root)
        archive = archive_in(root)
        if archive is None and not isinstance(root, Url):
            local_root = self._root(existing_folder("root", root), annotations)
            return local_root, [Entry(local_root, *row) for row in self.rows]
        paths, extensions, identities, cells = zip(*self.rows, strict=True)
        by_name = dict(zip(self._names, zip(*cells, strict=True), strict=True)) if is_text else {}
        arrays = pack_rows(paths, extensions, identities, by_name)
        names = list(map(str.__add__, paths, extensions))
        tree: Tree
        if archive is None:
            self._refuse_other_places(root)
            tree = RemoteTree(Url.of(root), names)
            folder = tree.name
        else:
            tree = Archive(archive[0])
            folder, arrays["members"] = _members(tree, archive[1], names)
        database_root = self._root(moved_to(root, folder), annotations)
        table = EntryTable(database_root, Columns(arrays), tree)
        if is_text:
            return database_root, LazyFiles(table)
        return database_root, [Entry(database_root, *row, TableRow(table, at)) for at, row in enumerate(self.rows)]

    def _root(self, folder: str, annotations: PathLike | None) -> DatabaseRoot:
        root = DatabaseRoot.at(folder, annotations, self._names)
        parts = {(name, segment) for name, _, segment in self._first_numbers}
        root.keys_have_channel = len(parts) < len(self._first_numbers)
        root.has_segments = any(segment for _, segment in parts)
        return root

    def _refuse_other_places(self, url: str) -> None:
        for (name, *_), number in self._first_numbers.items():
            if re.match(r"/|\.\.(/|$)|[\w+.:-]+:/", name):
                raise ValueError(
                    f"{self._title}, {self._unit} {number}: its path does not lie below {url}. Only the root says "
                    "where files are fetched from, so list each path from there."
                )


def _members(archive: Tree, inner: str, names: list[str]) -> tuple[str, Any]:
    """The folder of the archive that `names` start at, and the number of each there, or -1."""
    members = members_by_name(archive, inner)
    # A Mac stores é as e and an accent, and people type it as one letter. Both match, unless the archive has both.
    composed = {unicodedata.normalize("NFC", name): member for name, member in members.items()}
    if len(composed) == len(members):
        members, names = composed, [unicodedata.normalize("NFC", name) for name in names]
    folder = f"{archive.name}/{inner}" if inner else archive.name
    # A list knows nothing of the folders that its archive has wrapped the files in.
    while members.keys().isdisjoint(names):
        tops = {name.partition("/")[0] for name in members if "/" in name and is_visible(name)}
        if len(tops) != 1:
            example = min(filter(is_visible, members), default="nothing")
            raise FileNotFoundError(
                f"{folder} has none of the listed files, such as {names[0]}. It has {example}, for instance. Add the "
                "folder inside the archive to root=, or check add_extension=."
            )
        prefix = tops.pop() + "/"
        members = {name[len(prefix) :]: member for name, member in members.items() if name.startswith(prefix)}
        folder += "/" + prefix[:-1]
    return folder, np.array([members.get(name, -1) for name in names], np.int64)


def _checked_extension(extension: str | None) -> str:
    if extension is None:
        return ""
    if not isinstance(extension, str) or not re.fullmatch(r"[^/*,\s]*", extension):
        raise ValueError(f"add_extension={extension!r} is not valid. Use one extension, such as '.png'.")
    return "." + extension if extension[:1].isalnum() else extension
