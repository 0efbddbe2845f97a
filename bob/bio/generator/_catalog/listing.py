"""Finding the files below a folder."""

import collections
import errno
import os
import re
import sys
from collections.abc import Iterable

_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir")
_NOTES = ("readme", "license", "licence", "copying")
_NO_EXTENSION = "(no extension)"


def checked_extensions(extensions: str | Iterable[str]) -> frozenset[str]:
    """The `extensions` option in lower case, each with its dot."""
    if isinstance(extensions, str):
        given = re.findall(r"[^\s,]+", extensions)
    else:
        given = list(extensions) if isinstance(extensions, Iterable) else []
    if not given or not all(isinstance(one, str) and re.fullmatch(r"\.?[^./*\s][^/*\s]*", one) for one in given):
        raise ValueError(f"extensions={extensions!r} is not valid. Use one extension or a list: ['.jpg', '.png'].")
    return frozenset("." + one.lower().removeprefix(".") for one in given)


def counts_text(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {extension}" for extension, count in counts.items())


class Listing:
    """The files below a folder that have one of some extensions, sorted by name, and a count of the others.

    Links are followed, except those that lead back to a folder on their own path.
    """

    def __init__(self, folder: str, extensions: frozenset[str]) -> None:
        #: Each file's path below the folder without its extension, and that extension as the file spells it.
        self.files: list[tuple[str, str]] = []
        #: Links that lead nowhere and are not among the files. Each may have stood for a whole folder.
        self.broken_links: list[str] = []
        self._extensions = extensions
        self._other_extensions: collections.Counter[str] = collections.Counter()
        self._walk(folder, "", frozenset())

    def passed_over(self) -> dict[str, int]:
        """How many files have each of the other extensions, the commonest first."""
        return dict(self._other_extensions.most_common())

    def _walk(self, folder: str, prefix: str, ancestors: frozenset[str]) -> None:
        real = os.path.realpath(folder)
        if real in ancestors:
            return
        for child in _visible_children(folder):
            path = prefix + child.name
            extension = self._listed_extension(child.name)
            link_error = _link_error(child)
            if link_error is None and child.is_dir():
                self._walk(child.path, path + "/", ancestors | {real})
            elif extension and link_error != errno.ELOOP:
                # A link to a missing file stays in the list, so that loading reports the loss.
                self.files.append((path.removesuffix(extension), extension))
            elif link_error is not None:
                self.broken_links.append(path)
            elif child.name.lower() not in _NOTES:
                self._other_extensions[os.path.splitext(child.name)[1].lower() or _NO_EXTENSION] += 1

    def _listed_extension(self, name: str) -> str | None:
        """The longest end of `name` that is a wanted extension, so that .nii.gz wins over .gz."""
        dot = name.find(".")
        while dot != -1:
            if name[dot:].lower() in self._extensions:
                return sys.intern(name[dot:])
            dot = name.find(".", dot + 1)
        return None


def _visible_children(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as children:
            visible = [child for child in children if child.name[0] != "." and child.name not in _SYSTEM_FOLDERS]
    except PermissionError:
        # The top folder of a disk has this one. Any other folder that cannot be read may hold data.
        if os.path.basename(folder) == "lost+found":
            return []
        raise
    return sorted(visible, key=lambda child: child.name)


def _link_error(child: os.DirEntry[str]) -> int | None:
    """The error number, if `child` is a link that cannot be followed."""
    if child.is_symlink():
        try:
            child.stat()
        except OSError as error:
            return error.errno
    return None
