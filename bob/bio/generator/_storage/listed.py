"""Keeps an archive and its listing together when the file changes while a database uses it."""

from collections.abc import Callable
from typing import Any

from .._base.errors import Unreadable
from .._base.locks import ProcessLock
from .column_files import Columns
from .parts import LocalSource, Source, changed_since_listed


class ListedSource:
    """A source, and the `checksum` of what `list_members` gave for it. Only a local one is watched."""

    def __init__(self, source: Source, list_members: Callable[[Source], Columns], checksum: int) -> None:
        self._list_members, self._checksum = list_members, checksum
        self._now: tuple[Source, Columns | None] = source, None
        self._lock = ProcessLock()

    def now(self) -> tuple[Source, Columns | None]:
        """The file as it is now, and its listing if that is not the first one. After a `chmod`, it is the first."""
        source = self._now[0]
        if isinstance(source, LocalSource) and source.has_changed():
            with self._lock:
                if self._now[0] is source:
                    self._now = self._listed_again(source)
        return self._now

    def as_listed(self) -> Source:
        """For a listing that holds labels too, so that no other one could stand in for it."""
        source, other_listing = self.now()
        return source if other_listing is None else Outdated(source.name)

    def _listed_again(self, old: LocalSource) -> tuple[Source, Columns | None]:
        source = old
        try:
            source = LocalSource(old.path)
            listing = self._list_members(source)
        except (Unreadable, ValueError, OSError):  # It may be half written.
            return source, Columns({})
        return source, None if listing.checksum() == self._checksum else listing


class Outdated(Source):
    """Stands for a file that no longer holds what was listed. Reading from it is an error."""

    def __init__(self, path: str) -> None:
        self.name = self.path = path

    def read(self, start: int, length: int) -> bytes:
        raise changed_since_listed(self.name)

    def size(self) -> int:
        raise changed_since_listed(self.name)

    def stamp(self) -> tuple[Any, ...]:
        return (self.name,)

    def index_key(self) -> Any:
        return self.stamp()
