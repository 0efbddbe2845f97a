"""The ID3 tag that some programs put in front of any file of sound. Libraries expect one only before some formats."""

import io
import os
from typing import Any

from ..._storage.blob import Blob


def tag_bytes(head: bytes) -> int:
    """The length of the tag that `head` starts with, or 0. It is stored in four bytes of 7 bits each."""
    if not head.startswith(b"ID3") or len(head) < 10:
        return 0
    footer = 10 if head[5] & 0x10 else 0
    return 10 + footer + sum((byte & 0x7F) << shift for byte, shift in zip(head[6:10], (21, 14, 7, 0), strict=True))


class Untagged(Blob):
    """A blob from `origin` on."""

    def __init__(self, tagged: Blob, origin: int) -> None:
        self._tagged, self._origin = tagged, origin

    def open(self) -> io.BufferedIOBase:
        return io.BufferedReader(_Shifted(self._tagged.open(), self._origin))

    def size(self) -> int:
        return self._tagged.size() - self._origin

    def stamp(self) -> Any:
        return self._tagged.stamp()


class _Shifted(io.RawIOBase):
    def __init__(self, file: io.BufferedIOBase, origin: int) -> None:
        self._file, self._origin = file, origin
        file.seek(origin)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._file.seek(offset + self._origin if whence == os.SEEK_SET else offset, whence) - self._origin

    def readinto(self, buffer: Any) -> int:
        return self._file.readinto(buffer)

    def close(self) -> None:
        super().close()
        self._file.close()
