"""What the databases share whose samples lie in many large files, each of which is listed by itself."""

import abc
import concurrent.futures
import functools
import logging
import math
import posixpath
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .._base.columns import Coded, Texts, narrowed
from .._base.nested import Ints
from .._base.progress import progress_bar
from .._storage.blob import Blob
from .._storage.column_files import Columns, remembered
from .._storage.listed import ListedSource
from .._storage.parts import Part, Source
from .._storage.trees import named_errors, source_at
from .._storage.urls import Url
from .cells import as_identity
from .entries import Database, DatabaseRoot, PathLike
from .entry_table import IDENTITY, EntryTable
from .tables import LazyFiles

logger = logging.getLogger(__name__)

_SHARDS_AT_ONCE = 8


class ShardFormat(abc.ABC):
    """How one kind of shard is listed and read."""

    #: The arrays of a listing that say where a sample's file lies.
    places: tuple[str, ...] = ("starts", "lengths")
    #: What else to try if the samples lack the identity.
    identity_hint = ""

    @abc.abstractmethod
    def index_key(self, source: Source) -> Any:
        """The key of the shard's listing in the index folder."""

    @abc.abstractmethod
    def list_shard(self, source: Source) -> Columns:
        """The arrays of `places`, and the cells as `pack_rows` has them. The fact ``columns`` has their names."""

    @abc.abstractmethod
    def keys(self, sources: Sequence[Source], listings: Sequence[Columns]) -> Iterable[list[str]]:
        """The keys of each shard's samples. No two are alike."""

    @abc.abstractmethod
    def part(self, source: Source, facts: Any, name: str, *place: int) -> Part:
        """A sample's file, from the other facts of its shard's listing, and its values of `places`."""


class ShardedDatabase(Database):
    """The samples of all shards, in one table."""

    def __init__(
        self, names: list[str], shard_format: ShardFormat, identity: str | None, annotations: PathLike | None
    ) -> None:
        # On a server, even a shard's size takes a request.
        with concurrent.futures.ThreadPoolExecutor(_SHARDS_AT_ONCE if isinstance(names[0], Url) else 1) as threads:
            sources, keys = zip(*threads.map(functools.partial(_shard_at, shard_format), names), strict=True)
            list_shard = functools.partial(_listed, shard_format)
            try:
                stored = remembered(
                    keys if all(keys) else None,
                    lambda: _joined(shard_format, sources, threads.map(list_shard, sources)),
                )
            finally:
                threads.shutdown(cancel_futures=True)
        root = DatabaseRoot.at(posixpath.dirname(sources[0].name), annotations, stored.facts["columns"])
        if identity is not None and identity not in root.columns:
            raise ValueError(
                f"The samples in {sources[0].name} have no {identity!r}. Set identity= to None, or to one of their "
                f"attributes: {', '.join(root.columns) or 'they have none'}.{shard_format.identity_hint}"
            )
        table = _SampleTable(root, stored, _Samples(shard_format, sources, stored), identity)
        if identity is not None and len(rows := table.rows_without_identity()):
            logger.warning(
                "%r is missing or empty in %d of the samples, so they have no identity. The first is %s.",
                identity,
                len(rows),
                table.blob(rows.item(0)),
            )
        super().__init__(root, LazyFiles(table))


def _shard_at(shard_format: ShardFormat, name: str) -> tuple[Source, Any]:
    """The shard, and the key of its listing in the index folder."""
    source = source_at(name)
    with named_errors(name):
        return source, shard_format.index_key(source)


def _listed(shard_format: ShardFormat, source: Source) -> Columns:
    with named_errors(source.name):
        stored = remembered(shard_format.index_key(source), lambda: shard_format.list_shard(source))
    # A mapped file holds a descriptor, and there may be thousands of shards.
    return Columns({name: np.array(array) for name, array in stored.arrays.items()}, stored.facts)


def _joined(shard_format: ShardFormat, sources: tuple[Source, ...], listings: Iterable[Columns]) -> Columns:
    parts = list(progress_bar("Listing shards", len(sources), " shards", iterable=listings, delay=3))
    counts = [len(part.arrays["starts"]) for part in parts]
    if not sum(counts):
        raise ValueError(f"{sources[0].name} and the other shards hold no image, video, sound or array. Check shards.")
    arrays = {name: np.concatenate([part.arrays[name] for part in parts]) for name in shard_format.places}
    arrays["shards"] = np.repeat(narrowed(range(len(parts))), counts)
    arrays |= Texts.joining(map(Texts.of, shard_format.keys(sources, parts))).as_arrays("keys")
    names = list(dict.fromkeys(name for part in parts for name in part.facts["columns"]))
    for name in ("_extension", *names):
        values, codes = Coded.joining(
            [_json_column(part, name, count) for part, count in zip(parts, counts, strict=True)]
        )
        arrays |= Texts.of(values).as_arrays(f"values/{name}") | {f"codes/{name}": codes}
    facts = [{name: fact for name, fact in part.facts.items() if name != "columns"} for part in parts]
    return Columns(arrays, {"columns": names, "checksums": [part.checksum() for part in parts], "shards": facts})


def _json_column(part: Columns, name: str, count: int) -> Coded:
    if f"codes/{name}" not in part.arrays:
        return Coded(["null"], np.zeros(count, np.uint8))
    return Coded(list(Texts.stored_in(part.arrays, f"values/{name}")), part.arrays[f"codes/{name}"])


def _is_missing(value: Any) -> bool:
    """pandas writes NaN into the empty cells of a column of numbers."""
    return value is None or (isinstance(value, float) and math.isnan(value))


class _Samples:
    """Where the samples' files lie."""

    def __init__(self, shard_format: ShardFormat, sources: tuple[Source, ...], stored: Columns) -> None:
        list_again, checksums = functools.partial(_listed, shard_format), stored.facts["checksums"]
        self._sources = [ListedSource(one, list_again, its) for one, its in zip(sources, checksums, strict=True)]
        self._format, self._stored = shard_format, stored

    def part(self, member: int, name: str) -> Part:
        arrays = self._stored.arrays
        number = arrays["shards"].item(member)
        shard, facts = self._sources[number].as_listed(), self._stored.facts["shards"][number]
        place = [arrays[column].item(member) for column in self._format.places]
        return self._format.part(shard, facts, f"{shard.name}/{name}", *place)

    def total_bytes(self, members: Ints) -> int:
        return int(self._stored.arrays["lengths"][members].sum())


class _SampleTable(EntryTable):
    """Adds the identity to the stored columns, so that one listing serves every choice of it."""

    has_distinct_keys = True

    def __init__(self, root: DatabaseRoot, stored: Columns, samples: Any, identity: str | None) -> None:
        super().__init__(root, stored, samples)
        self._identity = identity

    def rows_without_identity(self) -> Ints:
        values, codes = self._columns[IDENTITY]
        return np.flatnonzero(codes == values.index(None) if None in values else [])

    def blob(self, row: int) -> Blob:
        return self._members.part(row, self._keys[row] + self._extensions.cell(row))  # type: ignore[attr-defined]

    @functools.cached_property
    def _columns(self) -> dict[str, Coded]:
        columns = self._stored_columns()
        if self._identity is None:
            return columns | {IDENTITY: Coded([None], np.zeros(len(self), np.uint8))}
        values, codes = columns[self._identity]
        identities = Coded([None if _is_missing(value) else as_identity(value) or None for value in values], codes)
        if len(set(identities.values)) < len(values):
            # The number 1 in one sample's JSON and the text "1" in another's are one identity.
            identities = Coded.joining([identities])
        return columns | {IDENTITY: identities}
