"""Finding the files below a folder, or among the names in an archive."""

import collections
import errno
import fnmatch
import os
import re
import sys
from collections.abc import Iterable
from typing import Any

from .._storage.trees import Tree
from .layout import Found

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


def checked_globs(ignore: str | Iterable[str] | None) -> list[str]:
    """The `ignore` option as a list."""
    globs: list[Any] = [ignore] if isinstance(ignore, str) or not isinstance(ignore, Iterable) else list(ignore)
    if ignore is not None and not all(isinstance(one, str) and one for one in globs):
        raise ValueError(f"ignore={ignore!r} is not valid. Use one name or a list, with * for any text: 'depth_*'.")
    return [] if ignore is None else sorted(one.replace("\\", "/").strip("/") for one in globs)


def drop_ignored(listing: "Listing", globs: list[str]) -> None:
    """Drops the files and links that match one of `globs`, or lie in a folder that does, at any depth."""
    if not globs:
        return
    forms = ("{}", "*/{}", "{}/*", "*/{}/*")
    is_ignored = re.compile(
        "|".join(fnmatch.translate(form.format(one)) for one in globs for form in forms), re.I
    ).match
    listing.files = [file for file in listing.files if not is_ignored(file.path + file.extension)]
    listing.broken_links = [link for link in listing.broken_links if not is_ignored(link)]


def counts_text(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {extension}" for extension, count in counts.items())


def is_visible(name: str) -> bool:
    """Whether no part of a path is hidden, or belongs to a Mac or a NAS."""
    return not any(part.startswith(".") or part in _SYSTEM_FOLDERS for part in name.split("/"))


class Listing:
    """The files that have one of some extensions, sorted by name, and a count of the others."""

    def __init__(self, extensions: frozenset[str]) -> None:
        self.files: list[Found] = []
        #: Links that lead nowhere and are not among the files. Each may have stood for a whole folder.
        self.broken_links: list[str] = []
        self.other_extensions: collections.Counter[str] = collections.Counter()
        self._extensions = extensions

    def _listed_extension(self, name: str) -> str | None:
        """The longest end of `name` that is a wanted extension, so that .nii.gz wins over .gz."""
        dot = name.find(".")
        while dot != -1:
            if name[dot:].lower() in self._extensions:
                return sys.intern(name[dot:])
            dot = name.find(".", dot + 1)
        return None

    def _pass_over(self, name: str) -> None:
        if name.lower() not in _NOTES:
            self.other_extensions[os.path.splitext(name)[1].lower() or _NO_EXTENSION] += 1


class NameListing(Listing):
    """Of the folder `inner` of a tree. It has the order that the same files would have on disk."""

    def __init__(self, tree: Tree, inner: str, extensions: frozenset[str]) -> None:
        super().__init__(extensions)
        members = members_by_name(tree, inner)
        for path in sorted(filter(is_visible, members), key=lambda path: path.replace("/", "\0")):
            name = path.rpartition("/")[2]
            if extension := self._listed_extension(name):
                self.files.append(Found(path.removesuffix(extension), extension, (members[path],)))
            else:
                self._pass_over(name)
        self.broken_links = [name for name in tree.broken_links if name.startswith(inner) and is_visible(name)]


def members_by_name(tree: Tree, inner: str) -> dict[str, int]:
    """The members below the folder `inner`. Of two with one name the later counts, as it would when unpacked."""
    prefix = inner + "/" if inner else ""
    names = (name.removeprefix("./").lstrip("/") for name in tree.names)
    members = {name[len(prefix) :]: member for member, name in enumerate(names) if name.startswith(prefix)}
    if not members:
        folders = sorted({name.partition("/")[0] for name in tree.names if "/" in name and is_visible(name)})
        there = f" Its folders are {', '.join(folders[:8])}." if folders else ""
        raise FileNotFoundError(f"{tree.name} has {f'no folder {inner}' if inner else 'no files'}. Check root.{there}")
    return members


class FolderListing(Listing):
    """Of a local folder. Links are followed, except those that lead back to a folder on their own path."""

    def __init__(self, folder: str, extensions: frozenset[str]) -> None:
        super().__init__(extensions)
        self._walk(folder, "", frozenset())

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
                self.files.append(Found(path.removesuffix(extension), extension, (len(self.files),)))
            elif link_error is not None:
                self.broken_links.append(path)
            else:
                self._pass_over(child.name)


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
