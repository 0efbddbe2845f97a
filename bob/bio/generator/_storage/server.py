"""A server, through fsspec: listing it, and asking it about files and for their bytes."""

import concurrent.futures
import functools
import os
import urllib.parse
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, TypeVar

from .._base.descriptors import descriptor_limit
from .._base.errors import needs_extra
from .request_queue import Answer, RequestQueue
from .retrying import Retrying, WrongAnswer
from .s3 import S3Requests
from .urls import Url

T = TypeVar("T")

# How many requests one process has under way to a server, at most. S3 is made for many, and takes long over each.
_MOST_REQUESTS, _MOST_S3_REQUESTS = 64, 256
# What file systems call the mark that changes with an object's content, the most reliable first.
_VERSION_FIELDS = (
    *("ETag", "etag", "generation", "md5Hash", "blob_id", "Content-MD5", "Digest"),
    *("LastModified", "Last-Modified", "last_modified", "mtime", "modify", "created"),
)
_DEEPEST_FOLDER = 64


class Server:
    """The file system of a URL that the user has given. All paths are asked of it, so no name can choose another.

    It alone sends the URL's secrets. Its errors name the URL without them.
    """

    def __init__(self, url: Url) -> None:
        self._url, self.url, self.variant = url, url.rstrip("/"), url.variant()
        self._is_web = url.lower().startswith(("http://", "https://"))
        self._is_s3 = url.startswith("s3://")
        # Two stores may have buckets of the same name. The endpoint is noted now, so that this process and its workers
        # stay with one store even if the environment changes later.
        self._endpoint = _s3_endpoint_in_environment() if self._is_s3 else None
        self.root: str = self._connection()[1].rstrip("/")
        self.retrying = Retrying()

    @property
    def file_system(self) -> Any:
        return self._connection()[0]

    def path_of(self, name: str) -> str:
        return f"{self.root}/{urllib.parse.quote(name) if self._is_behind_web else name}"

    def info(self, path: str) -> dict[str, Any]:
        """One try at what the server says of a file."""
        file_system = self.file_system
        if self._is_web or self._is_s3:
            return _client(file_system, self._is_web, self._is_s3, os.getpid()).info(path)
        file_system.invalidate_cache(path)
        return file_system.info(self._with_query(path))

    def request(self, path: str, start: int, stop: int, version: str = "") -> "concurrent.futures.Future[bytes]":
        """One try at some bytes, in the background. It fails if the answer shows another than `version`."""
        file_system = self.file_system
        if not file_system.async_impl:
            return in_background(_read_range, file_system, self._with_query(path), start, stop)
        client = _client(file_system, self._is_web, self._is_s3, os.getpid())
        return client.request(self._with_query(path), start, stop, version)

    def files(self, depth: int | None = None) -> dict[str, dict[str, Any]]:
        """What the server says of each file below the root, by its name there. No folder's failure is passed over."""
        self.file_system.invalidate_cache()
        if depth is None and _lists_all_at_once(self.file_system):
            found = self.retrying.answer(lambda: self.file_system.find(self.root, detail=True), self.url)
        else:
            found = dict(sorted(self._walk(self.root, depth or _DEEPEST_FOLDER), key=lambda pair: pair[0]))
        unquote = urllib.parse.unquote if self._is_behind_web else str
        prefix = self.root + "/"
        return {
            unquote(path.removeprefix(prefix)): info
            for path, info in found.items()
            if path.startswith(prefix) and not path.endswith("/")
        }

    def _walk(self, folder: str, depth: int) -> Iterator[tuple[str, dict[str, Any]]]:
        """fsspec's own walk takes a folder that fails for an empty one."""
        listing = functools.partial(self.file_system.ls, folder + "/" * self._is_web, detail=True)
        for info in self.retrying.answer(listing, self.url + folder.removeprefix(self.root)):
            path = info["name"].rstrip("/")
            name = path.removeprefix(folder + "/")
            # A web page also links to itself, to its parent, and to other orders of its list.
            if name == path or name.startswith((".", "?", "#") if self._is_web else "/"):
                continue
            if info["type"] != "directory":
                yield path, info
            elif depth > 1:
                yield from self._walk(path, depth - 1)

    @property
    def _is_behind_web(self) -> bool:
        """Also true of a chain such as ``simplecache::https://``."""
        return self.root.startswith(("http://", "https://"))

    def _with_query(self, path: str) -> str:
        """The file system of a web server adds the query itself."""
        return f"{path}?{self._url.query}" if self._url.query and not self._is_web else path

    def _connection(self) -> tuple[Any, str]:
        url = self._url
        return _connected(url, url.origin, url.query, self._endpoint, os.getpid())


def _s3_endpoint_in_environment() -> str | None:
    if os.environ.get("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "").lower() == "true":
        return None
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")


@functools.lru_cache(maxsize=4096)
def _connected(url: Url, origin: str, query: str, endpoint: str | None, pid: int) -> tuple[Any, str]:
    """The file system and the path in it. Other secrets need another connection, and so does a forked process."""
    with needs_extra("remote", "fsspec"):
        import fsspec.config
        import fsspec.core

    if url.lower().startswith(("http://", "https://")):
        from . import web

        return fsspec.filesystem("http", **web.options_for(url)), str(url)
    options: dict[str, Any] = {}
    if url.startswith("s3://"):
        users = fsspec.config.conf.get("s3", {})
        # By default, s3fs lets only ten requests be under way, and signs URLs in a way that new buckets refuse.
        ours = {"max_pool_connections": _MOST_REQUESTS, "signature_version": "s3v4"}
        options["config_kwargs"] = ours | users.get("config_kwargs", {})
        # An endpoint in fsspec's configuration comes before one in the environment, as it does in s3fs.
        options["endpoint_url"] = (
            users.get("endpoint_url") or users.get("client_kwargs", {}).get("endpoint_url") or endpoint
        )
    return fsspec.core.url_to_fs(url.with_login(), **options)


def _lists_all_at_once(file_system: Any) -> bool:
    """Object stores replace fsspec's `find` with one that asks for all names, and fails if any part fails."""
    find = getattr(type(file_system), "_find" if file_system.async_impl else "find")
    return find.__module__ not in ("fsspec.spec", "fsspec.asyn")


def _read_range(file_system: Any, path: str, start: int, stop: int) -> bytes:
    # By default, an open file reads megabytes ahead.
    with file_system.open(path, "rb", cache_type="none") as file:
        file.seek(start)
        return file.read(stop - start)


@functools.lru_cache(maxsize=1)
def _executor(pid: int) -> concurrent.futures.Executor:
    return concurrent.futures.ThreadPoolExecutor(_MOST_REQUESTS, "bob.bio.generator-request")


def in_background(request: Callable[..., T], *arguments: Any) -> "concurrent.futures.Future[T]":
    return _executor(os.getpid()).submit(request, *arguments)


def version_in(info: dict[str, Any]) -> str:
    """Empty if the server tells none."""
    return str(next((info[name] for name in _VERSION_FIELDS if info.get(name)), ""))


class _EventLoopClient:
    """Makes the requests to one file system on fsspec's event loop."""

    def __init__(self, file_system: Any, is_web: bool, is_s3: bool) -> None:
        self._fetch: Callable[[str, int, int], Awaitable[Answer]] = functools.partial(_cat_file, file_system)
        self._info: Callable[[str], Awaitable[dict[str, Any]]] = file_system._info
        most_requests = _MOST_REQUESTS
        if is_web:
            from . import web

            self._fetch = functools.partial(web.fetch, file_system)
            self._info = functools.partial(web.info, file_system)
        elif is_s3:
            most_requests = min(_MOST_S3_REQUESTS, descriptor_limit() // 4)
            s3 = S3Requests(file_system, most_requests)
            self._fetch, self._info = s3.fetch, s3.info
        self._queue = RequestQueue(file_system.loop, most_requests)

    def info(self, path: str) -> dict[str, Any]:
        return self._queue.submit(self._info, path).result()

    def request(self, path: str, start: int, stop: int, version: str) -> "concurrent.futures.Future[bytes]":
        return self._queue.submit(self._checked, path, start, stop, version)

    async def _checked(self, path: str, start: int, stop: int, version: str) -> bytes:
        content, headers = await self._fetch(path, start, stop)
        # The places of an archive's members were learnt from the old file. In a new one, they could hold others.
        present = headers.get("Last-Modified" if version.endswith("GMT") else "ETag")
        if version and present and present.removeprefix("W/").strip('"') != version.removeprefix("W/").strip('"'):
            raise WrongAnswer("it has changed since it was listed. Make the database again")
        return content


async def _cat_file(file_system: Any, path: str, start: int, stop: int) -> Answer:
    return await file_system._cat_file(path, start=start, end=stop), {}


@functools.lru_cache(maxsize=64)
def _client(file_system: Any, is_web: bool, is_s3: bool, pid: int) -> _EventLoopClient:
    return _EventLoopClient(file_system, is_web, is_s3)
