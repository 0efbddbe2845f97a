"""Noticing that files of several databases, listed together, have the same keys."""

import collections
import itertools
import operator
import os
from collections.abc import Sequence
from typing import Any

from .biofiles import identity_of, key_of, key_text
from .domains import DomainFile
from .entries import Entry
from .inputs import describe
from .origin import Item
from .tables import LazyFiles


def refuse_shared_keys(database: Any, biofiles: Sequence[Any]) -> None:
    """Raise if different files have the same key. One file that is listed twice is no clash."""
    if not _may_clash(biofiles):
        return
    clashes = []
    for files in _with_repeated_keys(biofiles):
        different = {_source(database, biofile): biofile for biofile in files}
        if len(different) > 1:
            clashes.append(list(different.values()))
    if clashes:
        first, second = (_place(database, biofile) for biofile in clashes[0][:2])
        raise ValueError(
            f"Different files have the same key: '{key_text(key_of(clashes[0][0]))}' is both {first} and {second} "
            f"(shared keys: {len(clashes):,}). Identities of the same name would get one label, and old-style files "
            "would all load from the directory of one database. Join the databases in a CombinedDatabase."
        )


def _may_clash(biofiles: Sequence[Any]) -> bool:
    """A quick test that clears the usual lists, without running Python code for each file."""
    if isinstance(biofiles, LazyFiles):
        return False  # They are of one database.
    types = set(map(type, biofiles))
    if types == {DomainFile}:
        return False
    if all(issubclass(kind, str | bytes | os.PathLike) for kind in types):
        return False  # A path is its own key.
    if types == {Entry}:
        return len(set(map(operator.attrgetter("_root"), biofiles))) > 1
    if len(types) > 1:
        return True
    # A sample's own attribute access is slow. An old-style file makes its key from its path.
    name = "path" if hasattr(biofiles[0], "make_path") else "key"
    try:
        return len(set(map(object.__getattribute__, biofiles, itertools.repeat(name)))) < len(biofiles)
    except (AttributeError, TypeError):
        return True


def _with_repeated_keys(biofiles: Sequence[Any]) -> list[list[Any]]:
    """The groups of distinct objects that have the same key."""
    distinct = list({id(biofile): biofile for biofile in biofiles}.values())
    keys = list(map(key_of, distinct))
    counts = collections.Counter(keys)
    groups = collections.defaultdict(list)
    for key, biofile in zip(keys, distinct, strict=True):
        if counts[key] > 1:
            groups[key].append(biofile)
    return list(groups.values())


def _source(database: Any, biofile: Any) -> Any:
    """A value that is equal for two objects that stand for the same file."""
    path = _own_path(database, biofile)
    if path is None:
        members = getattr(biofile, "__dict__", {})
        return repr(describe([identity_of(biofile), members.get("_load"), members.get("data")]))
    if type(biofile) is not Entry and hasattr(biofile, "make_path") and not _has_directory(biofile):
        # The files of a FileListBioDatabase do not know their directory, so only the identity can tell them apart.
        return path, str(identity_of(biofile))
    return path


def _has_directory(biofile: Any) -> bool:
    return bool(getattr(biofile, "original_directory", None))


def _own_path(database: Any, biofile: Any) -> str | None:
    """Where the file says that it lies. For loading, the database's directory overrides the file's own."""
    path = Item(None if _has_directory(biofile) else database, biofile).origin.path
    return None if path is None else os.path.abspath(path)


def _place(database: Any, biofile: Any) -> str:
    identity = identity_of(biofile)
    return (_own_path(database, biofile) or "a sample") + ("" if identity is None else f" of identity {identity}")
