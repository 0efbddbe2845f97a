"""What a database's `root` may be: a folder, a zip, a tar or a folder in one of those, here or on a server."""

import abc
import contextlib
import functools
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from .._base.columns import Texts, narrowed
from .._base.errors import Unreadable
from .._base.nested import Ints
from .blob import Blob, FileBlob
from .column_files import Columns, remembered
from .gzips import GzipSource
from .listed import ListedSource, Outdated
from .parts import LocalSource, Part, Source
from .remote import RemoteSource
from .seek_points import inflated_head
from .server import Server, version_in
from .tars import list_tar
from .urls import Url, is_url
from .zips import Packing, ZipMember, list_zip

_COMPRESSIONS = {b"BZh": "bzip2", b"\xfd7zXZ": "xz", b"\x28\xb5\x2f\xfd": "zstd"}
_OTHER_ARCHIVES = {b"7z\xbc\xaf": "7-Zip", b"Rar!": "RAR"}
_ARCHIVE_IN_URL = re.compile(r"(.*?://.*?/.*?\.(?:zip|tar|tgz|tar\.\w+|7z|rar))(?:/(.*))?", re.IGNORECASE)
# Raise this when a correction changes what an archive is found to hold.
_LISTING_REVISION = 3


class Tree(abc.ABC):
    """Files by their number. They are not in a local folder, or there are too many of them for an object each."""

    #: The folder or archive, as users know it.
    name: str
    #: The files' paths below it.
    names: Texts
    #: JSON that changes when `names` may have. `None` if nothing tells.
    index_key: Any = None
    #: The links that lead to none of its files.
    broken_links: Sequence[str] = ()

    @abc.abstractmethod
    def blob(self, member: int) -> Blob: ...

    def total_bytes(self, members: Ints) -> int:
        """0 where each file would have to be asked."""
        return 0


class LocalTree(Tree):
    """Some files below a local folder."""

    def __init__(self, folder: str, names: list[str]) -> None:
        self.name, self.names = folder, Texts.of(names)

    def blob(self, member: int) -> Blob:
        return FileBlob(os.path.join(self.name, self.names[member]))


class RemoteTree(Tree):
    """The objects below a URL. With `names`, the server is not asked for a list, which web servers do not have."""

    def __init__(self, url: Url, names: list[str] | None = None) -> None:
        self._server, self.name = Server(url), url.rstrip("/")
        self._sizes = self._versions = None
        if names is None:
            with named_errors(url):
                infos = self._server.files()
            names = list(infos)
            if all(info.get("size") is not None for info in infos.values()):
                self._sizes = narrowed([info["size"] for info in infos.values()])
                self._versions = Texts.of(list(map(version_in, infos.values())))
        self.names = Texts.of(names)

    def blob(self, member: int) -> Blob:
        listed = None
        if self._sizes is not None and self._versions is not None:
            listed = self._sizes.item(member), self._versions[member]
        return self.blob_named(self.names[member], listed)

    def blob_named(self, name: str, listed: tuple[int, str] | None = None) -> Blob:
        """Of any object below the URL. `listed` is its size and its version."""
        url = f"{self.name}/{name}"
        return Part(RemoteSource(self._server, self._server.path_of(name), url, listed), url)

    def total_bytes(self, members: Ints) -> int:
        return 0 if self._sizes is None else int(self._sizes[members].sum())


class Archive(Tree):
    """A zip, a tar or a .tar.gz. Its listing is made once, and kept in the index folder.

    Like a folder, it gives what a name holds now, even if the archive was replaced after it was listed.
    """

    def __init__(self, source: Source) -> None:
        self.name = source.name
        with named_errors(source.name):
            self.index_key, self._columns = _index_key(source), _list_archive(source)
        self._source = ListedSource(source, _list_archive, self._columns.checksum())
        self._renumbered: tuple[Columns, dict[str, int]] | None = None
        self.broken_links = self._columns.facts or ()

    def __getstate__(self) -> dict[str, Any]:
        return {**{name: value for name, value in vars(self).items() if name != "names"}, "_renumbered": None}

    @functools.cached_property
    def names(self) -> Texts:  # type: ignore[override]
        return Texts.stored_in(self._columns.arrays, "names")

    def blob(self, member: int) -> Blob:
        name, (source, other_listing) = self.names[member], self._source.now()
        if other_listing is None:
            return _member(source, self._columns, member, f"{self.name}/{name}")
        if (number := self._numbers_in(other_listing).get(name)) is None:
            return Part(Outdated(self.name), f"{self.name}/{name}")
        return _member(source, other_listing, number, f"{self.name}/{name}")

    def _numbers_in(self, listing: Columns) -> dict[str, int]:
        known = self._renumbered
        if known is None or known[0] is not listing:
            names = Texts.stored_in(listing.arrays, "names") if listing.arrays else ()
            known = self._renumbered = listing, {name: number for number, name in enumerate(names)}
        return known[1]

    def total_bytes(self, members: Ints) -> int:
        arrays = self._columns.arrays
        return int(arrays.get("sizes", arrays["lengths"])[members].sum())


def _index_key(source: Source) -> Any:
    return source.index_key() and ["archive", _LISTING_REVISION, source.index_key()]


def _list_archive(source: Source) -> Columns:
    list_members = {"zip": list_zip, "tar": list_tar, "tar.gz": _list_tar_gz}[archive_format(source)]
    return remembered(_index_key(source), lambda: list_members(source))


def _list_tar_gz(source: Source) -> Columns:
    """The members' starts count inflated bytes. The array ``inflated_size`` tells such a listing from a plain tar's."""
    listing = list_tar(inflated := GzipSource(source))
    return Columns(listing.arrays | {"inflated_size": narrowed([inflated.size()])}, listing.facts)


def _member(source: Source, listing: Columns, number: int, name: str) -> Blob:
    arrays = listing.arrays
    start, length = arrays["starts"].item(number), arrays["lengths"].item(number)
    if "methods" not in arrays:  # It is a tar.
        return Part(GzipSource(source) if "inflated_size" in arrays else source, name, start, length)
    packing = Packing(*[arrays[column].item(number) for column in ("packed_sizes", "sizes", "checksums", "methods")])
    return ZipMember(source, name, start, length, packing)


def archive_format(source: Source) -> str:
    """One of "zip", "tar" and "tar.gz", by the content."""
    head = source.read(0, min(512, source.size()))
    if head[257:262] == b"ustar":
        return "tar"
    if head.startswith(b"PK"):
        return "zip"
    if head.startswith(b"\x1f\x8b"):
        if inflated_head(source)[257:262] != b"ustar" and not source.name.lower().endswith((".tar.gz", ".tgz")):
            raise Unreadable("it is a gzip file that holds no tar", "Decompress it with 'gzip -d'.")
        return "tar.gz"
    for signature, program in _COMPRESSIONS.items():
        if head.startswith(signature):
            raise Unreadable(
                f"it is compressed with {program} as a whole, so its files cannot be read in any order",
                f"Decompress it once with '{program} -d', and give the .tar. That need not be unpacked.",
            )
    for signature, program in _OTHER_ARCHIVES.items():
        if head.startswith(signature):
            raise Unreadable(f"it is a {program} archive", "Unpack it, or pack it again as a zip or a tar.")
    if len(head) == 512 and source.name.lower().endswith(".tar"):
        return "tar"  # The oldest tars have no signature.
    raise Unreadable(
        "it is neither a zip nor a tar" if head else "it is empty",
        "If it should be one, download it again. For a .rec file, use RecordIODatabase.",
    )


@contextlib.contextmanager
def named_errors(name: str) -> Iterator[None]:
    """What is wrong with a whole archive is a mistake in the database, and is not skipped as one file's fault is."""
    try:
        yield
    except Unreadable as error:
        raise ValueError(f"Cannot read {name}: {error}") from error


def source_at(place: str) -> Source:
    """The file at a path or a `Url`."""
    return RemoteSource.at(place) if isinstance(place, Url) else LocalSource(local_path(place))


def local_path(path: Any) -> str:
    """Absolute, and with slashes on Windows too, because keys and the names in archives are made from it."""
    if is_url(text := os.fsdecode(path)):
        raise ValueError(f"{Url.of(text)} is a URL, which only a root or a shard may be. Download it first.")
    return os.path.abspath(os.path.expanduser(text)).replace(os.sep, "/")


def archive_in(root: str) -> tuple[Source, str] | None:
    """If `root` is an archive or lies in one: that file, and the folder inside it."""
    if isinstance(root, Url):
        match = _ARCHIVE_IN_URL.fullmatch(root)
        return match and (RemoteSource.at(root.moved_to(match[1])), (match[2] or "").strip("/"))
    path = file = local_path(root)
    while not os.path.exists(file) and file != os.path.dirname(file):
        file = os.path.dirname(file)
    return (LocalSource(file), path[len(file) :].strip("/")) if os.path.isfile(file) else None
