"""A database that has a folder for each identity, or whose file names tell the identity."""

import collections
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .._base.checks import flag
from .._base.columns import narrowed
from .._base.kinds import KINDS
from .._storage.column_files import Columns, remembered
from .._storage.trees import Archive, LocalTree, RemoteTree, Tree, archive_in
from .._storage.urls import Url, moved_to, place_of
from .entries import Database, DatabaseRoot, Entry, PathLike, existing_folder
from .entry_table import EntryTable, pack_rows
from .frame_folders import with_frame_folders
from .layout import Found, Row, identity_doubt, identity_field, rows_of, without_sound_tracks, wrapper_of
from .listing import FolderListing, Listing, NameListing, checked_extensions, checked_globs, counts_text, drop_ignored
from .patterns import NamePattern
from .tables import LazyFiles

# Raise this when the same archive and options give other rows, so that no index serves the old ones.
_LAYOUT_REVISION = 3
_HOW_TO_READ = {
    ".tar": "For WebDataset shards, use TarDatabase, or give a command --identity. Any other tar can be the root.",
    ".zip": "To read a zip, give it as the root.",
    ".rec": "To read a .rec, use RecordIODatabase.",
}


class FolderDatabase(Database):
    """The images, videos, arrays or recordings in ``root/<identity>/**/<file>``, sorted by name.

    Hidden files, and files with any other extension, are passed over.

    :param root: The folder that holds a folder for each identity. It may also be a zip, an uncompressed tar, a
        folder inside one (``"faces.zip/train"``), or an fsspec URL of any of those.
    :param annotations: A local folder of Bob's JSON annotations, laid out as ``root`` is.
    :param pattern: Such as ``"{subject_id}_{session}.png"``. It matches the end of each path, and its fields become
        attributes. A field ``subject_id``, ``client_id`` or ``subject`` is the identity.
    :param extensions: List only the files with this extension, or with one of these. The letter case and the leading
        dot do not matter. Default: the pattern's, or else all that the loaders read.
    :param frame_folders: Each folder of images is one video, with its frames in the order of their numbers.
    :param ignore: Leave out the files and folders with this name, or one of these. ``*`` stands for any text.
    """

    def __init__(
        self,
        root: PathLike,
        annotations: PathLike | None = None,
        *,
        pattern: str | None = None,
        extensions: str | Iterable[str] | None = None,
        frame_folders: bool = False,
        ignore: str | Iterable[str] | None = None,
    ) -> None:
        options = _Options(pattern, extensions, frame_folders, ignore)
        root = place_of(root)
        entries: Sequence[Entry]
        if (archive := archive_in(root)) is not None:
            database_root, entries, notes = _in_tree(Archive(archive[0]), archive[1], annotations, options)
        elif isinstance(root, Url):
            database_root, entries, notes = _in_tree(RemoteTree(root), "", annotations, options)
        else:
            database_root, entries, notes = _in_folder(existing_folder("root", root), annotations, options)
        database_root.folder = moved_to(root, database_root.folder)
        self._passed_over = notes["passed_over"]
        super().__init__(database_root, entries)


def passed_over(database: Any) -> dict[str, int]:
    """How many files of each extension a folder's listing left out. Other databases leave none out."""
    return getattr(database, "_passed_over", {}) if isinstance(database, FolderDatabase) else {}


class _Options:
    """What decides the rows, beside the files themselves."""

    def __init__(
        self, pattern: str | None, extensions: str | Iterable[str] | None, frame_folders: bool, ignore: Any
    ) -> None:
        self.pattern = None if pattern is None else NamePattern(pattern)
        self.fields = self.pattern.fields if self.pattern else []
        if extensions is None and self.pattern and self.pattern.extension:
            extensions = [self.pattern.extension]
        self.names_extensions = extensions is not None
        self.extensions = checked_extensions(KINDS if extensions is None else extensions)
        self.frame_folders = flag("frame_folders", frame_folders)
        self.ignore = checked_globs(ignore)

    def as_json(self) -> Any:
        pattern = self.pattern and self.pattern.text
        return [pattern, sorted(self.extensions), self.names_extensions, self.frame_folders, self.ignore]


def _in_folder(folder: str, annotations: PathLike | None, options: _Options) -> tuple[DatabaseRoot, list[Entry], Any]:
    root = DatabaseRoot.at(folder, annotations, options.fields)
    listing = FolderListing(folder, options.extensions)
    files = listing.files
    rows, notes = _arranged(listing, folder, options)
    root.identity_doubt = notes["identity_doubt"]
    if not options.frame_folders:
        return root, [Entry(root, *row.found[:2], row.identity, row.cells) for row in rows], notes
    tree = LocalTree(folder, [path + extension for path, extension, _ in files])
    return root, list(LazyFiles(EntryTable(root, _packed(rows, notes, options), tree))), notes


def _in_tree(
    tree: Tree, inner: str, annotations: PathLike | None, options: _Options
) -> tuple[DatabaseRoot, LazyFiles, Any]:
    name = f"{tree.name}/{inner}" if inner else tree.name

    def learn() -> Columns:
        listing = NameListing(tree, inner, options.extensions)
        return _packed(
            *_arranged(listing, name, options, may_be_wrapped=isinstance(tree, Archive) and not inner), options
        )

    stored = remembered(
        tree.index_key and ["folder", _LAYOUT_REVISION, tree.index_key, inner, options.as_json()], learn
    )
    root = DatabaseRoot.at(stored.facts["folder"], annotations, options.fields)
    root.identity_doubt = stored.facts["identity_doubt"]
    return root, LazyFiles(EntryTable(root, stored, tree)), stored.facts


def _arranged(listing: Listing, folder: str, options: _Options, may_be_wrapped: bool = False) -> tuple[list[Row], Any]:
    """The rows, and as JSON what else was learnt."""
    drop_ignored(listing, options.ignore)
    if links := listing.broken_links:
        raise ValueError(
            f"{len(links):,} of the links in {folder} lead nowhere, such as {links[0]}, so files may be missing. "
            f"Restore or remove them, or pass ignore={links[0]!r}."
        )
    others = collections.Counter(listing.other_extensions)
    files = with_frame_folders(listing.files) if options.frame_folders else listing.files
    if not options.names_extensions:
        files = without_sound_tracks(files, others)
    folders_are_identities = identity_field(options.pattern) is None
    wrapper = wrapper_of(files).lstrip("/") if may_be_wrapped and folders_are_identities else ""
    if wrapper:
        folder = f"{folder}/{wrapper[:-1]}"
    rows, strays = rows_of(files, options.pattern, wrapper)
    passed = dict(others.most_common())
    if wrapper and not rows:
        raise ValueError(
            f"All files lie directly in {folder}, such as {strays[0]}, so that would be their only identity. If it is, "
            "pass pattern='{subject_id}/{}'. If not, read the identity from their names with pattern=, or list them "
            "in a manifest. For WebDataset shards, use TarDatabase."
        )
    if not rows:
        raise _no_files(folder, strays, options.extensions, passed)
    if strays:
        raise ValueError(
            f"{len(strays):,} of the files lie directly in {folder}, such as {strays[0]}, and so have no identity. "
            f"Move them into an identity's folder, or leave them out with ignore={strays[0]!r}."
        )
    if doubt := identity_doubt(rows, folder) if folders_are_identities else None:
        rows = [row._replace(identity=None) for row in rows]
    return rows, {"folder": folder, "passed_over": passed, "identity_doubt": doubt}


def _packed(rows: list[Row], notes: Any, options: _Options) -> Columns:
    found: list[Found] = [row.found for row in rows]
    cells = {name: [row.cells[place] for row in rows] for place, name in enumerate(options.fields)}
    identities = (row.identity for row in rows)
    arrays = pack_rows([one.path for one in found], (one.extension for one in found), identities, cells)
    arrays["members"] = narrowed([member for one in found for member in one.members])
    if options.frame_folders:
        arrays["bounds"] = np.cumsum([0, *(len(one.members) for one in found)])
    return Columns(arrays, notes)


def _no_files(folder: str, strays: list[str], wanted: frozenset[str], others: dict[str, int]) -> ValueError:
    problem = f"{folder} has no files laid out as <identity>/<file>"
    remedy = (
        "Put each identity's files in a folder of its own, read the identity from their names with pattern=, or list "
        "them in a manifest. For WebDataset shards, use TarDatabase, or give a command --identity."
    )
    if strays:
        return ValueError(f"{problem} ({strays[0]} lies directly in it). {remedy}")
    if others:
        remedy = f"It holds only other files: {counts_text(others)}. To list those, name them in extensions=."
        remedy += "".join(f" {advice}" for extension, advice in _HOW_TO_READ.items() if extension in others)
    return ValueError(f"{problem} with any of the extensions {' '.join(sorted(wanted))}. {remedy}")
