"""Some bytes, wherever they lie. Decoders read through this, and never ask the file system themselves."""

import abc
import hashlib
import io
import operator
import os
import stat
from collections.abc import Callable, Sequence
from typing import Any

from .._base.errors import Unreadable
from .._base.kinds import Kind, kind_of

_FIRST_READ_BYTES = 1 << 16
# Without O_NONBLOCK, a named pipe among the files would hang the pass.
_READ_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
_JPEG_END = b"\xff\xd9"

#: What the system's status of a file says about its bytes. Files that swap their names may share the first two fields,
#: and a file that is written over may get its time back. The device is left out, because each mount numbers it anew.
status_fields = operator.attrgetter("st_size", "st_mtime_ns", "st_ino", "st_ctime_ns")


class Blob(abc.ABC):
    """An encoded file. It holds no open handle, so it can be pickled, and opened in any process or thread."""

    #: Set if it is a whole local file, which FFmpeg and HDF5 read faster by themselves.
    path: str | None = None
    #: The memory that the blob itself takes.
    held_bytes = 0

    @abc.abstractmethod
    def open(self) -> io.BufferedIOBase:
        """A new, seekable file."""

    @abc.abstractmethod
    def size(self) -> int: ...

    @abc.abstractmethod
    def stamp(self) -> Any:
        """Hashable JSON that changes when the bytes may have. It should not have to fetch them."""

    def has_sure_stamp(self) -> bool:
        """Not so for a file on a server that tells neither a version nor a time."""
        return True

    def kind(self) -> Kind | None:
        """What its extension promises."""
        return kind_of(str(self))

    def read(self, check_start: Callable[[bytes], Any] | None = None) -> bytes:
        """All the bytes. A large blob may first show its start to `check_start`, which can refuse it by raising."""
        with self.open() as file:
            return file.read()


class FileBlob(Blob):
    """A file of the local file system."""

    path: str

    def __init__(self, path: str) -> None:
        self.path = path

    def __str__(self) -> str:
        return self.path

    def open(self) -> io.BufferedIOBase:
        return open(self.path, "rb")

    def size(self) -> int:
        status = os.stat(self.path)
        if not stat.S_ISREG(status.st_mode):
            raise Unreadable("it is not a regular file", "Give the path of one file.")
        return status.st_size

    def stamp(self) -> tuple[Any, ...]:
        try:
            status = os.stat(self.path)
        except (OSError, ValueError):
            return (os.path.abspath(self.path),)
        return os.path.abspath(self.path), *status_fields(status)

    def read(self, check_start: Callable[[bytes], Any] | None = None) -> bytes:
        # Each system call hands Python's lock over, which costs small files dearly, and `open` makes twice as many.
        descriptor = os.open(self.path, _READ_FLAGS)
        try:
            start = os.read(descriptor, _FIRST_READ_BYTES)
            if len(start) < _FIRST_READ_BYTES and start.endswith(_JPEG_END):
                return start  # A JPEG shows its own end, which saves the call that would confirm it.
            if len(start) == _FIRST_READ_BYTES and check_start is not None:
                check_start(start)
            with open(descriptor, "rb", buffering=0, closefd=False) as file:
                return start + file.read()
        finally:
            os.close(descriptor)


class BytesBlob(Blob):
    """A file that is in memory."""

    def __init__(self, content: bytes, name: str | None = None) -> None:
        self._content, self._name = content, name
        self.held_bytes = len(content)

    def __str__(self) -> str:
        return self._name or f"a file of {len(self._content):,} bytes in memory"

    def open(self) -> io.BufferedIOBase:
        return io.BytesIO(self._content)

    def size(self) -> int:
        return len(self._content)

    def kind(self) -> None:
        """Its name is that of the file which it stands in for."""

    def stamp(self) -> str:
        return hashlib.blake2b(self._content, digest_size=16).hexdigest()

    def read(self, check_start: Callable[[bytes], Any] | None = None) -> bytes:
        return self._content


class FrameFolder(Blob):
    """A video whose frames are image files. It has no bytes of its own."""

    def __init__(self, name: str, frames: Sequence[Blob]) -> None:
        self._name, self.frames = name, frames

    def __str__(self) -> str:
        return self._name

    def open(self) -> io.BufferedIOBase:
        raise Unreadable("it is a folder of frames", "Read it with LoadVideo.")

    def size(self) -> int:
        return sum(frame.size() for frame in self.frames)

    def stamp(self) -> str:
        return hashlib.blake2b(repr([frame.stamp() for frame in self.frames]).encode(), digest_size=16).hexdigest()

    def has_sure_stamp(self) -> bool:
        return all(frame.has_sure_stamp() for frame in self.frames)
