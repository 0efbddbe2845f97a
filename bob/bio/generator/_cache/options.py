"""The value of the option `cache`."""

import dataclasses
import os

from .._base.checks import flag
from .._catalog.entries import PathLike


@dataclasses.dataclass(frozen=True)
class Cache:
    """Where ``cache=`` keeps what ``load_data`` returned.

    :param folder: Made when first needed. Several loaders and databases may share it.
    :param version: Any text or number. A ``load_data`` of your own needs one: change it when that code changes.
    :param allow_random: Keep the first result of a ``load_data`` that gives other data each time. Default: an error.
    """

    folder: PathLike
    version: str | int | float | None = None
    _: dataclasses.KW_ONLY
    allow_random: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.folder, str | bytes | os.PathLike):
            raise TypeError(f"cache={self.folder!r} is not valid. Use a folder, or Cache(folder, version=...).")
        if not isinstance(self.version, str | int | float | None):
            raise TypeError(f"version={self.version!r} is not valid. Use text or a number.")
        flag("allow_random", self.allow_random)
        if not os.fspath(self.folder):
            raise ValueError("The cache's folder has an empty name. Give a folder, or cache=None for no cache.")
        folder = os.path.abspath(os.path.expanduser(os.fsdecode(self.folder)))
        if os.path.exists(folder) and not os.path.isdir(folder):
            raise ValueError(f"The cache {folder} is a file. Give a folder.")
        object.__setattr__(self, "folder", folder)
