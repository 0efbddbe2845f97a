"""Serves a folder as S3 serves a bucket, and delays each answer: slow_server.py FOLDER SECONDS

It shares the cores with the loader, so it does next to nothing: GET and HEAD, with ranges. The tests use moto, which
checks more and answers only a few hundred requests a second. It prints its address, and ends when its input does.
"""

import asyncio
import os
import re
import sys

_REQUEST = re.compile(rb"(GET|HEAD) /bucket/([\w/-]+\.\w+)[ ?]")
_RANGE = re.compile(rb"(?i)\r\nrange: bytes=([0-9]+)-([0-9]+)")


def _answer(request: bytes) -> bytes:
    asked = _REQUEST.match(request)
    if asked is None or not os.path.isfile(path := f"{sys.argv[1]}/{asked[2].decode()}"):
        return b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n"
    with open(path, "rb", buffering=0) as file:
        status, wanted = os.fstat(file.fileno()), _RANGE.search(request)
        start, stop = (int(wanted[1]), min(int(wanted[2]) + 1, status.st_size)) if wanted else (0, status.st_size)
        head = f"HTTP/1.1 {'206 Partial Content' if wanted else '200 OK'}\r\nContent-Length: {stop - start}\r\n"
        head += f'ETag: "{status.st_mtime_ns}"\r\nContent-Range: bytes {start}-{stop - 1}/{status.st_size}\r\n\r\n'
        return head.encode() + (os.pread(file.fileno(), stop - start, start) if asked[1] == b"GET" else b"")


class _Connection(asyncio.Protocol):
    """Answers each request of one client."""

    def connection_made(self, transport) -> None:
        self._transport, self._unread = transport, b""

    def data_received(self, data: bytes) -> None:
        *requests, self._unread = (self._unread + data).split(b"\r\n\r\n")
        for request in requests:
            asyncio.get_running_loop().call_later(float(sys.argv[2]), self._transport.write, _answer(request))


async def _serve() -> None:
    server = await asyncio.get_running_loop().create_server(_Connection, "127.0.0.1", 0, backlog=4096)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(_serve())
