"""A file on a server. A request takes long, so it is made before its bytes are needed."""

import collections
import concurrent.futures
import contextlib
from typing import Any

from .._base.errors import Unreadable
from .._base.locks import ProcessLock
from .parts import ReadAt, Source
from .server import Server, tried, version_in

_BLOCK_BYTES = 1 << 20
_BLOCKS_AHEAD = 3
_KEPT_BLOCKS = 6


class RemoteSource(Source):
    """One object. Its size and version come from a listing, or are asked for when they are first needed."""

    def __init__(self, server: Server, path: str, name: str, listed: tuple[int, str] | None = None) -> None:
        self._server, self._path, self.name, self._known = server, path, name, listed

    @classmethod
    def at(cls, url: str) -> "RemoteSource":
        server = Server(url)
        return cls(server, server.root, url)

    def read(self, start: int, length: int, may_end_early: bool = False) -> bytes:
        def request() -> bytes:
            content = self._server.file_system.cat_file(self._path, start=start, end=start + length)
            if not _is_right_length(content, length, may_end_early):
                raise OSError(
                    f"{len(content):,} bytes came in place of {length:,}, so the file has changed, or the server "
                    "does not serve ranges"
                )
            return content

        return tried(request, self.name) if length else b""

    def request(self, start: int, length: int) -> "concurrent.futures.Future[bytes]":
        return self._server.request(self._path, start, start + length)

    def has_known_size(self) -> bool:
        return self._known is not None

    def size(self) -> int:
        return self._size_and_version()[0]

    def stamp(self) -> tuple[Any, ...]:
        return self.name, *self._size_and_version()

    def index_key(self) -> Any:
        return self.stamp() if self._size_and_version()[1] else None

    def reader(self, start: int, length: int) -> ReadAt:
        return _Blocks(self, start, length).read_at

    def _size_and_version(self) -> tuple[int, str]:
        if self._known is None:
            self._server.file_system.invalidate_cache(self._path)
            info = tried(lambda: self._server.file_system.info(self._path), self.name)
            if info["type"] != "file" or info["size"] is None:
                raise Unreadable(f"{self.name} is no file of a known size", "Check the URL.")
            self._known = info["size"], version_in(info)
        return self._known


def _is_right_length(content: bytes, length: int, may_end_early: bool) -> bool:
    return len(content) == length or (may_end_early and len(content) < length)


class Coming:
    """Bytes that have been requested. If that try fails, whoever takes them tries again."""

    def __init__(self, source: RemoteSource, start: int, length: int, may_end_early: bool = False) -> None:
        self._source, self.start, self._length, self._may_end_early = source, start, length, may_end_early
        self._request = source.request(start, length)
        self._content: bytes | None = None

    def take(self) -> bytes:
        if self._content is None:
            with contextlib.suppress(Exception):
                if _is_right_length(content := self._request.result(), self._length, self._may_end_early):
                    self._content = content
        if self._content is None:
            self._content = self._source.read(self.start, self._length, self._may_end_early)
        return self._content

    def cancel(self) -> None:
        self._request.cancel()


class _Blocks:
    """Reads a range of an object in large blocks. While it is read front to back, the next ones are under way."""

    def __init__(self, source: RemoteSource, start: int, length: int) -> None:
        self._source, self._start, self._length = source, start, length
        self._blocks: collections.OrderedDict[int, Coming] = collections.OrderedDict()
        self._lock = ProcessLock()

    def read_at(self, at: int, count: int) -> bytes:
        number, within = divmod(at, _BLOCK_BYTES)
        with self._lock:
            is_in_sequence = number - 1 in self._blocks
            block = self._request(number)
            for later in range(number + 1, number + 1 + _BLOCKS_AHEAD) if is_in_sequence else ():
                if later * _BLOCK_BYTES < self._length:
                    self._request(later)
            while len(self._blocks) > _KEPT_BLOCKS:
                self._blocks.popitem(last=False)
        return block.take()[within : within + count]

    def _request(self, number: int) -> Coming:
        if number not in self._blocks:
            at = number * _BLOCK_BYTES
            length = min(_BLOCK_BYTES, self._length - at)
            self._blocks[number] = Coming(self._source, self._start + at, length)
        self._blocks.move_to_end(number)
        return self._blocks[number]
