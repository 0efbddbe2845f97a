"""Files on a server, through fsspec. A request takes long, so many are under way at once."""

import collections
import concurrent.futures
import functools
import os
import re
import time
import urllib.parse
from collections.abc import Callable
from typing import Any, TypeVar

from .._base.errors import Unreadable, needs_extra
from .._base.locks import ProcessLock
from .parts import ReadAt, Source

T = TypeVar("T")

#: How many requests one process has under way, at most.
MOST_REQUESTS = 64
_PAUSES_BEFORE_TRIES = (0, 0.1, 0.4, 1.6)
_BLOCK_BYTES = 1 << 20
_BLOCKS_AHEAD = 3
_KEPT_BLOCKS = 6
# What file systems call the mark that changes with an object's content.
_VERSION_FIELDS = ("ETag", "etag", "generation", "md5Hash", "LastModified", "last_modified", "mtime", "created")
_REMEDY = "Check the URL, the credentials and the network."


def is_url(root: Any) -> bool:
    return isinstance(root, str) and re.match(r"[A-Za-z][\w+.:-]+://", root) is not None


class Server:
    """The file system of a URL that the user has given. All paths are asked of it, so no name can choose another."""

    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/")
        self.root: str = _connected(url, os.getpid())[1].rstrip("/")
        self._given_url = url

    @property
    def file_system(self) -> Any:
        return _connected(self._given_url, os.getpid())[0]

    def path_of(self, name: str) -> str:
        is_web = self.root.startswith(("http://", "https://"))
        return f"{self.root}/{urllib.parse.quote(name) if is_web else name}"

    def files(self) -> dict[str, dict[str, Any]]:
        """What the server says of each file below the root, by its name there."""
        self.file_system.invalidate_cache()
        found = tried(lambda: self.file_system.find(self.root, detail=True), self.url)
        unquote = urllib.parse.unquote if self.root.startswith(("http://", "https://")) else str
        prefix = self.root + "/"
        return {
            unquote(path.removeprefix(prefix)): info
            for path, info in found.items()
            if path.startswith(prefix) and not path.endswith("/")
        }


@functools.lru_cache(maxsize=4096)
def _connected(url: str, pid: int) -> tuple[Any, str]:
    """A connection cannot be used after a fork, so each process has its own."""
    with needs_extra("remote", "fsspec"):
        import fsspec.config
        import fsspec.core

    options = {}
    if url.startswith("s3://"):
        # By default, s3fs lets only ten requests be under way.
        users = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
        options["config_kwargs"] = {"max_pool_connections": MOST_REQUESTS, **users}
    return fsspec.core.url_to_fs(url, **options)


@functools.lru_cache(maxsize=1)
def _executor(pid: int) -> concurrent.futures.Executor:
    return concurrent.futures.ThreadPoolExecutor(MOST_REQUESTS, "bob.bio.generator-request")


def in_background(request: Callable[..., T], *arguments: Any) -> "concurrent.futures.Future[T]":
    return _executor(os.getpid()).submit(request, *arguments)


def tried(request: Callable[[], T], url: str) -> T:
    """The answer to `request`, which is made again after a failure that may pass."""
    for pause in _PAUSES_BEFORE_TRIES:
        time.sleep(pause)
        try:
            return request()
        except (ImportError, MemoryError):
            raise
        except PermissionError as error:
            raise Unreadable(f"the server refuses access to {url} ({error})", _REMEDY) from error
        except Exception as error:
            failure = error
            # fsspec also calls a file missing if its web server could not be reached, and then gives the cause.
            if isinstance(error, FileNotFoundError) and not _is_passing(error.__cause__):
                raise Unreadable(f"there is no {url}", "Check the URL and the listed name.") from error
    detail = f"{type(failure).__name__}: {failure}"
    raise Unreadable(f"{len(_PAUSES_BEFORE_TRIES)} requests for {url} failed ({detail})", _REMEDY) from failure


def _is_passing(cause: BaseException | None) -> bool:
    is_connection = isinstance(cause, OSError) and not isinstance(cause, FileNotFoundError)
    return is_connection or getattr(cause, "status", 0) >= 429


def version_in(info: dict[str, Any]) -> str:
    return str(next((info[name] for name in _VERSION_FIELDS if info.get(name)), ""))


class RemoteSource(Source):
    """One object. Its size and version come from a listing, or are asked for when they are first needed."""

    def __init__(self, server: Server, path: str, name: str, listed: tuple[int, str] | None = None) -> None:
        self._server, self._path, self.name, self._known = server, path, name, listed

    @classmethod
    def at(cls, url: str) -> "RemoteSource":
        server = Server(url)
        return cls(server, server.root, url)

    def read(self, start: int, length: int) -> bytes:
        def request() -> bytes:
            content = self._server.file_system.cat_file(self._path, start=start, end=start + length)
            if len(content) != length:
                raise OSError(
                    f"{len(content):,} bytes came in place of {length:,}, so the file has changed, or the server "
                    "does not serve ranges"
                )
            return content

        return tried(request, self.name) if length else b""

    def read_start(self, most: int) -> bytes:
        """Up to `most` bytes, without asking for the size first. Fewer than that are the whole object."""
        content = tried(lambda: self._server.file_system.cat_file(self._path, start=0, end=most), self.name)
        return content[:most]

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


class _Blocks:
    """Reads a range of an object in large blocks. While it is read front to back, the next ones are under way."""

    def __init__(self, source: Source, start: int, length: int) -> None:
        self._source, self._start, self._length = source, start, length
        self._blocks: collections.OrderedDict[int, concurrent.futures.Future[bytes]] = collections.OrderedDict()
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
        return block.result()[within : within + count]

    def _request(self, number: int) -> "concurrent.futures.Future[bytes]":
        if number not in self._blocks:
            at = number * _BLOCK_BYTES
            length = min(_BLOCK_BYTES, self._length - at)
            self._blocks[number] = in_background(self._source.read, self._start + at, length)
        self._blocks.move_to_end(number)
        return self._blocks[number]
