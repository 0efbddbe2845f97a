"""A database that is a folder for each identity."""

import logging
import os
from collections.abc import Iterator

from .._base.kinds import KINDS, kind_of
from .entries import Database, Entry, Home, PathLike

logger = logging.getLogger(__name__)


class FolderDatabase(Database):
    """The images, videos and arrays in ``root/<identity>/**/<file>``, sorted by name.

    Hidden files, and files with any other extension, are passed over.

    :param root: The folder that holds a folder for each identity.
    :param annotations: A folder of Bob's JSON annotations, laid out as ``root`` is.
    """

    def __init__(self, root: PathLike, annotations: PathLike | None = None) -> None:
        home = Home.at(root, annotations)
        entries, strays = [], []
        identities: dict[str, str] = {}
        for name in _walk(home.root, "", frozenset()):
            identity, slash, _ = name.partition("/")
            if slash:
                entries.append(Entry(home, name, identities.setdefault(identity, identity)))
            else:
                strays.append(name)
        if not entries:
            found = f"{strays[0]} lies directly in it" if strays else f"known extensions: {' '.join(sorted(KINDS))}"
            raise ValueError(
                f"{home.root} has no files laid out as <identity>/<file> ({found}). "
                "Put each identity's files in a folder of its own, or list them in a manifest."
            )
        if strays:
            logger.warning(
                "Left out %d files that lie directly in %s, and so have no identity. The first is %s.",
                len(strays),
                home.root,
                strays[0],
            )
        super().__init__(home, entries)


def _walk(folder: str, prefix: str, ancestors: frozenset[str]) -> Iterator[str]:
    """Follows links, but not one that leads back to where it came from."""
    real = os.path.realpath(folder)
    if real in ancestors:
        return
    with os.scandir(folder) as listing:
        children = sorted((child.name, child.is_dir()) for child in listing)
    for name, is_folder in children:
        if name.startswith(".") or name in ("__MACOSX", "@eaDir"):
            continue
        if is_folder:
            yield from _walk(os.path.join(folder, name), f"{prefix}{name}/", ancestors | {real})
        elif kind_of(name):
            yield prefix + name
