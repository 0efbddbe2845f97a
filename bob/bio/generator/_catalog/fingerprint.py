"""The one answer to whether a file's records may have changed. doc/formats.rst describes the digests."""

import hashlib
import json
from collections.abc import Callable
from typing import Any

from .._base.errors import BioGeneratorError, Unreadable
from .._storage.blob import Blob, FileBlob, FrameFolder
from .._storage.contents import remembered_digest
from .._storage.parts import Part
from .inputs import Costly, Inputs
from .origin import Item

#: The bytes at the start of a fingerprint's digest that stay the same when its files are changed, copied or moved.
NAME_BYTES = 8
# A larger file is mostly a container, of which an item needs only a little.
_MOST_HASHED_BYTES = 4 << 30


class Fingerprint:
    """The conclusions from a reader's `Inputs` for one item. It is made anew whenever the file is looked at."""

    __slots__ = ("_answered", "_others", "_parts", "_split", "digest", "is_decoded_by_us", "item")

    def __init__(self, item: Item, inputs: Inputs, will_read: bool = False) -> None:
        """What only the user's code can tell is asked once in a run, and again when another part has changed.

        A caller that `will_read` the file has it asked in any case, unless it is `Costly`.
        """
        self.item, (self._parts, self.is_decoded_by_us) = item, inputs
        self._answered = None if any(map(callable, self._parts)) else self._parts
        self._split: tuple[bytes, list[Blob]] | None = None
        self._others: bytes | None = None
        #: It changes when the records may have. Taking it reads no file.
        self.digest: bytes
        if self._answered is not None or item.stats is None:
            self.digest = self._present_digest()
            return
        self._others = digest([part for part in self._parts if not callable(part)], 8, lambda blob: blob.stamp())
        if will_read and Costly not in map(type, self._parts):
            self.renew()
        else:
            self.digest = item.stats.remembered_fingerprint(item.number, self._others, self._present_digest)

    def renew(self) -> None:
        """Ask the user's code again, so that nothing is stored under the digest of an earlier answer."""
        if self._others is not None and self.item.stats is not None:
            self.digest = self._present_digest()
            self.item.stats.remember_fingerprint(self.item.number, self._others, self.digest)

    @property
    def runs_users_code(self) -> bool:
        """Whether the records depend on code or files that no fingerprint can see."""
        video = self.item.origin.video
        return not self.is_decoded_by_us or bool(video and video.transform)

    def has_sure_stamps(self) -> bool:
        """Whether `digest` is sure to change with the files' bytes, so that it may be relied on in a later run."""
        return all(blob.has_sure_stamp() for blob in self._name_and_blobs()[1])

    def paths(self) -> list[str | None]:
        """The local file that each input lies in, or `None`. A folder of frames counts by its first."""
        return list(map(_local_path, self._name_and_blobs()[1]))

    def digest_of_contents(self) -> bytes | None:
        """It reads the files, and so is the same for a copy of them. `None` if they have changed since `digest`.

        A user's code may read whatever lies beside a file, so there the path and the time count too.
        """
        contents = self._digest_by(_contents)
        if self.runs_users_code:
            contents = digest([contents.hex(), self.digest_without_inodes().hex()], 16)
        return contents if self._present_digest() == self.digest else None

    def digest_without_inodes(self) -> bytes:
        """It knows a file by its path, size and modification time, as caches of the versions 1 and 2 do."""
        return self._digest_by(_without_inode)

    def _present_digest(self) -> bytes:
        name, blobs = self._name_and_blobs()
        stamps = repr([blob.stamp() for blob in blobs]).encode()
        return name + hashlib.blake2b(stamps, digest_size=16 - NAME_BYTES).digest()

    def _name_and_blobs(self) -> tuple[bytes, list[Blob]]:
        """The name is a digest of all but the blobs."""
        if self._split is None:
            blobs: list[Blob] = []
            self._split = self._digest_by(blobs.append)[:NAME_BYTES], blobs
        return self._split

    def _digest_by(self, describe_blob: Callable[[Blob], Any]) -> bytes:
        if self._answered is None:
            self._answered = tuple(part() if callable(part) else part for part in self._parts)
        return digest(self._answered, 16, describe_blob)


def digest(value: Any, size: int, describe_blob: Callable[[Blob], Any] | None = None) -> bytes:
    text = json.dumps(value, sort_keys=True, default=describe_blob)
    return hashlib.blake2b(text.encode(), digest_size=size).digest()


def _local_path(blob: Blob) -> str | None:
    if isinstance(blob, FrameFolder):
        blob = blob.frames[0]
    return blob.source.path if isinstance(blob, Part) else blob.path


def _contents(blob: Blob) -> Any:
    """What is not on a local disk counts by its stamp, which no copy or mount changes."""
    try:
        if _local_path(blob) is None or blob.size() > _MOST_HASHED_BYTES:
            return blob.stamp()
        return remembered_digest(blob)
    except (OSError, ValueError, Unreadable, BioGeneratorError):  # Whoever loads it reports that.
        return blob.stamp()


def _without_inode(blob: Blob) -> Any:
    if isinstance(blob, FrameFolder):
        stamps = repr(list(map(_without_inode, blob.frames)))
        return hashlib.blake2b(stamps.encode(), digest_size=16).hexdigest()
    if isinstance(blob, Part):
        return *blob.source.stamp()[:3], blob.start
    return blob.stamp()[:3] if isinstance(blob, FileBlob) else blob.stamp()
