"""What two sets of files have in common."""

import collections
import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from .._base.errors import Unreadable
from .._catalog.biofiles import flatten, identity_of
from .._catalog.labels import natural_order
from .._catalog.origin import Item
from .._storage.contents import content_digest


def find_leaks(first: dict[str, Any], second: dict[str, Any]) -> dict[str, list[str]]:
    """Takes two generators' arguments."""
    ours, theirs = (_Files(one["database"], flatten(one["biofiles"])) for one in (first, second))
    return {
        "Identities in both sets": sorted(ours.identities() & theirs.identities(), key=natural_order),
        "Identical files in both sets": _identical_files(ours, theirs),
    }


class _Files:
    """One of the two sets."""

    def __init__(self, database: Any, biofiles: Sequence[Any]) -> None:
        self._database, self._biofiles = database, biofiles

    def item(self, file: int) -> Item:
        return Item(self._database, self._biofiles[file])

    def identities(self) -> set[str]:
        return {str(identity) for biofile in self._biofiles if (identity := identity_of(biofile)) is not None}

    def by_size(self) -> dict[int, list[int]]:
        """The files that have any bytes. One that cannot be read is reported by the check of its own set."""
        by_size = collections.defaultdict(list)
        for file in range(len(self._biofiles)):
            with contextlib.suppress(OSError, ValueError, Unreadable):
                if (blob := self.item(file).origin.blob) is not None:
                    by_size[blob.size()].append(file)
        return by_size

    def by_content(self, files: list[int]) -> Iterator[tuple[str, int]]:
        for file in files:
            with contextlib.suppress(OSError, Unreadable):
                if (blob := self.item(file).origin.blob) is not None:
                    yield content_digest(blob), file


def _identical_files(ours: _Files, theirs: _Files) -> list[str]:
    """Only files of equal size are read."""
    their_sizes = theirs.by_size()
    pairs = []
    for size, files in ours.by_size().items():
        twins = dict(theirs.by_content(their_sizes.get(size, [])[::-1]))
        for digest, file in ours.by_content(files if twins else []):
            if digest in twins:
                pairs.append(f"{ours.item(file)} and {theirs.item(twins[digest])}")
    return pairs
