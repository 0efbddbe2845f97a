"""What Bob's files and samples are called, and what they say about themselves.

Bob is never imported: its objects are known by their members. A sample loads at each access of `data` or
`annotations`, even under `hasattr`, so those two are touched only to load.
"""

import copy
import operator
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from .domains import IDENTITIES, DomainFile, unwrapped
from .entries import Entry, columns, entry_identity, entry_key
from .tables import LazyFiles


def is_path(biofile: Any) -> bool:
    return type(biofile) is str or isinstance(biofile, str | bytes | os.PathLike)


def key_of(biofile: Any) -> bytes:
    key: Any
    if type(biofile) is str:
        key = biofile
    elif type(biofile) is Entry:
        key = entry_key(biofile)
    elif type(biofile) is DomainFile:
        key = biofile.key
    elif hasattr(biofile, "make_path"):
        key = biofile.make_path("", "")
    elif is_path(biofile):
        key = os.fspath(biofile)
    elif (key := getattr(biofile, "key", None)) is None:
        raise TypeError(
            f"biofiles holds a {type(biofile).__name__}, which has neither make_path() nor a key. "
            "Pass a database's files or samples, or paths."
        )
    return as_key(key)


def as_key(key: Any) -> bytes:
    return key if isinstance(key, bytes) else str(key).encode("utf-8", "surrogateescape")


def key_text(key: bytes) -> str:
    return key.decode("utf-8", "backslashreplace")


def name_of(biofile: Any) -> str:
    """For a message. A `LabelMap` may be given things that have no key."""
    try:
        return f"'{key_text(key_of(biofile))}'"
    except TypeError:
        return repr(biofile)


def attributes(biofile: Any) -> dict[str, Any]:
    """The public attributes that cost nothing to read."""
    if type(biofile) is Entry:
        return columns(biofile)
    if type(biofile) is DomainFile:
        return attributes(biofile._file) | {name: value for name, value in vars(biofile).items() if name[0] != "_"}
    return {name: value for name, value in getattr(biofile, "__dict__", {}).items() if not name.startswith("_")}


def identity_of(biofile: Any) -> Any:
    """The file's identity, or `None`. It is never `template_id`, because one person may have several templates."""
    if type(biofile) is Entry:
        return entry_identity(biofile)
    return next((value for name in IDENTITIES if (value := getattr(biofile, name, None)) is not None), None)


def is_attack_sample(biofile: Any) -> bool:
    biofile = unwrapped(biofile)
    return type(biofile) is not Entry and not attributes(biofile).keys().isdisjoint(("is_bonafide", "attack_type"))


def flatten(biofiles: Iterable[Any], file_sets: bool = True) -> Any:
    """A new list, with each `SampleSet`, and with `file_sets` each `BioFileSet`, replaced by its members.

    Lazy files hold no sets and cannot change, so they are given back as they are.
    """
    if isinstance(biofiles, LazyFiles):
        return biofiles
    if is_path(biofiles) or not isinstance(biofiles, Iterable):
        raise TypeError(f"biofiles={biofiles!r} is not a list of files. Pass, for instance, database.objects().")
    listed = list(biofiles)
    examples = dict(zip(map(type, listed), listed, strict=True))
    sets = {kind for kind, one in examples.items() if _is_sample_set(one) or (file_sets and _is_file_set(one))}
    if not sets:
        return listed
    return [member for one in listed for member in (_members(one) if type(one) in sets else (one,))]


def _is_sample_set(biofile: Any) -> bool:
    return hasattr(biofile, "insert") and (hasattr(type(biofile), "samples") or "samples" in attributes(biofile))


def _is_file_set(biofile: Any) -> bool:
    return hasattr(biofile, "make_path") and isinstance(attributes(biofile).get("files"), list | tuple)


def _members(group: Any) -> Iterator[Any]:
    if _is_file_set(group):
        yield from group.files
        return
    shared = {name: value for name, value in attributes(group).items() if name != "samples"}
    for sample in flatten(group.samples):
        if missing := shared.keys() - attributes(sample).keys():
            sample = copy.copy(sample)  # the database keeps the original
            vars(sample).update({name: shared[name] for name in missing})
        yield sample


def frozen(biofiles: Sequence[Any]) -> Sequence[Any]:
    """A copy that later changes to `biofiles` do not reach."""
    return biofiles if isinstance(biofiles, LazyFiles) else tuple(biofiles)


def are_same(these: Sequence[Any], those: Sequence[Any]) -> bool:
    if isinstance(these, LazyFiles) or isinstance(those, LazyFiles):
        return these is those
    return len(these) == len(those) and all(map(operator.is_, these, those))


def one_of_each_kind(biofiles: Sequence[Any]) -> list[Any]:
    """The first file, and one of each class."""
    if isinstance(biofiles, LazyFiles):
        return [biofiles[0], *biofiles.table.examples()]
    return [biofiles[0], *dict(zip(map(type, biofiles), biofiles, strict=True)).values()]


def keys_of(biofiles: Sequence[Any], files: Sequence[int]) -> list[bytes]:
    if isinstance(biofiles, LazyFiles):
        return biofiles.table.joined_keys(biofiles.rows(files)).split(b"\0")[:-1]
    return [key_of(biofiles[file]) for file in files]
