"""What two sets of files have in common."""

import collections
import hashlib
import os
from typing import Any

from .._catalog.biofiles import flatten, identity_of
from .._catalog.labels import natural_order
from .._catalog.origin import Item


def find_leaks(first: dict[str, Any], second: dict[str, Any]) -> dict[str, list[str]]:
    """Takes two generators' arguments."""
    ours, theirs = ([Item(one["database"], file) for file in flatten(one["biofiles"])] for one in (first, second))
    return {
        "Identities in both sets": sorted(_identities(ours) & _identities(theirs), key=natural_order),
        "Identical files in both sets": _identical_files(ours, theirs),
    }


def _identities(items: list[Item]) -> set[str]:
    return {str(identity) for item in items if (identity := identity_of(item.biofile)) is not None}


def _identical_files(ours: list[Item], theirs: list[Item]) -> list[str]:
    """Only files of equal size are read."""
    their_sizes = _by_size(theirs)
    pairs = []
    for size, items in _by_size(ours).items():
        twins = {_content(item): item for item in reversed(their_sizes.get(size, []))}
        pairs += [f"{item} and {twin}" for item in items if twins and (twin := twins.get(_content(item)))]
    return pairs


def _by_size(items: list[Item]) -> dict[int, list[Item]]:
    by_size = collections.defaultdict(list)
    for item in items:
        if os.path.isfile(path := item.origin.path or ""):
            by_size[os.path.getsize(path)].append(item)
    return by_size


def _content(item: Item) -> bytes:
    with open(item.path(), "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
