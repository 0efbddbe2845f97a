"""Who may read an entry: nobody who may not read the files that it was made from."""

import os
import stat
from pathlib import Path

from .._catalog.fingerprint import Fingerprint

PRIVATE = 0o600
_GROUP, _OTHERS = 0o060, 0o006


class Permissions:
    """Works out the mode of a file in the cache `folder`. The umask may narrow it further."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._group: int | None = None
        self._of_folders: dict[str, int] = {}

    def for_entry_of(self, fingerprint: Fingerprint) -> int:
        """What comes from a server, or from code of which we know no file, is private."""
        paths = fingerprint.paths()
        if fingerprint.is_decoded_by_us:  # Where a loader has a `source`, the file's own path may lead nowhere.
            paths = [path for path in paths if path is None or os.path.exists(path)]
        mode = PRIVATE | _GROUP | _OTHERS if paths else PRIVATE
        for path in paths:
            mode &= PRIVATE if path is None else self._of_file(path)
        return mode

    def _of_file(self, path: str) -> int:
        try:
            status = os.stat(path)
        except (OSError, ValueError):
            return PRIVATE
        folder = os.path.dirname(os.path.realpath(path) if os.path.islink(path) else os.path.abspath(path))
        return self._allowed(status, stat.S_IROTH) & self._of_folder(folder)

    def _of_folder(self, folder: str) -> int:
        """A file that all may read is still private in a folder that others cannot enter."""
        if folder not in self._of_folders:
            real = os.path.realpath(folder)
            mode = self._allowed(os.stat(real), stat.S_IXOTH)
            parent = os.path.dirname(real)
            self._of_folders[folder] = mode if parent == real else mode & self._of_folder(parent)
        return self._of_folders[folder]

    def _allowed(self, status: os.stat_result, bit_of_others: int) -> int:
        others, group = bool(status.st_mode & bit_of_others), bool(status.st_mode & bit_of_others << 3)
        if status.st_gid != self._group_of_new_files():
            # The members of one group may or may not be in the other.
            others = group = others and group
        return PRIVATE | _GROUP * group | _OTHERS * others

    def _group_of_new_files(self) -> int:
        if self._group is None:
            status = next(folder for folder in (self._folder, *self._folder.parents) if folder.exists()).stat()
            is_inherited = status.st_mode & stat.S_ISGID or not hasattr(os, "getegid")
            self._group = status.st_gid if is_inherited else os.getegid()
        return self._group
