"""The members of a tar. It has no directory, so finding them takes one scan."""

import io
import math
import posixpath
import tarfile
from collections.abc import Iterator
from typing import NamedTuple

from .._base.columns import Texts, narrowed
from .._base.errors import Unreadable
from .._base.progress import SlowProgress
from .column_files import Columns
from .parts import Source

_AGAIN = "Download it again."
_MOST_LINKS_IN_A_ROW = 8
# A tar ends with two blocks of zeros, and with more until its size is a multiple of the writer's record.
_END_BYTES = 2 * tarfile.BLOCKSIZE
_LARGEST_RECORD_BYTES = 1 << 23


class TarMember(NamedTuple):
    """A file, or a link to the member `target`."""

    name: str
    start: int
    length: int
    target: str | None = None


def list_tar(source: Source) -> Columns:
    with source.open() as file, SlowProgress(f"Listing {posixpath.basename(source.name)}", source.size()) as progress:
        members = []
        for member in scan_tar(file, source.size()):
            members.append(member)
            progress.reach(member.start)
    members, broken_links = without_links(members)
    numbers = {"starts": [one.start for one in members], "lengths": [one.length for one in members]}
    arrays = {name: narrowed(values) for name, values in numbers.items()}
    return Columns(arrays | Texts.of([one.name for one in members]).as_arrays("names"), broken_links)


def without_links(members: list[TarMember]) -> tuple[list[TarMember], list[str]]:
    """Each link takes its target's bytes. Also gives the links that lead to no file of the archive."""
    if not any(member.target for member in members):
        return members, []
    by_name = {member.name: member for member in members}
    files, broken = [], []
    for member in members:
        target = member
        for _ in range(_MOST_LINKS_IN_A_ROW):
            target = by_name.get(target.target, target) if target.target else target
        if target.target:
            broken.append(member.name)
        else:
            files.append(target._replace(name=member.name))
    return files, broken


def scan_tar(file: io.BufferedIOBase, size: int) -> Iterator[TarMember]:
    """The caller may read from `file` between members.

    tarfile takes a damaged header for the end of the archive, which would lose the rest in silence. So only padding may
    follow its end, and then another tar, as where shards were joined.
    """
    start: int | None = 0
    while start is not None:
        file.seek(start)
        try:
            with tarfile.open(fileobj=file, mode="r:", encoding="utf-8") as archive:
                while (info := archive.next()) is not None:
                    archive.members.clear()  # type: ignore[attr-defined] # It would keep an object for each.
                    if info.offset_data + info.size > size and info.isreg() and not info.issparse():
                        raise Unreadable(f"it is a tar that is cut off in {info.name}", _AGAIN)
                    if member := _member(info):
                        yield member
                end = archive.offset
        except tarfile.TarError as error:
            raise Unreadable(
                f"it is a tar that is damaged or cut off after byte {start:,} ({error})", _AGAIN
            ) from error
        if end + tarfile.BLOCKSIZE > size:
            raise Unreadable("it is a tar that is cut off: the mark of its end is missing", _AGAIN)
        start = _next_data(file, end)
        if start == end:
            raise Unreadable(f"it is a tar that is damaged at byte {end:,}", _AGAIN)
        _check_padding(end, size if start is None else start, size)


def _check_padding(end: int, stop: int, size: int) -> None:
    """An unfinished download may have its full size, with zeros for what is missing. Those look like the tar's end."""
    record = tarfile.RECORDSIZE
    if stop == size:
        # Some tars are written with larger records, whose size is a power of two that divides the file's.
        record = max(record, math.gcd(size, _LARGEST_RECORD_BYTES))
    if stop - end >= _END_BYTES + record:
        raise Unreadable(
            f"it is a tar that is damaged: {stop - end:,} bytes from byte {end:,} on are all zeros, as an unfinished "
            "download leaves them",
            f"{_AGAIN} If it was padded on purpose, pack it again without that.",
        )


def _member(info: tarfile.TarInfo) -> TarMember | None:
    name = posixpath.normpath(info.name)
    if info.issparse():
        raise Unreadable(f"its member {name} is stored as a sparse file", "Pack it again without --sparse.")
    if info.islnk() or info.issym():
        folder = posixpath.dirname(name) if info.issym() else ""
        return TarMember(name, 0, 0, posixpath.normpath(posixpath.join(folder, info.linkname)))
    return TarMember(name, info.offset_data, info.size) if info.isreg() else None


def _next_data(file: io.BufferedIOBase, start: int) -> int | None:
    """The first block from `start` on that is not all zeros."""
    file.seek(start)
    while content := file.read(1 << 16):
        if rest := content.lstrip(b"\0"):
            return (start + len(content) - len(rest)) // tarfile.BLOCKSIZE * tarfile.BLOCKSIZE
        start += len(content)
    return None
