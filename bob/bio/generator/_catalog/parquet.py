"""A database that is Hugging Face's Parquet tables."""

import glob
import os
import posixpath
import re
from collections.abc import Iterable, Sequence
from typing import Any

from .._storage.column_files import Columns
from .._storage.parquet import import_pyarrow, stored_file
from .._storage.parts import Part, Source
from .._storage.trees import local_path
from .._storage.urls import Url
from .entries import PathLike
from .listing import is_visible
from .parquet_rows import list_rows
from .shard_names import find_shards, matching_on_server, stems_of
from .sharded import ShardedDatabase, ShardFormat

# Raise this when a correction changes what a table is found to hold.
_LISTING_REVISION = 1
#: The split, the shard's number, and how many shards that split has.
_HUB_NAME = re.compile(r"(.+?)-([0-9]{5})-of-([0-9]{5})(?:-\w+)?\.parquet")
_SPLIT_NAME = re.compile(r"(train|test|val|valid|validation|dev|eval)(?![a-z])", re.IGNORECASE)


class ParquetDatabase(ShardedDatabase):
    """The images, recordings or videos in Hugging Face's Parquet tables. It needs the extra ``parquet``.

    A row is a file, and its key is the table's name and the row's number, such as ``train-00000-of-00002/17``. The
    other columns become attributes. A ``ClassLabel`` gives its class's name, and ``None`` for -1.

    :param paths: The tables, as paths or fsspec URLs: one, a list, a glob, or a folder that holds one split.
    :param identity: The column that is the identity, or ``None`` where there is none.
    :param annotations: A local folder of Bob's JSON annotations, named by the keys.
    :param column: The column that holds the files, where several do.
    """

    def __init__(
        self,
        paths: PathLike | Iterable[PathLike],
        identity: str | None = "label",
        annotations: PathLike | None = None,
        *,
        column: str | None = None,
    ) -> None:
        import_pyarrow()
        names = find_shards("paths", paths, _tables_in)
        super().__init__([one for name in names for one in _on_server(name)], _Tables(column), identity, annotations)


class _Tables(ShardFormat):
    """Reads the files of `column`."""

    places = ("groups", "starts", "lengths")

    def __init__(self, column: str | None) -> None:
        self._column = column

    def index_key(self, source: Source) -> Any:
        return source.index_key() and ["parquet", _LISTING_REVISION, source.index_key(), self._column]

    def list_shard(self, source: Source) -> Columns:
        return list_rows(source, self._column)

    def keys(self, sources: Sequence[Source], listings: Sequence[Columns]) -> Iterable[list[str]]:
        """A table's folder is in its keys only where its name alone does not tell it from the others."""
        stems = [posixpath.splitext(posixpath.basename(source.name))[0] for source in sources]
        for stem, listing in zip(stems if len(set(stems)) == len(stems) else stems_of(sources), listings, strict=True):
            yield [f"{stem}/{row}" for row in range(len(listing.arrays["starts"]))]

    def part(self, source: Source, facts: Any, name: str, *place: int) -> Part:
        return stored_file(source, facts["bytes"], name, *place)


def _on_server(name: str) -> Sequence[str]:
    """The tables that a URL stands for, which may be that of a folder."""
    if not isinstance(name, Url) or name.query or name.lower().endswith(".parquet"):
        return [name]
    if not (tables := sorted(matching_on_server(name.moved_to(f"{name.rstrip('/')}/**/*.parquet")))):
        raise FileNotFoundError(f"There is no .parquet file in {name}. Check paths.")
    return _one_whole_split(name, tables)


def _tables_in(folder: str) -> list[str]:
    names = (name.replace(os.sep, "/") for name in glob.glob("**/*", root_dir=folder, recursive=True))
    paths = [local_path(f"{folder}/{name}") for name in names if name.lower().endswith(".parquet") and is_visible(name)]
    return _one_whole_split(folder, sorted(filter(os.path.isfile, paths)))


def _one_whole_split(folder: str, tables: list[Any]) -> list[Any]:
    """A download has its test set beside its training set, and may be unfinished. Neither may pass in silence."""
    splits = sorted(set(map(_glob_of_split, tables)))
    if len(splits) > 1:
        raise ValueError(f"{folder} holds several splits. Give the one to read, or a list: {', '.join(splits)}.")
    for table in tables:
        if (match := _HUB_NAME.fullmatch(posixpath.basename(table))) and int(match[3]) != len(tables):
            raise ValueError(
                f"{folder} holds {len(tables)} tables, but {match[0]} is one of {int(match[3])}. Download it again. "
                f"To read what is there, give {splits[0]}."
            )
    return tables


def _glob_of_split(table: str) -> str:
    folder, name = posixpath.split(table)
    if match := _HUB_NAME.fullmatch(name):
        return f"{folder}/{match[1]}-*.parquet"
    return f"{folder}/{match[1] if (match := _SPLIT_NAME.match(name)) else ''}*.parquet"
