"""From the paths, globs, folders and URLs that users give to the files of a sharded database."""

import glob
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .._storage.parts import Source
from .._storage.server import Server
from .._storage.trees import local_path, named_errors
from .._storage.urls import Url, moved_to, place_of
from .entries import PathLike

_MOST_SHARDS = 1 << 20


def find_shards(option: str, shards: PathLike | Iterable[PathLike], shards_in: Callable[[str], list[str]]) -> list[str]:
    """`shards_in` gives those of a local folder."""
    given = list(map(place_of, [shards] if isinstance(shards, str | bytes | os.PathLike) else shards))
    names = []
    for pattern in (pattern for one in given for pattern in _expanded(one)):
        if not (found := _matching(pattern, shards_in)):
            raise FileNotFoundError(f"There is no shard {pattern}. Check {option}.")
        names += sorted(found)
    if not names or len({(name, isinstance(name, Url) and name.variant()) for name in names}) < len(names):
        raise ValueError(f"{option}={given!r} names no shard, or names one twice.")
    return names


def stems_of(sources: Sequence[Source]) -> list[str]:
    """A name for each shard that no other has."""
    shared = len(posixpath.commonprefix([source.name for source in sources]).rpartition("/")[0]) + 1
    stems = [posixpath.splitext(re.sub(r"(?i)\.tar\.gz$", ".tar", source.name[shared:]))[0] for source in sources]
    if len(set(stems)) < len(stems):  # Only their queries tell the shards apart, and those may hold secrets.
        return list(map(str, range(len(stems))))
    return stems


def _expanded(pattern: str) -> list[str]:
    """As a shell expands ``{000..099}`` and ``{train,dev}``."""
    names, done = [pattern], []
    while names:
        name = names.pop()
        braces = re.search(r"\{(?:([0-9]+)\.\.([0-9]+)|([^{}]*,[^{}]*))\}", name)
        if braces is None:
            done.append(moved_to(pattern, name))
            continue
        first, last, listed = braces.groups()
        choices: Any = listed.split(",") if listed else range(int(first), int(last) + 1)
        if len(choices) + len(names) + len(done) > _MOST_SHARDS:
            raise ValueError(f"{pattern} names more shards than the limit of {_MOST_SHARDS:,}.")
        width = 0 if listed else len(first)
        names += [name[: braces.start()] + str(one).zfill(width) + name[braces.end() :] for one in reversed(choices)]
    return done


def _matching(pattern: str, shards_in: Callable[[str], list[str]]) -> Sequence[str]:
    if isinstance(pattern, Url):
        return matching_on_server(pattern) if "*" in pattern else [pattern]
    if os.path.isfile(path := local_path(pattern)):
        return [path]
    return list(map(local_path, shards_in(path) if os.path.isdir(path) else glob.glob(path, recursive=True)))


def matching_on_server(pattern: Url) -> list[Url]:
    folder = pattern[: pattern.rindex("/", 0, pattern.index("*"))]
    wanted = pattern[len(folder) + 1 :]
    with named_errors(pattern):
        names = Server(pattern.moved_to(folder)).files(None if "**" in wanted else wanted.count("/") + 1)
    from fsspec.utils import glob_translate

    return [pattern.moved_to(f"{folder}/{name}") for name in filter(re.compile(glob_translate(wanted)).match, names)]
