"""A server, through fsspec: listing it, asking it for bytes, and asking again."""

import asyncio
import concurrent.futures
import functools
import os
import re
import time
import urllib.parse
from collections.abc import Callable
from typing import Any, TypeVar

from .._base.errors import Unreadable, needs_extra

T = TypeVar("T")

#: How many requests one process has under way to a server, at most.
MOST_REQUESTS = 64
_PAUSES_BEFORE_TRIES = (0, 0.1, 0.4, 1.6)
_SIGNATURE_SECONDS = 600
# What file systems call the mark that changes with an object's content.
_VERSION_FIELDS = ("ETag", "etag", "generation", "md5Hash", "LastModified", "last_modified", "mtime", "created")
_REMEDY = "Check the URL, the credentials and the network."


def is_url(root: Any) -> bool:
    return isinstance(root, str) and re.match(r"[A-Za-z][\w+.:-]+://", root) is not None


class Server:
    """The file system of a URL that the user has given. All paths are asked of it, so no name can choose another."""

    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/")
        self._given_url = url
        # Two stores may have buckets of the same name. The endpoint is noted now, so that this process and its workers
        # stay with one store even if the environment changes later.
        self._endpoint = _s3_endpoint_in_environment() if url.startswith("s3://") else None
        self.root: str = _connected(url, self._endpoint, os.getpid())[1].rstrip("/")

    @property
    def file_system(self) -> Any:
        return _connected(self._given_url, self._endpoint, os.getpid())[0]

    def path_of(self, name: str) -> str:
        is_web = self.root.startswith(("http://", "https://"))
        return f"{self.root}/{urllib.parse.quote(name) if is_web else name}"

    def request(self, path: str, start: int, stop: int) -> "concurrent.futures.Future[bytes]":
        """One try at some bytes, in the background."""
        file_system = self.file_system
        if not file_system.async_impl:
            return in_background(functools.partial(file_system.cat_file, path, start=start, end=stop))
        return _client(file_system, self.url.startswith("s3://"), os.getpid()).request(path, start, stop)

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


def _s3_endpoint_in_environment() -> str | None:
    if os.environ.get("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "").lower() == "true":
        return None
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")


@functools.lru_cache(maxsize=4096)
def _connected(url: str, endpoint: str | None, pid: int) -> tuple[Any, str]:
    """A connection cannot be used after a fork, so each process has its own."""
    with needs_extra("remote", "fsspec"):
        import fsspec.config
        import fsspec.core

    options: dict[str, Any] = {}
    if url.startswith("s3://"):
        users = fsspec.config.conf.get("s3", {})
        # By default, s3fs lets only ten requests be under way, and signs URLs in a way that new buckets refuse.
        ours = {"max_pool_connections": MOST_REQUESTS, "signature_version": "s3v4"}
        options["config_kwargs"] = ours | users.get("config_kwargs", {})
        # An endpoint in fsspec's configuration comes before one in the environment, as it does in s3fs.
        options["endpoint_url"] = (
            users.get("endpoint_url") or users.get("client_kwargs", {}).get("endpoint_url") or endpoint
        )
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


class _EventLoopClient:
    """Makes requests on fsspec's event loop, which takes half the CPU time that a thread for each does.

    S3's client takes four times as long again to build a request. So it only signs a URL, which plain HTTP fetches. A
    store may refuse that, for instance if the requester pays. Then the client makes the requests after all.
    """

    def __init__(self, file_system: Any, is_s3: bool) -> None:
        import fsspec

        self._file_system = file_system
        self._web = fsspec.filesystem("http", encoded=True) if is_s3 else None
        self._has_fetched_signed = False
        self._last_signed = "", 0.0, ""  # All members of an archive have one URL.
        self._turn = asyncio.Semaphore(MOST_REQUESTS)

    def request(self, path: str, start: int, stop: int) -> "concurrent.futures.Future[bytes]":
        return asyncio.run_coroutine_threadsafe(self._fetch(path, start, stop), self._file_system.loop)

    async def _fetch(self, path: str, start: int, stop: int) -> bytes:
        async with self._turn:
            if (web := self._web) is not None:
                try:
                    content = await web._cat_file(await self._signed(path), start=start, end=stop)
                    self._has_fetched_signed = True
                    return content
                except Exception:
                    self._web = web if self._has_fetched_signed else None
            return await self._file_system._cat_file(path, start=start, end=stop)

    async def _signed(self, path: str) -> str:
        signed_path, since, url = self._last_signed
        if signed_path != path or time.monotonic() - since > _SIGNATURE_SECONDS / 10:
            url = await self._file_system._url(path, expires=_SIGNATURE_SECONDS)
            self._last_signed = path, time.monotonic(), url
        return url


@functools.lru_cache(maxsize=64)
def _client(file_system: Any, is_s3: bool, pid: int) -> _EventLoopClient:
    return _EventLoopClient(file_system, is_s3)
