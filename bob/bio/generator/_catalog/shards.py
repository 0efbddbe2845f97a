"""A database that is WebDataset's tar shards."""

import concurrent.futures
import functools
import glob
import logging
import os
import posixpath
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._base.columns import Coded, Texts, narrowed
from .._base.nested import Ints
from .._base.progress import progress_bar
from .._storage.blob import Blob
from .._storage.column_files import Columns, remembered
from .._storage.listed import ListedSource
from .._storage.parts import Part, Source
from .._storage.server import Server
from .._storage.trees import local_path, named_errors, source_at
from .._storage.urls import Url, moved_to, place_of
from .cells import as_identity
from .entries import Database, DatabaseRoot, PathLike
from .entry_table import IDENTITY, EntryTable
from .listing import checked_extensions, is_visible
from .shard_samples import list_samples
from .tables import LazyFiles

logger = logging.getLogger(__name__)

# Raise this when a correction changes what a shard is found to hold.
_LISTING_REVISION = 4
_MOST_SHARDS = 1 << 20
_SHARDS_AT_ONCE = 8
_NOT_YET_A_SHARD = re.compile(
    r"(.*)\.(?:tgz|tar\.(?:gz|bz2|xz|zst|part|partial|crdownload|download|incomplete))", re.IGNORECASE
)


class TarDatabase(Database):
    """The samples in the shards of WebDataset or WeSpeaker. The members that differ only in their suffix are a sample.

    A sample's image, video, sound or array is the file. Its text members, such as ``cls`` and ``txt``, and the fields
    of its JSON become attributes. Each shard is scanned once, into the index folder.

    :param shards: Uncompressed tars, as paths or fsspec URLs: one, a list, a glob, or ``"train-{000..099}.tar"``.
    :param identity: The attribute that is the identity, or ``None`` where there is none.
    :param annotations: A local folder of Bob's JSON annotations, named by the keys.
    :param extensions: The suffix of the member to read, such as ``"depth.png"``, or a list of them. Samples that have
        none are left out. Default: each sample's image, video, sound or array.
    """

    def __init__(
        self,
        shards: PathLike | Iterable[PathLike],
        identity: str | None = "cls",
        annotations: PathLike | None = None,
        *,
        extensions: str | Iterable[str] | None = None,
    ) -> None:
        wanted = None if extensions is None else checked_extensions(extensions)
        given = list(map(place_of, [shards] if isinstance(shards, str | bytes | os.PathLike) else shards))
        names = [name for one in given for pattern in _expanded(one) for name in _matching(pattern)]
        if not names or len({(name, isinstance(name, Url) and name.variant()) for name in names}) < len(names):
            raise ValueError(f"shards={given!r} names no shard, or names one twice.")
        # On a server, even a shard's size takes a request.
        with concurrent.futures.ThreadPoolExecutor(_SHARDS_AT_ONCE if isinstance(names[0], Url) else 1) as threads:
            sources, keys = zip(*threads.map(lambda name: _shard_at(name, wanted), names), strict=True)
            try:
                stored = remembered(
                    keys if all(keys) else None,
                    lambda: _joined(sources, threads.map(functools.partial(_listed, wanted), sources)),
                )
            finally:
                threads.shutdown(cancel_futures=True)
        root = DatabaseRoot.at(posixpath.dirname(sources[0].name), annotations, stored.facts["columns"])
        if identity is not None and identity not in root.columns:
            raise ValueError(
                f"The samples in {sources[0].name} have no {identity!r}. Set identity= to None, or to one of their "
                f"attributes: {', '.join(root.columns) or 'they have none'}. If it has a folder for each identity, "
                "use FolderDatabase, or give a command no --identity."
            )
        table = _SampleTable(root, stored, _Samples(sources, wanted, stored), identity)
        if identity is not None and len(rows := table.rows_without_identity()):
            logger.warning(
                "%r is missing or empty in %d of the samples, so they have no identity. The first is %s.",
                identity,
                len(rows),
                table.blob(rows.item(0)),
            )
        super().__init__(root, LazyFiles(table))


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


def _matching(pattern: str) -> list[str]:
    found: list[str]
    if isinstance(pattern, Url):
        if "*" not in pattern:
            return [pattern]
        found = [*_matching_on_server(pattern)]
    elif os.path.isfile(path := local_path(pattern)):
        return [path]
    else:
        found = list(map(local_path, _shards_in(path) if os.path.isdir(path) else glob.glob(path, recursive=True)))
    if not found:
        raise FileNotFoundError(f"There is no shard {pattern}. Check shards.")
    return sorted(found)


def _matching_on_server(pattern: Url) -> list[Url]:
    folder = pattern[: pattern.rindex("/", 0, pattern.index("*"))]
    wanted = pattern[len(folder) + 1 :]
    with named_errors(pattern):
        names = Server(pattern.moved_to(folder)).files(None if "**" in wanted else wanted.count("/") + 1)
    from fsspec.utils import glob_translate

    return [pattern.moved_to(f"{folder}/{name}") for name in filter(re.compile(glob_translate(wanted)).match, names)]


def _shards_in(folder: str) -> list[str]:
    """The tars in a local folder. Nothing that looks like a further shard is passed over in silence."""
    names = sorted(filter(is_visible, os.listdir(folder)))
    tars = [name for name in names if name.lower().endswith(".tar")]
    stems = {name[: -len(".tar")] for name in tars}
    for name in names:
        # A checksum, or the compressed original, may lie beside a shard.
        if (match := _NOT_YET_A_SHARD.fullmatch(name)) and match[1] not in stems:
            raise ValueError(
                f"{os.path.join(folder, name)} is a shard that is compressed or unfinished. Decompress it to a .tar, "
                f"or download it again. To read only the others, give {os.path.join(folder, '*.tar')}."
            )
    if tars and (deeper := glob.glob(os.path.join(glob.escape(folder), "*", "*.tar"))):
        raise ValueError(
            f"There are shards both in {folder} and in its folders, such as {min(deeper)}. Give "
            f"{os.path.join(folder, '*.tar')} for the first, or {os.path.join(folder, '**', '*.tar')} for all."
        )
    return [os.path.join(folder, name) for name in tars]


def _shard_at(name: str, extensions: frozenset[str] | None) -> tuple[Source, Any]:
    """The shard, and the key of its listing in the index folder."""
    source = source_at(name)
    with named_errors(name):
        return source, _index_key(source, extensions)


def _index_key(source: Source, extensions: frozenset[str] | None) -> Any:
    return source.index_key() and ["shard", _LISTING_REVISION, source.index_key(), sorted(extensions or ())]


def _listed(extensions: frozenset[str] | None, source: Source) -> Columns:
    with named_errors(source.name):
        stored = remembered(_index_key(source, extensions), lambda: list_samples(source, extensions))
    # A mapped file holds a descriptor, and there may be thousands of shards.
    return Columns({name: np.array(array) for name, array in stored.arrays.items()}, stored.facts)


def _joined(sources: tuple[Source, ...], listings: Iterable[Columns]) -> Columns:
    parts = list(progress_bar("Listing shards", len(sources), " shards", iterable=listings, delay=3))
    counts = [len(part.arrays["starts"]) for part in parts]
    if not sum(counts):
        raise ValueError(f"{sources[0].name} and the other shards hold no image, video, sound or array. Check shards.")
    arrays = {name: np.concatenate([part.arrays[name] for part in parts]) for name in ("starts", "lengths")}
    arrays["shards"] = np.repeat(narrowed(range(len(parts))), counts)
    arrays |= Texts.of(_distinct_keys(sources, parts)).as_arrays("keys")
    names = list(dict.fromkeys(name for part in parts for name in part.facts["columns"]))
    for name in ("_extension", *names):
        values, codes = Coded.joining(
            [_json_column(part, name, count) for part, count in zip(parts, counts, strict=True)]
        )
        arrays |= Texts.of(values).as_arrays(f"values/{name}") | {f"codes/{name}": codes}
    return Columns(arrays, {"columns": names, "checksums": [part.checksum() for part in parts]})


def _distinct_keys(sources: tuple[Source, ...], parts: list[Columns]) -> list[str]:
    """Where each shard numbers its samples from the start, the shard's name goes in front."""
    by_shard = [list(Texts.stored_in(part.arrays, "keys")) for part in parts]
    keys = [key for its_keys in by_shard for key in its_keys]
    if len(set(keys)) == len(keys):
        return keys
    shared = len(posixpath.commonprefix([source.name for source in sources]).rpartition("/")[0]) + 1
    stems = [posixpath.splitext(source.name[shared:])[0] for source in sources]
    if len(set(stems)) < len(stems):  # Only their queries tell the shards apart, and those may hold secrets.
        stems = list(map(str, range(len(stems))))
    return [f"{stem}/{key}" for stem, its_keys in zip(stems, by_shard, strict=True) for key in its_keys]


def _json_column(part: Columns, name: str, count: int) -> Coded:
    if f"codes/{name}" not in part.arrays:
        return Coded(["null"], np.zeros(count, np.uint8))
    return Coded(list(Texts.stored_in(part.arrays, f"values/{name}")), part.arrays[f"codes/{name}"])


class _Samples:
    """Where the samples' files lie."""

    def __init__(self, sources: tuple[Source, ...], extensions: frozenset[str] | None, stored: Columns) -> None:
        list_again, checksums = functools.partial(_listed, extensions), stored.facts["checksums"]
        self._sources = [ListedSource(one, list_again, its) for one, its in zip(sources, checksums, strict=True)]
        self._stored = stored

    def part(self, member: int, name: str) -> Part:
        arrays = self._stored.arrays
        shard = self._sources[arrays["shards"].item(member)].as_listed()
        return Part(shard, f"{shard.name}/{name}", arrays["starts"].item(member), arrays["lengths"].item(member))

    def total_bytes(self, members: Ints) -> int:
        return int(self._stored.arrays["lengths"][members].sum())


class _SampleTable(EntryTable):
    """Adds the identity to the stored columns, so that one listing serves every choice of it."""

    def __init__(self, root: DatabaseRoot, stored: Columns, samples: Any, identity: str | None) -> None:
        super().__init__(root, stored, samples)
        self._identity = identity

    def rows_without_identity(self) -> Ints:
        values, codes = self._columns[IDENTITY]
        return np.flatnonzero(codes == values.index(None) if None in values else [])

    def blob(self, row: int) -> Blob:
        return self._members.part(row, self.file(row).make_path())  # type: ignore[attr-defined]

    @functools.cached_property
    def _columns(self) -> dict[str, Coded]:
        columns = self._stored_columns()
        if self._identity is None:
            return columns | {IDENTITY: Coded([None], np.zeros(len(self), np.uint8))}
        values, codes = columns[self._identity]
        identities = Coded([None if value is None else as_identity(value) or None for value in values], codes)
        if len(set(identities.values)) < len(values):
            # The number 1 in one sample's JSON and the text "1" in another's are one identity.
            identities = Coded.joining([identities])
        return columns | {IDENTITY: identities}
