"""A database that has a folder for each identity."""

import logging
from collections.abc import Iterable
from typing import Any

from .._base.kinds import KINDS
from .entries import Database, DatabaseRoot, Entry, PathLike
from .listing import Listing, checked_extensions, counts_text

logger = logging.getLogger(__name__)


class FolderDatabase(Database):
    """The images, videos and arrays in ``root/<identity>/**/<file>``, sorted by name.

    Hidden files, and files with any other extension, are passed over.

    :param root: The folder that holds a folder for each identity.
    :param annotations: A folder of Bob's JSON annotations, laid out as ``root`` is.
    :param extensions: List only the files with this extension, or with one of these. The letter case and the leading
        dot do not matter. Default: all that the loaders read.
    """

    def __init__(
        self, root: PathLike, annotations: PathLike | None = None, *, extensions: str | Iterable[str] | None = None
    ) -> None:
        wanted = checked_extensions([e for e, kind in KINDS.items() if kind != "audio"] if extensions is None else extensions)
        database_root = DatabaseRoot.at(root, annotations)
        folder = database_root.folder
        listing = Listing(folder, wanted)
        entries, strays = [], []
        identities: dict[str, str] = {}  # The files of an identity share one string.
        for path, extension in listing.files:
            identity, slash, _ = path.partition("/")
            if slash:
                entries.append(Entry(database_root, path, extension, identities.setdefault(identity, identity)))
            else:
                strays.append(path + extension)
        self._passed_over = listing.passed_over()
        _warn_of_left_out(listing.broken_links, f"links in {folder} that lead to no file or folder")
        if not entries:
            raise _no_files(folder, strays, wanted, self._passed_over)
        _warn_of_left_out(strays, f"files that lie directly in {folder}, and so have no identity")
        super().__init__(database_root, entries)


def passed_over(database: Any) -> dict[str, int]:
    """How many files of each extension a folder's listing left out. Other databases leave none out."""
    return getattr(database, "_passed_over", {}) if isinstance(database, FolderDatabase) else {}


def _warn_of_left_out(names: list[str], what: str) -> None:
    if names:
        logger.warning("Left out %d %s. The first is %s.", len(names), what, names[0])


def _no_files(folder: str, strays: list[str], wanted: frozenset[str], others: dict[str, int]) -> ValueError:
    problem = f"{folder} has no files laid out as <identity>/<file>"
    remedy = "Put each identity's files in a folder of its own, or list them in a manifest."
    if strays:
        return ValueError(f"{problem} ({strays[0]} lies directly in it). {remedy}")
    if others:
        remedy = f"It holds only other files: {counts_text(others)}. To list those, name them in extensions=."
    return ValueError(f"{problem} with any of the extensions {' '.join(sorted(wanted))}. {remedy}")
