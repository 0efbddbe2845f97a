"""A database that is WebDataset's tar shards."""

import glob
import os
import re
from collections.abc import Iterable, Sequence
from typing import Any

from .._base.columns import Texts
from .._storage.column_files import Columns
from .._storage.gzips import GzipSource
from .._storage.parts import Part, Source
from .entries import PathLike
from .listing import checked_extensions, is_visible
from .shard_names import find_shards, stems_of
from .shard_samples import list_samples
from .sharded import ShardedDatabase, ShardFormat

#: How the name of a shard ends.
TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz")
# Raise this when a correction changes what a shard is found to hold.
_LISTING_REVISION = 5
_SHARD = re.compile(
    r"(.*)\.(?:tar|tgz|tar\.gz)(\.(?:bz2|xz|zst|part|partial|crdownload|download|incomplete))?", re.IGNORECASE
)


class TarDatabase(ShardedDatabase):
    """The samples in the shards of WebDataset or WeSpeaker. The members that differ only in their suffix are a sample.

    A sample's image, video, sound or array is the file. Its text members, such as ``cls`` and ``txt``, and the fields
    of its JSON become attributes. Each shard is scanned once, into the index folder.

    :param shards: Tars, plain or with gzip, as paths or fsspec URLs: one, a list, a folder, a glob, or
        ``"train-{000..099}.tar"``.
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
        super().__init__(find_shards("shards", shards, _shards_in), _Tars(wanted), identity, annotations)


class _Tars(ShardFormat):
    """Reads the members with one of `extensions`."""

    identity_hint = " If it has a folder for each identity, use FolderDatabase, or give a command no --identity."

    def __init__(self, extensions: frozenset[str] | None) -> None:
        self._extensions = extensions

    def index_key(self, source: Source) -> Any:
        return source.index_key() and ["shard", _LISTING_REVISION, source.index_key(), sorted(self._extensions or ())]

    def list_shard(self, source: Source) -> Columns:
        return list_samples(source, self._extensions)

    def keys(self, sources: Sequence[Source], listings: Sequence[Columns]) -> Iterable[list[str]]:
        """Where each shard numbers its samples from the start, the shard's name goes in front."""
        by_shard = [list(Texts.stored_in(listing.arrays, "keys")) for listing in listings]
        if len(set().union(*by_shard)) == sum(map(len, by_shard)):
            return by_shard
        return ([f"{stem}/{key}" for key in keys] for stem, keys in zip(stems_of(sources), by_shard, strict=True))

    def part(self, source: Source, facts: Any, name: str, *place: int) -> Part:
        return Part(GzipSource(source) if facts["is_gzip"] else source, name, *place)


def _shards_in(folder: str) -> list[str]:
    """The tars in a local folder. Nothing that looks like a further shard is passed over in silence."""
    matches = list(filter(None, map(_SHARD.fullmatch, filter(is_visible, os.listdir(folder)))))
    # The compressed original may lie beside a shard. Of those, the plain tar is read, whose name sorts first.
    tars: dict[str, str] = {}
    for match in sorted(matches, key=lambda match: match[0].lower()):
        if not match[2]:
            tars.setdefault(match[1], match[0])
    for match in matches:
        if match[1] not in tars:
            raise ValueError(
                f"{os.path.join(folder, match[0])} is a shard that is unfinished, or compressed with something other "
                "than gzip. Download it again, or decompress it to a .tar. To read only the others, give a glob such "
                f"as {os.path.join(folder, '*.tar')}."
            )
    deeper = [path for suffix in TAR_SUFFIXES for path in glob.glob(f"{glob.escape(folder)}/*/*{suffix}")]
    if tars and deeper:
        raise ValueError(
            f"There are shards both in {folder} and in its folders, such as {min(deeper)}. Give a glob, such as "
            f"{os.path.join(folder, '*.tar')} for the first, or {os.path.join(folder, '**', '*.tar')} for all."
        )
    return [os.path.join(folder, name) for name in tars.values()]
