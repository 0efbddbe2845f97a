"""A file on a server. A request takes long, so it is made before its bytes are needed."""

import collections
import concurrent.futures
from collections.abc import Callable
from typing import Any, TypeVar

from .._base.errors import ServerError
from .._base.locks import ProcessLock
from .parts import ReadAt, Source
from .server import Server, version_in
from .urls import Url

T = TypeVar("T")

_BLOCK_BYTES = 1 << 20
_BLOCKS_AHEAD = 3
_KEPT_BLOCKS = 6


class RemoteSource(Source):
    """One object. Its size and version come from a listing, or are asked for when they are first needed."""

    def __init__(self, server: Server, path: str, name: str, listed: tuple[int, str] | None = None) -> None:
        self._server, self._path, self.name, self._known = server, path, name, listed

    @classmethod
    def at(cls, url: Url) -> "RemoteSource":
        server = Server(url)
        return cls(server, server.root, str(url))

    def read(self, start: int, length: int) -> bytes:
        return Request(self, start, length).take() if length else b""

    def request(self, start: int, length: int) -> "concurrent.futures.Future[bytes]":
        return self._server.request(self._path, start, start + length, self._known[1] if self._known else "")

    def retried(self, request: Callable[[], T]) -> T:
        return self._server.retrying.answer(request, self.name)

    def has_known_size(self) -> bool:
        return self._known is not None

    def size(self) -> int:
        return self._size_and_version()[0]

    def stamp(self) -> tuple[Any, ...]:
        variant = self._server.variant
        return f"{self.name}?{variant}" if variant else self.name, *self._size_and_version()

    def index_key(self) -> Any:
        return self.stamp() if self._size_and_version()[1] else None

    def reader(self, start: int, length: int) -> ReadAt:
        return _Blocks(self, start, length).read_at

    def _size_and_version(self) -> tuple[int, str]:
        if self._known is None:
            info = self.retried(lambda: self._server.info(self._path))
            if info["type"] != "file" or info["size"] is None:
                raise ServerError(f"The server does not tell a size for {self.name}. Check that it is a file.")
            self._known = info["size"], version_in(info)
        return self._known


class Request:
    """Bytes that are under way. If the first try fails, whoever takes them tries again."""

    def __init__(self, source: RemoteSource, start: int, length: int, may_end_early: bool = False) -> None:
        self._source, self.start, self._length, self._may_end_early = source, start, length, may_end_early
        self._first_try: concurrent.futures.Future[bytes] | None = source.request(start, length)
        self._content: bytes | None = None

    def take(self) -> bytes:
        if self._content is None:
            self._content = self._source.retried(self._try)
        return self._content

    def cancel(self) -> None:
        first_try = self._first_try
        if first_try is not None and first_try.cancel():
            self._first_try = None

    def _try(self) -> bytes:
        first_try, self._first_try = self._first_try, None
        content = (first_try or self._source.request(self.start, self._length)).result()
        if len(content) > self._length or (len(content) < self._length and not self._may_end_early):
            raise OSError(f"{len(content):,} bytes came in place of {self._length:,}, so the file may have changed")
        return content


class _Blocks:
    """Reads a range of an object in large blocks. While it is read front to back, the next ones are under way."""

    def __init__(self, source: RemoteSource, start: int, length: int) -> None:
        self._source, self._start, self._length = source, start, length
        self._blocks: collections.OrderedDict[int, Request] = collections.OrderedDict()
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

    def _request(self, number: int) -> Request:
        if number not in self._blocks:
            at = number * _BLOCK_BYTES
            length = min(_BLOCK_BYTES, self._length - at)
            self._blocks[number] = Request(self._source, self._start + at, length)
        self._blocks.move_to_end(number)
        return self._blocks[number]
