"""Blobs that are a range of bytes in a larger file, which is on disk or on a server."""

import abc
import functools
import io
import os
import platform
import secrets
import sys
from collections.abc import Callable
from typing import Any

from .._base.errors import BioGeneratorError, Unreadable
from .blob import Blob, status_fields

#: The most that is read into memory in one piece, as an image is. Videos and arrays are read bit by bit.
MOST_WHOLE_BYTES = 1 << 30
_KEPT_DESCRIPTORS = 32
_BUFFER_BYTES = 1 << 16

#: Takes a start and a length, and gives at least one of those bytes.
ReadAt = Callable[[int, int], bytes]


class Source(abc.ABC):
    """A file that is read by ranges, from any thread or process."""

    name: str
    #: Set for a local file.
    path: str | None = None

    @abc.abstractmethod
    def read(self, start: int, length: int) -> bytes:
        """Exactly `length` bytes."""

    @abc.abstractmethod
    def size(self) -> int: ...

    @abc.abstractmethod
    def stamp(self) -> tuple[Any, ...]:
        """As `Blob.stamp`."""

    @abc.abstractmethod
    def index_key(self) -> Any:
        """JSON that is sure to change with the content. `None` if there is no such thing."""

    @functools.cached_property
    def token(self) -> str:
        """Stands in for an `index_key` where there is none. It holds only for this object."""
        return secrets.token_hex(16)

    def reader(self, start: int, length: int) -> ReadAt:
        """For many small reads within one range. Its offsets count from `start`."""
        return lambda at, count: self.read(start + at, count)

    def open(self) -> io.BufferedIOBase:
        return seekable_file(self.reader(0, self.size()), self.size(), self.name)


class LocalSource(Source):
    """An archive on disk, as it was when it was listed."""

    path: str

    def __init__(self, path: str) -> None:
        self.name = self.path = path
        self._status = self._size, self._time, self._inode, _ = status_fields(os.stat(path))
        self._host = platform.node()

    def has_changed(self) -> bool:
        """Not so for one that has gone, which can still be read while it is open."""
        try:
            return status_fields(os.stat(self.path)) != self._status
        except OSError:
            return False

    def read(self, start: int, length: int) -> bytes:
        if sys.platform == "win32":
            # It has no `pread`. Nor may the archive stay open, as nobody could then replace or delete it.
            with open(self.path, "rb") as file:
                file.seek(start)
                content, status = file.read(length), os.fstat(file.fileno())
        else:
            opened = _opened(self.path, *self._status)
            content, status = os.pread(opened.descriptor, length, start), os.fstat(opened.descriptor)
        # The offsets of the members were learnt from the old file. In a new one, they could hold other members.
        # The change time may differ, because `chmod` sets it too. So may the inode on another machine.
        is_another_file = status.st_ino != self._inode and platform.node() == self._host
        if is_another_file or (status.st_size, status.st_mtime_ns) != (self._size, self._time):
            raise changed_since_listed(self.name)
        if len(content) != length:
            raise Unreadable(f"{self.name} is cut off", "Download it again.")
        return content

    def size(self) -> int:
        return self._size

    def stamp(self) -> tuple[Any, ...]:
        return self.path, *self._status

    def index_key(self) -> Any:
        return self.stamp()


def changed_since_listed(name: str) -> BioGeneratorError:
    """It is no `LoadError`, because skipping would drop all the files in there."""
    return BioGeneratorError(f"{name} has changed since it was listed. Make the database again.")


class _Opened:
    """A descriptor that is closed when no thread uses it any more. `pread` has no position, so forks may share it."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor

    def __del__(self, close: Callable[[int], None] = os.close) -> None:
        close(self.descriptor)


@functools.lru_cache(_KEPT_DESCRIPTORS)
def _opened(path: str, *status: int) -> _Opened:
    """Archives stay open, because opening is slow on the network file systems of clusters."""
    return _Opened(os.open(path, os.O_RDONLY))


class Part(Blob):
    """The `length` bytes from `start` in a source. That is a member of a tar, or with no length a whole object."""

    def __init__(self, source: Source, name: str, start: int = 0, length: int | None = None) -> None:
        self.source, self._name, self.start, self.length = source, name, start, length

    def __str__(self) -> str:
        return self._name

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_reader"}

    def open(self) -> io.BufferedIOBase:
        return seekable_file(self._reader, self.size(), self._name)

    def size(self) -> int:
        return self.source.size() if self.length is None else self.length

    def stamp(self) -> Any:
        return *self.source.stamp(), self.start

    def has_sure_stamp(self) -> bool:
        return self.source.index_key() is not None

    def read(self, check_start: Callable[[bytes], Any] | None = None) -> bytes:
        check_whole_size(self.size())
        return self.source.read(self.start, self.size())

    @functools.cached_property
    def _reader(self) -> ReadAt:
        """A decoder opens its blob several times. All those files share the blocks that this has fetched."""
        return self.source.reader(self.start, self.size())


class Refused(Blob):
    """Stands for a file that is listed, but cannot be had. Loading it reports why, so that it can be skipped."""

    def __init__(self, name: str, cause: str, remedy: str) -> None:
        self._name, self._cause, self._remedy = name, cause, remedy

    def __str__(self) -> str:
        return self._name

    def open(self) -> io.BufferedIOBase:
        raise Unreadable(self._cause, self._remedy)

    def size(self) -> int:
        raise Unreadable(self._cause, self._remedy)

    def stamp(self) -> Any:
        return (self._name,)


def check_whole_size(size: int) -> None:
    if size > MOST_WHOLE_BYTES:
        raise Unreadable(
            f"it has {size:,} bytes, which is over the limit of {MOST_WHOLE_BYTES >> 30} GiB for a stored file that "
            "is read in one piece",
            "If it is a video, read it with LoadVideo. Otherwise, unpack it.",
        )


def seekable_file(read_at: ReadAt, size: int, name: str) -> io.BufferedIOBase:
    return io.BufferedReader(_RawFile(read_at, size, name), _BUFFER_BYTES)


class _RawFile(io.RawIOBase):
    """Gives a `ReadAt` the position that a file has."""

    def __init__(self, read_at: ReadAt, size: int, name: str) -> None:
        self._read_at, self._size, self.name = read_at, size, name
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origin = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}[whence]
        if origin + offset < 0:
            raise OSError("The offset lies before the start of the file.")
        self._position = origin + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        wanted = min(len(buffer), self._size - self._position)
        content = self._read_at(self._position, wanted) if wanted > 0 else b""
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)
