"""Makes requests over connections that stay open, in a quarter of the CPU time that aiohttp takes.

It knows only the plain answers: the range that was asked for, and a file's size. For any other it raises an `OSError`,
and leaves the meaning of that to a full client.
"""

import asyncio
import collections
import functools
import re
import ssl
import urllib.parse
from typing import Any

#: Some bytes of a file, and headers such as the ETag.
Answer = tuple[bytes, dict[str, str]]

# A connection on which nothing has moved for so long is closed, whether it is idle or waits for an answer.
_SILENT_SECONDS = 15
_LONGEST_HEAD = 1 << 16
_FIELD = re.compile(
    r"\r\n(content-length|content-range|etag|connection|transfer-encoding):[ \t]*([^\r]*)", re.IGNORECASE
)


class Connections:
    """For use on one event loop, with up to `most` requests under way. It keeps no more connections than that."""

    def __init__(self, most: int) -> None:
        self._most, self._under_way = most, 0
        self._idle: dict[str, list[_Connection]] = collections.defaultdict(list)

    async def ask(self, origin: str, target: str, wanted: range | None) -> Answer:
        """A GET of the `wanted` bytes, of which a file may have fewer, or else a HEAD.

        `origin` is such as ``https://host``, and `target` is the rest of the URL.
        """
        self._under_way += 1
        try:
            connection = self._take_idle(origin) or await _connect(origin)
            answer = await connection.ask(target, wanted)
        finally:
            self._under_way -= 1
        self._idle[origin].append(connection)
        return answer

    def _take_idle(self, origin: str) -> "_Connection | None":
        idle = self._idle[origin]
        while idle:
            if not (connection := idle.pop()).transport.is_closing():
                return connection
        # Each bucket may have a host of its own. One of the other hosts makes room.
        if self._under_way + sum(map(len, self._idle.values())) > self._most:
            max(self._idle.values(), key=len).pop(0).transport.abort()
        return None


def host_of(origin: str) -> str:
    """As the Host header has it."""
    address = urllib.parse.urlsplit(origin)
    return address.netloc.lower().removesuffix(":443" if address.scheme == "https" else ":80")


async def _connect(origin: str) -> "_Connection":
    address = urllib.parse.urlsplit(origin)
    tls, usual_port = (_tls_context(), 443) if address.scheme == "https" else (None, 80)
    async with asyncio.timeout(_SILENT_SECONDS):
        _, connection = await asyncio.get_running_loop().create_connection(
            lambda: _Connection(host_of(origin)), address.hostname or "", address.port or usual_port, ssl=tls
        )
    return connection


_tls_context = functools.cache(ssl.create_default_context)


class _Connection(asyncio.Protocol):
    """It has one request under way at a time. Anything unexpected ends it, so no answer is taken for a later one."""

    transport: asyncio.Transport

    def __init__(self, host: str) -> None:
        self._host, self._loop = host, asyncio.get_running_loop()
        self._answer: asyncio.Future[Answer] | None = None
        self._has_moved = True

    def ask(self, target: str, wanted: range | None) -> "asyncio.Future[Answer]":
        self._wanted, self._received, self._has_moved = wanted, bytearray(), True
        self._fields: dict[str, str] | None = None
        self._answer = self._loop.create_future()
        # Without "identity", a range would count in the compressed bytes.
        head = f"{target} HTTP/1.1\r\nHost: {self._host}\r\nAccept-Encoding: identity\r\n"
        if wanted is None:
            self.transport.write(f"HEAD {head}\r\n".encode("ascii"))
        else:
            self.transport.write(f"GET {head}Range: bytes={wanted.start}-{wanted.stop - 1}\r\n\r\n".encode("ascii"))
        return self._answer

    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        self._close_if_silent()

    def connection_lost(self, error: Exception | None) -> None:
        self._watch.cancel()
        if self._answer is not None and not self._answer.done():
            self._answer.set_exception(ConnectionError("The connection has ended without a plain answer."))

    def data_received(self, data: bytes) -> None:
        if self._answer is None or self._answer.done():
            return self.transport.abort()
        self._has_moved, received = True, self._received
        received += data
        if self._fields is None:
            if (end := received.find(b"\r\n\r\n")) < 0:
                return self.transport.abort() if len(received) > _LONGEST_HEAD else None
            self._fields = _plain_fields(received[:end].decode("latin-1"), self._wanted)
            del received[: end + 4]
        if (fields := self._fields) is None:
            return self.transport.abort()
        length = 0 if self._wanted is None else int(fields["content-length"])
        if len(received) > length:
            self.transport.abort()
        elif len(received) == length:
            headers = {"ETag": fields.get("etag", ""), "Content-Length": fields["content-length"]}
            self._answer.set_result((bytes(received), headers))
            self._answer = None
            received.clear()
            if fields.get("connection", "").lower() == "close":
                self.transport.abort()

    def _close_if_silent(self) -> None:
        """One timer for the connection costs less than one for each request."""
        has_moved, self._has_moved = self._has_moved, False
        self._watch = self._loop.call_later(_SILENT_SECONDS, self._close_if_silent)
        if not has_moved:
            self.transport.abort()


def _plain_fields(head: str, wanted: range | None) -> dict[str, str] | None:
    """The headers by their lower-case names. `None` unless they announce exactly what was asked for."""
    fields = {name.lower(): value for name, value in _FIELD.findall(head)}
    status, length = head[:12], fields.get("content-length", "")
    if status.startswith("HTTP/1.0"):
        fields["connection"] = "close"
    if "transfer-encoding" in fields or not length.isdecimal():
        return None
    if wanted is None:
        return fields if status.endswith(" 200") else None
    told, _, size = fields.get("content-range", "").partition("/")
    if not status.endswith(" 206") or not size.isdecimal():
        return None
    start, stop = wanted.start, min(wanted.stop, int(size))
    return fields if told == f"bytes {start}-{stop - 1}" and int(length) == stop - start else None
