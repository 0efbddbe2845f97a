"""Requests to web servers, on the session of fsspec's HTTP file system.

Its own methods hide the status and the headers, which tell a refusal from a missing file, and a range from a whole
file. They also log each URL.
"""

import asyncio
import base64
import contextlib
import functools
import urllib.parse
from typing import Any

import aiohttp
import fsspec.config
import yarl
from fsspec.implementations.http import HTTPFileSystem

from .request_queue import Answer
from .retrying import WrongAnswer
from .urls import Url

_OK, _PARTIAL, _RANGE_PAST_THE_END = 200, 206, 416
_SILENT_SECONDS = 15


class SignedUrls(HTTPFileSystem):
    """fsspec applies its configuration by `protocol`, so the headers that are meant for web servers do not reach it."""

    protocol = "signed-http"

    def __init__(self, most_requests: int) -> None:
        async def new_session(**_: Any) -> aiohttp.ClientSession:
            return aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=most_requests),
                timeout=aiohttp.ClientTimeout(sock_connect=_SILENT_SECONDS, sock_read=_SILENT_SECONDS),
                cookie_jar=aiohttp.DummyCookieJar(),
                headers={"Accept-Encoding": "identity"},
                auto_decompress=False,
            )

        super().__init__(get_client=new_session)

    async def ask(self, url: str, wanted: range | None) -> Answer | None:
        """A GET of the `wanted` bytes, of which a file may have fewer, or else a HEAD. `None` if that fails."""
        method, headers = ("GET", {"Range": f"bytes={wanted.start}-{wanted.stop - 1}"}) if wanted else ("HEAD", None)
        request = (await self.set_session()).request
        with contextlib.suppress(aiohttp.ClientError, OSError):
            async with request(method, yarl.URL(url, encoded=True), headers=headers, allow_redirects=False) as response:
                if response.status == (_PARTIAL if wanted else _OK):
                    fields = {name: response.headers.get(name, "") for name in ("ETag", "Content-Length")}
                    return await response.read(), fields
        return None


def options_for(url: Url) -> dict[str, Any]:
    """The options with which fsspec's file system sends `url`'s secrets along, so that no path has to hold them."""
    options: dict[str, Any] = {"params": url.query} if url.query else {}
    if given_login := url.origin.partition("://")[2].rpartition("@")[0]:
        user, _, password = given_login.partition(":")
        login = urllib.parse.unquote_to_bytes(f"{user}:{password}")
        configured = fsspec.config.conf.get("http", {}).get("headers", {})
        options["headers"] = configured | {"Authorization": "Basic " + base64.b64encode(login).decode()}
    return options


async def info(web: HTTPFileSystem, url: str) -> dict[str, Any]:
    """The size and the headers of a file."""
    async with await _send(web, "HEAD", url) as response:
        is_told = response.ok and response.content_length is not None
    # A URL that was signed for GET refuses HEAD. The body of this answer is not read.
    if not is_told:
        async with await _send(web, "GET", url) as response:
            response.raise_for_status()
    return {"type": "file", "size": response.content_length, **_validators(response)}


async def fetch(web: HTTPFileSystem, url: str, start: int, stop: int) -> Answer:
    """The bytes, which are fewer where the file ends early, and the headers that tell its version."""
    async with await _send(web, "GET", url, Range=f"bytes={start}-{stop - 1}") as response:
        if response.status == _RANGE_PAST_THE_END:
            return b"", {}
        response.raise_for_status()
        content = await (response.read() if response.status == _PARTIAL else _whole_file(response, start, stop))
    if response.status == _OK and response.content_type == "text/html" and content.lstrip().startswith(b"<"):
        raise WrongAnswer("the server sends a web page in its place, as it may after a login has expired")
    return content, _validators(response)


async def _whole_file(response: Any, start: int, stop: int) -> bytes:
    """A server may ignore the range. That does no harm where the range was to cover all of a small file."""
    if start == 0 and (response.content_length or 0) <= stop:
        try:
            await response.content.readexactly(stop + 1)
        except asyncio.IncompleteReadError as end:
            return end.partial
    raise WrongAnswer("the server does not serve ranges. Download the file, or use another server")


async def _send(web: HTTPFileSystem, method: str, url: str, **headers: str) -> Any:
    # A range would count in the compressed bytes.
    headers = web.kwargs.get("headers", {}) | headers | {"Accept-Encoding": "identity"}
    request = functools.partial((await web.set_session()).request, **web.kwargs)
    return await request(method, web.encode_url(url), headers=headers)


def _validators(response: Any) -> dict[str, str]:
    names = "ETag", "Content-MD5", "Digest", "Last-Modified"
    return {name: response.headers[name] for name in names if name in response.headers}
